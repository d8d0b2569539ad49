"""Gather a dryer's lab results and held-out estimates from files or the journal, and judge what the estimate is worth.

It stands among training because a history that the frames have learnt from is estimated by frames trained anew.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from dryframe.engine.analysis.evaluation.candidate_plans import active_plan
from dryframe.engine.analysis.evaluation.comparison import LearnsFromLab, compare, learns_from_lab
from dryframe.engine.analysis.evaluation.evaluate import EvaluationRequest, run_log, was_trained_on
from dryframe.engine.analysis.evaluation.result import ScoredOutput
from dryframe.engine.analysis.evaluation.series import Series, dry_run
from dryframe.engine.analysis.worth import money
from dryframe.engine.analysis.worth.observations import DELAYS, MIN_RESULTS, Observations, Specification
from dryframe.engine.analysis.worth.product import product_worth
from dryframe.engine.analysis.worth.result import EstimateSource, Prices, Worth
from dryframe.engine.inference.lab_pairing import UNPAIRED
from dryframe.engine.models.features.filters import MINUTE
from dryframe.engine.runs.read_back import RunLog, has_run_live, invalid_periods
from dryframe.engine.runs.store import Store
from dryframe.engine.times import instant, moment, period
from dryframe.engine.training import screening
from dryframe.engine.training.cross_fitting import cross_fit
from dryframe.engine.training.history import LabSeries, build_history
from dryframe.engine.training.interface import Progress
from dryframe.kb.entries import Block, Floats, LabResult, Mask, Times
from dryframe.kb.journal.reading import LAST
from dryframe.kb.plan.stored import LimitPlan, Plan, VariablePlan, material_key
from dryframe.kb.records import GOOD
from dryframe.kb.schema.forms import Form, microseconds
from dryframe.ontology.measure import Measure
from dryframe.ontology.refusal import Refused
from dryframe.ontology.units import conversion_between

_WET_PERCENT = Measure("percent", "wet", "Moisture")
_DISCHARGE = 0.05  # of a batch's length: a result sampled earlier than this before its end is not of the product
_MIN_ESTIMATED = 0.5  # of the results, for the journal's own estimates to be used
_LONGEST_RESPONSE = 7 * 24 * 60  # minutes


class WorthRequest(Form, frozen=True, kw_only=True):
    """What to judge. A time without an offset is on the site's clock."""

    start: datetime | None = None
    end: datetime | None = None
    commissioned: datetime | None = None
    run: int | None = None  # of the journal, where no history is given; by default the live one
    source: str = ""  # what to call a given history
    response_minutes: float | None = (
        None  # until a move shows in the product; by default the site's or a control frame's
    )
    lab_error: float | None = None  # standard deviation, in the output's unit
    prices: Prices = Prices()

    def __post_init__(self) -> None:
        if self.response_minutes is not None and not 0 < self.response_minutes <= _LONGEST_RESPONSE:
            raise Refused("The response time must be more than 0 minutes, and at most a week.")
        if self.lab_error is not None and self.lab_error < 0:
            raise Refused("The lab's error cannot be negative.")
        money.check_prices(self.prices)


class _Estimates(NamedTuple):
    """Estimates over a log, and the lab results that may be set beside them."""

    series: Series
    results: Mask
    learns: LearnsFromLab | None = None


