"""After a journal has gone back, take out of force again what the lost part of it had taken out."""

from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from functools import partial

from dryframe.engine.knowledge.registration import revise
from dryframe.engine.knowledge.tokens import SERVER
from dryframe.engine.runs.store import Store
from dryframe.kb.access import accounts, tokens
from dryframe.kb.journal.chain import ChainLink
from dryframe.kb.journal.continuity import last_resumption, read_tip
from dryframe.kb.journal.faults import Altered
from dryframe.kb.journal.reading import Snapshot, StoredEntry
from dryframe.kb.journal.schema import KNOWLEDGE
from dryframe.kb.journal.site_memory import SiteMemory
from dryframe.kb.journal.writing import commit
from dryframe.kb.registry.knowledge import (
    AccountRemoved,
    Activated,
    Knowledge,
    KnowledgeChange,
    Retired,
    RolesAssigned,
    Shadowed,
    TokenIssued,
    TokenRevoked,
    Withdrawn,
    commit_change,
    event_of,
    name_of,
)
from dryframe.kb.registry.revision import Revision

_REASON = "as in the journal that was replaced"
_REPETITION = "repetition"  # in the site's memory, the kind of a change that `reapply` made


def reapply(store: Store, memory: SiteMemory, by: str) -> list[str]:
    """Repeat what was revoked, removed or retired by the remembered changes that a journal has skipped, and list that.

    Nothing that they granted or put in service is repeated, and nor is anything that the journal has decided since.
    """
    with store.reading() as journal:
        last, knowledge = read_tip(journal.connection).entries, Knowledge.read(journal)
        later = _lost(journal, memory.changes(), last)
        access = _of_access(journal, later)
    try:
        for change in access:
            commit_change(store.database, by, partial(_with_password, change=change))
        versions = revise(store, by, partial(_add_versions, later=later)) if _of_versions(knowledge, later) else []
    finally:
        _note_repetitions(store, memory, knowledge.chain.seq)
    return [_in_words(change) for change in (*access, *versions)]


def after_failover(store: Store) -> None:
    """Repeat the revocations that this folder knows of and a failover has lost, unless it has done so before."""
    if not store.unreviewed_loss():
        return
    # On connections of its own, so that a server's writer still finds the failover for itself and reads its runs anew.
    with closing(Store(store.folder, store.address())) as site:
        site.serving = store.serving
        commit(site.database, [])  # records the failover, if nothing has been written since
        with site.reading() as journal:
            resumed = last_resumption(journal.connection)
        reapply(site, site.memory, SERVER)
        if resumed and site.database.continuity:
            site.database.continuity.reviewed(resumed)


def carry_passwords(store: Store, replaced: dict[str, str | None]) -> None:
    """End every login, and give each account the password that it had in the replaced journal, if that is known."""
    with store.database.writing() as connection:
        for name in accounts.in_force(Snapshot(connection)):
            accounts.set_password(connection, name, replaced.get(name) or accounts.password_of(connection, name))


def _lost(journal: Snapshot, known: Iterable[ChainLink], last_entry: int) -> list[KnowledgeChange]:
    """The known changes that the journal lacks, but for those on whose subject it has a later one."""
    own = {stored.link.id: event_of(stored).change for stored in journal.entries(KNOWLEDGE)}
    decided = {_subject(change): entry for entry, change in own.items()}
    lost = []
    for link in known:
        if link.kind != _REPETITION and link.id not in own and link.id < last_entry:
            with suppress(Altered):
                change = event_of(StoredEntry(link, b"", b"")).change
                if (subject := _subject(change)) and decided.get(subject, 0) < link.id:
                    lost.append(change)
    return lost


def _subject(change: KnowledgeChange) -> tuple[str, str] | None:
    """What a change puts in force or takes out of it."""
    match change:
        case TokenIssued() | TokenRevoked():
            return "token", change.id
        case RolesAssigned() | AccountRemoved():
            return "account", change.id
        case Activated() | Retired():
            return "service", name_of(change.id)
        case Shadowed() | Withdrawn():
            return "shadow", name_of(change.id)
    return None


