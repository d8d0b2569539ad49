"""The advisories that were active in a report's time, and who answered them."""

from collections import Counter
from collections.abc import Callable, Iterator
from heapq import nsmallest

from dryframe.engine.analysis.report.result import AdvisoryCount, AdvisoryOccurrence, AdvisoryResponse
from dryframe.engine.times import moment
from dryframe.kb.advisory import SEVERITIES
from dryframe.kb.journal.advisory_summaries import AdvisorySummary
from dryframe.kb.journal.reading import LAST, Snapshot, advisory_summaries

MOST_LISTED = 200


def occurrences(
    journal: Snapshot, run: int, overlaps: Callable[[int, int], bool], zone: str
) -> tuple[list[AdvisoryOccurrence], list[AdvisoryCount]]:
    """List the most severe advisories whose time `overlaps` the report's, and count all of those by key."""
    raised: Counter[str] = Counter()
    acknowledged: dict[str, Counter[str]] = {}

    def in_scope() -> Iterator[AdvisoryOccurrence]:
        for key, first, cleared, answers in _histories(journal, run, zone):
            if overlaps(first.raised, LAST if cleared is None else max(cleared, first.raised + 1)):
                raised[key] += 1
                acknowledged.setdefault(key, Counter()).update(
                    [answer.by for answer in answers if answer.act == "acknowledged"][:1]
                )
                yield AdvisoryOccurrence(
                    key=key,
                    rule=first.rule,
                    severity=first.severity,
                    message=first.message,
                    raised=moment(first.raised, zone),
                    cleared=None if cleared is None else moment(cleared, zone),
                    answers=answers,
                )

    kept = nsmallest(
        MOST_LISTED, in_scope(), key=lambda advisory: (-SEVERITIES.index(advisory.severity), advisory.raised)
    )
    counts = [
        AdvisoryCount(key=key, raised=count, acknowledged=dict(acknowledged[key]))
        for key, count in raised.most_common()
    ]
    return sorted(kept, key=lambda advisory: (advisory.raised, advisory.key)), counts


def _histories(
    journal: Snapshot, run: int, zone: str
) -> Iterator[tuple[str, AdvisorySummary, int | None, list[AdvisoryResponse]]]:
    """Each advisory's key, how it was raised and when it ended. One that is raised anew while it stands ends then."""
    firsts: dict[str, AdvisorySummary] = {}
    cleared: dict[str, int | None] = {}
    answers: dict[str, list[AdvisoryResponse]] = {}
    for time, key, event in advisory_summaries(journal, run):
        if event.change == "raised":
            if key in firsts:
                yield key, firsts[key], cleared[key] or time, answers[key]
            firsts[key], answers[key] = event, []
        cleared[key] = event.cleared
        if event.change in ("acknowledged", "shelved"):
            answers[key].append(
                AdvisoryResponse(act=event.change, by=event.by or "", time=moment(time, zone), reason=event.cause)
            )
    for key, first in firsts.items():
        yield key, first, cleared[key], answers[key]