class _Period:
    """The lab results of the product that left a dryer in a span of time, with the log that they are from."""

    def __init__(self, store: Store, output: VariablePlan, dryer: str, log: RunLog, span: tuple[int, int]) -> None:
        self.output, self.log, self.span, self.notes = output, log, span, list[str]()
        self.history = history = build_history(store.plan(dryer), log.entries)
        self.batches = history.plan.runs_batches or history.has_named_batches()
        self.running = history.running & ~history.invalid & (history.time >= span[0]) & (history.time <= span[1])
        self.lab = history.lab_series(output.name)
        self._drop(_filled_in(self.lab), "a historian has filled them in between real ones")
        self.lab = self.lab.where((self.lab.time >= span[0]) & (self.lab.time <= span[1]))
        low, high = output.limits
        self._drop((self.lab.value < low) | (self.lab.value > high), "physically impossible")
        self._drop(history.invalid[self.lab.row], "from a period marked invalid")
        if self.batches and not history.plan.runs_batches:
            self.notes.append(
                "The readings have batch names, so the dryer is taken to dry one batch at a time. If it runs "
                "continuously, those names are lots, and these findings do not hold: give them as `lot`."
            )
        if self.batches:
            self._keep_discharges()
        else:
            self._drop(~history.running[self.lab.row], "taken while the dryer stood")
            self.steered_at = self.lab.time  # the last moment at which the estimate bore on each
        self.material = history.material_of(self.lab.row)

    def running_hours(self) -> dict[str, float]:
        """Add up how long the dryer ran on each material, the longest first. A sample before a gap lasts one period."""
        history, rows = self.history, np.flatnonzero(self.running)
        lengths = np.append(np.diff(history.time), history.plan.period)
        lengths[lengths > history.plan.gap] = history.plan.period
        names, material = np.unique(history.material_of(rows), return_inverse=True)
        hours = np.bincount(material, lengths[rows]) / (60 * MINUTE)
        return dict(sorted(zip(names.tolist(), hours.tolist(), strict=True), key=lambda pair: -pair[1]))

    def lab_alone(self, material: str) -> Observations:
        """Give a product's results without estimates. Those of a continuous dryer's only product need no readings."""
        own = self.lab.where(self.material == material)
        time, value = own.time, own.value
        if not self.batches and self.history.materials() == [material]:
            older = self._before_the_readings()
            time, value = np.append(older.time, time), np.append(older.value, value)
        none = np.full(len(time), np.nan)
        return Observations(time, self.output.wetter * value, none, none, none, none[None], self.batches)

    def observations(self, material: str, estimates: Sequence[_Estimates], response: float | None) -> Observations:
        """Set a product's results beside the estimates that may be scored on them. `response` is in minutes."""
        own, gap = self.material == material, self.history.plan.gap
        delays = np.round(np.multiply(DELAYS, (response or 0.0) * MINUTE)).astype(np.int64)
        results = [result for result in self.log.lab() if result.name == self.output.name]
        table = np.full((3 + len(DELAYS), self.lab.size), np.nan)  # the last result, the estimate, if good, and earlier
        for series, allowed, learns in estimates:
            paired = compare(series, results, -LAST, gap, learns)
            wanted = own & allowed & np.isnan(table[1]) & np.isin(self.lab.time, paired.time)
            rows, at = paired.time.searchsorted(self.lab.time[wanted]), self.steered_at[wanted]
            value, good = paired.estimates.value[rows], paired.estimates.quality[rows] == GOOD
            ended = at < self.lab.time[wanted]  # a batch that was sampled after it had stopped
            estimate = np.where(ended, _values_at(series, at, material, gap, only_good=False), value)
            trusted = np.where(ended, _values_at(series, at, material, gap), np.where(good, value, np.nan))
            earlier = [_values_at(series, at - delay, material, gap) for delay in delays]
            table[:, wanted] = [paired.held[rows], estimate, trusted, *earlier]
        if self.batches:  # the last result of a batch is often of its intake, and so is too easy to beat
            table[0, own] = _closer(self.lab.value[own], table[0, own], self._last_discharges(own))
        table = self.output.wetter * table[:, own]
        lab = self.output.wetter * self.lab.value[own]
        return Observations(self.lab.time[own], lab, table[0], table[1], table[2], table[3:], self.batches)

    def _before_the_readings(self) -> LabSeries:
        """The results of the span that are older than the first reading. They belong to no row."""
        (low, high), last = self.output.limits, self.history.time.item(0) - self.history.plan.gap - 1
        results = sorted(
            (result.time, result.value)
            for result in self.log.lab()
            if result.name == self.output.name and self.span[0] <= result.time <= min(self.span[1], last)
            if result.value is not None and low <= result.value <= high
        )
        time, value = np.array([when for when, _ in results], np.int64), np.array([number for _, number in results])
        older = LabSeries(np.full(len(time), UNPAIRED), time, time, value)
        return older.where(~_filled_in(older))

    def _last_discharges(self, own: Mask) -> Floats:
        """For each of a product's batches, the newest result at discharge that was known as it ended, or NaN."""
        lab = self.lab.where(own)
        known = np.maximum(lab.reported, lab.time + 1)
        order = known.argsort()
        newest = np.append(-1, np.maximum.accumulate(order))[known[order].searchsorted(self.steered_at[own], "right")]
        return np.where(newest >= 0, lab.value[newest], np.nan)

    def _keep_discharges(self) -> None:
        """Keep each batch's last result, if it was sampled as the batch ended."""
        history, drying = self.history, np.flatnonzero(self.history.running)
        ends = dict(zip(history.batch_starts(drying).tolist(), history.time[drying].tolist(), strict=True))
        starts = history.batch_starts(self.lab.row)
        unfinished = history.running[-1] & (starts == history.segments[-1].batch_start)
        self.lab = self.lab.where((np.diff(starts, append=LAST) != 0) & ~unfinished)
        starts = history.batch_starts(self.lab.row)
        end = np.array([ends.get(start, LAST) for start in starts.tolist()], np.int64)
        early = end - self.lab.time > np.maximum(_DISCHARGE * (end - starts), history.plan.period)
        self.steered_at = np.minimum(end, self.lab.time)[~early]
        self._drop(early, "each is its batch's last, but was taken well before the batch ended")

    def _drop(self, dropped: Mask, reason: str) -> None:
        if count := int(dropped.sum()):
            self.notes.append(f"{count:,} lab {'result is' if count == 1 else 'results are'} left out: {reason}.")
        self.lab = self.lab.where(~dropped)


