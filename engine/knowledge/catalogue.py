"""List and show the registered frames, rules and limits."""

from collections.abc import Iterator
from datetime import datetime
from typing import ClassVar, TypeVar

import msgspec

from dryframe.engine.runs.labels import known_material
from dryframe.engine.runs.store import Store
from dryframe.engine.times import moment
from dryframe.kb.advisory import Severity
from dryframe.kb.journal.chain import kind_of
from dryframe.kb.journal.maintenance_entries import Restored
from dryframe.kb.plan.stored import Plan
from dryframe.kb.registry.documents import FORMS, Registrable
from dryframe.kb.registry.knowledge import Activated, Knowledge, KnowledgeEvent, Planned, Retired, SiteChanged, name_of
from dryframe.kb.schema.frame import Frame
from dryframe.kb.schema.rule import Rule, RuleTrend

T = TypeVar("T")
_CAUSES = {"faulty": "Faulty", "rolled back": "Rolled back"}  # what a retirement's reason is prefixed with


class AuditEntry(msgspec.Struct, frozen=True):
    """Who did what to a version, when and why."""

    rdf_class: ClassVar = "Deed"

    act: str  # the kind of event, such as register or activate
    id: str
    by: str
    time: datetime
    reason: str


class FrameListing(msgspec.Struct, frozen=True):
    """One version of a frame, with its status and its history."""

    id: str
    name: str
    status: str  # active, shadow, retired (or replaced), or registered
    dryer: str
    material: str
    priority: int
    inputs: list[str]
    outputs: list[str]
    description: str
    history: list[AuditEntry]
    fallback_of: str | None  # the name of its main frame
    sizes_moves: bool  # a control frame gives no estimates


class RuleListing(msgspec.Struct, frozen=True):
    """One version of a rule, with where it is in force and what it waits for elsewhere."""

    id: str
    name: str
    status: str  # active, retired (or replaced), or registered
    dryer: str
    material: str
    when: str
    severity: Severity | None
    description: str
    in_force: dict[str, list[str]]  # by dryer: the materials
    waiting: dict[str, str]  # by dryer: why it is not in force for the other materials that it applies to
    history: list[AuditEntry]
    trends: list[RuleTrend]  # which `when` may name


class LimitListing(msgspec.Struct, frozen=True):
    """The limits of one variable, for one material on one dryer."""

    dryer: str
    material: str
    name: str
    unit: str
    min: float | None
    target: float | None
    max: float | None


def audit_entry(event: KnowledgeEvent, zone: str) -> AuditEntry:
    """Describe an event of the knowledge, with its time on the clock of `zone`."""
    change = event.change
    if isinstance(change, SiteChanged | Planned):
        version = change.site if isinstance(change, Planned) else change.document
        return AuditEntry(kind_of(change), f"site@{version[:12]}", event.by, moment(event.time, zone), "")
    if isinstance(change, Restored):
        return AuditEntry(
            kind_of(change), f"journal@{change.head[:12]}", event.by, moment(event.time, zone), change.reason
        )
    reason = change.reason
    if isinstance(change, Retired) and change.cause in _CAUSES:
        reason = ": ".join(filter(None, [_CAUSES[change.cause], reason]))
    elif isinstance(change, Activated) and change.restored:
        reason = ": ".join(filter(None, ["Restored by a roll back", reason]))
    return AuditEntry(kind_of(change), change.id, event.by, moment(event.time, zone), reason)


def read(store: Store) -> Knowledge:
    """Read the present state of the knowledge."""
    with store.reading() as journal:
        return Knowledge.read(journal)


def histories(knowledge: Knowledge, zone: str) -> dict[str, list[AuditEntry]]:
    """Describe the events of each version. One that gave way to another of its name was retired at that moment."""
    entries: dict[str, list[AuditEntry]] = {}
    active: dict[str, str] = {}
    for event in knowledge.events:
        if isinstance(change := event.change, Planned):
            continue
        entry = audit_entry(event, zone)
        entries.setdefault(entry.id, []).append(entry)
        if isinstance(change, Activated | Retired):
            replaced = active.pop(name_of(change.id), None)
            if isinstance(change, Activated):
                active[name_of(change.id)] = change.id
                if replaced:
                    reason = ": ".join(filter(None, ["replaced by another version", change.reason]))
                    entries[replaced].append(AuditEntry("retire", replaced, entry.by, entry.time, reason))
    return entries


