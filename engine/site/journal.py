"""Making, reading, proving and keeping estimates."""

from __future__ import annotations

import os
from collections.abc import Generator, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from dryframe.engine.audit import estimates
from dryframe.engine.runs import replay
from dryframe.engine.site.base import SiteBase, ignore
from dryframe.engine.site.data import Data, read_data
from dryframe.engine.tables import Search, Table, Tabular
from dryframe.kb.journal.reading import RunInfo

if TYPE_CHECKING:
    from dryframe.engine.analysis.report.result import Report
    from dryframe.engine.analysis.trend import OutputTrend
    from dryframe.engine.audit.activity import Activity
    from dryframe.engine.audit.archive import Archive, Archiving
    from dryframe.engine.audit.backup import JournalCopy
    from dryframe.engine.audit.estimates import Extent
    from dryframe.engine.audit.movement.explanation import Movement
    from dryframe.engine.audit.parallel import Progress
    from dryframe.engine.audit.trace import Trace
    from dryframe.engine.audit.verify import Verification


class Replay(replay.ReplaySummary, Tabular, frozen=True, dict=True):
    """What a replay recorded. As a table it gives the run's estimates, while the site is open."""


class JournalMethods(SiteBase):
    """The part of `Site` that replays histories, and searches, proves and backs up the journal."""

    def estimate(
        self,
        dryer: str,
        history: Data,
        lab: Data = (),
        *,
        reading: Mapping[str, Any] | None = None,
        source: str = "",
        publish: replay.Publish = ignore,
    ) -> Replay:
        """Replay a history as a new run. `publish` is given the estimates as they become durable."""
        self.sync()
        source = source or (Path(history).name if isinstance(history, str | os.PathLike) else "")
        history, lab = read_data(self.store, dryer, history, lab, reading)
        summary = replay.replay(self.store, dryer, history, lab, source, self.by, publish)
        replayed = Replay(*msgspec.structs.astuple(summary))
        vars(replayed).update(
            zone=self.store.timezone(), row_type=estimates.Estimate, _rows=lambda: self.estimates(run=summary.run)
        )
        return replayed

    def estimates(self, **query: Any) -> Search[estimates.Estimate]:
        """Yield the journalled estimates that match, run by run in order of time. The keywords are the fields of
        `Query`.
        """
        wanted = estimates.Query(**query)
        return Search(lambda: estimates.search(self.store, wanted), self.store.timezone(), estimates.Estimate)

    def count_estimates(self, most: int, **query: Any) -> int:
        """Count what `estimates` would yield, but stop at `most`."""
        return estimates.count(self.store, estimates.Query(**query), most)

    def known_names(self) -> dict[str, list[str]]:
        """List the latest names that a search can ask for, under `batch`, `lot`, `frame` and `output`."""
        return estimates.known_names(self.store)

    def extents(self, **query: Any) -> list[Extent]:
        """List the runs in which `estimates` finds any, with the times of the first and the last."""
        return estimates.extents(self.store, estimates.Query(**query))

    def report(
        self,
        dryer: str | None = None,
        *,
        start: datetime | None = None,
        end: datetime | None = None,
        batch: str | None = None,
        lot: str | None = None,
        frame: str | None = None,
        run: int | None = None,
        drawn: bool = False,
        now: datetime | None = None,
        progress: Progress = ignore,
    ) -> Report:
        """Report what the journal says of a period, batch, lot or frame. `drawn` adds what a chart needs."""
        from dryframe.engine.analysis.report import build

        query = estimates.Query(dryer=dryer, start=start, end=end, batch=batch, lot=lot, frame=frame, run=run)
        return build.report(self.store, query, self.by, now, drawn, progress)

    def trend(
        self,
        dryer: str,
        output: str | None = None,
        start: datetime | None = None,
        end: datetime | None = None,
        *,
        run: int | None = None,
    ) -> OutputTrend:
        """Return enough estimates to draw a period of any length, with its peaks and gaps."""
        from dryframe.engine.analysis.trend import trend

        return trend(self.store, dryer, output, start, end, run)

    def runs(self, dryer: str | None = None) -> Table[RunInfo]:
        """List the runs of one dryer, or of all, oldest first."""
        with self.store.reading() as journal:
            runs = journal.runs(dryer)
        return self._table(runs, RunInfo)

    def activity(
        self, find: str = "", *, dryer: str | None = None, start: datetime | None = None, end: datetime | None = None
    ) -> Generator[Activity, None, None]:
        """Yield what people did, to the knowledge and on the dryers, the newest first. Each has all words of `find`."""
        from dryframe.engine.audit.activity import activity

        return activity(self.store, find, dryer, start, end)

    def trace(self, estimate_id: int) -> Trace:
        """Explain where an estimate came from, and compute it again from the stored readings and plan."""
        from dryframe.engine.audit.trace import trace

        return trace(self.store, estimate_id)

    def movement(self, estimate_id: int, since: datetime | timedelta) -> Movement:
        """Say what each signal and the lab have added to an estimate since a time, or over so long before it."""
        from dryframe.engine.audit.movement.explanation import movement

        return movement(self.store, estimate_id, since)

    def verify(
        self,
        head: str | None = None,
        *,
        start: datetime | None = None,
        end: datetime | None = None,
        progress: Progress = ignore,
    ) -> Verification:
        """Check every hash, and recompute every estimate. With `head`, also check that the journal once had that head.

        With `start` or `end`, check only the knowledge and the samples of that period.
        """
        from dryframe.engine.audit.verify import verify

        return verify(self.store, head, progress, start, end)

    def head(self) -> str:
        """Return the hash over all chains. Keep it elsewhere, to give to `verify` later."""
        with self.store.reading() as journal:
            return journal.head()

    def backup(self, path: str | os.PathLike[str], *, progress: Progress = ignore) -> JournalCopy:
        """Copy one moment of the journal to a new SQLite file, without holding up a server. Look at its `faults`."""
        from dryframe.engine.audit import backup

        return backup.backup(self.store, Path(path), progress)

    def restore(self, path: str | os.PathLike[str], *, reason: str = "", progress: Progress = ignore) -> JournalCopy:
        """Check a backup, and put it in place of the journal. A SQLite journal that it replaces is kept beside it."""
        from dryframe.engine.audit import backup

        return backup.restore(self.store, Path(path), self.by, reason, progress)

    def archive(self, before: datetime, *, reason: str = "", progress: Progress = ignore) -> Archiving:
        """Move the samples and estimates from before a time to sealed files, where every method still finds them."""
        from dryframe.engine.audit import archive

        return archive.archive(self.store, before, self.by, reason, progress)

    def archives(self) -> list[Archive]:
        """List the sealed archives, oldest first."""
        from dryframe.engine.audit import archive

        return archive.listed(self.store)

    def start_anew(self, *, reason: str = "") -> JournalCopy:
        """Go on with a database that is empty, or lacks entries that the site remembers. No id is used again."""
        from dryframe.engine.audit import backup

        return backup.start_anew(self.store, self.by, reason)

    def move(self, path: str | os.PathLike[str], *, progress: Progress = ignore) -> JournalCopy:
        """Move the journal in a SQLite file to the site's database, which must be empty."""
        from dryframe.engine.audit import backup

        return backup.move(self.store, Path(path), progress)
