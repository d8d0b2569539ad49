"""Explain where one value came from, by its record in the journal and by running the engine again on its sample."""

import math
from collections.abc import Iterable
from datetime import datetime
from typing import Any, ClassVar

import msgspec
import numpy as np

from dryframe.engine.audit.estimates import Estimate, estimate
from dryframe.engine.audit.network_outputs import SAME_NETWORKS, NetworkRecomputer, agree, recorded_outputs, releases
from dryframe.engine.audit.verify import first_difference
from dryframe.engine.inference import assessment, readings
from dryframe.engine.inference.compiled_plan import CompiledFrame, CompiledPlan
from dryframe.engine.inference.correction.results import correction_key
from dryframe.engine.inference.estimation import Estimation
from dryframe.engine.inference.learnt_ranges import moved_tolerance
from dryframe.engine.inference.outcome import VALUE, Outcome, as_estimates
from dryframe.engine.inference.quality import CONDITIONS, conditions_of
from dryframe.engine.inference.state import FrameMemory, State
from dryframe.engine.inference.step import infer
from dryframe.engine.knowledge.catalogue import AuditEntry, audit_entry
from dryframe.engine.knowledge.releases import first_titles
from dryframe.engine.knowledge.retirements import Retirement, retirements
from dryframe.engine.models.doubt import Doubt
from dryframe.engine.models.recurrent.model import RecurrenceTrace
from dryframe.engine.runs.advisories import AdvisoryView, open_advisories, view_of
from dryframe.engine.runs.retractions import Retractions
from dryframe.engine.runs.run import Engine
from dryframe.engine.runs.store import Store
from dryframe.engine.times import moment
from dryframe.kb.entries import Block, Floats, PlanChange, Samples
from dryframe.kb.journal import estimates as journalled
from dryframe.kb.journal.chain import ChainLink
from dryframe.kb.journal.faults import Altered
from dryframe.kb.journal.reading import Snapshot
from dryframe.kb.journal.schema import KNOWLEDGE
from dryframe.kb.plan.stored import SEMANTICS, Plan
from dryframe.kb.records import Estimates, Event
from dryframe.kb.registry.knowledge import Knowledge, event_of
from dryframe.kb.schema.forms import Pair
from dryframe.kb.schema.frame import tolerated
from dryframe.ontology.refusal import Refused

_ONE = np.ones(1, bool)


class InputTrace(msgspec.Struct, frozen=True):
    """Something that entered the network, in the frame's own unit."""

    rdf_class: ClassVar = "Term"

    name: str
    unit: str | None  # None for a computed input
    value: float
    normalized: float
    range: Pair | None
    tolerated: Pair | None


class CandidateTrace(msgspec.Struct, frozen=True):
    """A frame that could have given the value, with what it would have given and why it did or did not."""

    rdf_class: ClassVar = "Candidate"

    frame: str
    chosen: bool
    standing: str  # in range, near, or rejected
    reason: str  # why it did not give the value, or gave an uncertain one
    value: float | None  # the chosen frame's has its lab correction
    raw: float | None = None  # before any lab correction, and so comparable among them


class TracedResult(msgspec.Struct, frozen=True):
    """A lab result that a correction has met."""

    rdf_class: ClassVar = "Result"

    time: datetime
    reported: datetime
    value: float | None
    believed: bool  # not if it was surprising and unconfirmed, or sampled while the frame could give no value


class CorrectionTrace(msgspec.Struct, frozen=True):
    """A value's lab correction. Errors are root mean squares over about twenty results, in the frame's own unit."""

    rdf_class: ClassVar = "Corrected"

    results: list[TracedResult]  # the latest, oldest first
    error: float | None
    last_lab_error: float | None
    drifting: bool


class TracedCondition(msgspec.Struct, frozen=True):
    """One of the conditions for `good`."""

    name: str
    holds: bool
    reason: str  # why not


class TracedRange(msgspec.Struct, frozen=True):
    """The range of an input of a frame with a lab correction, in the site's unit."""

    name: str
    trained: Pair
    learnt: Pair  # the trained range, widened as far as lab results have confirmed the frame
    tolerated: Pair  # whose ends move with those of the learnt range
    influence: float  # by how many of the frame's usual errors a width of the range moves the output


