"""Back a journal up, restore it, move it to another database, or go on without it.

Each builds its result aside and puts it in place by one rename or one transaction. After a kill, run it again.
"""

import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from dryframe.engine.audit import background_check, revocations
from dryframe.engine.audit.hashes import Findings, check_database
from dryframe.engine.audit.parallel import Progress
from dryframe.engine.knowledge.registration import revise
from dryframe.engine.runs import recording
from dryframe.engine.runs.store import Store
from dryframe.kb.access import accounts
from dryframe.kb.entries import InvalidPeriod, Samples
from dryframe.kb.journal import archiving, copying
from dryframe.kb.journal.archiving import ArchiveFile
from dryframe.kb.journal.continuity import Continuity, origin_of, read_tip, resumption, unused_id
from dryframe.kb.journal.database import has_contents, location
from dryframe.kb.journal.faults import Altered, Damaged, JournalError, MissingArchive, Replaced, Unavailable
from dryframe.kb.journal.integrity import Damage
from dryframe.kb.journal.maintenance_entries import Restored
from dryframe.kb.journal.schema import KNOWLEDGE
from dryframe.kb.private_files import create_private, hand_over, make_folder
from dryframe.kb.registry.knowledge import commit_change, event_of
from dryframe.kb.schema.settings import DEFAULT_ARCHIVES
from dryframe.ontology.refusal import Refused


class JournalCopy(msgspec.Struct, frozen=True):
    """The outcome of a backup, restore, move or new start: the head of the copy."""

    head: str
    set_aside: str | None = None  # the SQLite file that is no longer in use, or the write-ahead log of a missing one
    faults: list[str] = []  # the records that are damaged, and the archives that are missing; the rest is sound
    revoked: list[str] = []  # what was taken out of force again, since the replaced journal had done so
    archives: str | None = None  # the folder beside a backup that holds its archives
    another_journal: bool = False  # the restored backup is not of the journal that the site had
    restorable: bool = True  # false for a backup that is so damaged that `restore` would refuse it


def backup(store: Store, path: Path, progress: Progress) -> JournalCopy:
    """Copy one moment of the journal to a new SQLite file, which appears only once it is whole, and check the copy.

    The archives go to a folder beside it, which later backups share.
    """
    if path.exists():
        raise Refused(f"{path} exists, and a backup replaces nothing: choose another name.")
    beside, own = _archives_beside(path), store.database.archives
    suspect = [piece for piece, _ in background_check.state_of(store).faults]
    with copying.scratch(path.parent) as part:
        copying.to_file(store.database, part)
        with _opened(part, own) as copied:
            head, files = _head(copied), _files(copied)
            try:
                findings = check_database(copied, progress, suspect)
                faults, restorable = findings.faults, not findings.of_knowledge
            except Damaged as fault:
                faults, restorable = [str(fault).replace(copied.database.name, store.database.name)], False
        faults += _copy_archives(files, own, beside, beside.parent)
        copying.put_in_place(part, path)
    folder = os.fspath(beside) if files else None
    return JournalCopy(head, faults=list(dict.fromkeys(faults)), archives=folder, restorable=restorable)


def restore(store: Store, path: Path, by: str, reason: str, progress: Progress) -> JournalCopy:
    """Put a backup in place of the site's journal, and record that in it, with any damage that the backup has.

    The backup is not changed. A SQLite journal that it replaces is kept beside it.
    """
    target, aside, own = location(store.address(), store.folder), None, store.archives()
    if target and has_contents(target):
        store.close()
        copying.check_unused(target)
    with copying.scratch(target.parent if target else store.folder) as part:
        _copy_with_log(path, _log_of(store, path, target, progress), part)
        with _opened(part, own) as copied:
            if target is None and (done := _restored_already(store, _head(copied))):
                store.adopt()
                return JournalCopy(done)
            findings, mark = _usable(copied, path, progress), store.memory.mark()
            another = mark is not None and mark.origin not in ("", _origin(copied))
            faults = [*findings.faults, *_copy_archives(_files(copied), _archives_beside(path), own, store.folder)]
            revoked = _prepare(store, copied, findings, by, reason)
            head = _head(copied)
            if target is None:
                with store.unchecked() as site:
                    copying.copy(copied.database, site.database)
        if target is not None:
            hand_over(part, like=target if target.exists() else None)
            aside = _set_aside(target)
            copying.put_in_place(part, target)
    store.adopt()
    background_check.forget(store)
    return JournalCopy(head, aside, faults, revoked, another_journal=another)


