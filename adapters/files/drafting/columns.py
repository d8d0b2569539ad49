"""The variables in files that no site describes yet: their names and units, and which is the product's moisture."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from dryframe.adapters.files import words
from dryframe.adapters.files.layout import Channel, Layout
from dryframe.adapters.files.notes import Notes
from dryframe.adapters.files.numbers import is_number
from dryframe.adapters.files.opening import layouts
from dryframe.adapters.files.options import Options
from dryframe.adapters.files.same_header import FILE_MARK, file_marks
from dryframe.adapters.files.variables import (
    MEMBER,
    Expected,
    is_unit,
    normalised_unit,
    split_unit,
    stated_basis,
    stated_units,
    unit_in_name,
    unreadable_unit,
    without_unit,
)
from dryframe.kb.schema.site import RESERVED
from dryframe.ontology.units import units

EXAMPLES = 3  # of a column's cells, that are shown

_COUNTER = re.compile(
    r"(?i)^(?:#|№|序号|(?:sample|proben?|row|record|lfd|seq|serial)?[ _.-]*(?:id|no|nr|number|nummer|index)\.?"
    r"|time_?(?:ms|int)|marker|record|messages?)$"
)
_UNITS_BY_NAME = {
    "degC": r"(?i)temp|температ|温度|(?<![a-z])t[tei]c?[ _-]?\d",
    "percent": r"(?i)humid|feucht|влажн|湿度|(?<![a-z])rh(?![a-z])",
}

_PATH_MARK = re.compile(r"(?<! )[/\\\]](?![^(]*\))")  # and no stroke in a unit
_DRY_MATTER = re.compile(r"(?i)dry[ _-]?(?:matter|solids)|trockensubstanz|trockenmasse|сух\w+ веществ|干物质")
_MEAN = re.compile(r"(?i)\b(?:avg|average|mean|mittel\w*|средн\w*)\b|平均")
_AIR = re.compile(r"(?i)(?<![a-z])(?:air|rh)(?![a-z])|ambient|luft|воздух|activity")


@dataclass(eq=False)
class DraftVariable:
    """A variable of a drafted site, and the header that it comes from."""

    header: str  # without its unit
    unit: str | None  # as the file or a person states it
    basis: str | None
    name: str = ""
    tagged: bool = False  # the header is a tag of the plant's own
    unnamed: bool = False  # it is called Value or Result, and the header is its file's name
    unreadable_unit: str | None = None  # the file states it, and the ontology does not know it
    keys: dict[str, object] = field(default_factory=dict)  # as they will stand in site.yaml
    remarks: list[str] = field(default_factory=list)
    title: str = ""  # of its column, whole
    files: list[Path] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)  # its first cells; a tag has none
    sparse: bool = False  # most of the first rows leave it empty, as they do a lab result beside readings
    file_unit: str | None = None
    seen: tuple[float, float] | None = None  # its lowest and highest value, without fault codes
    role_guessed: bool = False
    basis_assumed: bool = False
    why_left_out: str = ""

    def guessed_unit(self) -> str | None:
        """Return the unit that the header's words suggest, if it states none."""
        if self.unreadable_unit:
            return None
        return next((unit for unit, form in _UNITS_BY_NAME.items() if re.search(form, self.header)), None)


def variables_in(
    paths: Sequence[Path], expected: Expected, options: Options, apart: Collection[str] = ()
) -> list[DraftVariable]:
    """Return a variable for each measured column or tag in the files.

    `apart` names files of different sensors. A header that two of them share makes a variable for each file's name.
    """
    return variables_of(layouts(paths, expected, options, Notes()), options, apart)


def variables_of(sheets: Sequence[Layout], options: Options, apart: Collection[str] = ()) -> list[DraftVariable]:
    """Do as `variables_in`, for sheets that are open already."""
    signals = {words.key(title) for title, role in options.role if role == "signal"}
    columns = [(layout.sheet.path, series) for layout in sheets for series in _sheet_variables(layout, signals)]
    files_by_header: dict[str, dict[Path, None]] = {}
    for path, series in columns:
        files_by_header.setdefault(words.key(series.header), {})[path] = None
    by_key: dict[str, DraftVariable] = {}
    for path, series in columns:
        files = list(files_by_header[words.key(series.header)])
        if sum(file.name in apart for file in files) > 1:
            series.header = f"{file_marks(files)[path]}{FILE_MARK}{series.header}"
        first = by_key.setdefault(words.key(series.header), series)
        first.files += [] if path in first.files else [path]
    return list(by_key.values())


def _sheet_variables(layout: Layout, signals: Collection[str]) -> Iterator[DraftVariable]:
    """Yield a sheet's variables. `signals` are the keys of the headers that were stated to hold readings."""
    channels = [
        channel
        for table in layout.tables
        for channel in table.channels
        if _is_measured(channel, layout) or words.key(channel.column.title) in signals
    ]
    rows = max((len(column.cells) for column in layout.header.columns), default=0)
    if layout.sheet.tab and not any(channel.column.cells for channel in channels):
        return  # a list of events, with an empty column for remarks
    headers = [_header(channel) for channel in channels]
    repeated = {key for key, following in pairwise(sorted(map(words.key, headers))) if key == following}
    for channel, header in zip(channels, headers, strict=True):
        unit = _unit(channel, headers)
        unreadable = None if unit else unreadable_unit(channel.unit_texts)
        if words.key(header) in repeated and not channel.tag:  # its position, group or bracket tells it from the others
            grouped = (text for text in channel.texts if words.JOINED in text)
            header = next(iter(channel.aliases), None) or next(grouped, channel.texts[0])
        elif unreadable in channel.texts[1:]:
            header = f"{channel.texts[0]} [{unreadable}]"
        if words.key(header):
            series = DraftVariable(header.replace(words.JOINED, " "), unit, stated_basis(channel.unit_texts))
            series.tagged, series.unnamed, series.unreadable_unit = bool(channel.tag), _is_unnamed(channel), unreadable
            series.title, series.file_unit = channel.column.title, unit
            if not channel.tag:
                series.examples, series.sparse = channel.column.cells[:EXAMPLES], 2 * len(channel.column.cells) <= rows
            yield series


