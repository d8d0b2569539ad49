"""The tables of a report on a period, batch or lot. One without rows is left out, unless its note says so."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

from dryframe.adapters.console.plain_words import plain
from dryframe.adapters.console.rendering import NOTHING, amount, number, stated
from dryframe.adapters.console.rule_words import advisory_title
from dryframe.adapters.reports.wording import (
    ABSENCE_NAMES,
    MOST_ROWS,
    POSITION_NAMES,
    Cell,
    ReportTable,
    by_whom,
    clock,
    counted,
    estimated,
    fixed,
    length,
    measure,
    position,
    recorded_measure,
    share,
    when,
)
from dryframe.engine.analysis.evaluation.scores import Scores
from dryframe.engine.analysis.report.result import (
    AdvisoryOccurrence,
    ComparedResult,
    FrameUse,
    OutputSummary,
    RunReport,
)

T = TypeVar("T")
_FEW = 30  # advisories; of more, the low ones are only counted


def of_output(output: OutputSummary, account: RunReport) -> list[ReportTable]:
    """Tabulate one output: its time in each state, its episodes and its batches."""
    tables = [_time(output, account), _episodes(output, account), _batches(output, account)]
    return [table for table in tables if table.rows]


def of_account(account: RunReport) -> list[ReportTable]:
    """Tabulate a run's signals, lab results, limits, frames, invalid periods and advisories."""
    tables = [
        _signals(account),
        _lab(account),
        _limits(account),
        _frames(account),
        _invalid(account),
        *_advisories(account),
    ]
    return [table for table in tables if table.rows or table.note]


def _time(output: OutputSummary, account: RunReport) -> ReportTable:
    time, whole = output.seconds, sum(output.seconds.values())
    rows = [
        [
            words,
            *(length(seconds) if seconds else NOTHING for seconds in (both, time[f"uncertain_{key}"])),
            share(both, whole),
        ]
        for key, words in POSITION_NAMES.items()
        if (both := time[key] + time[f"uncertain_{key}"])
    ]
    rows += [
        [words, length(time[key]), "", share(time[key], whole)] for key, words in ABSENCE_NAMES.items() if time[key]
    ]
    sentences = [f"{counted(output.estimates, 'estimate')}."]
    if output.lowest and output.highest:
        ends = [
            f"{estimated(point).words} at {clock(point.time, account)}" for point in (output.lowest, output.highest)
        ]
        sentences.append(f"Mean {stated(output.mean, output.symbol)}, lowest {ends[0]}, highest {ends[1]}.")
    if output.close:
        sentences.append(f"For {length(output.close)} of the time within limits, the 90 % interval reached past one.")
    return ReportTable("Time", ["State", ">Time", ">Of it uncertain", ">Share"], rows, " ".join(sentences))


def _episodes(output: OutputSummary, account: RunReport) -> ReportTable:
    rows: list[list[Cell | str]] = [
        [
            Cell((POSITION_NAMES | ABSENCE_NAMES)[episode.standing], short=True),
            when(episode.start, account),
            length((episode.end - episode.start).total_seconds()),
            estimated(episode.estimate)._replace(words=plain(episode.reason), short=False)
            if episode.reason
            else estimated(episode.estimate),
        ]
        for episode in output.episodes
    ]
    note = f"The longest of each kind, of {output.all_episodes:,} in all." if output.all_episodes > len(rows) else ""
    furthest = f"Furthest out ({output.symbol}), or why" if output.symbol else "Furthest out, or why"
    return ReportTable("Out of limits or unknown", ["What", "From", ">For", furthest], rows, note)


def _batches(output: OutputSummary, account: RunReport) -> ReportTable:
    shown, note = _shortened(output.batches, lambda batch: not batch.last or batch.last.standing in ("above", "below"))
    rows: list[list[Cell | str]] = [
        [
            batch.name,
            batch.material,
            when(batch.start, account),
            estimated(batch.last),
            when(batch.last.time if batch.last else None, account),
            position(batch.last.standing if batch.last else ""),
        ]
        for batch in shown
    ]
    return ReportTable("Batches", ["Batch", "Material", "From", ">Last value", "At", "State"], rows, note)


