"""The events of the knowledge's chain, and the state that they add up to: the site, all versions, and those in service.

Each tag and field is a stored format: add fields with defaults, and rename none.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec
from sqlalchemy import Connection

from dryframe.kb.entries import Logged
from dryframe.kb.journal.database import Database
from dryframe.kb.journal.faults import Altered
from dryframe.kb.journal.maintenance_entries import Archived, Restored, Resumed
from dryframe.kb.journal.reading import Snapshot, StoredEntry
from dryframe.kb.journal.schema import KNOWLEDGE
from dryframe.kb.journal.writing import ChainEnd, Pending, commit
from dryframe.ontology.refusal import Refused, choices

Verdict = Literal["adequate", "inadequate", "undecided"]


class SiteChanged(Logged, frozen=True, kw_only=True, tag="site"):
    """The site was edited. `document` is the hash of its new form."""

    document: str


class Registered(Logged, frozen=True, kw_only=True, tag="register"):
    """A version of a frame or a rule was stored."""

    id: str  # name@version
    document: str
    form: str  # a key of `documents.FORMS`
    reason: str = ""
    training: str | None = None  # shared by all the frames that one training made


class Activated(Logged, frozen=True, kw_only=True, tag="activate"):
    """A version was put in service, in place of any active version of its name."""

    id: str
    reason: str = ""
    restored: bool = False  # by a roll back


class Retired(Logged, frozen=True, kw_only=True, tag="retire"):
    """A version was taken out of service."""

    id: str
    reason: str = ""
    cause: Literal["replaced", "rolled back", "faulty"] | None = None


class Shadowed(Logged, frozen=True, kw_only=True, tag="shadow"):
    """A version was set to run unpublished beside the active frames, in place of any other of its name in shadow."""

    id: str
    reason: str = ""


class Withdrawn(Logged, frozen=True, kw_only=True, tag="withdraw"):
    """A version left the shadow without being promoted."""

    id: str
    reason: str = ""


class Evaluated(Logged, frozen=True, kw_only=True, tag="evaluate"):
    """A version, which need not be registered, was judged against the lab."""

    id: str
    document: str
    dryer: str
    verdict: Verdict
    alone: bool  # else the verdict is on several frames together
    in_sample: bool = False  # it was trained on some of the same results, so a pass proves nothing
    reason: str  # the verdict in words
    figures: dict[str, Any]


class TokenIssued(Logged, frozen=True, kw_only=True, tag="token"):
    """A token was created for the person or system `id`."""

    id: str
    role: str
    hash: str  # SHA-256, from which the token cannot be had
    reason: str = ""


class TokenRevoked(Logged, frozen=True, kw_only=True, tag="revoke"):
    """The token of the person or system `id` was revoked."""

    id: str
    reason: str = ""


class RolesAssigned(Logged, frozen=True, kw_only=True, tag="user"):
    """The person `id` was given an account, or other roles."""

    id: str
    roles: tuple[str, ...]
    reason: str = ""


class AccountRemoved(Logged, frozen=True, kw_only=True, tag="dismiss"):
    """The account of the person `id` was removed."""

    id: str
    reason: str = ""


class Planned(Logged, frozen=True, kw_only=True, tag="plans"):
    """Ends each change of knowledge, with the plan that each dryer now has."""

    site: str
    plans: dict[str, str]
    semantics: int
    software: str


KnowledgeChange = (
    SiteChanged
    | Registered
    | Activated
    | Retired
    | Shadowed
    | Withdrawn
    | Evaluated
    | TokenIssued
    | TokenRevoked
    | RolesAssigned
    | AccountRemoved
    | Restored
    | Resumed
    | Archived
    | Planned
)
_decoder = msgspec.json.Decoder(KnowledgeChange)


class KnowledgeEvent(NamedTuple):
    """A change with its place in the knowledge's chain, who made it and when."""

    seq: int
    time: int
    by: str
    change: KnowledgeChange


class Placement(NamedTuple):
    """A version that is active or in shadow, with the `seq` of the event that put it there."""

    version: str
    seq: int