def assign_names(variables: Sequence[DraftVariable]) -> None:
    """Give each unnamed variable a name that a formula can use: the last part of its tag's path, or more if taken."""
    taken = {*RESERVED, *(series.name for series in variables)}
    for series in (series for series in variables if not series.name):
        path = without_unit(series.header) if "S/N" in series.header else MEMBER.sub("", series.header)  # HOBO's
        path = path.partition("::")[2].partition(":")[0] or path
        forms = [
            re.sub(r"[\W_]+", "_", form).strip("_").casefold()[-60:] for form in (_PATH_MARK.split(path)[-1], path)
        ]
        forms = [f"tag_{form}" if form[0].isdigit() else form for form in forms if form] or ["signal"]
        numbered = (f"{forms[0]}_{number}" for number in range(2, len(variables) + 3))
        series.name = next(form for form in (*forms, *numbered) if form not in taken)
        taken.add(series.name)


def _header(channel: Channel) -> str:
    # "Out" under "Moisture" is a moisture, as is "Value" under such a title.
    above = (text for text in channel.texts[1:] if words.JOINED in text or _is_unnamed(channel))
    moisture_text = (
        None if words.MOISTURE.search(channel.texts[0]) else next(filter(words.MOISTURE.search, above), None)
    )
    if moisture_text and (_is_unnamed(channel) or moisture_text.partition(words.JOINED)[0] not in channel.texts):
        return moisture_text
    if _is_unnamed(channel):
        return channel.texts[-1]
    name, unit = split_unit(channel.texts[0])
    header = name if name and not unit.isdigit() and unit and is_unit(unit) else channel.texts[0]
    return MEMBER.sub("", header) if header.endswith("ValueY") else header


def _is_unnamed(channel: Channel) -> bool:
    """Whether a column is only called Value or the like, as where each tag has a file of its own."""
    return (
        not channel.tag and len(channel.texts) > len(channel.column.texts) > 0 and channel.column.keys[0] in words.VALUE
    )


def _units_in_cells(channel: Channel) -> list[str]:
    form = r"[-+]?\d[\d.,]*?(?:[.,]\d+| |(?=[%°*]))([^\d\s]\S{0,9})"  # 3A is a code, and 3.5A a current
    matches = (re.fullmatch(form, cell) for cell in channel.column.cells[:5])
    return [match[1] for match in matches if match and is_unit(match[1])]


def _is_measured(channel: Channel, layout: Layout) -> bool:
    if channel.tag and channel.tag[0] == channel.texts[0]:
        return layout.names.label(channel.tag[0]) is None
    cells = channel.column.cells
    numbering = (
        len(cells) > 2
        and all(cell.isdecimal() and len(cell) < 20 for cell in cells)
        and all(int(later) - int(earlier) == 1 for earlier, later in pairwise(cells))
    )
    states = any(cell.casefold() in words.TRUE | words.FALSE for cell in cells)
    numeric = (
        states
        or (not cells and bool(channel.column.name))
        or any(map(is_number, cells))
        or bool(_units_in_cells(channel))
    )
    return numeric and bool(channel.column.texts) and not numbering and not _COUNTER.match(channel.column.title)


def _unit(channel: Channel, headers: Collection[str]) -> str | None:
    written = [
        text
        for text, bracketed in stated_units(channel.unit_texts)
        if bracketed or len(normalised_unit(text)) > 1 or "%" in text
    ]
    written += [channel.tag[1]] if channel.tag else _units_in_cells(channel)
    written.append(unit_in_name(channel.texts[0], headers))
    return next(
        (units()[normalised_unit(text)].name for text in written if not text.isdigit() and text and is_unit(text)), None
    )


def is_moisture(series: DraftVariable) -> bool:
    """Whether a lab column holds the moisture or dry matter of a solid."""
    named = words.MOISTURE.search(series.header) or _DRY_MATTER.search(series.header) or series.basis
    return bool(named) and not _AIR.search(series.header) and series.unit in (None, "percent", "kg/kg", "g/kg", "one")


def basis_named(series: DraftVariable) -> str | None:
    """Return the moisture basis that a lab column's header states, if any."""
    return series.basis or ("dry_matter" if _DRY_MATTER.search(series.header) else None)


def _rank(series: DraftVariable) -> tuple[bool, ...]:
    """A measured one before a target, and the mean of replicates before one of them."""
    aimed = any(words.key(word) in words.NOT_MEASURED for word in series.header.split())
    plain = words.key(series.header) == "moisture"
    return aimed, not _MEAN.search(series.header), not plain, not words.PRODUCT.search(series.header)


def split_lab_columns(
    lab: Sequence[DraftVariable],
) -> tuple[list[DraftVariable], list[DraftVariable], list[DraftVariable]]:
    """Split a lab file's columns into the outputs, the signals that come from the lab, and the rest."""
    moistures = [series for series in lab if is_moisture(series)]
    if not moistures and len(lab) == 1 and lab[0].unnamed:
        moistures = list(lab)
    feed = [series for series in moistures if words.names_feed(series.header)]
    if outputs := [series for series in moistures if series not in feed]:
        main = min(outputs, key=_rank)
        return [main], feed, [series for series in lab if series is not main and series not in feed]
    others = [series for series in lab if series not in feed]
    return (others, feed, []) if others else (feed, [], [])