def move(store: Store, path: Path, progress: Progress) -> JournalCopy:
    """Copy the journal in a SQLite file into the site's empty database, checking the hashes of both.

    The file is then renamed, so that nothing goes on writing to it. A move that was cut short is finished.
    """
    if (target := location(store.address(), store.folder)) and target.exists() and target.samefile(path):
        raise Refused(f"The site still uses {path}: first set `database` in site.yaml to where it should move.")
    copying.check_unused(path)
    store.close()
    with _opened(path, store.archives()) as source:
        faults, head = _usable(source, path, progress).faults, _head(source)
        with store.unchecked() as site:
            copied = copying.continues(site.database, source.database)
            if copied and Continuity(store.memory, site.database.name, site.database.path).is_remembered():
                raise Refused(f"The site's database already holds all that {path} does, so there is nothing to move.")
            _check_remembered(store, site if copied else source, path)
            if not copied:
                copying.copy(source.database, site.database)
            if new := [fault for fault in check_database(site, progress).faults if fault not in faults]:
                raise Altered(f"The copy does not verify, so {path} is left as it was. {new[0]}")
    aside = copying.set_aside(path, f"moved-{datetime.now(UTC):%Y%m%dT%H%M%SZ}")
    store.adopt()
    return JournalCopy(head, os.fspath(aside), faults)


def start_anew(store: Store, by: str, reason: str) -> JournalCopy:
    """Go on with the database as it is, though it lacks what the site remembers. The loss is recorded in it."""
    try:
        store.database.check_continuity()
    except Replaced:
        store.close()
    else:
        raise Refused("The database holds all that this site remembers, so there is no need to start anew.")
    target, mark = location(store.address(), store.folder), store.memory.mark()
    aside = _set_aside(target) if target and not has_contents(target) else None
    with store.unchecked() as site:
        commit_change(site.database, by, lambda journal: resumption(read_tip(journal.connection), mark, reason))
        revoked = revocations.reapply(site, store.memory, by)
        head = _head(site)
    store.adopt()
    background_check.forget(store)
    return JournalCopy(head, aside, revoked=revoked)


def _log_of(store: Store, path: Path, target: Path | None, progress: Progress) -> Path:
    """Find the write-ahead log of a file to restore. If it is the site's own database, moved away, that stayed behind.

    Nothing in a log names its database, so the two are tried together.
    """
    beside, left = Path(f"{path}-wal"), Path(f"{target}-wal")
    if target and not has_contents(target) and has_contents(left) and not has_contents(beside):
        with copying.scratch(target.parent) as part, suppress(JournalError, Refused):
            _copy_with_log(path, left, part)
            with _opened(part, store.archives()) as copied:
                if copied.database.is_well_formed() and not check_database(copied, progress).faults:
                    _check_remembered(store, copied, path)
                    return left
    return beside


def _copy_with_log(path: Path, log: Path, part: Path) -> None:
    create_private(part)
    shutil.copyfile(path, part)
    if log.exists():
        shutil.copyfile(log, f"{part}-wal")


def _usable(copied: Store, path: Path, progress: Progress) -> Findings:
    """Check a journal's hashes. Damaged samples are named, but damaged knowledge could serve a wrong frame or token."""
    try:
        findings = check_database(copied, progress)
    except Unavailable as fault:
        kind = Altered if isinstance(fault, Damaged) else Refused  # such as a file that is no database
        raise kind(f"{path} cannot be read, so nothing was changed: {str(fault).partition('failed: ')[2]}.") from None
    if findings.of_knowledge:
        raise Altered(f"{path} does not verify, so nothing was changed. {findings.of_knowledge[0]}")
    if copied.planned() is None:
        raise Refused(f"{path} holds no journal: name a file that `dryframe backup` wrote.")
    return findings


def _check_remembered(store: Store, moved: Store, path: Path) -> None:
    """Refuse to move an older or foreign journal, which would give ids again and bring revoked tokens back."""
    with moved.database.reading() as connection:
        try:
            Continuity(store.memory, moved.database.name, moved.database.path).check(connection, read_tip(connection))
        except Replaced:
            raise Refused(
                f"{path} lacks records that this site's journal had, so nothing was moved. Name the journal itself "
                "or, if that is lost, give this file to `dryframe restore`."
            ) from None


def _prepare(store: Store, copied: Store, findings: Findings, by: str, reason: str) -> list[str]:
    """Record the restore in the copy of a backup, with all that must hold before it serves. Lists what it revokes."""
    passwords, head = _learn_from_replaced(store, _origin(copied)), _head(copied)
    with copied.reading() as journal:
        tip = read_tip(journal.connection)
    ids_from = unused_id(tip, store.memory.mark())
    restored = Restored(head=head, ids_from=ids_from, reason=reason, damaged=tuple(findings.faults))
    commit_change(copied.database, by, lambda _: restored)
    revoked = revocations.reapply(copied, store.memory, by)
    revocations.carry_passwords(copied, passwords)
    _invalidate(copied, findings.damage, by)
    return revoked


