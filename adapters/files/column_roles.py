"""The role of a sheet's columns other than its times: values, tags, units, labels, places and quality codes."""

import re
from itertools import pairwise

import numpy as np

from dryframe.adapters.files import words
from dryframe.adapters.files.header import SheetColumn
from dryframe.adapters.files.options import Options, Role
from dryframe.adapters.files.time_columns import is_timed
from dryframe.adapters.files.variables import LABELS, Expected, VariableNames, without_unit
from dryframe.adapters.files.words import WHOLE, key

LAB_STATE = WHOLE["authorised"] | WHOLE["withdrawn"] | WHOLE["lab_state"]
_MOST_PLACES = 20
_DECIMAL = r"-?\d+[.,]\d+"
_Columns = list[SheetColumn]


class ColumnRoles:
    """Tells which of a sheet's columns hold labels, places, quality codes, units or tags."""

    def __init__(self, columns: _Columns, names: VariableNames, expected: Expected, options: Options) -> None:
        self._columns, self._names, self._expected = columns, names, expected
        roles = {key(title): role for title, role in options.role}
        self.stated = {column: roles[key(column.title)] for column in columns if key(column.title) in roles}
        self.head_rows = max(len(column.cells) for column in columns)  # the number of data rows that were sampled

    def stated_as(self, role: Role) -> SheetColumn | None:
        """Return the first column to which --role gives `role`."""
        return next((column for column, stated in self.stated.items() if stated == role), None)

    def is_variable(self, column: SheetColumn) -> bool:
        """Whether a column holds the values of one of the site's variables. A tag may also head its own times."""
        return self.stated.get(column) == "signal" or (self._names.is_named(column.title) and column.kind != "stamp")

    def is_open(self, column: SheetColumn) -> bool:
        """Whether a column's role is left to be guessed."""
        return column not in self.stated and not self.is_variable(column)

    def called(self, columns: _Columns, name: str) -> SheetColumn | None:
        """Return the first column that is no variable, and is headed by one of the words listed under `name`."""
        return next((column for column in columns if column.keys[0] in WHOLE[name] and self.is_open(column)), None)

    def labels(self) -> dict[int, SheetColumn]:
        """Return the columns of material, batch and lot, by slot."""
        first = len(self._expected.variables)
        labels = {first + LABELS.index(role): column for column, role in self.stated.items() if role in LABELS}
        columns = sorted(filter(self.is_open, self._columns), key=lambda column: key(column.title) not in LABELS)
        for column in columns:  # a "Charge" of 12.5 is a load, and no German batch
            if (slot := self._names.label(column.title)) is not None and (
                key(column.title) in LABELS or not column.any(_DECIMAL)
            ):
                labels.setdefault(slot, column)
        for column in () if self._expected.lab else columns:
            is_name = key(column.title) in WHOLE["product_name"] and column.kind == "text"
            in_words = is_name and not set(map(key, column.cells)) <= words.TRUE | words.FALSE
            if in_words or key(column.title) in WHOLE["product_code"]:
                labels.setdefault(first + LABELS.index("material"), column)
        return labels

    def sensor_column(self, columns: _Columns, tag: SheetColumn | None = None) -> SheetColumn | None:
        """Return the column that says which sensor or logger a row is from: by its header, or as they take turns.

        In a table with a row a tag, they must take turns among the rows of one `tag`.
        """
        if self._expected.lab or self.stated_as("sensor"):
            return None if self._expected.lab else self.stated_as("sensor")
        free = [c for c in columns if self.is_open(c) and 0 < len(set(c.cells)) <= max(self.head_rows // 2, 1)]
        free = [column for column in free if not column.any(_DECIMAL)]  # or else it holds the readings themselves
        rows = [row for row in range(self.head_rows) if not tag or tag.cells[row : row + 1] == tag.cells[:1]]
        full = [column for column in self._columns if len(column.cells) == self.head_rows]
        readings = [column for column in full if column.any(_DECIMAL) and column.all(r"-?\d+(?:[.,]\d+)?")]
        turning = (column for column in free if column in full and _takes_turns(column, readings, rows))
        return next((column for column in free if key(column.title) in WHOLE["sensor"]), None) or next(turning, None)

    def is_place(self, column: SheetColumn) -> bool:
        """Whether a column says which dryer or sampling point a row is from."""
        cells, name, lab = set(column.cells), key(column.title), self._expected.lab
        # Under "Dryer" may also stand its state, or a temperature.
        if not self.is_open(column) or len(cells) > _MOST_PLACES or column.any(_DECIMAL):
            return False
        if any(cell.casefold() in words.TRUE | words.FALSE or self._names.knows(cell) for cell in cells):
            return False
        has_tags = column.has(WHOLE["tag"]) and any(other.mentions("value") for other in self._columns)
        is_list = (
            column.kind == "text" and len(column.cells) >= 0.8 * self.head_rows and len(cells) > 1 and not has_tags
        )
        fed = lab and any(words.names_feed(cell) or key(cell) == "wet" for cell in cells)
        telling = fed or name in WHOLE["line"] or any(words.names_dryer(cell, self._expected.dryer) for cell in cells)
        return name in WHOLE["dryer"] or (lab and name in WHOLE["sampling_point"]) or (is_list and telling)

    def is_quality(self, column: SheetColumn) -> bool:
        """Whether a column holds quality codes."""
        if not self.is_open(column) or column.keys[0] in ("", "grade", "label", "class"):
            return self.stated.get(column) == "quality"
        if self._expected.lab and (column.keys[0] in LAB_STATE or (not column.cells and shows_authorisation(column))):
            return column.kind == "text" or column.all(r"(?:0|-?1)(?:[.,]0+)?")
        if any(map(words.QUALITY.search, column.keys[:2])):
            return not column.any(r"-?\d+[.,]\d*[1-9]\d*")
        keys = [key(cell) for cell in column.cells] if column.kind == "text" and not self._expected.lab else []
        judging = 2 * sum(cell in WHOLE["verdicts"] for cell in keys) > self.head_rows
        return judging and any(map(words.PART["good"].match, keys))  # a dead tag is Bad throughout

    def unit_beside(self, column: SheetColumn, columns: _Columns) -> SheetColumn | None:
        """Return the next column if it repeats the unit of `column`, as loggers often write."""
        beside = next((other for other in columns if other.index == column.index + 1 and other.kind == "text"), None)
        if beside is None or column.kind != "number" or self.is_variable(beside):
            return None
        called = key(beside.name).removeprefix(key(column.name)).rstrip("0123456789") in WHOLE["unit"]
        return beside if called or beside.all("°[CF]") else None

    def tag_and_value(self, columns: _Columns) -> tuple[SheetColumn | None, SheetColumn | None]:
        """Return the columns of the signals' names and of their values, where there is a row a tag."""
        numeric = [column for column in columns if column.kind == "number"]
        value = self.stated_as("value") or self.called(numeric or columns, "value")
        if not value and len(numeric) == 1 and numeric[0].keys[0] == "state" and self.called(columns, "tag"):
            value = numeric[0]  # Home Assistant's
        tag = self.stated_as("tag") or self._tag_column([column for column in columns if column is not value], value)
        if tag and not value:
            numeric = [column for column in numeric if column is not tag and not is_timed(column)]
            if len(numeric) > 1:
                numeric = [c for c in numeric if c.mentions("value") and not words.PATTERN["not_value"].search(c.title)]
            value = numeric[0] if numeric and all(column.cells == numeric[0].cells for column in numeric) else None
        return tag, value

    def _tag_column(self, columns: _Columns, value: SheetColumn | None) -> SheetColumn | None:
        if any(self._names.knows(column.title) for column in columns):
            return None
        others = [column for column in columns if column not in self.stated and column.kind in ("text", "number")]
        known = {column: sum(map(self._names.knows, set(column.cells))) for column in others if column.kind == "text"}
        if any(known.values()):
            return max(known, key=known.__getitem__)
        called = [column for column in known if self.called([column], "tag")]
        if called and (value or any(other.mentions("value") for other in others if other.kind == "number")):
            # A component, and not its method or its device.
            return max(reversed(called), key=lambda column: (not column.has(WHOLE["sensor"]), len(set(column.cells))))
        return self.called(others, "tag") if value else None


def _takes_turns(column: SheetColumn, readings: _Columns, rows: list[int]) -> bool:
    """Whether a column's few names alternate in nearly all `rows`, or often and with a jump in some reading."""
    cells = np.array(column.cells)[rows]
    names, changes = set(map(key, cells)), cells[1:] != cells[:-1]
    if len(rows) < 4 * len(names) or names & words.TRUE or 4 * changes.sum() < len(rows):
        return False
    is_id = key(column.title).endswith("id") and column.all(r"\d+")
    if (column.kind == "text" or is_id) and changes.sum() > 0.8 * len(rows):
        return True
    order = np.argsort(cells, kind="stable")
    for reading in readings if column.kind == "text" or is_id or (column.all(r"[1-9]\d*") and len(names) < 10) else ():
        values = np.array([float(reading.cells[row].replace(",", ".")) for row in rows])
        within, across = np.abs(np.diff(values[order])), np.abs(np.diff(values)[changes])
        if 0 < 5 * np.median(within) < np.median(across):
            return True
    return False


def shows_authorisation(column: SheetColumn) -> bool:
    """Whether a column is empty until its row is authorised, as `Approved` and `Date released` are."""
    return column.keys[0] in WHOLE["authorised"] or (column.mentions("authorisation") and column.mentions("time"))


def keeps_time_for(clock: SheetColumn, value: SheetColumn, first: SheetColumn) -> bool:
    """Whether `clock` holds the times of `value`, and not some other time in the row such as the batch's start."""
    unnumbered = {re.sub(r"\d+$", "", column.keys[0]) for column in (clock, first) if column.texts}
    unnamed = not (clock.texts and value.texts) or value.has(words.VALUE)
    return unnamed or len(unnumbered) == 1 or clock.keys[0][:2] == value.keys[0][:2]


def quality_applies_to(quality: SheetColumn, column: SheetColumn, qualities: _Columns, values: _Columns) -> bool:
    """Whether a quality column applies to `column`: by its name, by standing next to it, or for the whole row."""
    numeric = [other for other in values if other.kind == "number"]
    if owner := _quality_subject(quality):
        is_row_wide = owner in WHOLE["whole_row"] and owner not in (key(other.title) for other in numeric)
        return is_row_wide or owner in (key(without_unit(column.title)), re.sub("(?:value|pv)$", "", key(column.title)))
    unowned = [other.index for other in qualities if not _quality_subject(other)]
    if not any(left < other.index < right for left, right in pairwise(unowned) for other in values):
        return True
    if numeric and unowned[0] < numeric[0].index:  # each comes first
        return column.index == quality.index + 1
    return column is next((other for other in reversed(values) if other.index < quality.index), None)


def _quality_subject(quality: SheetColumn) -> str:
    """Return the key of the variable that a header such as `hot_air quality` names, or ""."""
    return words.QUALITY.sub("", quality.keys[0]) if words.QUALITY.search(quality.keys[0]) else ""
