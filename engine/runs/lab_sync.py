"""Keep the lab results of a dryer's live run in step with the rows of a laboratory system.

The journal keeps the rows that are known of each result. So a row that comes again or out of order changes nothing,
also after a restart, and a result that differs from its rows is one that a person has changed.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from dryframe.engine.inference import lab
from dryframe.engine.runs import lab_results, recording
from dryframe.engine.runs.lab_results import LabRecord
from dryframe.engine.runs.lab_rows import Key, by_result, joined, standing_row
from dryframe.engine.runs.run import Run
from dryframe.engine.runs.store import Store
from dryframe.engine.times import moment, present
from dryframe.kb.entries import Entry, KnownRows, Lab, LabResult, LabRow, LabRows
from dryframe.kb.journal.reading import LAST
from dryframe.ontology.refusal import Refused

_DAY = 86_400 * 10**6


class LabTable(NamedTuple):
    """The rows of one lab file, or of one answer of a source."""

    rows: Sequence[LabRow]
    source: str = ""  # if named, the rows are all that it now holds of the samples in `period`
    period: tuple[int, int] = (0, 0)


class LabSync(NamedTuple):
    """What taking in lab tables did."""

    records: list[LabRecord]  # those that were added
    faults: list[str]  # rows that were not taken, and need a person
    notes: list[str]


class Reconciliation:
    """Works out the entries that bring a run into step with `tables`, which are in order of arrival.

    After a call of `entries`, `faults` and `notes` say which rows were not taken.
    """

    def __init__(self, tables: Sequence[LabTable], reason: str = "") -> None:
        self._tables, self._reason = tables, reason
        self.faults: list[str] = []
        self.notes: list[str] = []

    def entries(self, run: Run, now: int) -> list[Entry]:
        """Return the entries for `run` as it stands: none if it is in step."""
        self._run, self._now, self.faults, self.notes = run, now, [], []
        times = [row.time for table in self._tables for row in table.rows]
        if not times:  # an empty answer is no evidence that results were deleted
            return []
        times += [time for table in self._tables if table.source for time in table.period if time]
        before = _known_rows(run, min(times), max(times))
        on_record: dict[Key, list[LabResult]] = {}
        for result in lab_results.on_record(run, min(times), max(times)):
            on_record.setdefault((result.name, result.time), []).append(result)
        after: dict[Key, KnownRows] = {}
        for table in self._tables:
            after |= self._take(table, before | after)
        changes = [self._change(known, before.get(key), on_record.get(key, [])) for key, known in after.items()]
        results = sorted(lab_results.after_pending(list(filter(None, changes)), run), key=lambda new: new.reported)
        entries: list[Entry] = []
        if news := tuple(known for key, known in after.items() if known != before.get(key)):
            entries.append(LabRows(results=news))
        if results:
            entries.append(Lab(results=tuple(results), reason=self._reason))
        return entries

    def _take(self, table: LabTable, known: dict[Key, KnownRows]) -> dict[Key, KnownRows]:
        """Return the rows that are known after `table`, of each result that it speaks of."""
        groups = by_result(self._checked(_without_rounding(row, known.get((row.name, row.time)))) for row in table.rows)
        taken = {}
        for key, delivered in groups.items():
            if delivered:
                rows = delivered if table.source or key not in known else joined(known[key].rows, delivered)
                taken[key] = KnownRows(*key, tuple(rows), table.source)
                if (own := _value(delivered)) != _value(rows):
                    self.notes.append(f"{self._named(key)} is {_worded(own)} here, which a later row has replaced.")
        if table.source:
            # A source may keep only its latest results, so one counts as deleted only if an earlier one is still there.
            earliest = dict(sorted(groups, reverse=True))
            for (name, time), old in known.items():
                expected = max(earliest.get(name, LAST), table.period[0]) <= time <= table.period[1]
                if expected and old.source == table.source and (name, time) not in groups:
                    taken[name, time] = KnownRows(name, time, (), table.source)
        return taken

    def _checked(self, row: LabRow) -> LabRow:
        """Return the row, or one that waits if it is impossible."""
        if row.state != "final":
            return row
        try:
            lab_results.check(self._run.engine.plan.stored, self._as_result(row), self._now)
        except Refused as refusal:
            self.faults.append(f"{self._named((row.name, row.time))} was not taken. {refusal}")
            return replace(row, state="waiting")
        return row

    def _as_result(self, row: LabRow) -> LabResult:
        known_today = row.time <= self._now < row.reported <= self._now + _DAY  # a bare date is read as its end
        return LabResult(row.name, row.time, self._now if known_today else row.reported, row.value)

    def _change(self, known: KnownRows, before: KnownRows | None, history: list[LabResult]) -> LabResult | None:
        """Return the entry, correction or voiding that one result needs, if any."""
        row, standing = standing_row(known.rows), next(iter(lab.standing(history)), None)
        wanted, value = row.value if row else None, standing.value if standing else None
        if wanted == value:
            return None
        result = self._as_result(row) if row else LabResult(known.name, known.time, known.time, None)
        if not history:
            return result
        values = {earlier.value for earlier in history}
        if value == _value(before.rows) if before else len(values) == 1:
            after_last_sample = (self._run.engine.state.time or 0) + 1
            return replace(result, reported=max(result.reported, history[-1].reported, after_last_sample))
        named, ours = self._named((known.name, known.time)), _worded(value, "voided")
        kept = f"{named} stays {ours}, as a person left it, though the lab has it as {_worded(wanted)}."
        if wanted in values:  # that is what the person corrected
            self.notes.append(kept)
        else:
            self.faults.append(f"{kept} To follow the lab, amend it (`dryframe lab {_remedy(wanted, value)}`).")
        return None

    def _named(self, key: Key) -> str:
        return f"{key[0]} sampled at {moment(key[1], self._run.engine.plan.stored.timezone)}"


def sync(store: Store, dryer: str, tables: Sequence[LabTable], by: str, reason: str = "") -> LabSync:
    """Bring a dryer's live run into step with lab tables. A row that cannot be taken holds up no other."""
    reconciliation = Reconciliation(tables, reason)
    pendings = recording.record(store, dryer, by, lambda run: reconciliation.entries(run, present()))
    records = []
    if pendings:
        with store.reading() as journal:
            end = pendings[-1].chain
            records = lab_results.records(store, journal, end.run or 0, -LAST, LAST, seq=end.seq)
    return LabSync(records, reconciliation.faults, reconciliation.notes)


def _known_rows(run: Run, start: int, end: int) -> dict[Key, KnownRows]:
    by_key = {}
    for event, change in lab_results.lab_events(run, lab.ROWS, start, end):
        known = msgspec.convert(event.detail["known"], KnownRows)
        rows = tuple(lab_results.in_present_units(row, change) for row in known.rows)
        by_key[event.subject, event.time] = replace(known, rows=rows)
    return by_key


def _without_rounding(row: LabRow, known: KnownRows | None) -> LabRow:
    """Give a row the value of a known one from which it differs only by the rounding of a change of unit."""
    for value in (earlier.value for earlier in known.rows) if known else ():
        if value is not None and row.value is not None and math.isclose(value, row.value, rel_tol=1e-12):
            return replace(row, value=value)
    return row


def _value(rows: Sequence[LabRow]) -> float | None:
    return row.value if (row := standing_row(rows)) else None


def _worded(value: float | None, otherwise: str = "cancelled") -> str:
    return otherwise if value is None else f"{value:.10g}"


def _remedy(wanted: float | None, value: float | None) -> str:
    return "void" if wanted is None else "enter" if value is None else "correct"