class Trace(Estimate, frozen=True, kw_only=True):
    """An estimate with all that led to it: readings, inputs, candidate frames, correction, plan and authors."""

    recomputed: bool | None  # whether the engine gives the same again; None if its semantics have changed since
    again: float | None = None  # the value that it gives
    raw_again: float | None = None  # under other semantics: the network's own output, if that can be recomputed
    recomputed_by: str | None = None  # under other semantics: the release that recomputes all of it
    readings: dict[str, float | None]  # in the site's units, as they came
    units: dict[str, str]  # the symbol of each signal and output
    faults: dict[str, str] = {}  # why a reading was not usable  # noqa: RUF012
    inputs: list[InputTrace] = []  # noqa: RUF012
    candidates: list[CandidateTrace] = []  # best-ranked first  # noqa: RUF012
    conditions: list[TracedCondition] = []  # those that bear on the chosen frame  # noqa: RUF012
    ranges: list[TracedRange] = []  # noqa: RUF012
    recurrence: RecurrenceTrace | None = None
    correction: CorrectionTrace | None = None
    fed_by: list["Trace"] = []  # each estimate that led to its inputs, once, nearest first  # noqa: RUF012
    release: str | None = None  # the title of the one in which its frame was made
    activation: AuditEntry | None
    retirements: list[Retirement] = []  # of its frame, before or after this value  # noqa: RUF012
    advisories: list[AdvisoryView]  # those that stood, each with the chain of facts that raised it
    events: list[Event]  # what the same sample brought about
    plan: str
    entry: int
    recorded_by: str
    source: str
    software: str
    complete: bool  # false in a replay that was cut short


def trace(store: Store, estimate_id: int) -> Trace:
    """Trace an estimate, and each estimate that fed its inputs. Refuses an unknown id."""
    traced, feeders = _traced(store, estimate_id)
    chain: dict[int, Trace] = {}
    for feeder in feeders:  # the list grows as the chain is followed
        if feeder not in chain:
            chain[feeder], farther = _traced(store, feeder)
            feeders += farther
    return msgspec.structs.replace(traced, fed_by=list(chain.values()))


def _traced(store: Store, estimate_id: int) -> tuple[Trace, list[int]]:
    """Trace one estimate, and give the ids of the estimates among its inputs."""
    with store.reading() as journal:
        stored = journal.entry_of(estimate_id)
        if stored is None:
            raise Refused(f"There is no estimate {estimate_id}: check the number in a search (`dryframe estimates`).")
        link, entry = stored.link, stored.entry()
        row, runs = journalled.by_id(journal.connection, estimate_id), journal.runs(run=link.run)
        change = journal.last_entry(link.run, "plan", link.seq)
        in_force = change.entry() if change else None
        if not (row and runs and isinstance(entry, Samples) and isinstance(in_force, PlanChange)):
            raise Altered(
                f"Part of the record of estimate {estimate_id} was removed: verify the journal (`dryframe verify`)."
            )
        plan = store.documents.get(in_force.plan, Plan)
        sample, output = divmod(estimate_id - (link.first_estimate or 0), len(plan.outputs))
        explained: dict[str, Any] = {"recomputed": None, "readings": _readings(plan, entry.block.readings[:, sample])}
        if plan.semantics == SEMANTICS:
            engine, _ = Engine.after(store, journal, link.run, link.seq - 1)
            state, estimation = _estimate_again(engine, entry.block, sample)
            explained = _explain(engine.plan, state, estimation, output, row)
            advisories = [view_of(advisory, runs[0], plan.timezone) for advisory in state.rules.advisories()]
        else:  # slower, as it reads all of the run's changes
            explained["recomputed_by"] = releases(journal).get(plan.semantics)
            if plan.semantics == SAME_NETWORKS:
                explained |= _network_again(store, journal, link, estimate_id)
            advisories = open_advisories(journal, runs[0], plan.timezone, link.seq, row.time)
        knowledge = Knowledge.read(journal)
        traced = Trace(
            **msgspec.structs.asdict(estimate(row, runs[0], plan.timezone, Retractions(store, journal, link.run))),
            **explained,
            units={variable.name: variable.symbol for variable in plan.variables},
            release=row.label.frame and first_titles(store, knowledge, plan.timezone)(row.label.frame),
            activation=_activation(journal, plan, row.label.frame),
            retirements=retirements(knowledge.events, row.label.frame, plan.timezone),
            advisories=[advisory for advisory in advisories if not advisory.cleared],
            events=[happened.event for happened in journal.events(link.run, (), row.time, row.time, link.seq)],
            plan=in_force.plan,
            entry=link.id,
            recorded_by=link.actor,
            source=runs[0].source,
            software=runs[0].software,
            complete=runs[0].complete,
        )
        return traced, [estimate_id - output + feeder for feeder in _feeders(plan, row.label.frame)]


