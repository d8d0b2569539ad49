"""Choosing the sheets to read from files and archives, and the options for each."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dryframe.adapters.files import words
from dryframe.adapters.files.formats import open_sheets
from dryframe.adapters.files.formats.archive import Archive, is_archive
from dryframe.adapters.files.header import with_times_down
from dryframe.adapters.files.layout import Layout
from dryframe.adapters.files.notes import NoTable, Notes, listed
from dryframe.adapters.files.options import SEPARATORS, Options
from dryframe.adapters.files.sheet import Readable, Sheet
from dryframe.adapters.files.stored_layouts import StoredLayout
from dryframe.adapters.files.variables import Expected
from dryframe.adapters.files.words import key
from dryframe.kb.schema.forms import duration
from dryframe.ontology.refusal import Refused


def layouts(paths: Sequence[Readable], expected: Expected, options: Options, notes: Notes) -> list[Layout]:
    """Return the layout of each sheet to read.

    Every file must hold a table. A workbook or an archive may have other things besides, such as a cover or a chart.
    """
    tables = []
    for given in dict.fromkeys(given if isinstance(given, Sheet) else Path(given) for given in paths):
        if isinstance(given, Sheet):
            tables.append(Layout(given, expected, options, notes))
        elif is_archive(given):
            tables += _archive_layouts(Archive(given), given.name, expected, options, notes)
        else:
            tables += _file_layouts(given, expected, options, notes)
    if not tables:
        raise Refused("No file was given: name at least one.")
    return tables


def _archive_layouts(archive: Archive, name: str, expected: Expected, options: Options, notes: Notes) -> list[Layout]:
    tables, refusals = [], {}
    logs = [file for file in archive.files if not words.is_event_log(file.stem)] or archive.files
    for file in logs:
        try:
            tables += _file_layouts(file, expected, options, notes)
        except NoTable as refusal:
            refusals[file.name] = refusal
    if not tables:
        raise next(iter(refusals.values()), Refused(f"{name} is empty: export it again."))
    if unread := [file.name for file in archive.files if file.name in refusals or file not in logs]:
        notes.say(f"{name}: lists of events, and files without a table of times, were not read: {listed(unread)}.")
    for layout in tables:
        layout.sheet = replace(layout.sheet, keeps=archive)
    return tables


def _file_layouts(path: Path, expected: Expected, options: Options, notes: Notes) -> list[Layout]:
    (sheets, stored), tables, refusals = _opened(path, expected.layouts, options, notes), {}, []
    own = [sheet for sheet in sheets if sheet.tab and words.names_dryer(sheet.tab, expected.dryer)]
    for sheet in own or [sheet for sheet in sheets if not words.is_event_log(sheet.tab or "")] or sheets:
        try:
            tables[sheet] = Layout(sheet, expected, _options(sheet, stored, options, notes), notes)
        except NoTable as refusal:
            refusals.append(refusal)
    if not tables:
        raise refusals[0] if refusals else NoTable(f"{path.name} is empty: export it again.")
    if unread := [sheet.tab or "" for sheet in sheets if sheet not in tables]:
        notes.say(f"{path.name}: sheets not read: {listed(unread)}.")
    return list(tables.values())


def _opened(
    path: Path, stored: Sequence[StoredLayout], options: Options, notes: Notes
) -> tuple[list[Sheet], Sequence[StoredLayout]]:
    """Open a file as a stored layout says, if that shows its headers, and otherwise as any file.

    Returns its sheets, and the layouts with those first that opened it.
    """
    ways: dict[tuple[str | None, ...], list[StoredLayout]] = {}
    for kind in stored:
        ways.setdefault((kind.options.encoding, kind.options.separator, kind.options.sheet), []).append(kind)
    for (encoding, separator, tab), kinds in ways.items():
        way = replace(options, separator=options.separator or separator, sheet=options.sheet or tab)
        with suppress(Refused):
            sheets = [*map(with_times_down, open_sheets(path, replace(way, usual={"encoding": encoding}), notes))]
            if not sheets[0].encoding or any(kind.fit(sheet)[0] for kind in kinds for sheet in sheets):
                return sheets, [*kinds, *stored]
    return [*map(with_times_down, open_sheets(path, options, notes))], stored


def _options(sheet: Sheet, stored: Sequence[StoredLayout], given: Options, notes: Notes) -> Options:
    """Return the options for a sheet: those `given`, and those of the stored layout that fits it best."""
    if fitting := [kind for kind in stored if kind.fit(sheet)[0]]:
        best = max(fitting, key=lambda kind: kind.fit(sheet)[0])
        if decisions := best.decisions(given):
            notes.say(f"The layout in site.yaml gave {decisions}.")
        return best.applied(sheet, given)
    if decisions := next(filter(None, (kind.decisions(given) for kind in stored)), ""):
        notes.say(f"{sheet} has other headers than the layout in site.yaml, and was read without its {decisions}.")
    return given


def settled_layouts(read: Sequence[Layout]) -> list[dict[str, Any]]:
    """Return the layout of each kind of sheet that was read, as `site.yaml` keeps it."""
    kinds: dict[str, dict[str, Any]] = {}
    for entry in (_settled(layout) for layout in read if layout.shown):
        kinds.setdefault(repr([entry.get(name) for name in ("headers", "separator", "date_order")]), entry)
    return list(kinds.values())


def _settled(layout: Layout) -> dict[str, Any]:
    sheet, options, table, row = layout.sheet, layout.options, layout.tables[0], layout.header.row
    headers, time = [] if row is None else [cell for cell in sheet.head[row] if cell], table.times.time
    titles = {key(column.title) for column in layout.header.columns}
    roles = {column.name: role for column, role in table.roles.items()} | dict(options.role)
    is_named = len(layout.tables) == 1 and headers.count(time.name) == 1 and not table.times.within
    entry = {
        "times_like": not table.times.elapsed and "".join((table.times.date or time).cells[:1]),
        "encoding": sheet.encoding,
        "separator": sheet.encoding and {mark: name for name, mark in SEPARATORS.items()}[sheet.separator or ""],
        "sheet": sheet.tab and options.sheet,
        "header_row": row is not None and sheet.numbers[row],
        "time_column": options.time_column
        if key(options.time_column or "") in titles - {""}
        else is_named and time.name,
        "date_order": layout.shown.get("date_order"),
        "decimal": sheet.separator and (layout.shown["decimal"] or options.decimal),
        "role": [f"{title}={role}" for title, role in roles.items() if title and key(title) in titles],
        "only": [f"{title}={value}" for title, value in options.only if key(title) in titles],
        "good_quality": any(channel.qualities for channel in table.channels) and list(options.good_quality),
        "elapsed_unit": table.times.elapsed and options.elapsed_unit,
        "hold": not layout.expected.lab and options.hold and duration(options.hold),
    } | {name: getattr(options, name) for name in ("file_timezone", "repeated_hour", "conflicts")}
    return {"headers": headers} | {name: value for name, value in entry.items() if value}
