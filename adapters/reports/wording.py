"""The cells and tables of a report on a period, batch or lot, and how it writes times and amounts."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from dryframe.adapters.console.rendering import NOTHING, basis, unit
from dryframe.engine.analysis.report.result import CitedEstimate, OutputSummary, Report, RunReport
from dryframe.engine.knowledge.catalogue import AuditEntry
from dryframe.kb.plan.stored import VariablePlan

MOST_ROWS = 200  # of a table
POSITION_NAMES = {
    "within": "Within limits",
    "above": "Above the max",
    "below": "Below the min",
    "no_limits": "No limit",
}
ABSENCE_NAMES = {
    "no_value": "No value",
    "no_samples": "No readings",
    "stopped": "Not running",
    "invalid": "Marked invalid",
}


class Cell(NamedTuple):
    """A piece of text, with how to show it."""

    words: str
    tone: str = ""  # uncertain or bad
    path: str = ""  # of its page in the console
    short: bool = False  # it is not to be broken


class ReportTable(NamedTuple):
    """A titled table, with a note under it."""

    title: str
    headers: Sequence[str]  # one that starts with > heads numbers
    rows: Sequence[Sequence[Cell | str]]
    note: str = ""


def length(seconds: float) -> str:
    """Write a length of time to the second, since a report is evidence."""
    hours, rest = divmod(round(seconds), 3600)
    parts = ((hours, "h"), (rest // 60, "min"), (rest % 60, "s"))
    return " ".join(f"{count:,} {unit}" for count, unit in parts if count) or f"{seconds:.1g} s"


def share(part: float, whole: float) -> str:
    """Write a percentage, so that neither a little nor nearly all is rounded away."""
    percent = 100 * part / whole
    return "< 0.1 %" if 0 < percent < 0.05 else "> 99.9 %" if 99.95 <= percent < 100 else f"{percent:.1f} %"


def fixed(value: float, like: float, sign: str = "") -> str:
    """Write a number with the decimals that give `like` four digits, so that a column lines up."""
    return f"{value:{sign}z.{max(0, 3 - math.floor(math.log10(abs(like) or 1)))}f}"


def counted(count: int, noun: str, plural: str = "") -> str:
    """Write a count with its noun in the singular or plural."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def clock(time: datetime, account: RunReport) -> str:
    """Write a time, with its offset only where that is not the one in the heading."""
    offset = "" if time.utcoffset() == account.start.utcoffset() else time.isoformat()[-6:]
    return f"{time:%Y-%m-%d %H:%M:%S}{offset}"


def when(time: datetime | None, account: RunReport) -> Cell:
    """Make a cell of a time."""
    return Cell(clock(time, account) if time else NOTHING, short=True)


def by_whom(entry: AuditEntry, account: RunReport) -> str:
    """Say who changed the knowledge, when and why."""
    return f"by {entry.by} at {clock(entry.time, account)}{f': {entry.reason}' if entry.reason else ''}"


def estimated(point: CitedEstimate | None) -> Cell:
    """Make a cell of an estimate's value, which leads to its trace."""
    if point is None:
        return Cell(NOTHING)
    words = "no value" if point.value is None else fixed(point.value, point.value)
    if point.value is not None and point.quality != "good":
        words += " (uncertain)"
    return Cell(words, path=f"/estimates/{point.id}", short=True)


def position(standing: str) -> Cell:
    """Make a cell that says where a value is against its limits."""
    return Cell(
        POSITION_NAMES.get(standing, NOTHING), "uncertain" if standing in ("above", "below") else "", short=True
    )


def measure(symbol: str, basis_name: str | None) -> str:
    """Write a unit with any basis."""
    return f"{symbol} {basis(basis_name)}".strip()


def recorded_measure(unit_and_basis: str) -> str:
    """Write the unit of a lab record, such as `percent wet`, as people do: `% wet basis`."""
    spelling, _, last = unit_and_basis.rpartition(" ")
    return measure(unit(spelling), last) if basis(last) else unit(unit_and_basis)


def output_title(output: OutputSummary | VariablePlan) -> str:
    """Write an output's name with its unit and basis."""
    return ", ".join(filter(None, (output.name, measure(output.symbol, output.basis))))


def title(report: Report) -> str:
    """Return the report's title."""
    names = {"batch": report.batch, "lot": report.lot, "frame": report.frame}
    named = [f"{kind} {name}" for kind, name in names.items() if name is not None]
    dryers = list(dict.fromkeys(account.dryer for account in report.accounts))
    return f"Report on {', '.join(named) or (dryers[0] if len(dryers) == 1 else counted(len(dryers), 'dryer'))}"


def period(account: RunReport) -> str:
    """Write the ends and the length of a run's part."""
    start, end = (time.isoformat(" ", "seconds") for time in (account.start, account.end))
    return f"{start} to {end} ({length((account.end - account.start).total_seconds())})"


def run_title(account: RunReport) -> str:
    """Return the heading of a run's part."""
    return account.dryer if account.live else f"{account.dryer}, replay {account.run}"


def closing(report: Report) -> list[str]:
    """Return the paragraphs that say how the report was made."""
    return [
        f"Made by {report.by} at {report.made.isoformat(' ', 'seconds')}, with dryframe {report.software}. "
        f"Times are those of {report.timezone}.",
        "A frame is a trained model, with the conditions in which it can be trusted. "
        "Each estimate counts until the next readings or, if none came within three periods, for one period. "
        "It is judged by the limits that were in force for its material at the time.",
        "Making a report does not verify the journal. To prove that nothing in it was altered, verify the "
        "journal against this report's head.",
    ]
