"""Guess which of some files are histories, which hold lab results, and which both."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from dryframe.adapters.files import words
from dryframe.adapters.files.drafting.columns import DraftVariable, is_moisture, variables_of
from dryframe.adapters.files.formats.archive import Archive, is_archive
from dryframe.adapters.files.notes import NoTable, Notes
from dryframe.adapters.files.opening import layouts
from dryframe.adapters.files.options import Options
from dryframe.adapters.files.variables import Expected
from dryframe.ontology.refusal import Refused

FileKind = Literal["history", "lab", "both"]

_LAB_NAME = re.compile(r"(?i)(?<![a-z])(?:lab(?!el|view)|lims|qc(?![a-z]))|лаб|化验")
_UNKNOWN = Expected((), "dryer", "UTC", 1, lab=True)
_FEWER_ROWS = 3  # a lab file has at most this fraction of a history's rows
_MOST_LAB_COLUMNS = 3  # of a file in which nothing but its length suggests a lab


class _Look(NamedTuple):
    """What the first rows of a file show."""

    variables: list[DraftVariable]
    rows: int
    reported: bool  # it has a column that says when a result became known
    sheets: int = 1

    @property
    def moistures(self) -> list[DraftVariable]:
        return [series for series in self.variables if is_moisture(series) and not words.names_feed(series.header)]


def guess_kinds(paths: Sequence[Path], options: Options) -> list[FileKind]:
    """Return the likeliest kind of each file. One that cannot be read yet is judged by its name."""
    looks = [_look(path, options) for path in paths]
    longest = max((look.rows for look in looks), default=0)
    kinds = [_evident_kind(path, look, longest) for path, look in zip(paths, looks, strict=True)]
    if looks and all(kind == "lab" for kind in kinds):
        return [_kind_if_no_history(look, looks, longest) for look in looks]
    if any(kinds):
        return [kind or "history" for kind in kinds]
    return [_kind_if_no_lab(look, looks, longest) for look in looks]


@contextmanager
def members_if_mixed(path: Path, most: int) -> Iterator[list[Path]]:
    """Give an archive's tables, unpacked, if some are histories and others lab files. Otherwise give the file itself.

    An archive also stays whole if it has over `most` files, or two of one name, which only their folders tell apart.
    """
    members: list[Path] = []
    with suppress(Refused):  # reading the archive will say what is wrong with it
        archive = Archive(path) if is_archive(path) else None
        if archive and 1 < len(archive.files) == len({file.name.casefold() for file in archive.files}) <= most:
            members = [file for file in archive.files if _may_hold_table(file)]
    yield members if len(members) > 1 and set(guess_kinds(members, Options())) == {"history", "lab"} else [path]


def _may_hold_table(path: Path) -> bool:
    try:
        layouts([path], _UNKNOWN, Options(), Notes())
    except Refused as refusal:
        return not isinstance(refusal, NoTable)
    return True


def _look(path: Path, options: Options) -> _Look:
    try:
        sheets = layouts([path], _UNKNOWN, options, Notes())
        rows = sum(len(next(layout.batches(), ())) for layout in sheets)
        reported = any(table.reported for layout in sheets for table in layout.tables)
        return _Look(variables_of(sheets, options), rows, reported, len(sheets))
    except Refused:
        return _Look([], 0, False)


def _evident_kind(path: Path, look: _Look, longest: int) -> FileKind | None:
    dense_others = [series for series in look.variables if not series.sparse and not is_moisture(series)]
    if dense_others and look.rows * _FEWER_ROWS > longest and any(series.sparse for series in look.moistures):
        return "both"
    short = look.rows * _FEWER_ROWS <= longest
    if look.reported or _LAB_NAME.search(path.stem) or (look.moistures and (short or not dense_others)):
        return "lab"
    return None


def _kind_if_no_history(look: _Look, looks: Sequence[_Look], longest: int) -> FileKind:
    """A file's name, or one of its sheets, can make a history look like a lab file."""
    if look.rows < longest or sum(not is_moisture(series) for series in look.variables) <= _MOST_LAB_COLUMNS:
        return "lab"
    if any(other.rows * _FEWER_ROWS <= longest for other in looks):
        return "history"
    return "both" if look.sheets > 1 else "lab"


def _kind_if_no_lab(look: _Look, looks: Sequence[_Look], longest: int) -> FileKind:
    if look.moistures:
        return "both"
    elsewhere = {series.header for other in looks if other.rows == longest for series in other.variables}
    own = {series.header for series in look.variables}
    is_lab = 0 < len(own) <= _MOST_LAB_COLUMNS and look.rows * _FEWER_ROWS <= longest and own.isdisjoint(elsewhere)
    return "lab" if is_lab else "history"
