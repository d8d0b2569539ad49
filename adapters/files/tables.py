"""A table with typed columns, such as a Parquet file, a DataFrame or the answer to a query, as a sheet."""

import io
import tempfile
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path

import polars as pl

from dryframe.adapters.files import limits
from dryframe.adapters.files.sheet import BATCH_CELLS, HEAD_ROWS, ROW, Batches, Sheet
from dryframe.ontology.refusal import Refused

_IN_MEMORY = 8 * 2**20  # bytes


class EmptyTable(Refused):
    """The refusal of a table that has no rows."""


def table_sheet(name: str, pages: Iterable[pl.DataFrame]) -> Sheet:
    """Make what `read_history` and `read_lab` take in place of a path. `name` stands for it in messages.

    The pages have the same columns, and are read at once. All but a small table is kept in a temporary file, since
    the readers pass over it several times.
    """
    file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
    places: list[tuple[int, int]] = []  # the offset and length of each batch
    count = 0

    def stored() -> Batches:
        for offset, length in places:
            file.seek(offset)
            yield pl.read_ipc(io.BytesIO(file.read(length)))

    weakref.finalize(stored, file.close)
    for page in _joined(pages):
        limits.within(limits.SAMPLES, count := count + page.height, name, "rows", "take a shorter period")
        for batch in page.select(_plain(page.schema, name)).iter_slices(BATCH_CELLS // page.width):
            places.append((file.tell(), file.write(batch.write_ipc(None).getvalue())))
    if not count:
        raise EmptyTable(f"{name} has no rows.")
    return _typed_sheet(Path(name), file.tell(), stored(), stored)


def parquet_sheet(path: Path) -> Sheet:
    """Open a Parquet file."""

    def slices(cells: int = 2 * BATCH_CELLS) -> Batches:
        try:
            table = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
            schema, height = table.collect_schema(), table.select(pl.len()).collect().item()
            limits.within(limits.SAMPLES, height, path.name, "rows")
            table, step = table.select(_plain(schema, path.name)), max(cells // max(len(schema), 1), HEAD_ROWS)
            yield from (table.slice(start, step).collect() for start in range(0, height, step))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            raise Refused(f"{path.name} is a damaged Parquet file: export it again.") from None

    return _typed_sheet(path, None, slices(0), slices)


def _typed_sheet(path: Path, size: int | None, start: Batches, tables: Callable[[], Batches]) -> Sheet:
    """Make a sheet whose header is the names of the columns. Its rows are counted from the first one under that."""

    def batches(_: object) -> Batches:
        before = 0
        for table in tables():
            table.columns = [str(index) for index in range(table.width)]
            yield table.with_row_index(ROW, before + 1)
            before += table.height

    first = next(start, pl.DataFrame()).head(HEAD_ROWS).select(pl.all().cast(pl.String).str.strip_chars().fill_null(""))
    return Sheet(path, None, [first.columns, *map(list, first.rows())], range(HEAD_ROWS + 1), batches, size=size)


def _plain(schema: pl.Schema, name: str) -> pl.Expr:
    """Select the columns that can hold a time, a number or a text."""
    limits.within(limits.COLUMNS, len(schema), name, "columns")
    others = pl.Binary, pl.Duration, pl.Object
    return pl.nth([index for index, kind in enumerate(schema.dtypes()) if not kind.is_nested() and kind not in others])


def _joined(pages: Iterable[pl.DataFrame]) -> Batches:
    """Join small pages, since the readers spend milliseconds on a batch of any size."""
    held, cells = [], 0
    for page in (page for page in pages if page.height):
        held.append(page)
        if (cells := cells + page.height * page.width) > BATCH_CELLS:
            yield pl.concat(held, how="vertical_relaxed", rechunk=True)
            held, cells = [], 0
    if held:
        yield pl.concat(held, how="vertical_relaxed", rechunk=True)
