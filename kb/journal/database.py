"""Open the database, bring its tables up to date, and run transactions on it."""

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, create_engine, event, inspect
from sqlalchemy.exc import DBAPIError

from dryframe.kb.journal.address import database_url, display_name
from dryframe.kb.journal.continuity import Continuity, read_tip
from dryframe.kb.journal.dialects import DIALECTS
from dryframe.kb.journal.faults import Conflict, Damaged, Replaced, Unavailable
from dryframe.kb.journal.site_memory import SiteMemory
from dryframe.kb.private_files import copy_permissions, create_private
from dryframe.kb.schema.settings import DEFAULT_ARCHIVES
from dryframe.ontology.refusal import Refused

_MIGRATIONS = Path(__file__).with_name("migrations")
_UNTRANSLATABLE_CHARACTER = "22P05"  # PostgreSQL's SQLSTATE
_CREATE_UTF8 = "CREATE DATABASE name ENCODING 'UTF8' LOCALE 'C' TEMPLATE template0"


class Database:
    """An open SQLite or PostgreSQL database at the latest revision. The driver's errors become `JournalError`s."""

    def __init__(
        self,
        address: str | Path,
        folder: Path,
        memory: SiteMemory | None = None,
        archives: Path | None = None,
        own: bool = False,
    ) -> None:
        """`address` is a URL or a SQLite file; a relative path starts from `folder`.

        With a site's `memory`, raises `Replaced` if the database lacks what that site has seen committed. `own` says
        that the site's settings name it, so that it is not opened just to be read.
        """
        self.url, self.path = database_url(address, folder), location(address, folder)
        self.archives = (archives or folder / DEFAULT_ARCHIVES).absolute()  # the folder of its archives
        self.name = display_name(self.url)
        self.dialect = DIALECTS[self.url.get_backend_name()]
        try:
            self._engine = create_engine(
                self.url,
                connect_args=self.dialect.connect_args,
                hide_parameters=True,
                max_overflow=-1,
                execution_options={"archives": self.archives},
            )
        except ImportError:
            raise Refused("PostgreSQL needs its driver: install dryframe with the extra [postgres].") from None
        self._file: int | None = None  # the number of the SQLite file that is open
        self._size = 0  # of that file, when it was last written to
        self._overwritten = False
        self.continuity = Continuity(memory, self.name, self.path, own) if memory else None
        event.listen(self._engine, "do_connect", self._check_file)
        event.listen(self._engine, "connect", self._prepare)
        try:
            self._migrate()
            if self.continuity:
                with suppress(Damaged), self.reading() as connection:  # `verify` names the damage
                    self.continuity.check_opened(connection)
        except BaseException:
            self.close()
            raise

    def reading(self) -> AbstractContextManager[Connection]:
        """Begin a transaction that sees one snapshot, and holds up no writer."""
        return self._transaction(self.dialect.begin_reading)

    def writing(self) -> AbstractContextManager[Connection]:
        """Begin a transaction that holds the site's one write lock, and is durable on leaving."""
        if self._file:
            self._check_not_replaced()
        return self._transaction(self.dialect.begin_writing)

    @contextmanager
    def yielding_to_writers(self) -> Iterator[None]:
        """Pause after one of a long series of writes, so that a writer that has been waiting comes before the next.

        PostgreSQL keeps a queue. SQLite's writers poll: at most 0.1 s apart, and sooner if they have not waited long.
        """
        began = time.monotonic()
        yield
        if self.path:
            time.sleep(0.01 + min((time.monotonic() - began) / 2, 0.1))

    @contextmanager
    def autocommitting(self) -> Iterator[Connection]:
        """Open a connection on which each statement stands alone, and none waits for the write lock."""
        with self._faults(), self._engine.connect() as connection:
            yield connection.execution_options(isolation_level="AUTOCOMMIT")

    def check_continuity(self) -> None:
        """Raise `Replaced` unless it continues the journal that the site remembers."""
        with self.reading() as connection:
            if self.continuity:
                self.continuity.check(connection, read_tip(connection))

    def is_well_formed(self) -> bool:
        """Have SQLite check that the pages of its file fit together. That reads them all."""
        with suppress(Damaged), self.reading() as connection:
            return bool(connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar() == "ok")
        return False

    def close(self) -> None:
        """Close all connections. The next transaction opens a new one."""
        self._engine.dispose()
        self._file, self._size, self._overwritten = None, 0, False
        if self.continuity:
            self.continuity.memory.close()

    def _check_not_replaced(self) -> None:
        """SQLite would go on writing to a file that was moved, or over which an older and smaller one was copied."""
        status = self._status()
        if status is None or status.st_ino != self._file:
            raise self._moved()
        if status.st_size < self._size:  # which a vacuum also brings about
            self._engine.dispose()  # whose connections have pages of the earlier file in memory
            if not (self.is_well_formed() and self._is_continued()):
                self._overwritten = True
                self._engine.dispose()  # so that nothing is read from it either
                self._check_file()
        self._size = status.st_size

    def _is_continued(self) -> bool:
        with suppress(Replaced):
            self.check_continuity()
            return True
        return False

    def _moved(self) -> Unavailable:
        return Unavailable(f"The database {self.name} was moved or deleted while in use: put it back, and restart.")

    def _check_file(self, *_: object) -> None:
        """Create a new SQLite file for its owner alone, but never in place of one that has gone.

        SQLite would discard the write-ahead log that was left behind, and with it the latest commits.
        """
        if self.path is None:
            return
        if self._overwritten:
            cure = "stop the server, and restore a backup (`dryframe restore`)"
            raise Unavailable(f"The database {self.name} was overwritten while in use: {cure}.")
        if self._file and self._file != self._file_now():
            raise self._moved()
        if not has_contents(self.path):
            if has_contents(log := Path(f"{self.path}-wal")):
                raise Replaced(
                    f"The database {self.name} is missing or empty, and {log.name} holds its latest records. "
                    "Put the file back beside that, or run `dryframe restore` with a backup, or `dryframe start-anew`."
                )
            if self.continuity:
                self.continuity.check_file()
            with suppress(OSError):  # SQLite then says why it cannot be opened
                create_private(self.path)

    def _file_now(self) -> int | None:
        return status.st_ino if (status := self._status()) else None

    def _status(self) -> os.stat_result | None:
        try:
            return self.path.stat() if self.path else None
        except OSError:
            return None

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        with self._faults(), self._engine.begin() as connection:
            connection.exec_driver_sql(begin)
            yield connection

    @contextmanager
    def _faults(self) -> Iterator[None]:
        driver = self._engine.dialect.loaded_dbapi
        try:
            yield
        except (DBAPIError, driver.Error) as error:
            cause = getattr(error, "orig", error)
            if getattr(cause, "sqlstate", None) == _UNTRANSLATABLE_CHARACTER:
                raise Refused(
                    f"The database {self.name} is not in UTF-8, and cannot hold one of these characters: "
                    f"back it up, and restore that into one made with `{_CREATE_UTF8}`."
                ) from None
            unavailable = Damaged if self.dialect.damaged(cause) else Unavailable
            kind = Conflict if isinstance(cause, driver.IntegrityError) else unavailable
            raise kind(f"The database {self.name} failed: {str(cause).partition(chr(10))[0]}") from None

    def _prepare(self, connection: Any, _: object) -> None:
        for statement in self.dialect.on_connect:
            connection.execute(statement)
        connection.commit()
        if self.path and os.name == "nt":  # elsewhere SQLite gives these files the database's permissions itself
            connection.execute("PRAGMA schema_version").fetchall()  # the first read makes them
            for ending in ("-wal", "-shm"):
                with suppress(OSError):  # another account has made them, and has done this
                    copy_permissions(self.path, Path(f"{self.path}{ending}"))
        self._file = self._file or self._file_now()

    def _migrate(self) -> None:
        revisions = sorted(path.stem for path in (_MIGRATIONS / "versions").glob("r*.py"))
        with self.reading() as connection:
            current = None
            if inspect(connection).has_table("alembic_version"):
                current = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
            elif not self.path and (encoding := connection.exec_driver_sql("SHOW server_encoding").scalar()) != "UTF8":
                raise Refused(
                    f"The database {self.name} is in {encoding}, and a journal needs UTF-8: "
                    f"make another with `{_CREATE_UTF8}`."
                )
        if current == revisions[-1]:
            return
        if current not in (None, *revisions):
            raise Refused(f"The database is at revision {current}, from a later dryframe: upgrade this one.")
        from alembic import command, config  # slow to import, and seldom needed

        settings = config.Config()
        settings.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        with self.writing() as connection:
            settings.attributes["connection"] = connection
            command.upgrade(settings, "head")


def has_contents(path: Path) -> bool:
    """Tell whether a file exists and is not empty."""
    try:
        return path.stat().st_size > 0
    except OSError:
        return False


def location(address: str | Path, folder: Path) -> Path | None:
    """Return the file of a SQLite database, or None for PostgreSQL."""
    url = database_url(address, folder)
    return Path(url.database or "") if url.drivername == "sqlite" else None
