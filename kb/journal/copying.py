"""Copy a whole journal, row for row, so that every hash still holds, and handle the files that result."""

import os
import shutil
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path

from filelock import Timeout
from sqlalchemy import Connection, delete, select, update

from dryframe.kb.file_locks import file_lock
from dryframe.kb.file_replacement import replace_file
from dryframe.kb.journal.database import Database
from dryframe.kb.journal.faults import Unavailable
from dryframe.kb.journal.leases import server_lock
from dryframe.kb.journal.schema import entries, metadata, tip
from dryframe.kb.private_files import create_private, make_folder
from dryframe.ontology.refusal import Refused

_SCRATCH = ".dryframe-part-"
_ROWS = 8192
_WIDE_ROWS = 32  # of the tables that hold blocks, weights and states
_WIDE = ("entries", "documents", "checkpoints")


def copy(source: Database, target: Database) -> None:
    """Copy one moment of `source` into an empty `target`, in one transaction. Writers of `source` are not held up."""
    with source.reading() as reading, target.writing() as writing:
        check_empty(target, writing)
        writing.execute(delete(tip))
        for table in metadata.sorted_tables:
            batch = {"yield_per": _WIDE_ROWS if table.name in _WIDE else _ROWS}
            for rows in reading.execute(select(table), execution_options=batch).partitions():
                target.dialect.insert(writing, table.name, table.columns.keys(), list(chain.from_iterable(rows)))
        writing.execute(update(tip).values(timeline=None))  # it was another server's


def check_empty(database: Database, connection: Connection) -> None:
    """Refuse a database that holds a journal."""
    if connection.scalar(select(tip.c.entries)):
        raise Refused(f"The database {database.name} already holds a journal: name an empty one.")


def continues(later: Database, earlier: Database) -> bool:
    """Tell whether one database holds the last entry of another, as a finished copy does."""
    with earlier.reading() as connection:
        last, link = connection.execute(
            select(entries.c.id, entries.c.hash).order_by(entries.c.id.desc()).limit(1)
        ).one()
    with later.reading() as connection:
        return bool(connection.scalar(select(entries.c.hash).where(entries.c.id == last)) == link)


def shrink(database: Database) -> None:
    """Give a SQLite file's free space back to the disk, unless a server runs, whose samples would have to wait.

    That takes room for a copy of what is left. Without it, the file stays as it is, and new records fill the space.
    """
    if database.path:
        with suppress(Timeout, Unavailable), server_lock(database), database.autocommitting() as connection:
            connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """Give a name for a new file in a temporary folder within `folder`, and remove those that killed processes left."""
    if not folder.is_dir():
        raise Refused(f"The folder {folder} does not exist: make it, or write somewhere else.")
    for lock in folder.glob(f"{_SCRATCH}*.lock"):
        with suppress(Timeout, OSError), _owning(lock):
            pass
    with _owning(folder / f"{_SCRATCH}{uuid.uuid4().hex}.lock") as own:
        make_folder(own)
        yield own / "journal.db"


@contextmanager
def _owning(lock: Path) -> Iterator[Path]:
    """Hold the lock of a temporary folder, and then remove both. Raises `Timeout` if a running process has it."""
    held = file_lock(lock, blocking=False).acquire()
    try:
        with held:
            try:
                yield lock.with_suffix("")
            finally:
                shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
    finally:
        lock.unlink(missing_ok=True)


def put_in_place(part: Path, path: Path) -> None:
    """Rename a finished file, so that it is whole under its new name even after a power cut."""
    with part.open("r+b") as file:
        os.fsync(file.fileno())
    replace_file(part, path)
    if os.name == "posix":  # Windows cannot open a folder, and NTFS journals the rename itself
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            with suppress(OSError):  # some network file systems cannot flush a folder
                os.fsync(folder)
        finally:
            os.close(folder)


def to_file(source: Database, path: Path) -> None:
    """Copy one moment of `source` to a new SQLite file, which is durable on return."""
    if source.path is None:
        with closing(Database(path.absolute(), path.parent)) as target:
            copy(source, target)
    else:  # page by page, which is much faster
        create_private(path)
        with source.reading() as reading, closing(sqlite3.connect(path)) as pages:
            reading.connection.backup(pages)


def check_unused(path: Path) -> None:
    """Refuse a SQLite file that another process has open, and fold its write-ahead log into it."""
    try:
        with closing(sqlite3.connect(path, timeout=0)) as connection:
            connection.execute("PRAGMA journal_mode = DELETE")  # needs the file to itself
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:  # a damaged file is just what a restore replaces
            raise Refused(f"{path} is in use: stop the server and any other command first.") from None


def set_aside(path: Path, suffix: str) -> Path:
    """Rename a SQLite file, with any write-ahead log that it still has."""
    aside = path.with_name(f"{path.name}.{suffix}")
    for ending in ("-wal", "-shm", ""):
        if (part := Path(f"{path}{ending}")).exists():
            part.rename(f"{aside}{ending}")
    return aside