def assess_worth(
    store: Store,
    dryer: str,
    history: Iterable[Block] | None,
    lab: Sequence[LabResult],
    request: WorthRequest,
    progress: Progress,
) -> Worth:
    """Judge what the moisture estimate is worth on a history or, without one, on the journal. Nothing is recorded."""
    plan = store.plan(dryer).stored
    output, zone = _moisture(plan), plan.timezone
    money.check_products(request.prices, [material.name for material in plan.materials.values()])
    today, before = _periods(store, plan, output, history, lab, request)
    running = today.running_hours()
    if not today.lab.size or not running:
        what = "at a batch's discharge" if today.batches else "from while the dryer ran"
        when = "after the commissioning date" if before else "in that period"
        raise Refused(f"There is no lab result for {output.name} {what} {when}: check the dates and the time zone.")

    to_wet = conversion_between(Measure(output.unit, output.basis, output.quantity), _WET_PERCENT)
    specifications = {name: Specification.of(_limit(plan, name, output), output.wetter, to_wet) for name in running}
    responses = {name: request.response_minutes or _known_response(plan, name) for name in running}
    source: EstimateSource = "none"
    estimates: list[_Estimates] = []
    if any(np.isfinite(specifications[name].wet) and (today.material == name).sum() >= MIN_RESULTS for name in running):
        source, estimates, identified = _held_out(store, plan, today, not all(responses.values()), progress)
        responses = {name: minutes or identified for name, minutes in responses.items()}
    products = [
        product_worth(
            name,
            today.observations(name, estimates, responses[name]),
            specifications[name],
            running_share=hours / sum(running.values()),
            response_minutes=responses[name],
            lab_error=request.lab_error,
            before=before.lab_alone(name) if before else None,
        )
        for name, hours in running.items()
    ]
    worth = Worth(
        dryer=dryer,
        output=output.name,
        symbol=output.symbol,
        unit_words=output.unit_words,
        batches=today.batches,
        source=" and ".join(dict.fromkeys(part.log.source for part in (before, today) if part)),
        start=moment(today.lab.time.item(0), zone),
        end=moment(today.lab.time.item(-1), zone),
        commissioned=moment(instant(request.commissioned, zone), zone) if request.commissioned else None,
        estimates=source,
        lab_error=request.lab_error,
        running_hours=sum(running.values()),
        products=products,
        notes=today.notes,
    )
    return money.priced(worth, request.prices)


def _filled_in(lab: LabSeries) -> Mask:
    """Mark the results that a historian has interpolated or held, if there are enough to tell."""
    if lab.size < MIN_RESULTS:
        return np.zeros(lab.size, bool)
    return screening.interpolated(lab) | screening.repeated(lab)


def _closer(values: Floats, *guesses: Floats) -> Floats:
    """Choose the guesses that are usually nearest to the values. Where one is NaN, the values' mean stands in."""
    if not len(values):
        return guesses[0]
    return min(guesses, key=lambda guess: np.abs(values - np.where(np.isnan(guess), values.mean(), guess)).mean())


def _moisture(plan: Plan) -> VariablePlan:
    moistures = [output for output in plan.outputs if output.wetter]
    named = [output for output in moistures if plan.advice and output.name == plan.advice.moisture]
    if not named and len(moistures) != 1:
        fault = (
            "several moistures, and none is named as the product's" if moistures else "no moisture among its outputs"
        )
        raise Refused(f"{plan.dryer} has {fault}. It takes one with a unit and a basis, such as % wet basis.")
    return (named or moistures)[0]


