"""What stays in the database of an archived change of an advisory: all that the SQL view and a report read.

The event keeps its row, whose detail is then a JSON array in place of an object. The whole detail, with the advisory's
grounds, is in the archive. This is a stored format, and the view reads the fields by their places.
"""

from contextlib import suppress

import msgspec
from sqlalchemy import Connection

from dryframe.kb.advisory import Change, Direction, Severity, State, Transition
from dryframe.kb.journal import archived
from dryframe.kb.journal.faults import Altered


class AdvisorySummary(msgspec.Struct, frozen=True, array_like=True):
    """A change of an advisory, without its condition, evidence and chain of facts."""

    change: Change
    state: State
    severity: Severity
    message: str
    raised: int
    cleared: int | None
    cause: str
    rule: str | None
    setpoint: str | None
    direction: Direction | None
    size: float | None
    unit: str | None
    by: str | None


_decode_summary, _decode_whole = msgspec.json.Decoder(AdvisorySummary).decode, msgspec.json.Decoder(Transition).decode


def summary_of(detail: str) -> AdvisorySummary:
    """Read the summary from an advisory event's detail, whole or not. Raises `ValueError` if that is neither."""
    if _is_summary(detail):
        return _decode_summary(detail)
    event = _decode_whole(detail)
    advisory, action = event.advisory, event.advisory.action
    return AdvisorySummary(
        change=event.change,
        state=advisory.state,
        severity=advisory.severity,
        message=advisory.message,
        raised=advisory.raised,
        cleared=advisory.cleared,
        cause=event.cause,
        rule=advisory.rule,
        setpoint=action.setpoint if action else None,
        direction=action.direction if action else None,
        size=action.size if action else None,
        unit=action.unit if action else None,
        by=event.by,
    )


def summarised(detail: object) -> str | None:
    """Return what stays in place of an advisory event's detail, or None for one that is too damaged to read."""
    with suppress(ValueError):
        return msgspec.json.encode(summary_of(detail)).decode() if isinstance(detail, str) else None
    return None


class WholeDetails:
    """Gives a run's events their details as they were written. Ask in journal order, so that each page is read once."""

    def __init__(self, connection: Connection, run: int) -> None:
        self._connection, self._run = connection, run
        self._of_page: dict[tuple[int, int], str] = {}

    def of(self, seq: int, position: int, detail: str) -> str:
        """Return an event's stored `detail` or, if that is a summary, the one in the archive.

        Raises `MissingArchive`, or `Altered` if the archive holds none with that summary.
        """
        if not _is_summary(detail):
            return detail
        if (seq, position) not in self._of_page:
            for page in archived.by_seq(self._connection, self._run, seq - 1, seq):
                self._of_page = page.advisories
        with suppress(KeyError, ValueError):
            if summary_of(whole := self._of_page[seq, position]) == summary_of(detail):
                return whole
        raise Altered(
            f"an advisory of entry {seq} of run {self._run} is not as it was archived: "
            "verify the journal (`dryframe verify`)."
        )


def _is_summary(detail: object) -> bool:
    return isinstance(detail, str) and detail.startswith("[")