def _note_repetitions(store: Store, memory: SiteMemory, after: int) -> None:
    """Remember which changes after the seq `after` only repeat others, so that they are not repeated in their turn.

    A newer backup may hold the original, and a later grant of the same name.
    """
    with store.reading() as journal:
        made = [(stored.link, event_of(stored).change) for stored in journal.entries(KNOWLEDGE, after)]
    if links := [link for link, change in made if getattr(change, "reason", "").startswith(_REASON)]:
        memory.add_changes([link._replace(kind=_REPETITION) for link in links])


def _of_access(journal: Snapshot, later: Sequence[KnowledgeChange]) -> list[KnowledgeChange]:
    revoked = {change.id for change in later if isinstance(change, TokenRevoked)}
    changes: list[KnowledgeChange] = [
        TokenRevoked(id=holder.name, reason=_REASON)
        for holder in tokens.in_force(journal).values()
        if holder.name in revoked
    ]
    removed = {change.id for change in later if isinstance(change, AccountRemoved)}
    last_roles = {change.id: change.roles for change in later if isinstance(change, RolesAssigned)}
    for name, event in accounts.in_force(journal).items():
        assert isinstance(event.change, RolesAssigned)
        roles = tuple(role for role in event.change.roles if role in last_roles.get(name, event.change.roles))
        if name in removed or not roles:
            changes.append(AccountRemoved(id=name, reason=_REASON))
        elif roles != event.change.roles:
            changes.append(RolesAssigned(id=name, roles=roles, reason=_REASON))
    return changes


def _with_password(journal: Snapshot, change: KnowledgeChange) -> KnowledgeChange:
    if isinstance(change, AccountRemoved):
        accounts.set_password(journal.connection, change.id, None)
    return change


def _of_versions(knowledge: Knowledge, later: Sequence[KnowledgeChange]) -> list[KnowledgeChange]:
    """The versions in service or in shadow that the later changes left out of it, and those found faulty since."""
    retired: dict[str, Retired] = {}
    for change in later:
        if isinstance(change, Retired) and (knowledge.is_active(change.id) or change.cause == "faulty"):
            cause = None if change.cause == "rolled back" else change.cause
            retired[change.id] = Retired(id=change.id, reason=f"{_REASON}: {change.reason}".rstrip(": "), cause=cause)
        elif isinstance(change, Activated):
            retired.pop(change.id, None)
            if (serving := knowledge.active.get(name_of(change.id))) and serving.version != change.id:
                retired.setdefault(serving.version, Retired(id=serving.version, reason=_REASON, cause="replaced"))
    withdrawn = {change.id for change in later if isinstance(change, Withdrawn) and knowledge.in_shadow(change.id)}
    # To retire a version that is not the active one of its name would take that one out of service.
    return [
        *(
            change
            for version, change in retired.items()
            if knowledge.is_active(version)
            or (version in knowledge.versions and name_of(version) not in knowledge.active)
        ),
        *(Withdrawn(id=version, reason=_REASON) for version in sorted(withdrawn)),
    ]


def _add_versions(revision: Revision, later: Sequence[KnowledgeChange]) -> list[KnowledgeChange]:
    for change in (changes := _of_versions(revision.knowledge, later)):
        revision.add(change)
    return changes


def _in_words(change: KnowledgeChange) -> str:
    match change:
        case TokenRevoked():
            return f"The token {change.id} stays revoked."
        case AccountRemoved():
            return f"The account of {change.id} stays removed."
        case RolesAssigned():
            return f"{change.id} stays only {', '.join(change.roles)}."
        case Retired():
            return f"{change.id} stays retired."
    assert isinstance(change, Withdrawn)
    return f"{change.id} stays out of shadow."
