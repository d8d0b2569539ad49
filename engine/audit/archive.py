"""Move closed periods out of the database, into sealed files that every reader of the journal still finds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path

import msgspec
from filelock import Timeout

from dryframe.engine.audit.hashes import Findings
from dryframe.engine.audit.parallel import Progress
from dryframe.engine.runs.late_lab_replay import REACH
from dryframe.engine.runs.store import Store
from dryframe.engine.times import instant, moment
from dryframe.kb.file_locks import file_lock
from dryframe.kb.journal import archiving, copying, integrity
from dryframe.kb.journal.faults import Altered, MissingArchive
from dryframe.kb.journal.integrity import IdRange
from dryframe.kb.journal.reading import LAST, RunInfo, Snapshot
from dryframe.kb.private_files import make_folder
from dryframe.kb.registry.knowledge import commit_change
from dryframe.ontology.refusal import Refused

_PART = "next.part"  # the file that is being written
_UNSEALED = ".unsealed"  # ends the name of an empty file that stands beside an archive until that is sealed


class Archive(msgspec.Struct, frozen=True):
    """A sealed file, with the times of its first and last sample."""

    file: str
    start: datetime
    end: datetime
    estimates: int
    size: int  # bytes
    present: bool  # whether it is in the folder of archives


class Archiving(msgspec.Struct):
    """The outcome of `archive`."""

    folder: str
    sealed: list[Archive] = []
    moved: int = 0  # estimates that left the database
    recent: int = 0  # estimates that are sealed, but stay in the database until their live run has gone further
    faults: list[str] = []  # damaged records, archived as they are or left in place, and archives that are lost


def archive(store: Store, before: datetime, by: str, reason: str, progress: Progress) -> Archiving:
    """Seal the blocks that were sampled or recorded before a time, and remove them from the database.

    A server may run meanwhile. After a kill, the next call goes on where this one stopped.
    """
    database, end = store.database, instant(before, store.timezone())
    result = Archiving(str(database.archives))
    with _exclusive(store):
        with store.reading() as journal:
            total, earlier = integrity.count_unarchived(journal), len(archiving.files(journal))
        while True:
            _move_pages(store, result, lambda: progress(result.moved, total))
            with store.reading() as journal:
                piece = archiving.closed_range(journal, end)
            if piece is None or not _seal(store, piece, by, reason, result):
                break
        if result.moved:
            copying.shrink(database)
    result.sealed = listed(store)[earlier:]
    return result


def listed(store: Store) -> list[Archive]:
    """List the sealed archives, oldest first."""
    zone, archives = store.timezone(), []
    with store.reading() as journal:
        for file in archiving.files(journal):
            pages, present = archiving.pages_of(journal, file), (store.database.archives / file.file).is_file()
            start, end = min(page.first_time for page in pages), max(page.last_time for page in pages)
            count = sum(page.estimates for page in pages)
            archives.append(Archive(file.file, moment(start, zone), moment(end, zone), count, file.size, present))
    return archives


@contextmanager
def _exclusive(store: Store) -> Iterator[None]:
    """Hold the folder of archives, and clear away what a killed call left in it."""
    folder = store.database.archives
    if not folder.parent.is_dir():
        raise Refused(f"The folder {folder.parent} does not exist: make it, or set `archives` in site.yaml.")
    make_folder(folder, like=store.folder)
    try:
        lock = file_lock(folder / ".lock", blocking=False).acquire()
    except Timeout:
        raise Refused("Another `dryframe archive` is running: wait for it to end.") from None
    with lock:
        with store.reading() as journal:
            sealed = {file.file for file in archiving.files(journal)}
        for marker in folder.glob(f"*{_UNSEALED}"):
            if marker.stem not in sealed:  # so the database still holds all of its records
                marker.with_suffix("").unlink(missing_ok=True)
            marker.unlink()
        try:
            yield
        finally:
            (folder / _PART).unlink(missing_ok=True)


def _seal(store: Store, piece: IdRange, by: str, reason: str, result: Archiving) -> bool:
    """Write one archive, read it back, and record it in the journal. Returns whether any block could be read."""
    folder = store.database.archives
    with store.reading() as journal:
        try:
            draft, damaged = archiving.write(journal, piece, folder / _PART)
        except Altered as fault:
            raise Altered(
                f"Archiving stops at entry {piece.first}, since {fault}: verify the journal (`dryframe verify`)."
            ) from None
        findings = Findings(journal)
    for damage in damaged[: integrity.MOST_DAMAGE]:
        findings.add(damage.run, damage.words)
    result.faults += findings.faults
    if len(damaged) > integrity.MOST_DAMAGE:
        result.faults.append(f"So are {len(damaged) - integrity.MOST_DAMAGE:,} more of the entries up to {piece.last}.")
    if draft is None:
        return False
    path = folder / draft.file.file
    marker = Path(f"{path}{_UNSEALED}")
    if not path.exists():  # else a journal that a restore replaced may need the same file
        marker.touch()
    copying.put_in_place(folder / _PART, path)
    archiving.check_file(folder, draft.file)
    commit_change(store.database, by, partial(archiving.seal, draft=draft, reason=reason))
    marker.unlink(missing_ok=True)
    return True


def _move_pages(store: Store, result: Archiving, report: Callable[[], None]) -> None:
    """Move the sealed pages that no run needs. One whose archive is missing or altered stays, and holds up no other."""
    with store.reading() as journal:
        pages = archiving.unmoved(journal)
        needed = {run: _first_needed(store, journal, journal.runs(run=run)[0]) for run in {page.run for page in pages}}
    result.recent = sum(page.estimates for page in pages)
    for page in pages:
        if page.last_seq < needed[page.run]:
            result.recent -= page.estimates
            try:
                archiving.move(store.database, page)
                result.moved += page.estimates
            except (Altered, MissingArchive) as fault:
                if str(fault) not in result.faults:
                    result.faults.append(str(fault))
            report()


def _first_needed(store: Store, journal: Snapshot, run: RunInfo) -> int:
    """The seq from which a restart, a late lab result or a new frame may read a run, so that none needs an archive."""
    span = journal.sample_span(run.id)
    if not run.live or not span:
        return LAST
    period = store.plans_of_run(journal, run.id)[-1][1].period
    block = journal.block_from(run.id, span[1] - REACH * period)
    return journal.checkpoint(run.id, block.link.seq - 1)[0] if block else 0
