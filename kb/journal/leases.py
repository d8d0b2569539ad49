"""Which server owns which dryer.

A lease decides who polls and publishes. The journal does not depend on it: two writers of one run meet a `Conflict`.
"""

import threading
import time
import uuid
from collections.abc import Collection
from pathlib import Path
from typing import Protocol

from filelock import BaseFileLock, Timeout
from sqlalchemy import Connection, delete, select, text, tuple_, update
from sqlalchemy.dialects.postgresql import insert

from dryframe.kb.file_locks import file_lock
from dryframe.kb.journal.database import Database
from dryframe.kb.journal.faults import JournalError, Unavailable
from dryframe.kb.journal.schema import leases

RENEWAL = 1.0  # s between two calls of `renew`
TERM = 5.0  # s for which a lease that is not renewed lasts
_MARGIN = 0.5  # s by which its owner lets go before another takes it
_NONE: frozenset[str] = frozenset()
_OTHER = "another server owns the dryer"

# A frozen process can hold the write lock for ever, and no timeout of PostgreSQL's ends a COPY that waits for data.
_END_FROZEN_WRITER = text(f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND datname = current_database()
      AND classid = hashtext(current_schema())::oid AND objid = hashtext('dryframe')::oid
      AND wait_event_type = 'Client' AND clock_timestamp() - state_change > INTERVAL '{TERM - 1} s'""")


class Leases(Protocol):
    """One server's claims on dryers."""

    def renew(self, dryers: Collection[str]) -> None:
        """Keep what this server owns of `dryers`, and take what no other does."""

    def owned(self) -> frozenset[str]:
        """Return the dryers that this server owns now. It never waits, and may be called from any thread."""

    def why_not(self) -> str:
        """Say why a dryer is not owned."""

    def release(self) -> None:
        """Give up all leases, so that another server can take them at once."""


def leases_on(database: Database) -> Leases:
    """Make the kind of leases that suits a database: a lock file for SQLite, rows for PostgreSQL."""
    return _FileLease(database) if database.url.get_backend_name() == "sqlite" else _RowLeases(database)


def server_lock(database: Database) -> BaseFileLock:
    """Make the lock that a server holds on a SQLite journal. Acquiring it raises `Timeout` rather than wait."""
    return file_lock(Path(f"{database.url.database}-server"), blocking=False, thread_local=False)


class _FileLease:
    """One lock file for all dryers. SQLite lives on one machine, whose system frees the lock when its process dies."""

    def __init__(self, database: Database) -> None:
        self._lock = server_lock(database)
        self._owned = _NONE

    def renew(self, dryers: Collection[str]) -> None:
        try:
            if not self._lock.is_locked:
                self._lock.acquire()
        except Timeout:
            return
        except OSError as error:
            raise Unavailable(f"{self._lock.lock_file} cannot be locked: {error.strerror}.") from None
        self._owned = frozenset(dryers)

    def owned(self) -> frozenset[str]:
        return self._owned

    def why_not(self) -> str:
        return _OTHER

    def release(self) -> None:
        self._owned = _NONE
        self._lock.release(force=True)


class _RowLeases:
    """A row for each dryer.

    The owner counts a row's beat up, and another takes the row once it has seen that stand still for a term.

    Each times this by its own monotonic clock, so no two clocks need agree. No statement is part of a transaction,
    which a frozen server could leave open.
    """

    def __init__(self, database: Database) -> None:
        self._database, self._me = database, uuid.uuid4().hex
        self._held, self._until = _NONE, 0.0
        self._seen: dict[tuple[str, str, int], float] = {}  # since when each other's row has been as it is
        self._busy, self._released = threading.Lock(), False

    def renew(self, dryers: Collection[str]) -> None:
        with self._busy:
            if self._released:
                return
            began = time.monotonic()
            try:
                with self._database.autocommitting() as connection:
                    self._held, self._until = self._renew_rows(connection, dryers), began + TERM - _MARGIN
                    connection.execute(_END_FROZEN_WRITER)
            except JournalError:
                self._seen = {}  # no owner can renew while the database is down, so that time does not count
                raise

    def owned(self) -> frozenset[str]:
        return self._held if time.monotonic() < self._until else _NONE

    def why_not(self) -> str:
        return _OTHER if time.monotonic() < self._until else "the database cannot be reached"

    def release(self) -> None:
        self._released, self._held = True, _NONE
        if self._busy.acquire(timeout=RENEWAL):
            try:
                with self._database.autocommitting() as connection:
                    connection.execute(delete(leases).where(leases.c.owner == self._me))
            except JournalError:
                pass  # they run out
            finally:
                self._busy.release()

    def _renew_rows(self, connection: Connection, dryers: Collection[str]) -> frozenset[str]:
        rows = [(row.dryer, row.owner, row.beat) for row in connection.execute(select(leases))]
        now = time.monotonic()
        self._seen = {row: self._seen.get(row, now) for row in rows if row[1] != self._me and row[0] in dryers}
        if free := sorted(set(dryers) - {row[0] for row in rows}):
            new = [{"dryer": dryer, "owner": self._me, "beat": 0} for dryer in free]
            connection.execute(insert(leases).values(new).on_conflict_do_nothing())
        lapsed = [row for row, since in self._seen.items() if now - since >= TERM]
        mine = leases.c.owner == self._me
        if lapsed:
            mine |= tuple_(leases.c.dryer, leases.c.owner, leases.c.beat).in_(lapsed)
        renewal = update(leases).where(mine).values(owner=self._me, beat=leases.c.beat + 1).returning(leases.c.dryer)
        return frozenset(connection.scalars(renewal)) & frozenset(dryers)
