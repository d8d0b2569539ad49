"""A training's diagnosis in plain words: the verdict, what it rests on, and what each signal does."""

import math

from dryframe.adapters.console.rendering import amount
from dryframe.adapters.reports.wording import counted
from dryframe.engine.analysis.evaluation.adequacy import CONSTANT, FIRST_RESULT, LAST_RESULT, MATERIAL_MEANS
from dryframe.engine.times import moment
from dryframe.engine.training.diagnosis import Diagnosis, SignalEffect
from dryframe.engine.training.reports import Attempt, TrainingReport

BASELINES = {
    CONSTANT: "the average of the lab results",
    MATERIAL_MEANS: "each product's average",
    LAST_RESULT: "the last lab result",
    FIRST_RESULT: "each batch's first lab result",
}
_SMALL_LEAD = 0.15  # of the lab alone's error
_NEEDS_LAB = 1.5  # times the error with lab results, from which the error without them is stated too
_TIME_UNITS = (("days", 86_400e6), ("h", 3600e6), ("min", 60e6), ("s", 1e6))  # µs


def subject(diagnosis: Diagnosis, report: TrainingReport) -> str:
    """Name what was estimated, with the product and the dryer where those tell it from the others."""
    product = f" of {diagnosis.material}" if diagnosis.material else ""
    several = len({other.dryer for other in report.diagnoses}) > 1
    return f"{diagnosis.output}{product}{f' on {diagnosis.dryer}' if several else ''}"


def standing(diagnosis: Diagnosis) -> tuple[str, str]:
    """Give the first words of the verdict, and their tone."""
    if diagnosis.fault:
        return "Not fit to use", "bad"
    return ("Fit to use, with care", "uncertain") if diagnosis.cautions else ("Fit to use", "on")


def verdict(diagnosis: Diagnosis, report: TrainingReport) -> str:
    """Give the rest of the verdict: the error against the best that the lab alone gives, or why there is none."""
    name = subject(diagnosis, report)
    if diagnosis.error is None:
        return f"there is no estimate of {name}, because {diagnosis.fault}."
    best, baseline = min(diagnosis.baselines.items(), key=lambda item: item[1])
    errors = f"{size(diagnosis.error, diagnosis)}, against {size(baseline, diagnosis)}"
    words = f"the estimate of {name} is typically off by {errors} for the lab alone ({BASELINES[best]})"
    unproven = diagnosis.fault and diagnosis.error < baseline
    return f"{words}, a lead that is too uncertain to rely on." if unproven else f"{words}."


def size(error: float, diagnosis: Diagnosis) -> str:
    """Write an error in the output's unit, to two digits of the estimate's own, or three if its lead is small."""
    own = diagnosis.error or error
    scale = own / 10 if 0 <= _lead(diagnosis) < _SMALL_LEAD else own
    return amount(error, diagnosis.symbol, max(scale, error / 10))


def cautions(diagnosis: Diagnosis) -> list[str]:
    """List what to bear in mind about an estimate that is fit to use."""
    if diagnosis.fault:
        return diagnosis.cautions
    notes = []
    if 0 < (lead := _lead(diagnosis)) < _SMALL_LEAD:
        notes.append(f"The gain is small: it takes {100 * lead:.2g} % off the error of the lab alone.")
    if diagnosis.error and (alone := diagnosis.uncorrected or 0.0) > _NEEDS_LAB * diagnosis.error:
        every = f" every {rough_duration(diagnosis.lab_every[1])}" if diagnosis.lab_every else ""
        notes.append(f"That takes a lab result{every}. Without any, it is typically off by {size(alone, diagnosis)}.")
    return [*notes, *diagnosis.cautions]


def _lead(diagnosis: Diagnosis) -> float:
    """The share of the best baseline's error that the estimate saves."""
    best = min(diagnosis.baselines.values(), default=0.0)
    return 1 - (diagnosis.error or 0.0) / best if best else -1.0


def basis_of_verdict(diagnosis: Diagnosis) -> str:
    """Say on what the errors were measured."""
    results = counted(len(diagnosis.held_out.time), "lab result")
    if diagnosis.material:
        batches = counted(len(set(diagnosis.held_out.batch)), "batch", "batches")
        return (
            f"Checked on {results} from {batches}. Each batch was followed from its first lab result alone, "
            "by a model that was fitted without that batch."
        )
    words = f"Checked on {results}, each estimated by a model that was fitted without it."
    if not diagnosis.lab_every or not diagnosis.lab_every[0]:
        return words
    least, most = map(rough_duration, diagnosis.lab_every)
    every = least if least == most else f"{least} to {most}"
    words += f" As in service, earlier lab results corrected it: one every {every}, and the lab alone had the same."
    return words if least == most else f"{words} The charts show the case of one every {least}."


def fallbacks(diagnosis: Diagnosis, report: TrainingReport) -> list[Attempt]:
    """List the fallbacks that were tried for a diagnosis's frame."""
    return [attempt for attempt in report.attempts if attempt.fallback_of == diagnosis.frame]


def period(start: int, end: int, zone: str) -> str:
    """Write a period, given in µs since 1970 UTC, on the clock of a zone."""
    first, last = moment(start, zone), moment(end, zone)
    clock = "%H:%M:%S" if first.second or last.second else "%H:%M"
    day = "" if first.date() == last.date() else f"{last:%Y-%m-%d} "
    return f"{first:%Y-%m-%d} {first:{clock}} to {day}{last:{clock}}"


def gain(effect: SignalEffect, diagnosis: Diagnosis) -> str:
    """Say how far the estimate moves for a round step of the signal, of the order of its usual variation."""
    step = 10.0 ** round(math.log10(effect.spread or 1))
    change = effect.gain * step
    return f"{amount(change, diagnosis.symbol, abs(change), '+')} for {amount(step, effect.symbol, 10 * step, '+')}"


def delay(effect: SignalEffect) -> str:
    """Say how late the estimate follows a signal."""
    if effect.delay is None:
        return "over the batch"
    return f"after about {rough_duration(effect.delay)}" if effect.delay else "at once"


def rough_duration(length: float) -> str:
    """Write a length of time in µs as a whole number of the largest unit of which it holds nearly two."""
    name, unit = next((pair for pair in _TIME_UNITS if length >= 1.95 * pair[1]), _TIME_UNITS[-1])
    return f"{length / unit:,.0f}\N{NO-BREAK SPACE}{name}" if length >= 1e6 else f"{length / 1e6:.1g} s"
