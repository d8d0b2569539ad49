"""What happens in the running plant: notes, lab results and advisories."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from dryframe.engine.runs import advisories, batch_starts, lab_results, lab_sync, notes, recording
from dryframe.engine.site.base import SiteBase
from dryframe.engine.tables import Table
from dryframe.engine.times import present
from dryframe.kb.entries import LabResult
from dryframe.ontology.refusal import Refused

if TYPE_CHECKING:
    from dryframe.engine.live.clock import Clock
    from dryframe.engine.live.service import Live
    from dryframe.engine.runs.advisories import AdvisoryChange, AdvisoryView
    from dryframe.engine.runs.rewind import Rewinding


class PlantMethods(SiteBase):
    """The part of `Site` that works on the dryers' live runs."""

    def live(self, clock: Clock | None = None) -> Live:
        """Make the live service that protocols share, to be entered with `async with`.

        If `site.yaml` is refused, it serves the last plans, with an advisory that says why.
        """
        from dryframe.engine.live.service import Live
        from dryframe.engine.site import Site

        self.store.serving = True
        self.store.database.check_continuity()
        try:
            self.sync()
        except Refused as refusal:
            if not self.store.can_serve_recorded():
                raise
            return Live(self.store, Site, clock, refusal)
        return Live(self.store, Site, clock)

    def note_sensor(self, dryer: str, signal: str, status: notes.SensorStatus, *, reason: str = "") -> bool:
        """Take a sensor out of service, put it back, or note its replacement. Returns whether that changed anything."""
        self.sync()
        return recording.note(self.store, dryer, self.by, notes.sensor, signal, status, reason)

    def invalidate(self, dryer: str, start: datetime, end: datetime, *, reason: str = "") -> bool:
        """Mark a period whose samples say nothing about the dryer. Returns whether it was new."""
        self.sync()
        return recording.note(self.store, dryer, self.by, notes.invalid_period, start, end, reason)

    def rewind(self, dryer: str, *, reason: str) -> Rewinding:
        """Set aside the live samples that are stamped in the future, and go on from before them in a new live run."""
        from dryframe.engine.runs.rewind import rewind

        self.sync()
        return rewind(self.store, dryer, present(), self.by, reason)

    def start_batch(self, dryer: str, batch: str, material: str | None = None) -> bool:
        """Name the batch, and perhaps the material, of the samples that follow. Returns whether
        that changed anything.
        """
        self.sync()
        return recording.note(self.store, dryer, self.by, batch_starts.start, batch, material)

    def undo_batch(self, dryer: str, batch: str) -> None:
        """Take back the latest start of a batch, so that the one before it goes on from the next sample."""
        self.sync()
        recording.note(self.store, dryer, self.by, batch_starts.undo, batch)

    def enter_lab(
        self,
        dryer: str,
        time: datetime,
        values: Mapping[str, float],
        *,
        reported: datetime | None = None,
        reason: str = "",
    ) -> list[lab_results.LabRecord]:
        """Add the results of the sample taken at `time` to the live run. By default they are reported now."""
        self.sync()
        return self.enter_lab_results(
            dryer, lab_results.results_at(self.store.plan(dryer).stored, time, values, reported), reason=reason
        )

    def enter_lab_results(
        self, dryer: str, results: Sequence[LabResult], *, reason: str = ""
    ) -> list[lab_results.LabRecord]:
        """Add lab results to the live run, all or none, and return those that were new."""
        self.sync()
        return lab_results.enter(self.store, dryer, results, self.by, reason)

    def sync_lab(self, dryer: str, tables: Sequence[lab_sync.LabTable], *, reason: str = "") -> lab_sync.LabSync:
        """Enter, correct and void results of the live run, as the rows of a laboratory system say."""
        self.sync()
        return lab_sync.sync(self.store, dryer, tables, self.by, reason)

    def question_lab(self, dryer: str, time: datetime, values: Mapping[str, float], now: datetime | None) -> list[str]:
        """Say what is implausible about a result that is about to be entered or, without `now`, amended."""
        from dryframe.engine.analysis.lab_questions import questions

        return questions(self.store, dryer, time, values, now)

    def correct_lab(
        self, dryer: str, time: datetime, values: Mapping[str, float], *, reason: str
    ) -> list[lab_results.LabRecord]:
        """Replace the values of the sample taken at `time`, from the next estimate on. The first
        entry stays on record.
        """
        self.sync()
        return lab_results.correct(self.store, dryer, time, values, self.by, reason)

    def void_lab(self, dryer: str, time: datetime, *names: str, reason: str) -> list[lab_results.LabRecord]:
        """Void the named results of the sample taken at `time` or, without `names`, all of them."""
        self.sync()
        return lab_results.amend(self.store, dryer, time, dict.fromkeys(names), self.by, reason)

    def accept_lab_level(self, dryer: str, output: str | None = None, *, reason: str) -> bool:
        """Say that lab results which have jumped to a new level are right. Returns whether any awaited that."""
        self.sync()
        return recording.note(self.store, dryer, self.by, notes.lab_level, output, reason)

    def lab_results(
        self, dryer: str, *, start: datetime | None = None, end: datetime | None = None, run: int | None = None
    ) -> Table[lab_results.LabRecord]:
        """List the lab results of a run, by default the live one, with their corrections, in order of sampling."""
        return self._table(lab_results.listed(self.store, dryer, start, end, run), lab_results.LabRecord)

    def advisories(self, dryer: str | None = None, *, run: int | None = None) -> Table[AdvisoryView]:
        """List the advisories that are not over, in each dryer's live run or, failing that, its last replay."""
        return self._table(advisories.current(self.store, dryer, run), advisories.AdvisoryView)

    def advisory_history(
        self,
        dryer: str | None = None,
        *,
        run: int | None = None,
        start: datetime | None = None,
        end: datetime | None = None,
    ) -> Table[AdvisoryChange]:
        """List the changes of advisories in a period, in the same runs as `advisories`."""
        return self._table(advisories.history(self.store, dryer, run, start, end), advisories.AdvisoryChange)

    def acknowledge(self, dryer: str, *keys: str, reason: str = "") -> list[AdvisoryChange]:
        """Acknowledge the advisories with these keys or, with no key, all that await it."""
        return advisories.acknowledge(self.store, dryer, keys, self.by, reason)

    def shelve(self, dryer: str, key: str, length: str | None, *, reason: str = "") -> list[AdvisoryChange]:
        """Silence an advisory for a duration such as `2h`; None takes it off the shelf."""
        return advisories.shelve(self.store, dryer, key, length, self.by, reason)