def _limit(plan: Plan, material: str, output: VariablePlan) -> LimitPlan:
    known = plan.materials.get(material_key(material))
    return known.limits.get(output.name, LimitPlan()) if known else LimitPlan()


def _known_response(plan: Plan, material: str) -> float | None:
    wait = plan.control and (plan.control.wait or plan.control.advised.get(material_key(material)))
    return wait / MINUTE if wait else None


def _periods(
    store: Store,
    plan: Plan,
    output: VariablePlan,
    history: Iterable[Block] | None,
    lab: Sequence[LabResult],
    request: WorthRequest,
) -> tuple[_Period, _Period | None]:
    """The period to judge, and any before commissioning. If a history ends before that, the live run follows it."""
    if history is None and lab:
        raise Refused("The journal has its own lab results: leave these out, or give their history too.")
    start, end = span = period(request.start, request.end, plan.timezone)
    log = run_log(store, plan, history, lab, EvaluationRequest(run=request.run, source=request.source), span)
    if history is not None:
        log.entries += invalid_periods(store, plan.dryer)
    if request.commissioned is None:
        return _Period(store, output, plan.dryer, log, span), None
    date, later = instant(request.commissioned, plan.timezone), log
    if not start < date < end:
        raise Refused("The commissioning date must lie within the period: change one of them.")
    if history is not None and log.blocks[-1].time[-1] < date and has_run_live(store, plan.dryer):
        later = run_log(store, plan, None, (), EvaluationRequest(), (date, end))
    after = _Period(store, output, plan.dryer, later, (date, end))
    before = _Period(store, output, plan.dryer, log, (start, date - 1))
    if before.batches != after.batches:  # one side would have results from within batches, and the other not
        raise Refused("Only one of the history and the live run has batch names, so they cannot be compared.")
    return after, before


def _held_out(
    store: Store, plan: Plan, today: _Period, needs_response: bool, progress: Progress
) -> tuple[EstimateSource, list[_Estimates], float | None]:
    """Find estimates from frames that had not seen the results, and any response time identified on the way.

    What a live run published comes first. Then come the frames in service, if their evidence shows that they learnt
    from another time. Otherwise frames are trained anew.
    """
    log, output, every = today.log, today.output, np.ones(today.lab.size, bool)
    with store.reading() as journal:
        is_live = any(run.id == log.run and run.live for run in journal.runs(plan.dryer))
    if is_live and len(log.estimates):
        series = Series.of(log.estimates, output.name)
        if (
            len(series.time)
            and np.isfinite(_values_at(series, today.steered_at, None, plan.gap, False)).mean() >= _MIN_ESTIMATED
        ):
            return "journal", [_Estimates(series, every, learns_from_lab(store, log.run))], None

    compiled, place = active_plan(store, plan.dryer), plan.outputs.index(output)
    frames = [frame for frame in map(compiled.frame, range(len(plan.frames))) if place in frame.outlets]
    if frames and all("first" in frame.definition.evidence for frame in frames):
        series = Series.of(dry_run(compiled, log.entries), output.name)
        scored = [ScoredOutput.of(plan, output, series, log.lab(), today.span)]
        if not any(was_trained_on(frame.definition, plan.dryer, scored) for frame in frames):
            return "active", [_Estimates(series, every)], None

    like, estimates, response = next(iter(frames), None), [], None
    with_control = needs_response and not today.batches
    for fold in cross_fit(store, today.history, log.entries, output.name, today.lab, like, with_control, progress):
        estimates += [_Estimates(series, fold.held_out) for series in fold.estimates]
        if fold.control and fold.control.control:
            response = microseconds(fold.control.control.wait) / MINUTE
    return "cross_fitted", estimates, response


def _values_at(series: Series, times: Times, material: str | None, gap: int, only_good: bool = True) -> Floats:
    """The estimate in force at each time; NaN if there was none of that material, or no `good` one."""
    rows = series.time.searchsorted(times, "right") - 1
    usable = (rows >= 0) & (times - series.time[rows] <= gap)
    if material is not None:
        usable &= series.material[rows] == material
    if only_good:
        usable &= series.quality[rows] == GOOD
    return np.where(usable, series.value[rows], np.nan)