@dataclass
class Knowledge:
    """The state of the knowledge after a series of events. A version is written `name@version`."""

    chain: ChainEnd
    events: list[KnowledgeEvent] = field(default_factory=list)
    site: str | None = None
    versions: dict[str, Registered] = field(default_factory=dict)  # by id
    latest: dict[str, str] = field(default_factory=dict)  # the id last registered under each name
    active: dict[str, Placement] = field(default_factory=dict)  # by name
    shadow: dict[str, Placement] = field(default_factory=dict)  # by name
    verdicts: dict[str, dict[str, Evaluated]] = field(default_factory=dict)  # the last on each id, by dryer

    @staticmethod
    def read(journal: Snapshot) -> "Knowledge":
        """Build the state from all the events in the journal."""
        knowledge = Knowledge(journal.chain(KNOWLEDGE))
        for stored in journal.entries(KNOWLEDGE):
            knowledge.apply(event_of(stored))
        return knowledge

    def apply(self, event: KnowledgeEvent) -> None:
        """Add one event to the state."""
        self.events.append(event)
        match change := event.change:
            case SiteChanged():
                self.site = change.document
            case Registered():
                self.versions[change.id] = change
                self.latest[name_of(change.id)] = change.id
            case Activated():
                self.active[name_of(change.id)] = Placement(change.id, event.seq)
                if self.in_shadow(change.id):
                    del self.shadow[name_of(change.id)]
            case Retired():
                self.active.pop(name_of(change.id), None)
            case Shadowed():
                self.shadow[name_of(change.id)] = Placement(change.id, event.seq)
            case Withdrawn():
                self.shadow.pop(name_of(change.id), None)
            case (
                Evaluated(alone=True, verdict="inadequate") | Evaluated(alone=True, verdict="adequate", in_sample=False)
            ):
                self.verdicts.setdefault(change.id, {})[change.dryer] = change

    def changes(self) -> Iterator[list[KnowledgeEvent]]:
        """Yield the events of each change of knowledge, which ends with the new plans."""
        events = []
        for event in self.events:
            events.append(event)
            if isinstance(event.change, Planned):
                yield events
                events = []
        if events:
            yield events

    def active_versions(self) -> list[str]:
        """List the `name@version` of every frame and rule in service."""
        return [placement.version for placement in self.active.values()]

    def in_shadow(self, version: str) -> bool:
        """Tell whether this very version runs in shadow."""
        return _holds(self.shadow, version)

    def failures(self, version: str) -> list[Evaluated]:
        """List the evaluations that found a version inadequate, and that no later one on the same dryer overturned."""
        return [
            evaluation for evaluation in self.verdicts.get(version, {}).values() if evaluation.verdict == "inadequate"
        ]

    def is_active(self, version: str) -> bool:
        """Tell whether this very version is in service."""
        return _holds(self.active, version)

    def find(self, reference: str, prefer_active: bool = True) -> Registered:
        """Resolve `name` or `name@version`. A version may be cut short while it is unambiguous.

        A bare name means its active version if `prefer_active` and there is one, else the last one registered.
        """
        name, _, start = reference.partition("@")
        if name not in self.latest:
            raise Refused(f"Nothing called {name} is registered: {choices(name, self.latest)}")
        if not start:
            return self.versions[
                self.active[name].version if prefer_active and name in self.active else self.latest[name]
            ]
        matches = [version for version in self.versions if version.startswith(f"{name}@{start.lower()}")]
        if len(matches) != 1:
            known = ", ".join(version for version in self.versions if name_of(version) == name)
            raise Refused(f"{reference} names {'several versions' if matches else 'no version'}: use one of {known}.")
        return self.versions[matches[0]]


def _holds(placements: dict[str, Placement], version: str) -> bool:
    placement = placements.get(name_of(version))
    return placement is not None and placement.version == version


def name_of(version: str) -> str:
    """Return the name in `name@version`."""
    return version.partition("@")[0]


def event_of(stored: StoredEntry) -> KnowledgeEvent:
    """Decode an entry of the knowledge's chain. Raises `Altered` if it cannot be read."""
    link = stored.link
    try:
        return KnowledgeEvent(link.seq, link.recorded, link.actor, _decoder.decode(link.body))
    except (msgspec.DecodeError, TypeError):
        raise Altered(
            f"Entry {link.id} of the knowledge cannot be read: verify the journal (`dryframe verify`)."
        ) from None


def planned(journal: Snapshot) -> Planned | None:
    """Return the record of the plans in force, without reading the rest of the knowledge."""
    stored = journal.last_entry(KNOWLEDGE, "plans")
    change = event_of(stored).change if stored else None
    return change if isinstance(change, Planned) else None


def commit_change(database: Database, by: str, decide: Callable[[Snapshot], KnowledgeChange]) -> None:
    """Commit one change that alters no plan.

    `decide` runs under the write lock, so what it reads still holds, and what it writes is part of the transaction.
    """

    def pendings(connection: Connection) -> list[Pending]:
        journal = Snapshot(connection)
        return [Pending(journal.chain(KNOWLEDGE), decide(journal), by)]

    commit(database, pendings)
