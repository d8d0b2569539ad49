"""The role of a sheet's columns other than its times: values, tags, units, labels, places and quality codes."""

import re
from itertools import pairwise

import numpy as np

from dryframe.adapters.files import words
from dryframe.adapters.files.header import MARKS_UNIT, SheetColumn
from dryframe.adapters.files.options import Options, Role
from dryframe.adapters.files.time_columns import is_timed
from dryframe.adapters.files.variables import (
    LABELS,
    MEMBER,
    Expected,
    VariableNames,
    is_unit,
    shortened_forms,
    without_unit,
)
from dryframe.adapters.files.words import WHOLE, key

_IDENTIFIER = re.compile("(?:id|no|nr|number|name|address)$")
_SENSOR_WORDS = WHOLE["may_be_sensor"] | WHOLE["sensor"]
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
            slot = self._names.label(column.title)
            if slot is not None and (key(column.title) in LABELS or not column.any(_DECIMAL)):
                labels.setdefault(slot, column)
        for column in () if self._expected.lab else columns:
            is_name = key(column.title) in WHOLE["product_name"] and column.kind == "text"
            in_words = is_name and not set(map(key, column.cells)) <= words.TRUE | words.FALSE
            if in_words or key(column.title) in WHOLE["product_code"]:
                labels.setdefault(first + LABELS.index("material"), column)
        return labels

    def sensor_columns(self, columns: _Columns, tag: SheetColumn | None = None) -> _Columns:
        """Return the columns that say which sensor or logger a row is from: by their headers, or as they take turns.

        They must take turns among the rows of one `tag`, and of one sensor in the columns before.
        """
        if self._expected.lab:
            return []
        free = [column for column in columns if self.is_open(column) and self._repeats(column)]
        called = [column for column in free if key(column.title) in WHOLE["sensor"] and not column.any(_DECIMAL)]
        chosen = [column for column in columns if self.stated.get(column) == "sensor"] or called[:1]
        while True:
            keys = [column.cells for column in (tag, *chosen) if column]
            rows = [row for row in range(self.head_rows) if all(cells[row : row + 1] == cells[:1] for cells in keys)]
            varying = [
                column for column in free if self._is_full(column) and len({column.cells[row] for row in rows}) > 1
            ]
            if not (turning := [c for c in varying if c in called or self._takes_turns(c, rows)]):
                return chosen
            chosen.append(turning[0])

    def _repeats(self, column: SheetColumn) -> bool:
        """Whether a column's cells come again as names do. Numbers must do so often, or they may be readings."""
        most = self.head_rows - 1 if column.kind == "text" else self.head_rows // 2
        return 0 < len(set(column.cells)) <= max(most, 1)

    def _is_full(self, column: SheetColumn) -> bool:
        return len(column.cells) == self.head_rows

    def _takes_turns(self, column: SheetColumn, rows: list[int]) -> bool:
        """Whether a column's few names alternate in nearly all `rows`, or with a jump in some reading.

        A state does so too now and then, so the jumps must be frequent unless the header suggests sensors.
        """
        cells, title = np.array(column.cells)[rows], key(column.title)
        names, changes = set(cells), (cells[1:] != cells[:-1]).sum()
        is_suggested = {title, _IDENTIFIER.sub("", title)} & _SENSOR_WORDS
        # "Humid" is no ID.
        is_id = re.search(r"(?i:(?:\b|_)id)$|[a-z]I[Dd]$", column.title) or (is_suggested and _IDENTIFIER.search(title))
        are_names = column.kind == "text" or (is_id and not column.any(_DECIMAL))
        is_frequent = changes >= (2 if is_suggested and are_names else len(rows) / 4)
        if len(rows) < 4 * len(names) or not words.TRUE.isdisjoint(map(key, names)) or not is_frequent:
            return False
        is_cycle = is_suggested and (cells[len(names) :] == cells[: -len(names)]).mean() > 0.9
        if is_cycle or (are_names and (column.kind == "text" or title.endswith("id")) and changes > 0.8 * len(rows)):
            return True
        return bool(are_names or (column.all(r"[1-9]\d*") and len(names) < 10)) and self._has_jumps(column, rows)

    def _has_jumps(self, column: SheetColumn, rows: list[int]) -> bool:
        """Whether some reading moves much further where a column's name changes than among the rows of one name."""
        cells = np.array(column.cells)[rows]
        order, changes = np.argsort(cells, kind="stable"), cells[1:] != cells[:-1]
        for reading in filter(self._is_full, self._columns if 4 * len(set(cells)) <= len(rows) else ()):
            if changes.any() and reading.any(_DECIMAL) and reading.all(r"-?\d+(?:[.,]\d+)?"):
                values = np.array([float(reading.cells[row].replace(",", ".")) for row in rows])
                if 0 < 5 * np.median(np.abs(np.diff(values[order]))) < np.median(np.abs(np.diff(values)[changes])):
                    return True
        return False

    def is_place(self, column: SheetColumn) -> bool:
        """Whether a column says which dryer or sampling point a row is from."""
        cells, name, lab = set(column.cells), key(column.title), self._expected.lab
        # Under "Dryer" may also stand its state, or a temperature.
        if not self.is_open(column) or len(cells) > _MOST_PLACES or column.any(_DECIMAL):
            return False
        if any(cell.casefold() in words.TRUE | words.FALSE or self._names.knows(cell) for cell in cells):
            return False
        has_tags = column.has(WHOLE["tag"]) and any(other.mentions("value") for other in self._columns)
        is_list = column.kind == "text" and len(column.cells) >= 0.8 * self.head_rows and len(cells) > 1
        fed = lab and any(words.names_other_sample(cell) or key(cell) == "wet" for cell in cells)
        is_point = lab and is_list and name in WHOLE["may_be_point"] and self._is_full(column)
        fed = fed or (is_point and self._has_jumps(column, list(range(self.head_rows))))
        telling = fed or name in WHOLE["line"] or any(words.names_dryer(cell, self._expected.dryer) for cell in cells)
        return (
            _IDENTIFIER.sub("", name) in WHOLE["dryer"]
            or (lab and name in WHOLE["sampling_point"])
            or (is_list and telling and not has_tags)
        )

    def is_quality(self, column: SheetColumn) -> bool:
        """Whether a column holds quality codes."""
        is_stated = column in self.stated or self._names.match_tag([column.title])
        if not is_stated and words.PATTERN["quality_of"].fullmatch(column.title) and _has_verdicts(column):
            return True
        if not self.is_open(column) or column.keys[0] in ("", "grade", "label", "class"):
            return self.stated.get(column) == "quality"
        if self._expected.lab and (column.keys[0] in LAB_STATE or (not column.cells and shows_authorisation(column))):
            return column.kind == "text" or column.all(r"(?:0|-?1)(?:[.,]0+)?")
        if any(map(words.QUALITY.search, column.keys[:2])):
            is_switch = column.cells and column.all("(?i)on|off|run(?:ning)?|stop(?:ped)?|ein|aus|вкл|выкл")
            return not (is_switch or column.any(r"-?\d+[.,]\d*[1-9]\d*"))
        keys = [key(cell) for cell in column.cells] if column.kind == "text" and not self._expected.lab else []
        judging = 2 * sum(cell in WHOLE["verdicts"] for cell in keys) > self.head_rows
        return judging and any(map(words.PART["good"].match, keys))  # a dead tag is Bad throughout

    def unit_beside(self, column: SheetColumn, columns: _Columns) -> SheetColumn | None:
        """Return the column that repeats the unit of `column`: the next, or any if no other column has numbers."""
        others = [other for other in columns if other.kind == "text" and not self.is_variable(other)]
        for beside in (other for other in others if other.index == column.index + 1 and column.kind == "number"):
            stems = (key(column.name), key(MEMBER.sub("", column.name)))  # Ch1_Value, Ch1_Unit
            called = any(key(beside.name).removeprefix(stem).rstrip("0123456789") in WHOLE["unit"] for stem in stems)
            if called or beside.all("°[CF]"):
                return beside
        is_alone = [other for other in columns if other.kind == "number"] == [column]
        return next(filter(self.holds_units, others), None) if is_alone else None

    def holds_units(self, column: SheetColumn) -> bool:
        """Whether a column's cells show that they are units. Under `Unit` may also stand a part of the plant."""
        cells = set(column.cells)
        is_marked = any(map(MARKS_UNIT.search, cells)) or (column.has(WHOLE["unit"]) and column.all(r"[CFK]|\D{2,}"))
        return self.is_open(column) and is_marked and 2 * sum(map(is_unit, cells)) > len(cells)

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