def _network_again(store: Store, journal: Snapshot, link: ChainLink, estimate_id: int) -> dict[str, Any]:
    """The fields of a trace that come from running only the network of an estimate of other semantics."""
    networks, (start, checkpoint) = NetworkRecomputer(store), journal.checkpoint(link.run, link.seq - 1)
    if checkpoint:
        networks.resume(checkpoint)
    entries = list(journal.entries(link.run, start, link.seq))
    ids, recorded = journalled.of_entries(journal.connection, [stored.link for stored in entries])
    covered, again = networks.follow(entries, recorded)
    if not covered[row := int(ids.searchsorted(estimate_id))]:
        return {}
    raw = again.item(row)
    same = agree(recorded_outputs(recorded), again)[row]
    return {"raw_again": raw if math.isfinite(raw) else None, "recomputed": None if same else False}


def _estimate_again(engine: Engine, block: Block, sample: int) -> tuple[State, Estimation]:
    """Run the engine up to one sample of a block, and then on that sample with every candidate frame."""
    if sample:
        engine.advance(Samples(block=block.cut(0, sample)))
    state, inference = infer(engine.plan, engine.state, block.cut(sample, sample + 1), thorough=True)
    return state, inference.estimations[0]


@np.errstate(all="ignore")
def _explain(
    plan: CompiledPlan, state: State, estimation: Estimation, output: int, row: journalled.EstimateRow
) -> dict[str, Any]:
    """The fields of a trace that come from estimating its sample again."""
    observed, outcome = estimation.observed, estimation.outcomes[output]
    again = as_estimates(plan, observed.segment, estimation.outcomes)
    recorded = Estimates(np.array([row.time]), np.zeros(1, np.intp), [row.label], np.array([row.numbers], float).T)
    fields: dict[str, Any] = {
        "recomputed": first_difference(recorded, again.cut(output, output + 1)) is None,
        "again": None if math.isnan(value := again.numbers.item(VALUE, output)) else value,
        "readings": _readings(plan.stored, observed.readings.given[:, 0]),
        "faults": {
            signal.name: words
            for index, signal in enumerate(plan.stored.signals)
            if (words := readings.fault_in_words(plan, observed.readings, index, 0))
        },
        "candidates": [_candidate(plan, estimation, output, rank) for rank in range(len(outcome.assessed))],
    }
    if (chosen := outcome.chosen.item()) >= 0:
        assessed = outcome.assessed[chosen]
        fields["inputs"] = _terms(assessed.frame, assessed.terms)
        fields["conditions"] = _conditions(outcome)
        fields["ranges"] = traced_ranges(plan, state, assessed.frame)
        fields["recurrence"] = assessed.frame.model.explain(assessed.state, plan.stored.timezone)
        fields["correction"] = _correction(plan.stored, state, assessed.frame, output)
    return fields


def _conditions(outcome: Outcome) -> list[TracedCondition]:
    served, judgement = outcome.served[0]
    failing = [doubt for doubt in judgement.doubts if doubt.rows.item()]
    conditions = []
    for name in conditions_of(served.assessed.frame):
        codes = {code.stored for code in CONDITIONS[name]}
        reason = _first_reason(doubt for doubt in failing if doubt.reason.code in codes)
        conditions.append(TracedCondition(name, not reason, reason))
    return conditions