def _learn_from_replaced(store: Store, origin: str) -> dict[str, str | None]:
    """Add the changes of knowledge in the site's database, as far as that can be read, to those that it remembers.

    Returns the hashes of its passwords. A journal with another `origin` than the backup's says nothing about that one.
    """
    target = location(store.address(), store.folder)
    if target and has_contents(target):
        with suppress(JournalError, Refused), store.unchecked() as site, site.reading() as journal:
            if origin_of(journal.connection) != origin:
                return {}
            known = {link.id for link in store.memory.changes()}
            links = (stored.link for stored in journal.entries(KNOWLEDGE))
            store.memory.add_changes([link for link in links if link.id not in known])
            return {name: accounts.password_of(journal.connection, name) for name in accounts.in_force(journal)}
    return {}


def _invalidate(copied: Store, damage: Sequence[Damage], by: str) -> None:
    """Mark the damaged blocks of live runs as invalid, so that searches flag them and nothing learns from them."""
    with copied.reading() as journal:
        dryers = {run.id: run.dryer for run in journal.runs() if run.live}
    for run, seq, *_ in damage:
        # The block may be past reading, the run unable to go on from its damaged end, or its dryer gone from the site.
        with suppress(JournalError, Refused):
            if run in dryers and (period := _period(copied, run, seq)):
                _record(copied, dryers[run], period, by)


def _record(store: Store, dryer: str, period: InvalidPeriod, by: str) -> None:
    if not store.is_current():
        revise(store, by, lambda _: None)
    recording.record(store, dryer, by, lambda _: [period])


def _period(store: Store, run: int, seq: int) -> InvalidPeriod | None:
    """The period of a damaged block, if its row and its data agree on that."""
    with store.reading() as journal:
        rows = list(journal.entries(run, seq - 1, seq))
    if rows and isinstance(entry := rows[0].entry(), Samples) and len(entry.block):
        start, end = entry.block.time[[0, -1]].tolist()
        if (start, end) == (rows[0].link.first_time, rows[0].link.last_time):
            return InvalidPeriod(start=start, end=end, reason="its record was damaged in the restored backup")
    return None


def _restored_already(store: Store, backup_head: str) -> str | None:
    """The head of the site's PostgreSQL database, if it holds this backup, restored, and no later sample.

    Refuses a database that holds any other journal.
    """
    with store.unchecked() as site, site.reading() as journal:
        tip, stored = read_tip(journal.connection), journal.last_entry(KNOWLEDGE, "restore")
        change = event_of(stored).change if stored else None
        if isinstance(change, Restored) and (change.head, change.ids_from) == (backup_head, tip.estimates):
            return journal.head()
        copying.check_empty(site.database, journal.connection)
    return None


def _copy_archives(files: Iterable[ArchiveFile], source: Path, target: Path, like: Path) -> list[str]:
    """Give `target` a sound copy of each archive, and return the faults of those for which there is none.

    An altered file in `target` is kept under another name. If `target` must be made, it is for the owner of `like`.
    """
    faults = []
    for file in files:
        with suppress(Altered, MissingArchive):
            archiving.check_file(target, file)
            continue
        try:
            archiving.check_file(source, file)
        except (Altered, MissingArchive) as fault:
            faults.append(str(fault))
            continue
        make_folder(target, like=like)
        with copying.scratch(target) as part:
            create_private(part)
            shutil.copyfile(source / file.file, part)
            if (path := target / file.file).exists():
                copying.set_aside(path, f"altered-{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}")
            copying.put_in_place(part, path)
        archiving.check_file(target, file)
    return faults


def _set_aside(path: Path) -> str | None:
    """Rename a SQLite file, or the write-ahead log that one has left behind, and return its new name."""
    if existed := has_contents(path):
        copying.check_unused(path)
    else:
        path.unlink(missing_ok=True)
    aside = copying.set_aside(path, f"replaced-{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}")
    kept = aside if existed else Path(f"{aside}-wal")
    return os.fspath(kept) if has_contents(kept) else None


def _archives_beside(backup_file: Path) -> Path:
    return backup_file.absolute().parent / DEFAULT_ARCHIVES


def _head(store: Store) -> str:
    with store.reading() as journal:
        return journal.head()


def _origin(store: Store) -> str:
    with store.database.reading() as connection:
        return origin_of(connection)


def _files(store: Store) -> list[ArchiveFile]:
    with store.reading() as journal:
        return archiving.files(journal)


def _opened(path: Path, archives: Path) -> closing[Store]:
    return closing(Store(path.parent, path.absolute(), remembering=False, archives=archives))