def _has_verdicts(column: SheetColumn) -> bool:
    """Whether most of a column's cells are words such as Good, or OPC's code for that."""
    return 2 * sum(key(cell) in WHOLE["verdicts"] or cell == "192" for cell in column.cells) > len(column.cells)


def shows_authorisation(column: SheetColumn) -> bool:
    """Whether a column is empty until its row is authorised, as `Approved` and `Date released` are."""
    return column.keys[0] in WHOLE["authorised"] or (column.mentions("authorisation") and column.mentions("time"))


def keeps_time_for(clock: SheetColumn, value: SheetColumn, first: SheetColumn) -> bool:
    """Whether `clock` holds the times of `value`, and not some other time in the row such as the batch's start."""
    unnumbered = {re.sub(r"\d+$", "", column.keys[0]) for column in (clock, first) if column.texts}
    unnamed = not (clock.texts and value.texts) or value.has(words.VALUE)
    return unnamed or len(unnumbered) == 1 or clock.keys[0][:2] == value.keys[0][:2]


def qualities_by_column(qualities: _Columns, values: _Columns) -> dict[SheetColumn, _Columns]:
    """Return each value's quality columns. One applies by its name, by standing next to it, or to the whole row."""
    owners = _owners(qualities, values)
    unowned = [q.index for q in qualities if not owners[q] and _quality_subject(q) in {"", *WHOLE["any_reading"]}]
    are_apart = any(left < value.index < right for left, right in pairwise(unowned) for value in values)
    first_number = next((value.index for value in values if value.kind == "number"), -1)
    applying: dict[SheetColumn, _Columns] = {value: [] for value in values}
    for quality in qualities:
        if quality.index not in unowned:
            judged = owners[quality] or (values if _quality_subject(quality) in WHOLE["whole_row"] else [])
        elif not are_apart:
            judged = values
        elif unowned[0] < first_number:  # each comes first
            judged = [value for value in values if value.index == quality.index + 1]
        else:
            judged = [value for value in values if value.index < quality.index][-1:]
        for value in judged:
            applying[value].append(quality)
    return applying


def _owners(qualities: _Columns, values: _Columns) -> dict[SheetColumn, _Columns]:
    """Return the values that each header such as `hot_air quality` or `Quality (TT-101)` names."""
    names = {v: {key(without_unit(v.title)), re.sub("(?:value|pv)$", "", key(v.title))} for v in values if qualities}
    parts = {v: names[v] | {key(form) for _, form in shortened_forms(v.title, lab=False)} for v in names}
    owners = {}
    for quality in qualities:
        bracketed = words.BRACKETS.findall(quality.title)
        subjects = ({_quality_subject(quality)} - {""}) or set(map(key, bracketed)) - {""}
        known = parts if _has_verdicts(quality) else names  # "M1 Status" may be a motor's
        owners[quality] = [value for value in values if subjects & known[value]]
    return owners


def _quality_subject(quality: SheetColumn) -> str:
    """Return the key of the variable that a header such as `hot_air quality` names, or ""."""
    if words.QUALITY.search(quality.keys[0]):
        return str(words.QUALITY.sub("", quality.keys[0]))
    named = words.PATTERN["quality_of"].fullmatch(quality.title)
    return key(named[1] or named[2]) if named and quality.keys[0] != "q" else ""
