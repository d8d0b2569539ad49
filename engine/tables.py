"""Results as tables, which convert to Polars and pandas and show in a notebook. pandas is optional."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from datetime import datetime
from html import escape
from itertools import chain, islice, repeat
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_type_hints

import msgspec

from dryframe.ontology.refusal import Refused

if TYPE_CHECKING:
    import polars as pl

T = TypeVar("T")

_SHOWN = 20  # rows in a notebook
_PAGE = 500  # rows that are turned into columns at once


class Tabular:
    """Anything that has rows: structs, named tuples or dicts, all with the same fields."""

    zone: str  # in which times are given
    row_type: type | None = None  # whose fields give the columns and their types where the rows cannot

    def _rows(self) -> Iterable[Any]:
        raise NotImplementedError

    def to_polars(self) -> pl.DataFrame:
        """The rows as a Polars DataFrame, with times on the site's clock. Nested values become plain data."""
        import polars as pl

        declared = _declared_types(self.row_type, self.zone) if self.row_type else {}
        columns = _columns(self._rows()) or {name: [] for name in declared}
        return pl.DataFrame([_series(name, cells, self.zone, declared.get(name)) for name, cells in columns.items()])

    def to_pandas(self) -> Any:
        """The rows as a pandas DataFrame, with times on the site's clock."""
        try:
            import pandas as pd
        except ImportError:
            raise Refused("pandas is not installed: run `pip install pandas`, or use to_polars().") from None
        import polars as pl

        def converted(series: pl.Series) -> Any:  # Polars' own conversion would need pyarrow
            if series.dtype == pl.Datetime:
                return pd.to_datetime(series.to_numpy(), utc=True).tz_convert(self.zone)
            if series.dtype.is_numeric() or series.dtype == pl.Boolean:
                return series.to_numpy()
            return series.to_list() or pd.Series(dtype=str if series.dtype == pl.String else object)

        return pd.DataFrame({series.name: converted(series) for series in self.to_polars()})

    def _repr_html_(self) -> str:
        rows = list(islice(self._rows(), _SHOWN + 1))
        columns = _columns(rows[:_SHOWN])
        head = "".join(f"<th>{escape(name)}</th>" for name in columns)
        body = "".join(
            f"<tr>{''.join(f'<td>{escape(_shown(cell))}</td>' for cell in cells)}</tr>"
            for cells in zip(*columns.values(), strict=True)
        )
        more = f"<p>The first {_SHOWN} rows. to_pandas() and to_polars() give all.</p>" if len(rows) > _SHOWN else ""
        return (
            f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{more}" if rows else "<p>No rows.</p>"
        )


class Table(Tabular, list[T]):
    """A list of results."""

    def __init__(self, rows: Iterable[T], zone: str, row_type: type | None = None) -> None:
        list.__init__(self, rows)
        self.zone, self.row_type = zone, row_type

    def _rows(self) -> Iterable[T]:
        return self


class Search(Tabular, Generator[T, None, None], Generic[T]):
    """Results that are read from the journal as they are wanted. Converting or showing them searches anew."""

    def __init__(self, search: Callable[[], Generator[T, None, None]], zone: str, row_type: type | None = None) -> None:
        self._search, self._found, self.zone, self.row_type = search, search(), zone, row_type

    def __iter__(self) -> Generator[T, None, None]:
        return self._found

    def send(self, value: None) -> T:
        return self._found.send(value)

    def throw(self, *error: Any) -> T:
        return self._found.throw(*error)

    def _rows(self) -> Iterable[T]:
        return self._search()


def _columns(rows: Iterable[Any]) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    left, count = iter(rows), 0
    while page := list(islice(left, _PAGE)):
        for name, cells in _page_columns(page):
            column = columns.setdefault(name, [])
            column.extend(repeat(None, count - len(column)))
            column.extend(cells)
        count += len(page)
    for column in columns.values():
        column.extend(repeat(None, count - len(column)))
    return columns


def _page_columns(rows: list[Any]) -> Iterable[tuple[str, Iterable[Any]]]:
    """Return each field's name and cells. Only dicts, the rows of a query, may lack a field."""
    first = rows[0]
    if isinstance(first, dict):
        return [(name, [row.get(name) for row in rows]) for name in dict.fromkeys(chain.from_iterable(rows))]
    names = first.__struct_fields__ if isinstance(first, msgspec.Struct) else first._fields
    return [(name, map(attrgetter(name), rows)) for name in names]


def _declared_types(row_type: type, zone: str) -> dict[str, pl.DataType]:
    """Return the type of each field's column, as `_series` finds it from a cell."""
    import polars as pl
    from msgspec import inspect

    plain = {
        inspect.StrType: pl.String(),
        inspect.LiteralType: pl.String(),
        inspect.IntType: pl.Int64(),
        inspect.FloatType: pl.Float64(),
        inspect.BoolType: pl.Boolean(),
        inspect.DateTimeType: pl.Datetime("us", zone),
    }

    def column_type(field: inspect.Type) -> pl.DataType:
        if isinstance(field, inspect.UnionType):
            return column_type(next(part for part in field.types if not isinstance(part, inspect.NoneType)))
        return plain.get(type(field), pl.Object())

    described: Any = inspect.type_info(row_type)
    types = {field.name: column_type(field.type) for field in described.fields}
    return {name: types[name] for name in get_type_hints(row_type) if name in types}  # in the order of declaration


def _series(name: str, cells: list[Any], zone: str, declared: pl.DataType | None) -> pl.Series:
    import polars as pl

    first = next((cell for cell in cells if cell is not None), None)
    if isinstance(first, datetime):
        microseconds = [cell and round(cell.timestamp() * 1e6) for cell in cells]
        return pl.Series(name, microseconds, pl.Int64).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
    if first is None or isinstance(first, str | int | float):
        return pl.Series(name, cells, (declared or pl.Float64) if first is None else None, strict=False)
    return pl.Series(name, msgspec.to_builtins(cells), pl.Object)


def _shown(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.4g}"
    if isinstance(cell, list | tuple):
        return (
            ", ".join(map(_shown, cell))
            if all(isinstance(part, str | float) for part in cell)
            else f"{len(cell)} items"
        )
    return "" if cell is None else f"{cell:%Y-%m-%d %H:%M:%S}" if isinstance(cell, datetime) else str(cell)
