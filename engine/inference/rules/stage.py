"""The rules' stage of `step`. Both public functions are pure, and results do not depend on the cut into blocks."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.inference.estimation import Estimation
from dryframe.engine.inference.rules import lab
from dryframe.engine.inference.rules.action_interlock import adds_heat, temperature_limit
from dryframe.engine.inference.rules.alarm_state import AlarmState
from dryframe.engine.inference.rules.context import RuleContext
from dryframe.engine.inference.rules.latch import Latch
from dryframe.engine.inference.rules.rule_set import RuleSet, RuleSets
from dryframe.engine.inference.rules.state import RulesState
from dryframe.engine.inference.rules.terms import TermScope
from dryframe.engine.inference.segment import Segment
from dryframe.kb.advisory import Advisory
from dryframe.kb.entries import Acknowledge, BatchUndo, End, Entry, Lab, Notice, NoticeEnd, PlanChange, Shelve, Tick
from dryframe.kb.plan.stored import material_key
from dryframe.kb.records import Event

NOTICE = "notice:"  # then its name
STALE_PERIODS = 3
_MATERIALS_KEPT = 16
_FOREVER = 2**63 - 1
_RULE_SETS: WeakKeyDictionary[CompiledPlan, RuleSets] = WeakKeyDictionary()


def on_segment(
    plan: CompiledPlan,
    state: RulesState,
    estimation: Estimation,
    notices: Sequence[Notice | NoticeEnd] = (),
) -> tuple[RulesState, list[Event]]:
    """Evaluate the rules on a segment's estimates, and return the new state and the advisories' events.

    `notices` are another stage's, each at the time of one of the samples.
    """
    if plan.stored.advice is None:
        return state, []
    rule_sets, alarms = _rule_sets_of(plan), AlarmState(state.copy())
    segment = estimation.observed.segment
    rule_set = rule_sets.for_material(segment.material)
    if segment.restarted or not state.materials:
        _restart(rule_sets, rule_set, alarms, segment)
    for context in RuleContext.split(plan, estimation.observed, estimation.outcomes):
        _evaluate(rule_sets, rule_set, alarms, context, _noticed(rule_sets, notices, context) if notices else [])
    return alarms.state, alarms.events


def on_entry(plan: CompiledPlan, state: RulesState, entry: Entry, live: bool = False) -> tuple[RulesState, list[Event]]:
    """Apply any entry but samples, and return the new state and the advisories' events.

    For a change of plan, `plan` is the new one.
    """
    if plan.stored.advice is None:
        return state, []
    rule_sets, alarms = _rule_sets_of(plan), AlarmState(state.copy())
    state = alarms.state
    if isinstance(entry, Tick | Acknowledge | Shelve | Notice | NoticeEnd):
        _catch_up(rule_sets, alarms, entry.time)
    match entry:
        case Lab():
            state.unreported = tuple(sorted((*state.unreported, *entry.results), key=attrgetter("reported")))
            if live:  # the operator should not wait for the next sample
                _apply_updates(alarms, lab.apply_reported(rule_sets.plan, state, _FOREVER)[1])
        case End():
            _apply_updates(alarms, lab.apply_reported(rule_sets.plan, state, _FOREVER)[1])
        case PlanChange() if state.time is not None:
            _change_plan(rule_sets.for_material(state.materials[-1][1]), alarms, state.time)
        case BatchUndo() if state.time is not None and state.materials:
            rule_set = rule_sets.for_material(state.materials[-1][1])
            _end_batch(rule_set, rule_set, alarms, state.time, "the start of the batch was taken back")
        case Tick() if state.time is not None and entry.time - state.time > STALE_PERIODS * rule_sets.plan.period:
            _withdraw_actions(alarms, entry.time, "no sample has come")
        case _:
            _apply_entry(rule_sets, alarms, entry)
    return state, alarms.events


def _rule_sets_of(plan: CompiledPlan) -> RuleSets:
    return _RULE_SETS.get(plan) or _RULE_SETS.setdefault(plan, RuleSets(plan.stored))


def _noticed(rule_sets: RuleSets, notices: Sequence[Notice | NoticeEnd], context: RuleContext) -> list[lab.AlarmUpdate]:
    """Return the updates from those of the notices that fall within a context."""
    within = [notice for notice in notices if context.time[0] <= notice.time <= context.time[-1]]
    return [lab.AlarmUpdate(notice.time, partial(_apply_entry, rule_sets, entry=notice)) for notice in within]


def _apply_entry(rule_sets: RuleSets, alarms: AlarmState, entry: Entry) -> None:
    """Apply an operator's action or a notice. Other entries change nothing."""
    match entry:
        case Acknowledge():
            alarms.acknowledge(entry.time, entry.key, entry.by, entry.reason)
        case Shelve(until=int(until)):
            alarms.shelve(entry.time, entry.key, until, entry.by, entry.reason)
        case Shelve():
            alarms.unshelve(entry.time, entry.key, entry.reason, entry.by)
        case Notice():
            _raise_notice(rule_sets, alarms, entry)
        case NoticeEnd():
            alarms.clear(entry.time, NOTICE + entry.name)


