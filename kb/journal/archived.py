"""Find the records that were moved to archives. Every reader of the journal gets them from here.

Of each run, the blocks up to its `horizon` are in archives, with their estimates and checkpoints. All else stays in the
database. So does the row, without its data, of a block that begins or ends a page or that a view needs. A block that
is too damaged to be read stays whole, between two pages, and so does a page whose file was lost before it could move.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from sqlalchemy import ColumnElement, Connection, bindparam, func, select

from dryframe.kb.journal.archive_format import Page, Place, unpack_checkpoints
from dryframe.kb.journal.faults import Altered, MissingArchive
from dryframe.kb.journal.schema import archive_pages, archives, entries

MOVED_BLOCK = (entries.c.kind == "samples") & (func.length(entries.c.data) == 0)  # a row that stayed without its data

_P = archive_pages.c
_HORIZON = select(_P.last_seq, _P.last_time).where(_P.run == bindparam("run"), _P.moved).order_by(_P.first_seq.desc())
_PLACES = select(archives.c.file, _P.position, _P.size, _P.hash, _P.labels).join_from(
    archive_pages, archives, archives.c.first_entry == _P.archive
)


class Horizon(NamedTuple):
    """The last archived block of a run."""

    seq: int
    time: int


def horizon(connection: Connection, run: int) -> Horizon | None:
    """Return where a run's archived blocks end, or None if it has none."""
    row = connection.execute(_HORIZON.limit(1), {"run": run}).first()
    return Horizon(*row) if row else None


def by_seq(connection: Connection, run: int, after: int, upto: int, backwards: bool = False) -> Iterator[Page]:
    """Yield the pages that hold a run's archived blocks with `after` < seq <= `upto`."""
    return _pages(connection, [_P.run == run, _P.last_seq > after, _P.first_seq <= upto], None, backwards)


def by_time(
    connection: Connection,
    run: int,
    start: int,
    end: int,
    labels: Collection[int] | None = None,
    backwards: bool = False,
) -> Iterator[Page]:
    """Yield the pages that hold a run's archived samples from `start` to `end`, and any of the `labels` by id."""
    return _pages(connection, [_P.run == run, _P.last_time >= start, _P.first_time <= end], labels, backwards)


def by_estimate(connection: Connection, ids: Sequence[int]) -> Iterator[tuple[Page, Any]]:
    """Yield each page that holds any of the estimates `ids`, with their rows in it."""
    wanted = np.unique(np.array(ids, np.int64))
    if not len(wanted):
        return
    first, last = int(wanted[0]), int(wanted[-1])
    files = select(archives.c.first_entry).where(archives.c.last_estimate >= first, archives.c.first_estimate <= last)
    among = _P.archive.in_(files), _P.moved, _P.last_estimate >= first, _P.first_estimate <= last
    for *place, low, high in connection.execute(
        _PLACES.add_columns(_P.first_estimate, _P.last_estimate).where(*among)
    ).all():
        if ((wanted >= low) & (wanted <= high)).any():  # the pages of runs that were written together overlap
            page = read_page(connection, *place[:4])
            if len(rows := np.flatnonzero(np.isin(page.ids, wanted))):
                wanted = np.setdiff1d(wanted, page.ids[rows])
                yield page, rows


def folder_of(connection: Connection) -> Path:
    """Return the folder in which a journal's archives are looked for."""
    folder: Path = connection.get_execution_options()["archives"]
    return folder


def read_page(connection: Connection, file: str, position: int, size: int, digest: bytes) -> Page:
    """Read a page from its archive. Raises `MissingArchive`, or `Altered` if it does not match its hash."""
    return _unpacked(_frame(connection, file, Place(position, size, digest)), file)


def read_checkpoint(connection: Connection, page: Page, seq: int) -> bytes:
    """Read one of a page's checkpoints. It fails as `read_page` does."""
    return _checkpoints(_frame(connection, page.file, page.checkpoints[seq]))[seq]


def _frame(connection: Connection, file: str, place: Place) -> bytes:
    position, size, digest = place
    path = folder_of(connection) / Path(file).name
    try:
        with path.open("rb") as archive:
            archive.seek(position)
            packed = archive.read(size)
    except OSError as error:
        raise MissingArchive.at(path, error) from None
    if sha256(packed).digest() != digest:
        raise altered(path)
    return packed


def altered(path: Path) -> Altered:
    """Make the error for an archive that is not as it was sealed."""
    return Altered(f"The archive {path} was altered: replace it with its copy from a backup.")


@lru_cache(maxsize=8)
def _unpacked(packed: bytes, file: str) -> Page:
    return Page(packed, file)


_checkpoints = lru_cache(maxsize=2)(unpack_checkpoints)


def _pages(
    connection: Connection, conditions: list[ColumnElement[bool]], labels: Collection[int] | None, backwards: bool
) -> Iterator[Page]:
    query = _PLACES.where(_P.moved, *conditions).order_by(_P.first_seq.desc() if backwards else _P.first_seq)
    with connection.execute(query, execution_options={"yield_per": 16}) as places:
        for file, position, size, digest, used in places:
            if labels is None or any(label in labels for label in msgspec.json.decode(used)):
                yield read_page(connection, file, position, size, digest)
