"""The sentences that open a report on a period, batch or lot."""

from collections.abc import Iterator

from dryframe.adapters.reports.wording import Cell, by_whom, counted, estimated, length, share
from dryframe.engine.analysis.report.result import OutputSummary, RunReport


def findings(account: RunReport) -> list[Cell]:
    """List what a reader must know first about a run's part of the report."""
    outputs = (finding for output in account.outputs for finding in _of_output(output))
    return [
        *_of_run(account),
        *outputs,
        *_of_signals(account),
        *_of_lab(account),
        *_of_frames(account),
        *_of_people(account),
    ]


def _of_run(account: RunReport) -> Iterator[Cell]:
    if not account.live:
        text = f"This is a replay of {account.source or 'given data'}. The plant was not given these values."
        yield Cell(text if account.complete else f"{text} It was cut short.", "uncertain")
    if account.pieces > 1:
        yield Cell(f"This covers {account.pieces} separate stretches. The time between them is left out.")
    if account.sparse:
        yield Cell("Most readings lie over three periods apart, so most of the time counts as without readings.")


def _of_output(output: OutputSummary) -> Iterator[Cell]:
    time, name = output.seconds, output.name
    whole = sum(time.values())
    within, above, below, free = (
        time[key] + time[f"uncertain_{key}"] for key in ("within", "above", "below", "no_limits")
    )
    uncertain = sum(seconds for key, seconds in time.items() if key.startswith("uncertain"))

    def time_and_share(seconds: float) -> str:
        return f"{length(seconds)} ({share(seconds, whole)})"

    if above or below:
        excursions = {"above its max": above, "below its min": below}
        sides = [f"{side} for {time_and_share(seconds)}" for side, seconds in excursions.items() if seconds]
        usual = " A batch is too wet at first as a matter of course." if output.too_wet_at_first else ""
        yield Cell(f"{name} was estimated {' and '.join(sides)}.{usual}", "" if usual else "uncertain")
    elif within:
        yield Cell(f"{name} was estimated within its limits for {time_and_share(within)}, and never outside them.")
    if free:
        yield Cell(f"{name} had no min or max to be judged by for {time_and_share(free)}.")
    if output.too_wet_at_first:
        yield from _of_batches(output)
    if unknown := time["no_value"] + time["no_samples"]:
        yield Cell(f"{name} is unknown for {time_and_share(unknown)}, with no value or no readings.", "bad")
    if time["stopped"] == whole:
        yield Cell(f"{name} has no value: the dryer was stopped or starting throughout.")
    if uncertain:
        yield Cell(f"{name} was uncertain for {time_and_share(uncertain)}.", "uncertain")
    if output.retracted:
        yield Cell(
            f"For {time_and_share(output.retracted)}, {name} leaned on a lab result since taken back.", "uncertain"
        )


def _of_batches(output: OutputSummary) -> Iterator[Cell]:
    amiss = [batch for batch in output.batches if not batch.last or batch.last.standing in ("above", "below")]
    if len(output.batches) == 1 and (last := output.batches[0].last):
        text = {"within": ", within its limits", "above": ", above its max", "below": ", below its min"}
        value = f"{estimated(last).words} {output.symbol}".strip()
        yield Cell(
            f"The last value of {output.name} was {value}{text.get(last.standing, '')}.", "uncertain" if amiss else ""
        )
    elif amiss:
        of = f"{len(amiss):,} of {counted(len(output.batches), 'batch', 'batches')}"
        yield Cell(f"In {of}, the last value of {output.name} in this time is out of limits or lacking.", "uncertain")


def _of_signals(account: RunReport) -> Iterator[Cell]:
    for signal in account.signals:
        excursions = {"above its max": signal.seconds["above"], "below its min": signal.seconds["below"]}
        if sides := [f"{side} for {length(seconds)}" for side, seconds in excursions.items() if seconds]:
            yield Cell(f"{signal.name} read {' and '.join(sides)}.", "uncertain")


def _of_lab(account: RunReport) -> Iterator[Cell]:
    for output in dict.fromkeys(summary.name for summary in account.outputs):
        standing = [result for result in account.lab if result.name == output and result.status == "stands"]
        if beyond := sum(result.standing in ("above", "below") for result in standing):
            usual = any(summary.name == output and summary.too_wet_at_first for summary in account.outputs)
            text = f"The lab found {output} out of limits in {beyond:,} of {counted(len(standing), 'result')}."
            yield Cell(text, "" if usual else "uncertain")
        elif not standing:
            yield Cell(f"No lab result stands for {output}, so nothing measured confirms its estimates.")
    if changed := sum(result.status in ("voided", "corrected") for result in account.lab):
        yield Cell(f"{counted(changed, 'lab result was', 'lab results were')} voided or corrected.", "uncertain")


def _of_frames(account: RunReport) -> Iterator[Cell]:
    for use in (frame for frame in account.frames if frame.seconds):
        served = f"{use.id}, which gave values for {length(use.seconds)},"
        if use.faults:
            yield Cell(f"{served} was found inadequate {by_whom(use.faults[-1], account)}", "bad")
        for retirement in use.retirements:
            again = retirement.reactivated
            words = f"{served} was retired {by_whom(retirement.retired, account)}"
            if again:
                words = f"{words.rstrip('.')}. It was activated again {by_whom(again, account)}"
            yield Cell(words, "bad" if retirement.faulty else "uncertain")


def _of_people(account: RunReport) -> Iterator[Cell]:
    if account.invalid:
        hidden = any(period.beyond for period in account.invalid)
        text = f"{counted(len(account.invalid), 'period was', 'periods were')} marked invalid, and not judged."
        if hidden:
            text += " Values that had been given then were out of limits."
        yield Cell(text, "uncertain")
    if raised := sum(count.raised for count in account.advisory_counts):
        unseen = raised - sum(sum(count.acknowledged.values()) for count in account.advisory_counts)
        acknowledgement = (
            f"{counted(unseen, 'was', 'were')} never acknowledged" if unseen else "none went unacknowledged"
        )
        yield Cell(f"{counted(raised, 'advisory', 'advisories')} stood, and {acknowledgement}.")