def _restart(rule_sets: RuleSets, rule_set: RuleSet, alarms: AlarmState, segment: Segment) -> None:
    """Reset timers and trends at a new batch, a change of material or a long gap, and end a batch's advisories."""
    state, first = alarms.state, segment.time.item(0)
    ending = rule_sets.for_material(state.materials[-1][1]) if state.materials else rule_set
    if not state.materials or state.materials[-1][1] != segment.material:
        state.materials = (*state.materials[1 - _MATERIALS_KEPT :], (first, segment.material))
    _catch_up(rule_sets, alarms, first - 1)
    state.latches = {key: Latch(True) for key, latch in state.latches.items() if latch.on}
    state.windows, state.running_since = {}, None
    state.batch_began = segment.batch_start
    if segment.new_batch:
        _end_batch(ending, rule_set, alarms, first, "the batch ended")


def _end_batch(ending: RuleSet, following: RuleSet, alarms: AlarmState, time: int, cause: str) -> None:
    """Clear the advisories that are about the product, and those of rules that the following material lacks."""
    ended = [key for key in alarms.state.latches if key in ending.about_product or key not in following.ids]
    _clear(alarms, time, [*ended, *_advising_notices(alarms.state)], cause)


def _evaluate(
    rule_sets: RuleSets, rule_set: RuleSet, alarms: AlarmState, context: RuleContext, noticed: list[lab.AlarmUpdate]
) -> None:
    """Run the rules on one context. `noticed` are the updates from notices within it."""
    state, first, last = alarms.state, context.time.item(0), context.time.item(-1)
    state.time = last
    if context.stopped:
        _catch_up(rule_sets, alarms, first)
        _clear(alarms, first, [*state.latches, *_advising_notices(state)], "the dryer stopped")
        state.windows, state.running_since = {}, None
        _apply_updates(alarms, noticed)
        _catch_up(rule_sets, alarms, last)
        return
    if state.running_since is None:
        state.running_since = first
    history, updates = lab.apply_reported(rule_sets.plan, state, last) if state.unreported else ({}, [])
    scope = TermScope(context, state, history)
    for trend in rule_set.trends.values():
        trend.advance(scope)
    for evaluator in rule_set.to_evaluate(context.flags, state):
        evaluator.follow(scope, updates)
    if updates or noticed:
        _apply_updates(alarms, updates + noticed)
    alarms.pass_time(last)


def _catch_up(rule_sets: RuleSets, alarms: AlarmState, time: int) -> None:
    """Apply the lab results and timeouts that are due by `time`."""
    if alarms.state.unreported:
        _apply_updates(alarms, lab.apply_reported(rule_sets.plan, alarms.state, time)[1])
    alarms.pass_time(time)


def _apply_updates(alarms: AlarmState, updates: list[lab.AlarmUpdate]) -> None:
    """Apply updates in order of time, with the timeouts between them."""
    for update in sorted(updates, key=attrgetter("time")):
        alarms.pass_time(update.time)
        update.apply(alarms)


def _clear(alarms: AlarmState, time: int, keys: list[str], cause: str) -> None:
    """Clear advisories, and reset their rules."""
    for key in alarms.overruled_first(keys):
        alarms.state.latches.pop(key, None)
        alarms.state.interlocks.pop(key, None)
        alarms.clear(time, key, cause)


def _change_plan(rule_set: RuleSet, alarms: AlarmState, time: int) -> None:
    """Clear the advisories of rules that have changed or gone, and drop the trends that no rule needs."""
    state = alarms.state
    changed = [
        key
        for key in state.latches
        if key not in rule_set.ids or ((advisory := alarms.uncleared(key)) and advisory.rule != rule_set.ids[key])
    ]
    _clear(alarms, time, changed, "its rule is no longer in force")
    # The numbers of the frames have changed, so the next value may be a step.
    state.windows = {key: replace(window, source=-1) for key, window in state.windows.items() if key in rule_set.trends}


def _withdraw_actions(alarms: AlarmState, time: int, cause: str) -> None:
    for key in alarms.overruled_first(alarms.state.actions):
        alarms.set_action(time, key, None, cause)
    alarms.state.interlocks = {}


def _advising_notices(state: RulesState) -> list[str]:
    """Return the keys of the notices that carry an action."""
    return [key for key in state.actions if key.startswith(NOTICE)]


def _raise_notice(rule_sets: RuleSets, alarms: AlarmState, notice: Notice) -> None:
    """Raise a notice's advisory, unless it is only a repeat. Its action may add heat only under a temperature limit."""
    key, action, materials = NOTICE + notice.name, notice.action, alarms.state.materials
    before = alarms.uncleared(key)
    if before and before.severity == notice.severity and not action and key not in alarms.state.actions:
        return
    material = rule_sets.plan.materials.get(material_key(materials[-1][1] if materials else rule_sets.plan.material))
    if action and adds_heat(rule_sets.plan, action) and temperature_limit(rule_sets.plan, material) is None:
        action = None
    advisory = Advisory(
        key=key,
        rule=None,
        severity=notice.severity,
        message=notice.message,
        evidence=notice.evidence,
        action=action,
        state="unacknowledged",
        raised=notice.time,
    )
    alarms.raise_(notice.time, advisory, notice.expires)
