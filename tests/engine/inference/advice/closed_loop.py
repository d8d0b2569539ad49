"""A simulated plant wired to the engine, with a control system that makes every sized move that it is advised."""

import numpy as np

from dryframe.adapters.files import read_history, read_lab
from dryframe.adapters.simulator.records import write_records
from dryframe.engine import Site
from dryframe.kb.entries import Block, Lab, LabResult, SampleLabels, Samples


def trained_site(folder, plant, days, recurrent=False, **options):
    """A site whose frames have learnt from the plant's history under its operator, and what `train` said."""
    write_records(plant, plant.run(24 * days), folder)
    site = Site(folder, by="engineer")
    plan = site.plan(plant.name)
    data = read_history([folder / "history.csv"], plan), read_lab([folder / "lab.csv"], plan).results
    return site, (site.train_recurrent if recurrent else site.train)(plant.name, *data, activate=True, **options)


def entries(plan, samples, awaited=()):
    """The lab results reported during `samples`, and then those, which must be of one batch or begin one.

    An engine without a journal cannot look back for a late result, so it needs the `awaited` ones ahead of their
    samples. It uses none before its report.
    """
    results = tuple(
        LabResult(name, microseconds(result.time), microseconds(result.reported), value)
        for result in (*(result for sample in samples for result in sample.lab), *awaited)
        for name, value in result.values.items()
    )
    readings = np.array([[sample.readings.get(signal.name) for sample in samples] for signal in plan.signals], float)
    starts = [row for row, sample in enumerate(samples) if not row or sample.batch != samples[row - 1].batch]
    spans = tuple(SampleLabels(row, samples[row].material, samples[row].batch) for row in starts)
    block = Block(time=np.array([microseconds(sample.time) for sample in samples]), readings=readings, spans=spans)
    return [Lab(results=results)] * bool(results) + [Samples(block=block)]


def sized_actions(events):
    """Each move that is newly advised, with its time."""
    for event in events:
        if event.kind == "advisory" and event.detail["change"] == "raised":
            action = event.detail["advisory"]["action"]
            if action and action["size"]:
                yield event.time, action


def follow(plant, events):
    """Make each sized move in `events` on the plant."""
    for _, action in sized_actions(events):
        change = action["size"] if action["direction"] == "up" else -action["size"]
        plant.write(action["setpoint"], plant.setpoints[action["setpoint"]] + change)


def microseconds(moment):
    """A time in whole seconds, as microseconds since 1970."""
    return round(moment.timestamp()) * 10**6