def _signals(account: RunReport) -> ReportTable:
    rows: list[list[Cell | str]] = [
        [
            f"{signal.name}, {measure(signal.symbol, signal.basis)}".strip(", "),
            *(length(seconds) if seconds else NOTHING for seconds in signal.seconds.values()),
            *(number(end, 5) for end in (signal.lowest, signal.highest)),
        ]
        for signal in account.signals
    ]
    headers = ["Signal", ">Within", ">Above the max", ">Below the min", ">No reading", ">Lowest", ">Highest"]
    note = "Time in which the dryer was stopped, had no readings or was marked invalid is left out." if rows else ""
    return ReportTable("Readings against their limits", headers, rows, note)


def _lab(account: RunReport) -> ReportTable:
    outputs = {output.name for output in account.outputs}
    results = [
        result
        for result in account.lab
        if result.status != "voiding" and (result.name in outputs or result.status != "stands")
    ]
    shown, note = _shortened(results, lambda result: result.status != "stands" or result.standing in ("above", "below"))
    records = sorted(account.lab, key=lambda record: (record.time, record.name))  # stable, for those of one result
    following = {id(record): later for record, later in pairwise(records)}
    rows: list[list[Cell | str]] = []
    for result in shown:
        estimate = result.estimate.value if result.estimate else None
        error = NOTHING if estimate is None or result.value is None else fixed(estimate - result.value, estimate, "+")
        compared: list[Cell | str] = [
            number(result.value, 6),
            estimated(result.estimate),
            error,
            position(result.standing),
        ]
        what = f"{result.name}, {recorded_measure(result.unit)}".strip(", ")
        rows.append([when(result.time, account), what, *compared, _record(result, following.get(id(result)))])
    sentences = [_error_sentence(output, output.scores) for output in account.outputs if output.scores]
    headers = ["Sampled", "What", ">Lab", ">Estimate", ">Error", "The lab's verdict", "Record"]
    return ReportTable(
        "Lab against estimate", headers, rows, " ".join([*sentences, note]).strip() if rows else "No lab results."
    )


def _error_sentence(output: OutputSummary, scores: Scores) -> str:
    rmse = round(scores.rmse, 9)
    sentence = (
        f"{output.name}: over {counted(scores.count, 'lab result')}, the estimate's error has a mean of "
        f"{amount(round(scores.bias, 9), error=rmse, sign='+')} and an RMS of "
        f"{amount(rmse, error=rmse)} {output.symbol}"
    ).strip()
    if scores.coverage is None:
        return f"{sentence}."
    return f"{sentence}, and {100 * scores.coverage:.0f} % lie within its 90 % interval."


def _record(result: ComparedResult, change: ComparedResult | None) -> Cell:
    entered = f"by {result.by}{f': {result.reason}' if result.reason else ''}"
    if result.invalid:
        entered += "; in an invalid period"
    if result.status == "stands" or change is None:
        return Cell(entered)
    fate = "Voided" if change.value is None else f"Corrected to {number(change.value, 6)}"
    return Cell(f"{fate} by {change.by}{f': {change.reason}' if change.reason else ''}. Entered {entered}", "uncertain")


def _limits(account: RunReport) -> ReportTable:
    rows: list[list[Cell | str]] = [
        [
            f"{limit.name}, {measure(limit.symbol, limit.basis)}".strip(", ") + ("" if limit.estimated else "*"),
            limit.material,
            *(number(level, 6) for level in (limit.min, limit.target, limit.max)),
            *(when(time, account) for time in (limit.start, limit.end)),
        ]
        for limit in account.limits
    ]
    note = "" if rows else "None."
    if not all(limit.estimated for limit in account.limits):
        note = "* On an input, and not on an estimate."
    return ReportTable("Limits in force", ["On", "Material", ">Min", ">Target", ">Max", "From", "To"], rows, note)


