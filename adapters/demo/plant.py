"""Three simulated dryers on one site: their frames are trained, their past is journalled, and then they run live."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from dryframe.adapters import simulator
from dryframe.adapters.files import read_history, read_lab
from dryframe.adapters.simulator.records import write_records
from dryframe.engine import Site
from dryframe.engine.live.samples import Sample
from dryframe.engine.live.service import Live
from dryframe.engine.runs.advisories import acknowledge_entries
from dryframe.engine.runs.run import Run
from dryframe.engine.times import instant, moment
from dryframe.kb.entries import Entry
from dryframe.kb.journal.faults import Unavailable
from dryframe.kb.schema.settings import SITE_FILE
from dryframe.ontology.refusal import Refused, choices

SPEED = 60
VISITOR = "visitor"
FILES = ("history.csv", "lab.csv")
_SOURCE, _LAB, _OPERATOR = "simulator", "simulated lab", "simulated operator"
_SEED = 1


class DemoDryer(NamedTuple):
    """How the demo trains one simulated dryer, and fills its journal."""

    days: float  # of history to train on
    past: float  # days after those, which the journal holds at the start
    recurrent: bool
    sensor: str  # the one that the button breaks


DRYERS = {
    "drum": DemoDryer(14, 3, False, "product_temp"),
    "corn": DemoDryer(8, 1.5, True, "flue_gas"),
    "bed": DemoDryer(2, 0.4, True, "air_temp"),
}
_FAULT_MESSAGES = {
    "wet_feed": "{dryer} gets wetter feed for {hours:g} h. A batch dryer shows it with its next load.",
    "failed_sensor": "The sensor {sensor} of {dryer} has failed, for {hours:g} h.",
    "cold_night": "The air around {dryer} turns cold for {hours:g} h.",
}


def write_site(folder: Path) -> None:
    """Write one site file that declares all the demo's dryers."""
    sites = [yaml.safe_load(simulator.PLANTS[name].site()) for name in DRYERS]
    merged = {
        part: {key: value for site in sites for key, value in site[part].items()} for part in ("limits", "dryers")
    }
    (folder / SITE_FILE).write_text(yaml.safe_dump({"timezone": "UTC"} | merged, sort_keys=False), encoding="utf-8")


class Simulation:
    """The demo's simulated dryers, feeding a live service as a plant's control system would."""

    speed = SPEED

    def __init__(self, live: Live, folder: Path) -> None:
        self.folder, self.key, self._live = folder, secrets.token_urlsafe(16), live
        now = moment(live.clock.now(), "UTC").replace(second=0, microsecond=0)
        self.plants = {
            name: simulator.PLANTS[name](_SEED, now - timedelta(days=dryer.days + dryer.past))
            for name, dryer in DRYERS.items()
        }
        self.running: set[str] = set()

    @property
    def in_training(self) -> set[str]:
        """The dryers that do not run yet."""
        return self.plants.keys() - self.running

    async def prepare(self, name: str) -> list[str]:
        """Simulate a history and train on it, and return the frames' ids. The journal's samples all come later."""
        plant, dryer = self.plants[name], DRYERS[name]
        await asyncio.to_thread(write_records, plant, plant.run(24 * dryer.days), self.folder / name)
        frames = await self._live.worker.run(_train, name, self.folder / name, by="demo")
        await _retry_while_unavailable(self._live.refresh)
        return frames

    async def catch_up(self, name: str) -> None:
        """Simulate and submit a dryer's samples up to the present."""
        plant, samples = self.plants[name], []
        while instant(plant.time, "UTC") + plant.period * 1e6 <= self._live.clock.now():
            samples.append(plant.step())
            if samples[-1].lab:
                await self._send(name, samples)
                samples = []
        await self._send(name, samples)

    async def acknowledge_cleared(self, name: str) -> None:
        """Acknowledge the advisories that have cleared, as the previous shift would have."""

        def entries(run: Run, now: int) -> list[Entry]:
            board = run.engine.state.rules.open_advisories
            over = [key for key, advisory in board.items() if advisory.state == "returned"]
            return acknowledge_entries(board, over, now, _OPERATOR, "") if over else []

        await _retry_while_unavailable(self._live.record, name, _OPERATOR, entries)

    async def run(self, name: str) -> None:
        """Submit a dryer's samples as they fall due, until cancelled. Faults now come only from `inject`."""
        plant, clock = self.plants[name], self._live.clock
        plant.random_faults = False
        self.running.add(name)
        while True:
            await clock.sleep(round(instant(plant.time, "UTC") + plant.period * 1e6) - clock.now())
            await self.catch_up(name)

    def inject(self, name: str, fault: str) -> str:
        """Start a fault in a dryer, and return a sentence that says what was done."""
        if name not in self.plants or fault not in _FAULT_MESSAGES:
            raise Refused(f"The demo has no such dryer or fault: {choices(fault, _FAULT_MESSAGES)}")
        if name not in self.running:
            raise Refused(f"The frames of {name} are still being trained: wait a few seconds.")
        plant, sensor = self.plants[name], DRYERS[name].sensor
        plant.inject(fault, sensor if fault == "failed_sensor" else None)
        return _FAULT_MESSAGES[fault].format(dryer=name, sensor=sensor, hours=plant.faults[fault].minutes / 60)

    async def _send(self, name: str, samples: Sequence[simulator.SimulatedSample]) -> None:
        """Submit samples, and then the lab results that are reported with the last."""
        if not samples:
            return
        await _retry_while_unavailable(self._live.submit, name, [_sample(sample) for sample in samples], _SOURCE)
        for result in samples[-1].lab:
            with suppress(Refused):  # the visitor has entered another result for the same minute
                await _retry_while_unavailable(self._live.lab, name, result.values, result.time, _LAB, result.reported)


async def _retry_while_unavailable(send: Callable[..., Awaitable[object]], *arguments: object) -> None:
    """Call `send` until the journal takes it. A busy or waking computer may be slow, and sending twice does no harm."""
    while True:
        try:
            await send(*arguments)
        except Unavailable:
            await asyncio.sleep(0.5)
        else:
            return


def _sample(sample: simulator.SimulatedSample) -> Sample:
    """Convert a simulated sample. A continuous dryer's names no material, so that the visitor can choose one."""
    signals: dict[str, Any] = sample.readings
    return Sample(time=sample.time, signals=signals, batch=sample.batch, material=sample.batch and sample.material)


def _train(site: Site, name: str, folder: Path) -> list[str]:
    plan = site.plan(name)
    history, lab = read_history([folder / FILES[0]], plan), read_lab([folder / FILES[1]], plan)
    train = site.train_recurrent if DRYERS[name].recurrent else site.train
    trained = train(name, history, lab.results, activate=True, reason="trained on simulated history")
    return [frame.id for frame in trained.frames]
