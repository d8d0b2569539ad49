"""Write archives, and remove from the database what they hold.

An archive covers a range of ids, and so all runs. It is first written, read back and sealed, while the database still
holds everything. Each of its pages is then moved by a transaction of its own. So a kill at any moment leaves every
record in at least one place, where readers find it.
"""

import hashlib
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from sqlalchemy import Connection, Table, bindparam, delete, func, insert, select, update

from dryframe.kb.advisory import ADVISORY
from dryframe.kb.entries import Times
from dryframe.kb.journal import archived, chain, estimates, integrity
from dryframe.kb.journal.advisory_summaries import summarised
from dryframe.kb.journal.archive_format import Page, Place, pack, pack_checkpoints, unpack_checkpoints
from dryframe.kb.journal.database import Database
from dryframe.kb.journal.faults import Altered, MissingArchive
from dryframe.kb.journal.integrity import UNKNOWN_HEAD, Damage, HashCheck, IdRange, RunPart
from dryframe.kb.journal.maintenance_entries import Archived
from dryframe.kb.journal.reading import LAST, Snapshot, StoredEntry
from dryframe.kb.journal.schema import (
    KNOWLEDGE,
    archive_pages,
    archived_labels,
    archives,
    checkpoints,
    entries,
    estimate_rows,
    events,
    labels,
)
from dryframe.kb.private_files import create_private

SUFFIX = ".archive.zst"
_FILE_ENTRIES, _FILE_ESTIMATES = 500_000, 4_000_000  # about 20 MB, or 150 MB of replays
_PAGE_ENTRIES, _PAGE_ESTIMATES = 4096, 8192  # a page is moved while samples wait
_CHECKPOINTS_A_FRAME = 32
_IDS_A_STATEMENT = 8192
_MOST_DAMAGE = 2000  # entries of one run in one archive; each is looked at on its own


class ArchiveFile(NamedTuple):
    """A row of `archives`."""

    first_entry: int
    last_entry: int
    first_estimate: int
    last_estimate: int
    size: int
    file: str
    hash: bytes  # SHA-256 of the file
    head: bytes  # the journal's, at the last entry, or `UNKNOWN_HEAD`


class PageRow(NamedTuple):
    """A row of `archive_pages`, without `moved`."""

    run: int
    first_seq: int
    last_seq: int
    archive: int
    first_time: int
    last_time: int
    first_estimate: int
    last_estimate: int
    estimates: int
    position: int
    size: int
    labels: str  # JSON: the ids of its estimates' labels
    damaged: str  # JSON: the seqs of the blocks that did not match their hashes, which therefore stay on record
    hash: bytes


class Draft(NamedTuple):
    """An archive that is written, and not yet sealed."""

    file: ArchiveFile
    pages: list[PageRow]
    batch_labels: list[tuple[int, int]]  # the id and the time of each estimate that first bears a label of a batch


_FILES = select(*(archives.c[name] for name in ArchiveFile._fields)).order_by(archives.c.first_entry)
_PAGES = select(*(archive_pages.c[name] for name in PageRow._fields)).order_by(
    archive_pages.c.archive, archive_pages.c.run, archive_pages.c.first_seq
)


def files(journal: Snapshot) -> list[ArchiveFile]:
    """List the sealed archives, oldest first."""
    return [ArchiveFile(*row) for row in journal.connection.execute(_FILES)]


def pages_of(journal: Snapshot, file: ArchiveFile) -> list[PageRow]:
    """List an archive's pages, run by run."""
    return [
        PageRow(*row) for row in journal.connection.execute(_PAGES.where(archive_pages.c.archive == file.first_entry))
    ]


def unmoved(journal: Snapshot) -> list[PageRow]:
    """List the sealed pages whose records the database still holds, in the order in which they may be moved."""
    return [PageRow(*row) for row in journal.connection.execute(_PAGES.where(~archive_pages.c.moved))]


def seal_of(journal: Snapshot, file: ArchiveFile) -> str:
    """Hash all that the database says of an archive, for the knowledge's chain."""
    query = select(archived_labels.c.id, archived_labels.c.time).where(archived_labels.c.archive == file.first_entry)
    batch_labels = [tuple(row) for row in journal.connection.execute(query.order_by(archived_labels.c.id))]
    return hashlib.sha256(msgspec.json.encode([file, pages_of(journal, file), batch_labels])).hexdigest()


