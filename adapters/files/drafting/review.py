"""A draft laid out for a person to check: how each column of the files was read, and what was guessed."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

import msgspec

from dryframe.adapters.files import words
from dryframe.adapters.files.drafting.columns import EXAMPLES, DraftVariable
from dryframe.adapters.files.drafting.corrections import RunningCondition
from dryframe.adapters.files.drafting.site_text import SiteDraft, plan_of
from dryframe.adapters.files.header import SheetColumn
from dryframe.adapters.files.layout import Layout
from dryframe.adapters.files.notes import Notes
from dryframe.adapters.files.opening import layouts
from dryframe.adapters.files.options import Options
from dryframe.adapters.files.variables import Expected
from dryframe.engine.times import moment


class ReviewedColumn(msgspec.Struct, kw_only=True):
    """A column or a tag, and what it was taken for."""

    header: str
    title: str | None  # by which `Options.role` names it; None for a tag, which has no column of its own
    files: list[str]
    examples: list[str]
    role: str  # a `VariableRole`, or else time, reported, device, or one of the reader's roles
    name: str | None = None  # None unless it is, or could be, a variable
    unit: str = "one"
    file_unit: str | None = None  # as the file states it
    basis: str | None = None
    guessed: list[str] = []  # of role, unit and basis
    seen: tuple[float, float] | None = None
    remark: str = ""


class ReviewedTimes(msgspec.Struct, kw_only=True):
    """The times of a history or of lab results, as they were understood."""

    first: datetime
    last: datetime
    count: int


class Review(msgspec.Struct, kw_only=True):
    """What a draft says of the files."""

    columns: list[ReviewedColumn]
    history: ReviewedTimes
    lab: ReviewedTimes | None
    period: int  # µs
    timezone: str
    material: str
    materials: list[str]  # in the history, as it spells them
    running: RunningCondition | None
    running_share: float | None  # of the history
    notes: list[str]
    warnings: list[str]


def review(
    draft: SiteDraft, history: Sequence[Path], lab: Sequence[Path], options: Options, lab_options: Options | None = None
) -> Review:
    """Describe a draft, and the files from which it was made."""
    plan = plan_of(draft)
    roles = [
        *((series, "output") for series in draft.outputs if series.files),
        *((series, "lab_signal" if "lab" in series.keys else "sensor") for series in draft.signals),
        *((series, "unused") for series in (*draft.other_results, *draft.left_out)),
    ]
    columns: dict[str, ReviewedColumn] = {}
    for series, role in roles:
        known = columns.setdefault(words.key(series.header), _variable(series, role))
        if series.why_left_out and known.role != "unused":
            known.remark = f"Its copy in {series.files[0].name} is not used. {series.why_left_out}"
    declared = {(series.title, path.name) for series, _ in roles for path in series.files}
    history_names = {path.name for series, role in roles if role == "sensor" for path in series.files}
    for paths, expected, own_options in (
        (history, Expected.in_history(plan), options),
        (lab, Expected.in_lab(plan, frozenset()), lab_options or options),
    ):
        for layout in layouts(paths, expected, own_options, Notes()) if paths else ():
            for column, role in _other_columns(layout, expected):
                file = layout.sheet.path.name
                if (column.title, file) not in declared:
                    other = ReviewedColumn(
                        header=column.title, title=column.title, files=[], examples=column.cells[:EXAMPLES], role=role
                    )
                    is_lab_time = role == "time" and file not in history_names
                    known = columns.setdefault(f"{role} {column.title} {is_lab_time}", other)
                    known.files += [] if file in known.files else [file]

    def times(span: tuple[int, int], count: int) -> ReviewedTimes:
        return ReviewedTimes(first=moment(span[0], plan.timezone), last=moment(span[1], plan.timezone), count=count)

    return Review(
        columns=list(columns.values()),
        history=times(draft.span, draft.samples),
        lab=times(draft.lab_span, draft.results) if draft.results else None,
        period=plan.period,
        timezone=draft.timezone,
        material=draft.material,
        materials=draft.materials,
        running=draft.running_condition,
        running_share=draft.running_share,
        notes=list(dict.fromkeys(draft.notes)),
        warnings=draft.warnings,
    )


def _variable(series: DraftVariable, role: str) -> ReviewedColumn:
    guesses = {"role": series.role_guessed, "unit": not series.unit, "basis": series.basis_assumed}
    return ReviewedColumn(
        header=series.header,
        title=None if series.tagged else series.title,
        files=[path.name for path in series.files],
        examples=series.examples,
        role=role,
        name=series.name,
        unit=str(series.keys.get("unit", series.unit or "one")),
        file_unit=series.file_unit or series.unreadable_unit,
        basis=str(series.keys["basis"]) if "basis" in series.keys else None,
        guessed=[what for what, guessed in guesses.items() if guessed],
        seen=series.seen,
        remark=series.why_left_out,
    )


def _other_columns(layout: Layout, expected: Expected) -> Iterator[tuple[SheetColumn, str]]:
    """Yield each of a sheet's columns that is not empty, with the role that it has unless it is a variable."""
    roles: dict[int, str] = {}
    for table in layout.tables:
        by_tag = any(channel.tag and channel.tag[0] == channel.texts[0] for channel in table.channels)
        marked = [
            *((column, "time") for column in table.times.columns),
            *((column, "reported") for column in (table.reported.columns if table.reported else ())),
            *((column, expected.name(slot)) for slot, column in table.labels.items()),
            *((column, "quality") for channel in table.channels for column in channel.qualities),
            *((channel.column, "value") for channel in table.channels if by_tag),
            *((channel.unit, "unit") for channel in table.channels),
            (table.unit, "unit"),
            (table.tag, "tag" if by_tag else "device"),
        ]
        roles = {column.index: role for column, role in reversed(marked) if column} | roles
    return ((column, roles.get(column.index, "unused")) for column in layout.header.columns if column.cells)