def _frames(account: RunReport) -> ReportTable:
    shown = [use for use in account.frames if use.seconds or use.faults]
    rows: list[list[Cell | str]] = [
        [
            Cell(use.id, path=f"/frames/{use.id}"),
            use.release,
            length(use.seconds),
            by_whom(use.activation, account),
            _since(use, account),
        ]
        for use in shown
    ]
    idle = ", ".join(use.id for use in account.frames if use not in shown)
    note = f"Also in force, but gave no value: {idle}." if idle else "" if rows else "None."
    return ReportTable("Frames in force", ["Frame", "Release", ">Gave values for", "Activated", "Since"], rows, note)


def _since(use: FrameUse, account: RunReport) -> Cell:
    sentences = [f"Found inadequate {by_whom(fault, account)}" for fault in use.faults]
    for retirement in use.retirements:
        if again := retirement.reactivated:
            retired = by_whom(retirement.retired, account).rstrip(".")
            sentences.append(f"Retired {retired}. Activated again {by_whom(again, account).rstrip('.')}.")
    if ended := use.ended:
        sentences.append(
            f"{'Retired' if ended.act == 'retire' else f'Replaced with {ended.id}'} {by_whom(ended, account)}"
        )
    doubted = use.faults or any(retirement.faulty for retirement in use.retirements)
    return Cell(" ".join(sentences) or "In service", "bad" if doubted else "", short=not sentences)


def _advisories(account: RunReport) -> Iterator[ReportTable]:
    raised = sum(count.raised for count in account.advisory_counts)
    shown = [advisory for advisory in account.advisories if advisory.severity != "low" or raised <= _FEW]
    rows: list[list[Cell | str]] = [
        [
            when(advisory.raised, account),
            length((advisory.cleared - advisory.raised).total_seconds()) if advisory.cleared else "still stands",
            Cell(advisory.severity.capitalize(), short=True),
            plain(
                advisory.message if advisory.rule else "".join(advisory.message.partition(". ")[:2])
            ),  # advice has a long rationale
            _answers(advisory, account),
        ]
        for advisory in shown
    ]
    note = "" if rows else "None."
    if raised > len(rows):
        note = f"Of {raised:,}, these are {len(rows)}: the most severe, and no low one."
    yield ReportTable("Advisories", ["Raised", ">For", "Severity", "Message", "Answer"], rows, note)
    if raised > len(rows):
        counts = [
            [
                advisory_title(count.key),
                f"{count.raised:,}",
                ", ".join(f"{by} ({n:,})" for by, n in count.acknowledged.items()) or "nobody",
            ]
            for count in account.advisory_counts
        ]
        yield ReportTable("All advisories", ["Advisory", ">Raised", "Acknowledged by"], counts)


def _answers(advisory: AdvisoryOccurrence, account: RunReport) -> str:
    sentences = []
    for answer in advisory.answers:
        reason = f": {answer.reason}" if answer.reason else ""
        sentences.append(f"{answer.act.capitalize()} by {answer.by} at {clock(answer.time, account)}{reason}")
    return "; ".join(sentences) or "None"


def _invalid(account: RunReport) -> ReportTable:
    rows: list[list[Cell | str]] = [
        [
            *(when(time, account) for time in (period.start, period.end)),
            f"by {period.by} at {clock(period.recorded, account)}{f': {period.reason}' if period.reason else ''}",
            ", ".join(f"{name} for {length(seconds)}" for name, seconds in period.beyond.items()) or NOTHING,
        ]
        for period in account.invalid
    ]
    return ReportTable(
        "Invalid periods", ["From", "To", "Marked", "Had been out of limits"], rows, "" if rows else "None."
    )


def _shortened(rows: Sequence[T], notable: Callable[[T], bool]) -> tuple[Sequence[T], str]:
    """The rows to show, which are the notable ones if there are too many, and a note that says so."""
    if len(rows) <= MOST_ROWS:
        return rows, ""
    picked = [row for row in rows if notable(row)]
    shown = picked[:MOST_ROWS] or rows[-MOST_ROWS // 10 :]
    which = (
        f"{len(shown)} of the {len(picked):,} that are amiss" if picked else f"the last {len(shown)}, as none is amiss"
    )
    return shown, f"Of {len(rows):,} rows, these are {which}. A shorter period gives all."
