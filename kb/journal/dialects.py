"""All that differs between SQLite and PostgreSQL."""

import sqlite3
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Connection

_ROWS_A_STATEMENT = 512  # many rows a statement halve SQLite's time to insert
_FEW_ROWS = 24  # up to so many go in one statement of their own, as those of a live commit do
_FRACTION = "(({0} % 1000000 + 1000000) % 1000000)"  # the microseconds of a time, also before 1970

# Settings last for one transaction, since a pooler such as PgBouncer may give the next one another session.
_POSTGRESQL_SETTINGS = (
    "SET LOCAL extra_float_digits = 3; "
    "SET LOCAL jit = off; "  # it overrates a join by ranges of ids, and then prepares for longer than it reads
    "SET LOCAL max_parallel_workers_per_gather = 0"
)
_POSTGRESQL_BEGIN_WRITING = (
    # At a stricter level, the snapshot would be from before the wait for the lock, and so miss the last writer's ids.
    f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {_POSTGRESQL_SETTINGS}; "
    "SELECT set_config('synchronous_commit', 'on', true) "
    "WHERE current_setting('synchronous_commit') NOT IN ('on', 'remote_apply'); "  # all others promise less
    "SELECT pg_advisory_xact_lock(hashtext(current_schema()), hashtext('dryframe'))"
)


class Dialect(NamedTuple):
    """The settings, SQL fragments and bulk insert of one kind of database."""

    connect_args: dict[str, Any]
    on_connect: tuple[str, ...]
    begin_reading: str  # one snapshot for the whole transaction
    begin_writing: str  # one writer at a time, so that ids rise in the order of commits
    parameter: str  # the driver's mark for one
    moment: str  # microseconds as a time that reporting tools understand
    json_field: Callable[[str, Sequence[str]], str]  # of a column of JSON, by its path
    json_item: Callable[[str, int], str]  # of a column of JSON that holds an array
    materialized: str  # what has a common table expression worked out only once
    timeline: str  # text that sorts higher after each failover; NULL where nothing can be written, or fail over
    next_id: str  # the query for the id that a table gives to a row without one; empty where it gives none
    damaged: Callable[[Any], bool]  # whether a driver's error comes of what is stored, and so will not pass
    insert: Callable[[Connection, str, Sequence[str], list[Any]], None]


@lru_cache(maxsize=256)
def _statement(table: str, columns: tuple[str, ...], rows: int) -> str:
    row = f"({','.join('?' * len(columns))})"
    return f"INSERT INTO {table} ({','.join(columns)}) VALUES {','.join([row] * rows)}"


def _insert_sqlite(connection: Connection, table: str, columns: Sequence[str], cells: list[Any]) -> None:
    """SQLite stores a NaN as NULL by itself."""
    width, done, cursor = len(columns), 0, connection.connection.cursor()
    if 0 < len(cells) <= _FEW_ROWS * width:
        cursor.execute(_statement(table, tuple(columns), len(cells) // width), cells)
        return
    for rows in (_ROWS_A_STATEMENT, _FEW_ROWS, 1):
        size = rows * width
        if groups := [cells[at : at + size] for at in range(done, len(cells) - size + 1, size)]:
            cursor.executemany(_statement(table, tuple(columns), rows), groups)
        done += len(groups) * size


def _insert_postgresql(connection: Connection, table: str, columns: Sequence[str], cells: list[Any]) -> None:
    cells = [None if cell != cell else cell for cell in cells]
    with connection.connection.cursor().copy(f"COPY {table} ({','.join(columns)}) FROM STDIN") as copy:
        for at in range(0, len(cells), len(columns)):
            copy.write_row(cells[at : at + len(columns)])


def _damaged_sqlite(error: Any) -> bool:
    """The driver's own error, on text that is no UTF-8, has no code."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
    return code in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT)


DIALECTS = {
    "sqlite": Dialect(
        connect_args={"isolation_level": None, "timeout": 30, "cached_statements": 256},
        on_connect=("PRAGMA page_size = 8192", "PRAGMA journal_mode = WAL", "PRAGMA synchronous = FULL"),
        begin_reading="BEGIN",
        begin_writing="BEGIN IMMEDIATE",
        parameter="?",
        moment=f"strftime('%Y-%m-%dT%H:%M:%S', ({{0}} - {_FRACTION}) / 1000000, 'unixepoch')"
        f" || printf('.%06d+00:00', {_FRACTION})",
        json_field=lambda column, path: f"json_extract({column}, '$.{'.'.join(path)}')",
        json_item=lambda column, place: f"json_extract({column}, '$[{place}]')",
        materialized="",  # a reporting tool with SQLite before 3.35 could not open a file that has the word
        timeline="NULL",
        next_id="SELECT coalesce(max(id), 0) + 1 FROM {}",
        damaged=_damaged_sqlite,
        insert=_insert_sqlite,
    ),
    "postgresql": Dialect(
        connect_args={  # a server that vanishes from the network is given up after about 10 s
            "connect_timeout": 5,
            "keepalives_idle": 5,
            "keepalives_interval": 1,
            "keepalives_count": 5,
            "tcp_user_timeout": 10_000,
            "client_encoding": "utf8",
            "prepare_threshold": None,  # a prepared statement belongs to one session, which a pooler may change
        },
        on_connect=(),
        begin_reading=f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY; {_POSTGRESQL_SETTINGS}",
        begin_writing=_POSTGRESQL_BEGIN_WRITING,
        parameter="%s",
        moment="(TIMESTAMPTZ 'epoch' + {} * INTERVAL '1 microsecond')",
        json_field=lambda column, path: f"(CAST({column} AS json) #>> '{{{','.join(path)}}}')",
        json_item=lambda column, place: f"(CAST({column} AS json) ->> {place})",
        materialized="MATERIALIZED ",
        timeline="CASE WHEN NOT pg_is_in_recovery() THEN left(pg_walfile_name(pg_current_wal_lsn()), 8) END",
        next_id="",
        damaged=lambda error: error.sqlstate in ("42P01", "42703", "XX001"),  # no such table or column; corrupt data
        insert=_insert_postgresql,
    ),
}