def check_file(folder: Path, file: ArchiveFile) -> None:
    """Raise `MissingArchive` if a folder lacks an archive, and `Altered` if that is not as it was sealed."""
    path = folder / Path(file.file).name
    try:
        with path.open("rb") as contents:
            digest = hashlib.file_digest(contents, "sha256").digest()
    except OSError as error:
        raise MissingArchive.at(path, error) from None
    if digest != file.hash:
        raise archived.altered(path)


def closed_range(journal: Snapshot, before: int) -> IdRange | None:
    """Return the ids for the next archive, or None if no block is left that was sampled or recorded before `before`.

    An archive ends ahead of the first block that is neither.
    """
    after = journal.connection.scalar(select(func.max(archives.c.last_entry))) or 0
    query = select(entries.c.id, entries.c.estimates, entries.c.last_time, entries.c.recorded)
    query = query.where(entries.c.id > after, entries.c.estimates + 0 > 0).order_by(entries.c.id).limit(_FILE_ENTRIES)
    last, count = None, 0
    with journal.connection.execute(query, execution_options={"yield_per": 4096}) as blocks:
        for entry, its_estimates, sampled, recorded in blocks:
            if not all(isinstance(cell, int) for cell in (its_estimates, sampled or 0, recorded)):
                continue  # `write` names it
            if min(sampled or recorded, recorded) >= before or count >= _FILE_ESTIMATES:
                break
            last, count = entry, count + its_estimates
    return IdRange(after + 1, last) if last else None


def write(journal: Snapshot, piece: IdRange, path: Path) -> tuple[Draft | None, list[Damage]]:
    """Check the hashes of a piece of the journal, and write its blocks to a new file, which is durable on return.

    A block that does not match its hash is archived as it is, and one that cannot be read is left out. There is no
    draft if that leaves none. Raises `Altered` if too many are damaged.
    """
    parts = integrity.parts_of(journal, piece)
    check = integrity.check_hashes(journal, parts, most=_MOST_DAMAGE)
    if len(check.damage) > _MOST_DAMAGE:
        raise Altered(f"more than {_MOST_DAMAGE:,} of the next entries are damaged")
    rows, digest = [], hashlib.sha256()
    create_private(path)
    with path.open("wb") as file:
        for part in parts:
            damaged = {damage.seq for damage in check.damage if damage.run == part.run}
            for readable in _readable_parts(journal, part, damaged):
                places: dict[int, Place] = {}
                for seqs, packed in _checkpoint_frames(journal, readable):
                    places |= dict.fromkeys(seqs, Place(file.tell(), len(packed), hashlib.sha256(packed).digest()))
                    file.write(packed)
                    digest.update(packed)
                for blocks in _groups(journal, readable):
                    row, packed = _packed(journal, blocks, places, damaged, piece.first, file.tell())
                    rows.append(row)
                    file.write(packed)
                    digest.update(packed)
        file.flush()
        os.fsync(file.fileno())
    if not rows:
        return None, check.damage
    days = (_day(min(row.first_time for row in rows)), _day(max(row.last_time for row in rows)))
    ids = min(row.first_estimate for row in rows), max(row.last_estimate for row in rows)
    name = f"{days[0]}_{days[1]}_{digest.hexdigest()[:12]}{SUFFIX}"
    first_borne = select(labels.c.id, estimate_rows.c.time).join_from(
        labels, estimate_rows, estimate_rows.c.id == labels.c.id
    )
    batch_labels = journal.connection.execute(first_borne.where(labels.c.id.between(*ids), labels.c.batch.is_not(None)))
    archive = ArchiveFile(*piece, *ids, path.stat().st_size, name, digest.digest(), _head_after(journal, piece, check))
    return Draft(archive, rows, [tuple(row) for row in batch_labels]), check.damage


def seal(journal: Snapshot, draft: Draft, reason: str) -> Archived:
    """Add an archive to the tables, within a write transaction. Returns the entry to commit with that."""
    journal.connection.execute(insert(archives), [draft.file._asdict()])
    journal.connection.execute(insert(archive_pages), [row._asdict() | {"moved": False} for row in draft.pages])
    if draft.batch_labels:
        rows = [{"id": label, "time": time, "archive": draft.file.first_entry} for label, time in draft.batch_labels]
        journal.connection.execute(insert(archived_labels), rows)
    return Archived(id=draft.file.file, seal=seal_of(journal, draft.file), reason=reason)


