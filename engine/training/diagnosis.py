"""What validation showed of one output's model: its held-out estimates, its error, and what each signal does to it."""

from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np

from dryframe.engine.training.frame_parts import rounded
from dryframe.engine.training.history import TrainingHistory
from dryframe.kb.entries import Floats, Times
from dryframe.kb.plan.stored import VariablePlan

Direction = Literal["raises", "lowers", "mixed", "unclear"]

_MIN_STANDARD_ERRORS = 2.0  # from zero, for a direction to be stated
_MIN_NET_SHARE = 0.6  # of the changes' mean size, that must be left when those of either sign are added up


class HeldOut(msgspec.Struct, frozen=True):
    """Lab results in order of sampling, each beside the estimate of a model that was fitted without it."""

    time: list[int] = []  # µs since 1970 UTC
    lab: list[float] = []
    estimate: list[float] = []
    material: list[str] = []
    batch: list[int] = []  # a number that changes with the batch or the material

    def __repr__(self) -> str:
        return f"HeldOut({len(self.time)} lab results)"


class SignalEffect(msgspec.Struct, frozen=True, kw_only=True):
    """How a model's estimate answers one signal while the others are held. That need not be how the dryer does."""

    signal: str
    symbol: str  # of the signal's unit
    importance: float  # the RMS change of the estimate, in its unit, when the signal is taken from another time
    direction: Direction  # of the estimate as the signal rises; mixed if that depends on the other conditions
    gain: float  # the mean lasting change of the estimate, for one unit of the signal
    spread: float  # the signal's standard deviation
    delay: int | None = None  # µs until half of that change has come; None if unclear, or it builds up over a batch


class Diagnosis(msgspec.Struct, frozen=True, kw_only=True):
    """The validation of the main model for one output on one dryer. Errors are RMS, in the output's unit."""

    dryer: str
    output: str
    symbol: str
    unit_words: str  # such as % wet basis
    timezone: str
    frame: str | None = None  # the name of the attempt, for a static model
    material: str | None = None  # of a recurrent model, which is made for one
    fault: str | None = None  # why it is not adequate
    cautions: list[str] = []  # sentences on what weakens the evidence
    error: float | None = None  # None if there was too little to fit
    uncorrected: float | None = None  # the error of a static model that has no lab result to correct it
    baselines: dict[str, float] = {}  # the errors without a model, by the names in `adequacy`
    lab_every: tuple[int, int] | None = None  # the least and most µs between the results that corrected the estimates
    held_out: HeldOut = HeldOut()
    effects: list[SignalEffect] = []  # the most important first; none for a model that is not adequate

    @staticmethod
    def of(dryer: str, output: VariablePlan, timezone: str, fault: str | None) -> "Diagnosis":
        """Start the diagnosis of an output, as yet without any figure."""
        words = output.unit_words or output.symbol
        return Diagnosis(
            dryer=dryer, output=output.name, symbol=output.symbol, unit_words=words, timezone=timezone, fault=fault
        )


def held_out(time: Times, lab: Floats, estimate: Floats, material: Sequence[str], batch: Times) -> HeldOut:
    """Collect the lab results that have an estimate, to six digits."""
    rows = np.flatnonzero(np.isfinite(estimate))
    labs, estimates = ([rounded(value, 6) for value in column[rows].tolist()] for column in (lab, estimate))
    numbers = np.unique(batch[rows], return_inverse=True)[1]
    return HeldOut(time[rows].tolist(), labs, estimates, [material[row] for row in rows.tolist()], numbers.tolist())


def held_out_in(history: TrainingHistory, rows: Times, time: Times, lab: Floats, estimate: Floats) -> HeldOut:
    """Collect lab results that belong to the `rows` of a history, at the times when they were really sampled."""
    true_time = time - (history.time[rows] - history.true_time[rows])
    return held_out(true_time, lab, estimate, history.material_of(rows).tolist(), history.batch_starts(rows))


def signal_effect(
    signal: VariablePlan, spread: float, swapped: Floats, gains: Floats, fold_gains: Sequence[float]
) -> SignalEffect:
    """Sum up a model's answers to one signal.

    At each of some lab results, `swapped` is the estimate's change when the signal is taken from another time, and
    `gains` its change for one unit more. `fold_gains` are the mean gains of the models that each lack one fold. Their
    scatter gives the jackknife's standard error, and a gain within two of those from zero has no stated direction.
    """
    gain, standard_error = float(gains.mean()), float(np.std(fold_gains) * np.sqrt(len(fold_gains) - 1))
    direction: Direction = "raises" if gain > 0 else "lowers"
    if abs(gain) < _MIN_NET_SHARE * np.abs(gains).mean():
        direction = "mixed"
    elif not abs(gain) > _MIN_STANDARD_ERRORS * standard_error or gain * np.mean(fold_gains) <= 0:
        direction = "unclear"
    importance, gain = (rounded(np.nan_to_num(value), 4) for value in (np.sqrt(np.mean(swapped**2)), gain))
    return SignalEffect(
        signal=signal.name,
        symbol=signal.symbol,
        importance=importance,
        direction=direction,
        gain=gain,
        spread=rounded(spread, 4),
    )


def by_importance(effects: Sequence[SignalEffect]) -> list[SignalEffect]:
    """Sort effects, the most important first."""
    return sorted(effects, key=lambda effect: -effect.importance)
