"""Readers of histories and lab files, as plants save them. docs/reference/files.md says what is read.

A file passes through these modules in turn: `opening` and `formats` open it as sheets, `header` and `layout` find each
sheet's columns and their roles, `binding` matches them to the site's variables, `row_times` and `values` read the
cells, and `reader` drives all that. `history` and `lab` then order the rows into samples and lab results.
A table that is no file enters through `table_sheet`. The modules load on first use, since commands import `options`.
"""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dryframe.adapters.files.options import Options

if TYPE_CHECKING:
    from dryframe.adapters.files.history import HistoryFile
    from dryframe.adapters.files.lab import LabFile
    from dryframe.adapters.files.sheet import Readable
    from dryframe.adapters.files.tables import table_sheet
    from dryframe.kb.plan.stored import Plan

__all__ = ["HistoryFile", "LabFile", "Options", "read_history", "read_lab", "table_sheet"]
_HOMES = {"HistoryFile": "history", "LabFile": "lab", "table_sheet": "tables"}
_DEFAULTS = Options()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def read_history(paths: Sequence[Readable], plan: Plan, options: Options = _DEFAULTS) -> HistoryFile:
    """Read a dryer's history from one or more files. Iterating the result gives blocks of samples in time order."""
    from dryframe.adapters.files.history import HistoryFile

    return HistoryFile(paths, plan, options)


def read_lab(
    paths: Sequence[Readable],
    plan: Plan,
    options: Options = _DEFAULTS,
    history: HistoryFile | None = None,
    *,
    row_by_row: bool = False,
) -> LabFile:
    """Read a dryer's lab results from one or more files.

    The days of a `history` from the same weeks settle dates such as 03/04. `row_by_row` is as in `LabFile`.
    """
    from dryframe.adapters.files.lab import LabFile

    return LabFile(paths, plan, options, history, row_by_row)