def move(database: Database, row: PageRow) -> None:
    """Remove a sealed page's records from the database, once the page has been read from its file again."""
    with database.reading() as connection:
        name = connection.scalar(select(archives.c.file).where(archives.c.first_entry == row.archive))
        page = archived.read_page(connection, name or "", row.position, row.size, row.hash)
        for seq in page.checkpoints:
            archived.read_checkpoint(connection, page, seq)
        stays = _staying(connection, row, page.column("seq"))
    ids, this = page.column("id"), (archive_pages.c.run == row.run, archive_pages.c.first_seq == row.first_seq)
    with database.yielding_to_writers(), database.writing() as connection:
        connection.execute(update(archive_pages).where(*this).values(moved=True))
        _delete(connection, estimate_rows, page.ids)
        _delete(connection, entries, ids[~stays])
        connection.execute(update(entries).where(entries.c.id.in_(ids[stays].tolist())).values(data=b""))
        states = checkpoints.c.run == row.run, checkpoints.c.seq.in_(list(page.checkpoints))
        connection.execute(delete(checkpoints).where(*states))
        _summarise_advisories(connection, row, page)


def _head_after(journal: Snapshot, piece: IdRange, check: HashCheck) -> bytes:
    """The journal's head at the end of the next archive."""
    sealed = files(journal)
    head = integrity.HeadCheck(journal, None, piece.first - 1, sealed[-1].head if sealed else chain.ORIGIN)
    if check.hashes is not None:
        with suppress(Altered):
            head.take(check.ids, check.hashes)
            return head.head
    return UNKNOWN_HEAD


def _readable_parts(journal: Snapshot, part: RunPart, damaged: Collection[int]) -> list[RunPart]:
    """Cut out of a part of a run those of its `damaged` entries that no page can hold."""
    left = sorted(seq for seq in damaged if part.after < seq <= part.upto and not _fits(journal, part.run, seq))
    return [RunPart(part.run, after, stop - 1) for after, stop in pairwise([part.after, *left, part.upto + 1])]


def _fits(journal: Snapshot, run: int, seq: int) -> bool:
    """Whether an entry is a block that can be read with all its records, and be packed."""
    with suppress(Altered):
        (page,) = integrity.pages(journal, run, seq - 1, seq)
        (stored,) = page.entries
        if stored.link.kind == "samples" and isinstance(stored.hash, bytes) and len(page.ids):
            _packed(journal, page.entries, {}, (), 0, 0)
            return all(isinstance(state, bytes) for state in page.checkpoints.values())
    return False


def _advisories(connection: Connection, run: int, first: int, last: int) -> list[dict[str, Any]]:
    """The rows of a run's changes of advisories from one seq to another, in order."""
    query = select(events).where(events.c.run == run, events.c.seq.between(first, last))
    rows = connection.execute(query.order_by(events.c.seq, events.c.position)).mappings()
    return [dict(row) for row in rows if row["kind"] == ADVISORY]


def _summarise_advisories(connection: Connection, row: PageRow, page: Page) -> None:
    """Leave only summaries of the changes of advisories that a page holds.

    The last of each key stays whole, so that no archive is needed to tell which advisories stand after the page.
    """
    changes = _advisories(connection, row.run, row.first_seq, row.last_seq) if page.advisories else []
    lasts = {change["subject"]: change for change in changes}
    summaries = [
        change | {"detail": summarised(change["detail"])}
        for change in changes
        if change is not lasts[change["subject"]]
        and page.advisories.get((change["seq"], change["position"])) == change["detail"]
    ]
    if summaries:  # written anew, since the space that a row gives up in place is not used again
        keys = ("run", "seq", "position")
        same = delete(events).where(*(events.c[key] == bindparam(key) for key in keys))
        connection.execute(same, [{key: summary[key] for key in keys} for summary in summaries])
        connection.execute(insert(events), summaries)


def _checkpoint_frames(journal: Snapshot, part: RunPart) -> Iterator[tuple[list[int], bytes]]:
    """Pack the checkpoints of a part of a run, and check that unpacking them gives every bit again."""
    run, after, upto = part
    query = select(checkpoints.c.seq).where(checkpoints.c.run == run, checkpoints.c.seq.between(after + 1, upto))
    seqs = list(journal.connection.scalars(query.order_by(checkpoints.c.seq)))
    for at in range(0, len(seqs), _CHECKPOINTS_A_FRAME):
        group = seqs[at : at + _CHECKPOINTS_A_FRAME]
        states = journal.checkpoints(run, group[0] - 1, group[-1])
        packed = pack_checkpoints(dict(sorted(states.items())))
        if not all(isinstance(state, bytes) for state in states.values()) or unpack_checkpoints(packed) != states:
            raise Altered(f"a checkpoint of run {run} holds what no checkpoint can")
        yield group, packed