def traced_ranges(plan: CompiledPlan, state: State, frame: CompiledFrame) -> list[TracedRange]:
    """A frame's ranges as a run's state has them. A frame with no lab correction learns none, and gives none here."""
    if not frame.definition.correction:
        return []
    source = frame.shared_features.source if frame.shared_features else frame
    key = correction_key(plan.stored.outputs[next(iter(source.outlets))].name, state.material or "")
    correction, ranges = state.frames.get(source.id, FrameMemory()).corrections.get(key), frame.corrector.ranges
    learnt = ranges.limits(correction.confirmations if correction else None)
    inputs = zip(ranges.quantities[: len(frame.sources)], learnt, ranges.influence[:, 0].tolist(), strict=False)
    return [
        TracedRange(quantity.name, quantity.trained, ends, moved_tolerance(quantity, ends), influence)
        for quantity, ends, influence in inputs
    ]


def _correction(plan: Plan, state: State, frame: CompiledFrame, output: int) -> CorrectionTrace | None:
    if not frame.definition.correction:
        return None
    corrector, memory, zone = frame.corrector.of(output), state.frames.get(frame.id, FrameMemory()), plan.timezone
    correction = memory.corrections.get(
        correction_key(plan.outputs[output].name, state.material or ""), corrector.fresh
    )
    results = [
        TracedResult(
            moment(result.time, zone), moment(result.reported, zone), result.value, result.time not in correction.unused
        )
        for result in correction.taken
    ]
    drift = correction.drift
    error, holding = (
        math.sqrt(square) * abs(corrector.scale) if drift.results > 1 else None
        for square in (drift.error, drift.holding)
    )
    return CorrectionTrace(results, error, holding, drift.drifting)


def _candidate(plan: CompiledPlan, estimation: Estimation, output: int, rank: int) -> CandidateTrace:
    observed, outcome = estimation.observed, estimation.outcomes[output]
    assessed, chosen = outcome.assessed[rank], outcome.chosen.item()
    frame, eligibility, asked = assessed.frame, assessed.eligibility, (plan, assessed, observed, _ONE)
    if not eligibility.near.item():
        doubts = [*observed.status.halts, *assessment.why_not_applying(*asked), *assessment.why_not_near(*asked)]
        return CandidateTrace(frame.id, False, "rejected", _first_reason(doubts), None)
    reason = _first_reason(assessment.why_not_in_range(*asked))
    if not reason and rank != chosen:
        serving, wait = outcome.assessed[chosen].frame.name, plan.stored.switch_after
        reason = (
            f"{serving} ranks higher" if chosen < rank else f"{serving} stays until this has been in range {wait} times"
        )
    raw = assessed.raw.item(frame.outlets[output])
    value = outcome.value.item() if rank == chosen else raw
    return CandidateTrace(
        frame.id, rank == chosen, "in range" if eligibility.in_range.item() else "near", reason, value, raw
    )


def _terms(frame: CompiledFrame, values: Floats) -> list[InputTrace]:
    scaled = frame.model.scaling.apply(values)
    return [
        InputTrace(
            term.name,
            getattr(term, "unit", None),
            values.item(row),
            scaled.item(row),
            term.range,
            term.range and tolerated(term.range, term.tolerated),
        )
        for row, term in enumerate(frame.definition.terms())
    ]


def _feeders(plan: Plan, frame: str | None) -> list[int]:
    """The indices of the outputs that a frame takes as inputs."""
    sources = [binding.source for planned in plan.frames if planned.id == frame for binding in planned.inputs]
    return [source - len(plan.signals) for source in sources if source >= len(plan.signals)]


def _first_reason(doubts: Iterable[Doubt]) -> str:
    return next((doubt.words(0) for doubt in doubts if doubt.rows.item()), "")


def _readings(plan: Plan, values: Any) -> dict[str, float | None]:
    return {
        signal.name: value if math.isfinite(value) else None
        for signal, value in zip(plan.signals, values.tolist(), strict=True)
    }


def _activation(journal: Snapshot, plan: Plan, frame: str | None) -> AuditEntry | None:
    """The event that put a frame in service."""
    seqs = [planned.activation for planned in plan.frames if planned.id == frame]
    events = [event_of(stored) for seq in seqs for stored in journal.entries(KNOWLEDGE, seq - 1, seq)]
    return audit_entry(events[0], plan.timezone) if events else None