def frames(store: Store, dryer: str | None = None, material: str | None = None) -> list[FrameListing]:
    """List every version of a frame by name or, for a dryer or a material, its candidates in the order of rank."""
    listings = {}
    for version, frame, status, events in versions(store, Frame):
        main = frame.evidence.get("fallback_of")
        listings[version] = FrameListing(
            id=version,
            name=frame.name,
            status=status,
            dryer=frame.applies_to.dryer,
            material=frame.applies_to.material,
            priority=frame.priority,
            inputs=[term.name for term in frame.inputs],
            outputs=[output.name for output in frame.outputs],
            description=frame.description,
            history=events,
            fallback_of=main if isinstance(main, str) else None,
            sizes_moves=frame.control is not None,
        )
    wanted = listings if dryer is None and material is None else _candidates(store, dryer, material)
    return [listings[version] for version in wanted]


def versions(store: Store, form: type[T]) -> Iterator[tuple[str, T, str, list[AuditEntry]]]:
    """Yield the id, document, status and history of each version of a frame or a rule, in the order of names."""
    knowledge = read(store)
    events = histories(knowledge, store.timezone())
    for version in sorted(knowledge.versions, key=name_of):
        registered = knowledge.versions[version]
        if FORMS[registered.form] is form:
            status = _status(knowledge, version, events[version])
            yield version, store.documents.get(registered.document, form), status, events[version]


def show(store: Store, reference: str) -> Registrable:
    """Return the frame or rule that `name` or `name@version` means."""
    registered = read(store).find(reference)
    return store.documents.get(registered.document, FORMS[registered.form])


def plans(store: Store, dryer: str | None) -> list[Plan]:
    """Return the plan in force for one dryer, or for each."""
    return [store.plan(name).stored for name in ([dryer] if dryer else store.plans())]


def rules(store: Store, dryer: str | None) -> list[RuleListing]:
    """List every version of a rule or, for a dryer, the active ones that apply to it."""
    in_force: dict[str, dict[str, list[str]]] = {}
    waiting: dict[str, dict[str, str]] = {}
    for plan in plans(store, dryer):
        if plan.advice:
            for material in plan.materials.values():
                for version in {plan.advice.rules[index].id for index in material.rules}:
                    in_force.setdefault(version, {}).setdefault(plan.dryer, []).append(material.name)
            for version, why in plan.advice.waiting.items():
                waiting.setdefault(version, {})[plan.dryer] = why
    listings = []
    for version, rule, status, events in versions(store, Rule):
        if dryer is None or version in in_force or version in waiting:
            listing = RuleListing(
                id=version,
                name=rule.name,
                status=status,
                dryer=rule.applies_to.dryer,
                material=rule.applies_to.material,
                when=rule.when,
                trends=list(rule.trends),
                severity=rule.advise.severity if rule.advise else None,
                description=rule.description,
                in_force=in_force.get(version, {}),
                waiting=waiting.get(version, {}),
                history=events,
            )
            listings.append(listing)
    return listings


def limits(store: Store, dryer: str | None) -> list[LimitListing]:
    """List the limits that hold on one dryer, or on each."""
    listings = []
    for plan in plans(store, dryer):
        units = {variable.name: variable.unit_words for variable in plan.variables}
        listings += [
            LimitListing(plan.dryer, material.name, name, units[name], limit.min, limit.target, limit.max)
            for material in plan.materials.values()
            for name, limit in material.limits.items()
        ]
    return listings


def _status(knowledge: Knowledge, version: str, events: list[AuditEntry]) -> str:
    if knowledge.in_shadow(version):
        return "shadow"
    if knowledge.is_active(version):
        return "active"
    return "retired" if any(event.act == "activate" for event in events) else "registered"


def _candidates(store: Store, dryer: str | None, material: str | None) -> list[str]:
    ranked = []
    for plan in plans(store, dryer):
        order = range(len(plan.frames)) if material is None else known_material(plan, material).ranked
        ranked += [plan.frames[index].id for index in order]
    return list(dict.fromkeys(ranked))
