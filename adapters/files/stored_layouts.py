"""The layouts that `site.yaml` keeps under a dryer's `files`: which fits a sheet, and the options that it brings.

A layout belongs to the files that have its `headers`. What it says of their meaning, such as their clock, holds for all
of those. What it says of their notation holds only for files that were saved the same way, and gives way to what a
file itself shows.
"""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from dryframe.adapters.files.options import OPTIONS, SEPARATORS, Options, named_options
from dryframe.adapters.files.sheet import Sheet
from dryframe.adapters.files.words import key
from dryframe.kb.plan.stored import Plan
from dryframe.kb.schema.forms import Form, Text, at, checked
from dryframe.ontology.refusal import Refused

NOTATION = ("encoding", "date_order", "decimal")
DECISIONS = ("file_timezone", "only", "good_quality", "conflicts", "repeated_hour", "hold")  # a summary names these
_Entry = dict[str, Text | int | tuple[Text | int, ...] | None]


class _FilesForm(Form, frozen=True, kw_only=True):
    history: _Entry | tuple[_Entry, ...] = ()
    lab: _Entry | tuple[_Entry, ...] = ()


class StoredLayout(NamedTuple):
    """One kind of file, and the options with which it is read."""

    headers: frozenset[str] | None  # as `words.key` gives them; None stands for every file
    times_like: str | None
    options: Options

    def fit(self, sheet: Sheet) -> tuple[float, int | None]:
        """Return the share of headers that a sheet has in common with this kind, and the number of their row.

        The share is 0 unless most headers are the same, and that of the times is among them.
        """
        if self.headers is None:
            return 0.5, self.options.header_row
        if not self.headers:  # files that begin with their first reading
            return float(self._has_such_times(sheet.head[:1])), None
        clock = {key(self.options.time_column or "")} - {""}
        rows = ({key(cell) for cell in row} - {""} for row in sheet.head)
        shares = [len(row & self.headers) / max(len(row), len(self.headers)) * (clock <= row) for row in rows]
        best = max(shares, default=0)
        return (best, sheet.numbers[shares.index(best)]) if best > 0.5 else (0, None)

    def applied(self, sheet: Sheet, given: Options) -> Options:
        """Return the options for a sheet that fits. Those that are `given` go ahead of the layout's."""
        own = replace(self.options, header_row=self.fit(sheet)[1])
        same_separator = SEPARATORS.get(own.separator or "") == (sheet.encoding and sheet.separator) or not (
            own.separator or self.headers
        )
        saved_alike = same_separator and self._has_such_times(sheet.head)
        usual = {name: value for name in NOTATION if saved_alike and (value := getattr(own, name))}
        taken = {role for _, role in given.role} - {"signal", "quality", "ignore"}
        roles = (*(pair for pair in own.role if pair[1] not in taken), *given.role)
        merged: dict[str, Any] = {
            name: getattr(given, name) or getattr(own, name) for name in OPTIONS.keys() - NOTATION
        }
        return replace(replace(given, **merged), role=roles, usual=usual)

    def decisions(self, given: Options) -> str:
        """Name the options that it adds to those `given` and that a reader of the summary should know of."""
        return ", ".join(name for name in DECISIONS if getattr(self.options, name) and not getattr(given, name))

    def _has_such_times(self, rows: list[list[str]]) -> bool:
        return self.times_like is None or _shape(self.times_like) in {_shape(cell) for row in rows for cell in row}


def stored_layouts(plan: Plan, part: str) -> tuple[StoredLayout, ...]:
    """Return the layouts of a dryer's `history` or `lab` files. Only a plan from `Site.plan` has any."""
    place = f"site.yaml: at dryers.{plan.dryer}.files"
    entries = getattr(checked(getattr(plan, "files", {}), _FilesForm, place), part)
    with at(f"{place}.{part}:"):
        return tuple(_layout(dict(entry)) for entry in ([entries] if isinstance(entries, dict) else entries))


def _layout(entry: _Entry) -> StoredLayout:
    headers, times_like = entry.pop("headers", None), entry.pop("times_like", None)
    if not isinstance(headers, tuple | None):
        raise Refused("headers must be a list, as in [Time, TT-101].")
    if "elapsed_from" in entry:
        raise Refused("elapsed_from would give every file the same start: give --elapsed-from with each.")
    keys = None if headers is None else frozenset(key(str(header)) for header in headers) - {""}
    return StoredLayout(keys, str(times_like) if times_like else None, named_options(entry))


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", cell))
