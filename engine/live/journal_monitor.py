"""Watching over the journal: a daily copy of its head, and warnings of a full disk and of lost or damaged records."""

import logging
import shutil
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from dryframe.engine.audit import background_check, revocations
from dryframe.engine.runs.store import Store
from dryframe.engine.times import moment, present
from dryframe.kb.journal.faults import Damaged
from dryframe.kb.journal.maintenance_entries import Resumed
from dryframe.kb.journal.schema import KNOWLEDGE
from dryframe.kb.private_files import create_file
from dryframe.kb.registry.knowledge import event_of
from dryframe.ontology.refusal import Refused

INTERVAL = 60.0  # s
RECORDS_INTERVAL = 600.0  # s between two checks of a piece of the journal
LOSS_INTERVAL = 2.0  # s
_LOSS_STANDS = 24 * 3600 * 10**6  # µs for which the advisory of a loss stands
_LEAST_FREE = 2**30  # bytes
_LEAST_SHARE = 0.2  # of the journal's own size: weeks, for a journal of months
_RECOVERED = 1.1  # times the least, so that a disk at the limit raises one advisory

log = logging.getLogger("dryframe")


def check_records(site: Any) -> list[str]:
    """Check the next piece of a site's journal, as a job for a worker. Returns all the faults that stand."""
    try:
        return background_check.check_next(site.store)
    except Damaged as fault:
        return [str(fault)]


class JournalMonitor:
    """Checks one site's journal. The server calls `check` every `INTERVAL` seconds."""

    def __init__(self, store: Store) -> None:
        self.store, self.heads = store, store.folder / store.settings().heads
        self._copied_on: str | None = None  # the day
        self._disk_is_low = False
        self._records_due = 0.0  # by `time.monotonic`

    def check(self) -> dict[str, str | None]:
        """Return the message of each notice by its name, or None for one that should be cleared."""
        return {"disk": self._disk(), "head-copy": self._copy_head(), "site-memory": self._memory()}

    def check_losses(self) -> dict[str, str | None]:
        """Return, as `check` does, the notice that the journal has gone on after a loss within the last day.

        First, revoke again what a failover has brought back.
        """
        with suppress(Refused):  # frames wait for a sound `site.yaml`, of which another notice tells
            revocations.after_failover(self.store)
        with self.store.reading() as journal:
            stored = journal.last_entry(KNOWLEDGE, "resume")
        event = event_of(stored) if stored else None
        if not event or not isinstance(loss := event.change, Resumed) or present() - event.time > _LOSS_STANDS:
            return {"journal-loss": None}
        when = f"{moment(event.time, self.store.timezone()):%Y-%m-%d %H:%M}"
        what = f"At least {loss.lost:,} estimates are" if loss.lost else "Its last records may be"
        return {
            "journal-loss": f"The journal went on at {when} after a loss ({loss.reason or 'it was started anew'}). "
            f"{what} missing. Check the latest lab results, and changes of frames, tokens and accounts."
        }

    def records_are_due(self) -> bool:
        """Tell whether to call `check_records` now. After a yes, the next comes in `RECORDS_INTERVAL`."""
        if due := time.monotonic() >= self._records_due:
            self._records_due = time.monotonic() + RECORDS_INTERVAL
        return due

    def damage_notice(self, faults: list[str]) -> dict[str, str | None]:
        """Return, as `check` does, the notice of what `check_records` has found."""
        if not faults:
            return {"journal-damage": None}
        more = f" There are {len(faults) - 1} more faults." if len(faults) > 1 else ""
        return {"journal-damage": f"Old records are damaged or missing. {faults[0]}{more} Keep the earlier backups."}

    def _memory(self) -> str | None:
        if fault := self.store.memory.fault:
            return f"The site's folder cannot be written, so a lost journal could go unnoticed: {fault.strerror}."
        return None

    def _disk(self) -> str | None:
        """Return a warning if a SQLite journal's disk is nearly full. PostgreSQL's disk cannot be seen from here."""
        if (path := self.store.database.path) is None:
            return None
        least = max(_LEAST_FREE, _LEAST_SHARE * path.stat().st_size)
        self._disk_is_low = shutil.disk_usage(path.parent).free < least * (_RECOVERED if self._disk_is_low else 1)
        return (
            "The journal's disk is nearly full. The administrator should archive old records (`dryframe archive`), "
            "or free space: a full disk ends all values."
            if self._disk_is_low
            else None
        )

    def _copy_head(self) -> str | None:
        """Append the head to the `heads` file at start-up and on each new day, and return any failure.

        The service's log gets it too, since that is often kept elsewhere.
        """
        now = datetime.now(UTC).isoformat(timespec="seconds")
        if self._copied_on != now[:10]:
            with self.store.reading() as journal:
                head = journal.head()
            try:
                create_file(self.heads)
                with self.heads.open("a", encoding="ascii") as file:
                    file.write(f"{now} {head}\n")
            except OSError as error:
                return f"The journal's head cannot be copied to the file that `heads` names: {error.strerror}."
            log.info("The journal's head is %s.", head)
            self._copied_on = now[:10]
        return None
