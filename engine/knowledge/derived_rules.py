"""Derive rules from a control frame's advice, and register them. They are in force only while that frame is active."""

from collections.abc import Iterator

import msgspec
import numpy as np

from dryframe.engine.inference.advice.memory import OperatingPoint
from dryframe.engine.inference.advice.search import spread_evenly
from dryframe.engine.inference.advice.setpoints import SetpointProblem
from dryframe.engine.inference.advice.situation import Situation
from dryframe.engine.inference.advice.stage import REVIEWS_A_WAIT
from dryframe.engine.inference.compiled_plan import CompiledFrame, CompiledPlan
from dryframe.engine.knowledge import catalogue
from dryframe.engine.knowledge.control_laws import ControlLaw, ControlLaws
from dryframe.engine.knowledge.life_cycle import ChangeRequest, LifeCycle
from dryframe.engine.knowledge.registration import RegistrationReceipt
from dryframe.engine.models.interface import Z90
from dryframe.engine.runs.labels import known_material
from dryframe.engine.runs.store import Store
from dryframe.kb.plan.stored import material_key
from dryframe.kb.schema.forms import digest, duration
from dryframe.kb.schema.formula import parse
from dryframe.kb.schema.frame import MeasuredVariable
from dryframe.kb.schema.rule import Rule, RuleAction, RuleAdvisory, RuleScope
from dryframe.ontology.measure import IDENTITY
from dryframe.ontology.refusal import Refused

WAITS = 2  # between a rule's moves: unlike the optimiser, it cannot see what the last one has yet to do
_PROBES = 64  # points in the frame's ranges at which its gains are taken
_LONGEST_NAME = 100


class Derivation(msgspec.Struct, frozen=True):
    """The rules that were derived from a frame, and what became of them and of earlier ones."""

    frame: str
    rules: list[Rule]
    receipts: list[RegistrationReceipt]
    retired: list[str]  # derived earlier for the same dryer and material, and not replaced
    notes: list[str]  # the moves for which no rule could be written, and why


@np.errstate(all="ignore")
def derive(life_cycle: LifeCycle, dryer: str, material: str | None, activate: bool, reason: str) -> Derivation:
    """Derive and register the rules for a material, by default the dryer's usual one.

    Activating them retires the rules derived earlier that they do not replace by name.
    """
    plan = life_cycle.store.plan(dryer)
    material = known_material(plan.stored, material or None).name
    if not (frames := plan.control_frames(material)):
        raise Refused(f"No control frame is active for {material} on {dryer}: train or register one.")
    frame, moisture = frames[0], (plan.stored.advice and plan.stored.advice.moisture) or "moisture"
    laws = ControlLaws([SetpointProblem(now) for now in _situations(plan, frame, material, moisture)], moisture)
    if not (rules := [_rule(laws, law, frame) for law in laws]):
        raise Refused(f"No rule can be derived from {frame.id}: {'; '.join(laws.notes) or 'no setpoint steers it'}.")
    earlier = _superseded(life_cycle.store, rules) if activate else []
    change = life_cycle.register(
        rules, "activate" if activate else None, ChangeRequest(reason=reason), replaces=earlier
    )
    return Derivation(frame.id, rules, change.frames, earlier, laws.notes)


def _superseded(store: Store, rules: list[Rule]) -> list[str]:
    """The active rules that were derived earlier for the same dryer and material, under other names than these."""
    names = {rule.name for rule in rules}
    return [
        version
        for version, rule, status, _ in catalogue.versions(store, Rule)
        if status == "active" and rule.derived_from and rule.applies_to == rules[0].applies_to
        if rule.advise and rule.advise.action and rule.name not in names
    ]


def _situations(plan: CompiledPlan, frame: CompiledFrame, material: str, moisture: str) -> Iterator[Situation]:
    """Yield situations all over the frame's ranges, the middle first, each limited variable well inside its limits."""
    base = Situation(plan, OperatingPoint(material=material, values=np.full(len(plan.variables), np.nan)))
    if moisture not in base.limits:
        raise Refused(f"{material} has no min or max on its moisture: state its limits (`site.yaml`).")
    for name, limit in base.limits.items():
        ends = [end for end in (limit.min, limit.max) if end is not None]
        inward = (limit.max is None) - (limit.min is None)
        base.operating_point.values[plan.places[name]] = np.mean(ends) + inward * (abs(ends[0]) or 1) / 4
    spans = {setpoint.name: setpoint.bounds for setpoint in base.control.setpoints}
    for term in frame.bound.inputs:
        low, high = spans.get(term.name, term.range)
        spans[term.name] = max(low, term.range[0]), min(high, term.range[1])
    (lows, highs), half_width = np.array(list(spans.values())).T, _usual_half_width(plan, material, moisture)
    for shares in (1 + spread_evenly(len(spans), _PROBES).T) / 2:
        values = base.operating_point.values.copy()
        values[[plan.places[name] for name in spans]] = lows + shares * (highs - lows)
        yield Situation(
            plan, OperatingPoint(material=material, values=values, doubt={moisture: (half_width, half_width)})
        )


def _usual_half_width(plan: CompiledPlan, material: str, moisture: str) -> float:
    """Half the width that the best soft sensor's interval had in validation, if that is on record."""
    output = plan.places[moisture] - len(plan.stored.signals)
    ranked = plan.candidates(material)[1]
    for frame in ranked[output][:1] if ranked and output >= 0 else ():
        scores = frame.definition.evidence.get("validation")
        error = scores.get("corrected") if isinstance(scores, dict) else None
        if isinstance(error, float) and frame.bound.outlets[frame.outlets[output]].conversion == IDENTITY:
            return Z90 * abs(error)
    return 0.0


def _rule(laws: ControlLaws, law: ControlLaw, frame: CompiledFrame) -> Rule:
    plan, setpoint, material = laws.now.plan, law.setpoint, laws.now.operating_point.material
    headrooms = list(dict.fromkeys(law.headrooms))
    when = " and ".join([*(headroom.exists for headroom in headrooms), *law.provided, *laws.validity_conditions()])
    sizes = ", ".join([f"{setpoint.step:.12g}", *(headroom.size for headroom in headrooms)])
    named = {*laws.names, *parse(when).names}
    verb, wait = "raise" if law.up else "lower", laws.central.response.wait or 0
    name = f"{plan.stored.dryer}-{material_key(material)}-{verb}-{setpoint.name}-to-{law.purpose}"
    return Rule(
        format=1,
        name=name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 9]}-{digest(name)[:8]}",
        description=f"Derived from {frame.id}.",
        applies_to=RuleScope(dryer=plan.stored.dryer, material=material),
        derived_from=frame.id,
        inputs=tuple(
            MeasuredVariable(name=variable.name, unit=variable.unit, basis=variable.basis)
            for variable in plan.variables
            if variable.name in named
        ),
        when=when,
        lasting=duration(max(wait // REVIEWS_A_WAIT // plan.stored.period, 1) * plan.stored.period),
        advise=RuleAdvisory(
            severity="low",
            message=f"{law.why}: {verb} {setpoint.name}.",
            action=RuleAction(
                setpoint=setpoint.name,
                direction="up" if law.up else "down",
                size=f"{setpoint.resolution:.12g} * floor(min({sizes}) / {setpoint.resolution:.12g})",
                unit=plan.variables[plan.places[setpoint.name]].unit,
                repeat=duration(WAITS * wait),
            ),
        ),
    )
