"""A dryer's history as blocks of samples."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from dryframe.adapters.files import limits
from dryframe.adapters.files.opening import settled_layouts
from dryframe.adapters.files.options import Options
from dryframe.adapters.files.ordering import in_order
from dryframe.adapters.files.reader import FileReader, no_time_of_day
from dryframe.adapters.files.resampling import Resampler
from dryframe.adapters.files.series import SeriesCheck
from dryframe.adapters.files.sheet import EMPTY, Readable
from dryframe.adapters.files.spool import Part, Spool
from dryframe.adapters.files.tables import EmptyTable
from dryframe.adapters.files.timestamps import DAY
from dryframe.adapters.files.variables import LABELS, Expected
from dryframe.kb.entries import Block, Floats, SampleLabels
from dryframe.kb.plan.stored import Plan
from dryframe.ontology.refusal import Refused

_BLOCK = 65_536


@dataclass(eq=False)
class _Group:
    """Variables that share their rows."""

    slots: set[int]
    parts: list[Part] = field(default_factory=list)
    own_clock: bool = False
    filled: Counter[int] = field(default_factory=Counter)  # by slot: its cells that are not empty
    rows: Counter[int] = field(default_factory=Counter)  # by how many cells they fill

    @property
    def sparse(self) -> bool:
        """Whether most cells are empty, as in a wide export of tags that are logged only as they change."""
        rows, columns = self.rows.total(), len(+self.filled)
        return 2 * self.filled.total() <= rows * columns and 10 * self.rows[columns] <= rows

    def tally(self, slots: tuple[int, ...], readings: Floats) -> None:
        """Count the cells that have something in them. `readings` is [signal, row]."""
        if (filled := readings != EMPTY).all():
            self.filled.update(dict.fromkeys(slots[: len(filled)], filled.shape[1]))
            self.rows[len(filled)] += filled.shape[1]
        else:
            self.filled.update(dict(zip(slots, filled.sum(axis=1).tolist(), strict=False)))
            self.rows.update(dict(enumerate(np.bincount(filled.sum(axis=0, dtype=np.uint16)).tolist())))


class HistoryFile:
    """The samples in a dryer's history files.

    The files are read, and any refusal is raised, on construction. Iterating gives blocks in strictly rising time, as
    often as wanted. `samples` counts them, and `notes` are sentences on how the files were read.
    """

    def __init__(self, paths: Sequence[Readable], plan: Plan, options: Options) -> None:
        reader = FileReader(paths, expected := Expected.in_history(plan), options)
        self.expected, self._spool, self._labels, hold = expected, Spool(), reader.labels.names, reader.options.hold
        for layout in reader.layouts:
            table = layout.tables[0]
            column = table.times.time  # dates alone will do for a sample a day, but "Time" over 36000 is no date
            has_more = 2 * sum(one == other for one, other in pairwise(column.cells)) >= len(column.cells)
            has_more &= not (table.tag or table.places or reader.options.conflicts)
            is_count = column.kind == "number" and column.keys[0] == "time"
            if table.times.dates_alone and (expected.period < DAY or has_more or is_count):
                raise no_time_of_day(layout, table)
        groups = self._groups(reader)
        self._parts = groups[0].parts if groups else []
        if len(groups) > 1 or any(group.sparse or hold is not None for group in groups):
            holds = {g: hold is not None or g.sparse or (g.own_clock and len(g.slots) > 1) for g in groups}
            logs = {slot: (group.parts, holds[group]) for group in groups for slot in group.slots}
            self._parts = list(Resampler(dict(sorted(logs.items())), self._spool, reader).parts())
        if options.period:  # values that were logged before it have by now been held into it
            kept = (
                (part, self._spool.between([part], part.slots, options.period[0], options.period[1] + 1))
                for part in self._parts
            )
            self._parts = [self._spool.add(part.slots, *rows) for part, rows in kept if len(rows[0])]
        self.samples = sum(part.length for part in self._parts)
        if not self.samples and options.period:
            raise EmptyTable(f"{reader.source} has no readings in this period.")
        if not self.samples:
            raise Refused(f"{reader.source}: no row has a time and a reading; export it again.")
        self.notes = [*self._missing_signals(reader, groups), *reader.notes.sentences()]
        self._layouts = settled_layouts(reader.layouts)

    def __iter__(self) -> Iterator[Block]:
        count = len(self.expected.variables)
        for part in self._parts:
            slots = tuple(range(count + len(LABELS) if max(part.slots) >= count else count))
            for start in range(0, part.length, _BLOCK):
                time, values = self._spool.load(part, slots, start, start + _BLOCK)
                if (empty := (readings := values[:count]) == EMPTY).any():
                    readings = np.where(empty, np.nan, readings)
                spans = self._label_spans(values[count:]) if len(slots) > count else (SampleLabels(),)
                yield Block(time=time, readings=np.ascontiguousarray(readings), spans=spans)

    def layouts(self) -> list[dict[str, Any]]:
        """Return the layout of each kind of file that was read, as `site.yaml` keeps it."""
        return self._layouts

    @property
    def begins(self) -> int:
        """The time of the first sample, in microseconds since 1970."""
        return self._parts[0].first

    @cached_property
    def days(self) -> frozenset[int]:
        """The days since 1970 that have samples, or enough of them to tell a lab file's date order."""
        return frozenset(day for part in self._parts for day in (np.append(part.marks, part.last) // DAY).tolist())

    def _groups(self, reader: FileReader) -> list[_Group]:
        """Read the files into groups in time order. Tables with a signal in common are stretches of one table."""
        groups: list[_Group] = []
        series, count = SeriesCheck(reader, self._spool), 0
        for chunk in reader:
            signals = {slot for slot in chunk.slots if not self.expected.is_label(slot)}
            own = [group for group in groups if group.slots & signals or group.slots == set(chunk.slots)]
            group = own[0] if own else _Group(set())
            for other in own[1:]:
                group.slots |= other.slots
                group.parts += other.parts
                group.own_clock |= other.own_clock
                group.filled += other.filled
                group.rows += other.rows
            groups = [*(other for other in groups if other not in own), group]
            group.slots.update(chunk.slots)
            group.own_clock |= chunk.own_clock
            group.parts += series.spooled(chunk)
            group.tally(chunk.slots, chunk.values[: len(signals)])
            limits.within(limits.SAMPLES, count := count + len(chunk.time), reader.source, "rows")
        series.refuse_two_sensors()
        for group in groups:
            group.parts = list(in_order(group.parts, tuple(sorted(group.slots)), self._spool, reader))
        return groups

    def _missing_signals(self, reader: FileReader, groups: list[_Group]) -> Iterator[str]:
        filled = {slot for group in groups for slot in +group.filled}
        sensors = {slot for slot, variable in enumerate(self.expected.variables) if not getattr(variable, "lab", 0)}
        for what, slots in (("column", sensors - reader.slots), ("reading", sensors & reader.slots - filled)):
            if slots:
                yield f"No {what} for {', '.join(map(self.expected.name, sorted(slots)))}: taken as missing."

    def _label_spans(self, codes: Floats) -> tuple[SampleLabels, ...]:
        codes = np.where(np.isfinite(codes), codes, -1)
        starts = [0, *(np.flatnonzero((codes[:, 1:] != codes[:, :-1]).any(axis=0)) + 1).tolist()]
        names = ([None if code < 0 else self._labels[int(code)] for code in row] for row in codes[:, starts].T.tolist())
        return tuple(SampleLabels(start, *labels) for start, labels in zip(starts, names, strict=True))
