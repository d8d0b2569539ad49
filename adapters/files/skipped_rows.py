"""The rows of a table that are left out: those of other dryers or sampling points, and those without a time."""

import polars as pl

from dryframe.adapters.files import words
from dryframe.adapters.files.header import MARKS_UNIT, SheetColumn
from dryframe.adapters.files.layout import LOGGER_MARK, Layout, TimedTable
from dryframe.adapters.files.notes import Ambiguous, listed, quoted
from dryframe.adapters.files.sheet import ROW, Batches, matching
from dryframe.adapters.files.words import key
from dryframe.ontology.refusal import Refused

# With more untimed rows than both of these, the times are being misread, and not just mistyped.
_TOLERATED_ROWS, _TOLERATED_SHARE = 2, 0.05


def own_rows(layout: Layout, table: TimedTable, batches: Batches) -> Batches:
    """Yield the batches without the rows of other dryers or sampling points, which one export often mixes."""
    others = {column: _other_places(layout, column) for column in table.places}
    for batch in batches:
        for column, names in others.items():
            foreign = column.text(batch).is_in(names).fill_null(False)
            layout.notes.count("row", f"with another {quoted(column.title)} were skipped", int(foreign.sum()))
            batch = batch.filter(~foreign)
        yield batch


def _other_places(layout: Layout, column: SheetColumn) -> list[str]:
    expected, options = layout.expected, layout.options
    names = [name for (name,) in layout.count_rows(column) if name and name != column.name]
    wanted = {key(value) for header, value in options.only if key(header) == key(column.title)}
    own = [name for name in names if (key(name) in wanted if wanted else words.names_dryer(name, expected.dryer))]
    outlets = [name for name in names if not words.names_other_sample(name)]
    if expected.lab and not (own or wanted) and len(outlets) == 1 and words.PRODUCT.search(outlets[0]):
        own = outlets
    if own or not names or (options.excerpt and wanted):
        return [name for name in names if name not in own]
    if not (wanted or options.excerpt) and len(set(map(key, names))) == 1:
        return []
    choices = [f"{column.title}={name}" for name in outlets or names]
    remedy = f"choose the rows of {expected.dryer}, as in --only {quoted(choices[0])}"
    raise Ambiguous(f"{layout.sheet}: the column {quoted(column.title)} has {listed(names)}", remedy, "only", choices)


def timed_rows(layout: Layout, table: TimedTable, batches: Batches) -> Batches:
    """Yield the batches without totals, remarks, repeated headers and rows with a mistyped time, and note those.

    The sheet is refused at its end if too many rows had readings and no time.
    """
    timed, faulty, example = 0, 0, ""
    for batch in batches:
        timed += batch["time"].count()
        if batch["time"].has_nulls():
            rows, batch = batch.filter(pl.col("time").is_null()), batch.drop_nulls("time")
            if table.tag:  # WinCC ends a log with its count of rows
                rows = rows.filter(~table.tag.text(rows).str.starts_with(LOGGER_MARK).fill_null(False))
            else:
                _refuse_other_header(layout, table, rows)
            parts = {"clock": table.times.columns, "values": {channel.column for channel in table.channels}}
            joined = {
                name: pl.concat_str([c.text(rows) for c in part], separator=" ", ignore_nulls=True)
                for name, part in parts.items()
            }
            rows = rows.select(ROW, **joined).filter(pl.col("clock") + pl.col("values") != "")
            examples = [(cell, f"{layout.sheet}, row {row}") for row, cell, _ in rows.head(50).rows()]
            layout.notes.count("row", "had no readable time and were skipped", rows.height, examples)
            # "Total" and "Average" are no times that went wrong.
            rows = rows.filter(matching(rows["values"], r"\d") & matching(rows["clock"], r"^$|\d.*\d|^\d|#"))
            for row, cell, _ in rows.head(0 if faulty else 1).rows():
                example = f"{quoted(cell)} in row {row}" if cell else f"row {row}"
            faulty += rows.height
        if batch.height:
            yield batch
    if faulty > (max(_TOLERATED_ROWS, _TOLERATED_SHARE * timed) if timed and not layout.notes.row_by_row else 0):
        fault = f"{faulty:,} of its rows have readings and no readable time, such as {example}"
        layout.notes.refuse_row(f"{layout.sheet}: {fault}; write times as in 2024-01-31 14:30:00.")


def _refuse_other_header(layout: Layout, table: TimedTable, rows: pl.DataFrame) -> None:
    """Refuse exports that were pasted one under another with other columns or other units."""
    is_header = table.times.time.text(rows).eq_missing(table.times.time.name)
    faults = []
    if is_header.any() and not table.own_clock and any(one.texts != one.column.texts != () for one in table.channels):
        faults.append((rows[ROW].filter(is_header)[0], "a second table begins, perhaps of another tag"))
    for column in (channel.column for channel in table.channels):
        cells, own = column.text(rows), set(map(key, column.texts))
        headed = set(cells.filter(is_header).drop_nulls().head(1000))
        if column.unit and is_header.any():
            headed.update(filter(MARKS_UNIT.search, cells.filter(is_header.shift(fill_value=False)).drop_nulls()))
        for cell in cells.filter(matching(cells, r"^\D")).unique(maintain_order=True).head(50):
            if key(cell) not in own and (cell in headed or layout.names.is_named(cell)):
                fault = f"a second header has {quoted(cell)} where the first has {quoted(column.title)}"
                faults.append((rows[ROW].filter(cells == cell)[0], fault))
    if faults:
        remedy = "save each table as a file of its own, and give them all"
        raise Refused(f"{layout.sheet}, row {faults[0][0]}: {faults[0][1]}; {remedy}.")
