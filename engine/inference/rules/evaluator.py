"""Evaluating one rule over a segment of samples: when it is raised and cleared, and when its action holds."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from math import nan

import numpy as np

from dryframe.engine.inference.rules.action_interlock import ActionChange, ActionInterlock
from dryframe.engine.inference.rules.alarm_state import AlarmState
from dryframe.engine.inference.rules.lab import AlarmUpdate
from dryframe.engine.inference.rules.latch import OFF, Latch, Signal, at, ever, flips
from dryframe.engine.inference.rules.terms import Getter, TermScope, converted, getter
from dryframe.engine.inference.rules.wording import amount
from dryframe.engine.models.formula import compiled, computation, either
from dryframe.kb.advisory import Action, Advisory, Evidence, SupportingFact
from dryframe.kb.plan.stored import MaterialPlan, Plan, RulePlan, TermPlan
from dryframe.kb.schema import rule_terms as kinds
from dryframe.kb.schema.formula import Formula, parse
from dryframe.kb.schema.rule import PLACEHOLDER
from dryframe.ontology.measure import IDENTITY


class RuleEvaluator:
    """One rule, compiled for one material. `earlier` are the evaluators before it, which conclude its facts."""

    def __init__(
        self, rule: RulePlan, plan: Plan, material: MaterialPlan | None, earlier: Sequence["RuleEvaluator"]
    ) -> None:
        self.rule, self._plan = rule, plan
        when = parse(rule.when)
        thresholds = {name: term for name, term in rule.terms.items() if term.kind == kinds.THRESHOLD}
        self.getters = {
            name: getter(name, term, plan, material) for name, term in rule.terms.items() if name not in thresholds
        }
        self.getters |= {name: self._threshold(when, term) for name, term in thresholds.items()}
        until = kinds.past_deadband(when, rule.deadband) if rule.deadband else parse(rule.until or rule.when)
        self._when = self._compile(when)
        self._until = self._compile(until) if rule.deadband or rule.until else None
        self._at_once = self._compile(parse(rule.at_once)) if rule.at_once else None
        facts = {name for name, term in rule.terms.items() if term.kind == kinds.FACT}
        direct = [evaluator for evaluator in earlier if evaluator.rule.concludes in facts] if facts else []
        supporters = {supporter for evaluator in direct for supporter in (*evaluator.supporters, evaluator)}
        self.supporters: list[RuleEvaluator] = sorted(supporters, key=earlier.index)  # all that it rests on
        self.supports_others = False
        for evaluator in direct:
            evaluator.supports_others = True
        self.required_flags = self._required_flags(when)
        self._interlock = None
        if rule.action:
            terms = [term for evaluator in (*self.supporters, self) for term in evaluator.rule.terms.values()]
            when_, size = (
                self._compile(parse(text)) if text else None for text in (rule.action.when, rule.action.size)
            )
            self._interlock = ActionInterlock(rule.action, plan, material, terms, when_, size)

    def follow(self, scope: TermScope, updates: list[AlarmUpdate]) -> None:
        """Evaluate the rule. Its advisory's changes go into `updates`, and its fact into `scope` if others need it."""
        key, state = self.rule.key, scope.state
        before = state.latches.get(key, OFF)
        rise = self._when(scope)
        rows: list[int] = []
        if before is not OFF or ever(rise):
            fall = self._until(scope) if self._until else 1.0 - rise
            urgent = self._at_once(scope) if self._at_once else 0.0
            rows, state.latches[key] = flips(scope.context.time, rise, fall, self.rule.delays, before, urgent)
            if state.latches[key] == OFF:
                del state.latches[key]
        if self.supports_others:
            latched = _latch_states(before.on, rows, len(scope.context.time))
            scope.held[key] = latched + rise * 0.0  # NaN where the condition is unknown
            fact = self.rule.concludes or ""
            scope.facts[fact] = either(scope.facts.get(fact, 0.0), scope.held[key])
        if self.rule.severity and (rows or (before.on and self._interlock)):
            self._queue_updates(scope, updates, rise, before.on, rows)

    def supporting_fact(self, scope: TermScope, row: int) -> SupportingFact:
        """Return the rule's fact at one sample with its evidence, for another advisory's chain."""
        holds = at(scope.held[self.rule.key], row)
        return SupportingFact(
            fact=self.rule.concludes or "",
            holds=bool(holds) if holds == holds else None,
            rule=self.rule.id,
            condition=self.rule.when,
            evidence=self._evidence(self._numbers(scope, row)),
        )

    def _queue_updates(
        self, scope: TermScope, updates: list[AlarmUpdate], rise: Signal, on: bool, rows: list[int]
    ) -> None:
        """Queue the advisory's changes. It was `on` before the first sample, and turns at each of `rows`."""
        key, time, interlocks = self.rule.key, scope.context.time, scope.state.interlocks
        edges = [0, *rows, len(time)] if on else [*rows, len(time)]
        for index, (start, stop) in enumerate(pairwise(edges)):
            now = int(time[start])
            if index % 2:
                updates.append(AlarmUpdate(now, partial(AlarmState.clear, time=now, key=key)))
                interlocks.pop(key, None)
                continue
            fresh = index > 0 or not on
            changes: list[ActionChange] = [(start, None, True)] if fresh else []
            if self._interlock and start < stop:
                latch = None if fresh else interlocks.get(key, Latch())
                changes, interlocks[key] = self._interlock.follow(scope, rise, start, stop, latch)
            for row, action, afresh in changes:
                now = int(time[row])
                if afresh:
                    change = partial(AlarmState.raise_, time=now, advisory=self._advisory(scope, row, action))
                else:
                    cause = "" if action else "its action is no longer safe to follow"
                    change = partial(AlarmState.set_action, time=now, key=key, action=action, cause=cause)
                updates.append(AlarmUpdate(now, change))

    def _advisory(self, scope: TermScope, row: int, action: Action | None) -> Advisory:
        """Build the advisory that is raised at one sample."""
        rule, numbers = self.rule, self._numbers(scope, row)
        facts = [evaluator.supporting_fact(scope, row) for evaluator in self.supporters]
        holding = {fact.fact for fact in facts if fact.holds}
        return Advisory(
            key=rule.key,
            rule=rule.id,
            severity=rule.severity or "low",
            message=PLACEHOLDER.sub(lambda name: self._placeholder_text(name[1], numbers, scope, row), rule.message),
            condition=rule.when,
            evidence=self._evidence(numbers),
            chain=tuple(fact for fact in facts if fact.holds or fact.fact not in holding),
            action=action,
            state="unacknowledged",
            raised=int(scope.context.time[row]),
        )

    def _placeholder_text(self, name: str, numbers: dict[str, float], scope: TermScope, row: int) -> str:
        """Return the text for a name in the message.

        Amounts are in the site's unit and basis, which the operator knows.
        """
        term = self.rule.terms[name]
        if not term.sources or term.kind in (kinds.SLOPE, *kinds.LAB_CLOCKS):
            return amount(numbers[name], term.unit)
        variable = self._plan.variables[term.sources[0]]
        if term.kind in kinds.WORDS:
            describe = {"fault": scope.context.fault, "range": scope.context.range}.get(term.kind)
            return describe(term.sources[0], row) if describe else variable.name
        if term.kind not in (*kinds.AMOUNTS, kinds.MEAN):
            return amount(numbers[name], "")
        return amount(float(converted(numbers[name], (term.conversion or IDENTITY).inverse())), variable.unit_words)

    def _numbers(self, scope: TermScope, row: int) -> dict[str, float]:
        return {name: at(get(scope), row) for name, get in self.getters.items()}

    def _evidence(self, numbers: dict[str, float]) -> tuple[Evidence, ...]:
        return tuple(
            Evidence(name, numbers[name] if abs(numbers[name]) < np.inf else None, term.unit)
            for name, term in self.rule.terms.items()
            if term.kind not in (*kinds.WORDS, kinds.ABSENT, kinds.THRESHOLD)
        )

    def _compile(self, formula: Formula) -> Getter:
        return self.getters[formula.tree] if isinstance(formula.tree, str) else compiled(formula, self.getters)

    def _threshold(self, when: Formula, term: TermPlan) -> Getter:
        """Compile what the condition compares the input of `term` with."""
        compared = [
            name
            for name, other in self.rule.terms.items()
            if other.kind in kinds.COMPARED and (other.sources, other.conversion) == (term.sources, term.conversion)
        ]
        formula = kinds.threshold(when, compared)
        assert formula  # registration has checked it
        return self._compile(formula)

    def _required_flags(self, when: Formula) -> frozenset[tuple[str, int]] | None:
        """Return the flags of which the condition needs one, or None. Without them it need not be evaluated."""
        terms = {name: self.rule.terms[name] for name in when.names}
        flags = {name: term for name, term in terms.items() if term.kind in kinds.FLAGS}
        if not flags or "known" in when.text:  # `known` has an answer for an unknown, so an unknown proves nothing
            return None
        if computation(when)({name: 0.0 if name in flags else nan for name in terms}) != 0.0:
            return None
        return frozenset((term.kind, source) for term in flags.values() for source in term.sources)


def _latch_states(on: bool, rows: list[int], length: int) -> Signal:
    """Return 1 at each sample where a latch is on, given that it starts `on` and turns at `rows`."""
    if not rows or length == 1:
        return float(on != bool(rows))
    turned = np.zeros(length)
    turned[rows] = 1.0
    holding: Signal = (turned.cumsum() + on) % 2
    return holding