def _groups(journal: Snapshot, part: RunPart) -> Iterator[list[StoredEntry]]:
    """Cut the blocks of a part of a run into pages."""
    blocks: list[StoredEntry] = []
    count = 0
    for stored in journal.entries(*part, kinds=("samples",)) if part.run != KNOWLEDGE else ():
        blocks.append(stored)
        count += stored.link.estimates
        if len(blocks) >= _PAGE_ENTRIES or count >= _PAGE_ESTIMATES:
            yield blocks
            blocks, count = [], 0
    if blocks:
        yield blocks


def _packed(
    journal: Snapshot,
    blocks: list[StoredEntry],
    places: dict[int, Place],
    damaged: Collection[int],
    archive: int,
    position: int,
) -> tuple[PageRow, bytes]:
    """Pack one page, and check that unpacking it gives every bit again."""
    first, last, contents = blocks[0].link, blocks[-1].link, [(stored.link, stored.data) for stored in blocks]
    seqs = {link.seq for link, _ in contents}
    states = {seq: place for seq, place in places.items() if seq in seqs}
    advisories = {
        (change["seq"], change["position"]): change["detail"]
        for change in _advisories(journal.connection, first.run, first.seq, last.seq)
        if change["seq"] in seqs and change["seq"] not in damaged and summarised(change["detail"])
    }
    with integrity.typed(blocks):
        table = estimates.rows_of_entries(journal.connection, [link for link, _ in contents])
        page = Page(packed := pack(contents, table, states, advisories))
        same = list(page.blocks(0, LAST)) == contents and (page.checkpoints, page.advisories) == (states, advisories)
    if not same or page.estimates.tobytes() != table.tobytes() or not _are_own(journal, blocks, table):
        raise Altered(f"entries {first.id} to {last.id} hold what no block of samples can")
    lists = np.unique(table["label"]).tolist(), sorted(seqs.intersection(damaged))
    numbers = *table["time"][[0, -1]].tolist(), *table["id"][[0, -1]].tolist(), len(table), position, len(packed)
    used, kept = (msgspec.json.encode(listed).decode() for listed in lists)
    row = first.run, first.seq, last.seq, archive, *numbers, used, kept, hashlib.sha256(packed).digest()
    return PageRow._make(row), packed


def _are_own(journal: Snapshot, blocks: list[StoredEntry], table: Any) -> bool:
    """Whether these are the blocks' own estimates. A damaged block may point at others, which must not be deleted."""
    estimates.assembled(journal.connection, blocks[0].link.run, table["id"], table)  # raises for another run's labels
    ends = table["time"][0] == blocks[0].link.first_time and table["time"][-1] == blocks[-1].link.last_time
    return bool(ends and (np.diff(table["id"]) > 0).all())


def _staying(connection: Connection, row: PageRow, seqs: Times) -> Any:
    """Mark the blocks whose rows stay in the database, without their data.

    The hashes of a page's first and last block tie it to the chain. The views take an event's author from its entry,
    and the moment when a lab result or a plan began to act from the block that follows.
    """
    query = select(events.c.seq, events.c.kind).distinct()
    happened = connection.execute(
        query.where(events.c.run == row.run, events.c.seq.between(row.first_seq, row.last_seq))
    )
    kept = [row.first_seq, row.last_seq, *msgspec.json.decode(row.damaged)]
    for seq, kind in happened:
        kept += (seq, seq + 1) if kind == "lab" else (seq,)
    return np.isin(seqs, kept) | (np.diff(seqs, prepend=seqs[0]) > 1)


def _delete(connection: Connection, table: Table, ids: Times) -> None:
    if len(ids) and ids[-1] - ids[0] < len(ids):
        connection.execute(delete(table).where(table.c.id.between(int(ids[0]), int(ids[-1]))))
        return
    for at in range(0, len(ids), _IDS_A_STATEMENT):
        connection.execute(delete(table).where(table.c.id.in_(ids[at : at + _IDS_A_STATEMENT].tolist())))


def _day(time: int) -> str:
    return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=time):%Y-%m-%d}"
