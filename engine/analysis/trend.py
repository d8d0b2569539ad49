"""One output over a period: enough of its estimates to draw it, with its lab results and limits."""

from datetime import datetime
from typing import NamedTuple

import numpy as np

from dryframe.engine.inference.rules.stage import STALE_PERIODS
from dryframe.engine.runs.downsampling import Points, points_of, series_of, thinned, unpacked
from dryframe.engine.runs.lab_results import standing_results
from dryframe.engine.runs.store import Store
from dryframe.engine.times import instant, period
from dryframe.kb.entries import Floats, Mask, Times
from dryframe.kb.journal import outlines
from dryframe.kb.journal.faults import Altered
from dryframe.kb.journal.reading import RunInfo, Snapshot
from dryframe.kb.plan.stored import LimitPlan, Plan, VariablePlan, material_key
from dryframe.kb.reasons import gist, is_idle
from dryframe.kb.records import BAD, Label
from dryframe.ontology.refusal import Refused, choices

MOST_POINTS = 3000  # up to so many estimates are all drawn
COLUMNS = 500  # buckets across a longer period
_MOST_READ = 24_000  # estimates; a period with more is drawn from outlines


class OutputTrend(NamedTuple):
    """What a trend draws. Times are microseconds since 1970 UTC."""

    run: RunInfo | None
    output: VariablePlan
    timezone: str
    start: int
    end: int
    estimates: int  # in the period; `points` are some of them
    points: Points
    broken: Mask  # for each point, whether there was a time without a value since the point before
    frames: dict[int, str]  # by id, of the points at which the frame changes
    reasons: dict[int, str]  # by id, of the points that are not good
    idle: Mask  # for each point, whether it has no value only because the dryer was stopped or starting
    lab_times: Times  # of sampling
    lab_values: Floats  # as they stand: corrected, and without the voided
    material: str  # this and the limit are those at the end of the period
    limit: LimitPlan | None


def trend(
    store: Store, dryer: str, output: str | None, start: datetime | None, end: datetime | None, run: int | None
) -> OutputTrend:
    """Read an output's trend, by default the first output's in the live run. A missing end is the run's own."""
    zone = store.timezone()
    with store.reading() as journal:
        info = next((info for info in store.find_runs(journal, dryer, run)[::-1] if info.live or run is not None), None)
        run_id = info.id if info else -1
        whole = journal.sample_span(run_id) or (0, 0)
        period(start, end, zone)  # refuses one that ends before it starts
        first, last = instant(start, zone) if start else whole[0], instant(end, zone) if end else whole[1]
        plans = store.plans_of_run(journal, run_id)
        upto = outlines.seq_at(journal.connection, run_id, last)
        plan = next((plan for seq, plan in reversed(plans) if seq < upto), None) or store.plan(dryer).stored
        variable = _output(plan, output)
        series = {name for _, earlier in plans for name in _series(variable, earlier)}
        count, points = _points(journal, run_id, series, first, last)
        replayed = info and not info.live and len(points.id) > 2  # a history may be sparser than the dryer's period
        usual_silence = np.median(points.silence[:MOST_POINTS]) if replayed else 0
        if len(points.id) > MOST_POINTS:
            points = thinned(points, _columns(points.time, first, last))
        annotated = points.switched | (points.quality > 0)
        labels = outlines.labels_of(journal.connection, [*points.id[annotated].tolist(), *points.id[-1:].tolist()])
        lab_times, lab_values = _lab(journal, run_id, variable, plans, first, last)
    material = labels[points.id.item(-1)].material if len(points.id) else plan.material
    known, bad = plan.materials.get(material_key(material)), points.quality == BAD
    longest_silence = STALE_PERIODS * max(plan.period / 1e6, usual_silence if np.isfinite(usual_silence) else 0)
    return OutputTrend(
        run=info,
        output=variable,
        timezone=zone,
        start=first,
        end=last,
        estimates=count,
        points=points,
        broken=(points.silence > longest_silence) | bad | np.append(False, bad[:-1])[: len(bad)],
        frames={key: labels[key].frame or "" for key in points.id[points.switched].tolist()},
        reasons={key: gist(labels[key].reason) for key in points.id[points.quality > 0].tolist()},
        idle=np.isin(points.id, [key for key, label in labels.items() if is_idle(label.code)]),
        lab_times=lab_times,
        lab_values=lab_values,
        material=material,
        limit=known.limits.get(variable.name) if known else None,
    )


def _output(plan: Plan, name: str | None) -> VariablePlan:
    known = {output.name: output for output in plan.outputs}
    if name and name not in known:
        raise Refused(f"{plan.dryer} has no output called {name[:100]}: {choices(name[:100], known)}")
    return known[name] if name else plan.outputs[0]


def _series(output: VariablePlan, plan: Plan) -> set[str]:
    """The series under which a plan recorded an output in that same unit, however it spelled the unit."""
    return {
        series_of(Label(recorded.name, recorded.unit, recorded.basis, "", None, None, None, "", ""))
        for recorded in plan.outputs
        if recorded.name == output.name and output.is_in(recorded.unit, recorded.basis)
    }


def _points(journal: Snapshot, run: int, series: set[str], start: int, end: int) -> tuple[int, Points]:
    """The number of estimates and their points: from the outlines wholly in the period, and the estimates around."""
    stored = outlines.within(journal.connection, run, series, start, end)
    stored = stored if sum(outline.estimates for outline in stored) > _MOST_READ else []
    pieces: list[bytes] = []
    count, reached, following = 0, start, None
    for outline in (*stored, None):
        if outline is None or outline.part != following:
            ids, estimates = outlines.estimates_between(
                journal.connection, run, reached, outline.first_time - 1 if outline else end
            )
            rows = np.flatnonzero(
                np.array([series_of(label) in series for label in estimates.labels], bool)[estimates.label]
            )
            pieces.append(points_of(ids, estimates, rows).packed().tobytes())
            count += len(rows)
        if outline:
            pieces.append(outline.points)
            count, reached, following = count + outline.estimates, outline.last_time + 1, outline.part + 1
    try:
        return count, unpacked(pieces)
    except (TypeError, ValueError):
        raise Altered(f"The outline of run {run} cannot be read: verify the journal (`dryframe verify`).") from None


def _columns(time: Times, start: int, end: int) -> Times:
    """The rows at which the period's columns begin."""
    starts = np.unique(np.searchsorted(time, np.linspace(start, end, COLUMNS, endpoint=False).astype(np.int64)))
    return np.union1d([0], starts[starts < len(time)])


def _lab(
    journal: Snapshot, run: int, output: VariablePlan, plans: list[tuple[int, Plan]], start: int, end: int
) -> tuple[Times, Floats]:
    """The standing results in the output's unit. Of very many, the lowest and highest of each column."""
    standing = standing_results(journal, run, output.name, start, end)
    results = np.array(
        [(seq, result.time, result.value) for seq, result in standing], [("seq", "i8"), ("time", "i8"), ("value", "f8")]
    )
    same_unit = np.array([False, *(bool(_series(output, plan)) for _, plan in plans)])
    results = results[same_unit[np.searchsorted([seq for seq, _ in plans], results["seq"])]]
    if len(results) > COLUMNS:
        starts = _columns(results["time"], start, end)[::2]
        ranked = np.lexsort((results["value"], np.searchsorted(starts, np.arange(len(results)), "right")))
        results = results[np.union1d(ranked[starts], ranked[np.append(starts[1:], len(results)) - 1])]
    return results["time"], results["value"]
