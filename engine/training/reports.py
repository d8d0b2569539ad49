"""What training reports. The encoded names are those of `--json` output and of a frame's stored `evidence`."""

import msgspec

from dryframe.engine.analysis.evaluation.adequacy import LAST_RESULT
from dryframe.engine.analysis.evaluation.judgement import with_unit
from dryframe.engine.knowledge.life_cycle import ServiceChange
from dryframe.engine.knowledge.registration import RegistrationReceipt
from dryframe.engine.training.diagnosis import Diagnosis


class ValidationScores(msgspec.Struct, frozen=True):
    """Root mean square errors in the output's unit, on lab results that the frame was not fitted to."""

    results: int
    corrected: float
    uncorrected: float
    last_lab: float
    constant: float  # of several materials, each one's own mean


class Attempt(msgspec.Struct, frozen=True):
    """A static frame that was tried for one output."""

    name: str
    output: str
    without: list[str]  # the signals that a fallback omits
    scores: ValidationScores | None  # None if there was too little to fit
    fault: str | None  # why it is not adequate
    verdict: str = ""  # of a main frame, in one sentence
    materials: dict[str, ValidationScores] = {}  # a main frame's scores on each, if there are several
    fallback_of: str | None = None  # the name of a fallback's main frame


class CandidateScore(msgspec.Struct, frozen=True):
    """The validation error of one recurrent model that was compared with others."""

    recipe: str
    kind: str
    inputs: list[str]
    rmse: float
    chosen: bool


class RecurrentFinding(msgspec.Struct, frozen=True, kw_only=True):
    """How the best recurrent model did for one output of one material.

    Errors are in the output's unit, with the model running on its own output from each run's first result.
    """

    material: str
    output: str
    runs: int
    frame: str | None = None
    adequate: bool = False
    reason: str = ""  # why it is not adequate, or what weakens the evidence
    rmse: float | None = None  # on held-out runs
    fitted_rmse: float | None = None
    r: float | None = None
    first_result_rmse: float | None = None  # of holding each run's first result
    constant_rmse: float | None = None
    candidates: list[CandidateScore] = msgspec.field(default_factory=list, name="entrants")


class TrainingReport(msgspec.Struct, frozen=True):
    """The outcome of `train`. `frames` is empty if nothing adequate was found, except by a paper's recipe."""

    dryer: str
    frames: list[RegistrationReceipt]
    retired: list[str]  # the versions that the new frames supersede
    attempts: list[Attempt]  # of static frames
    findings: list[RecurrentFinding]  # of recurrent frames
    notes: list[str]
    change: ServiceChange | None = None  # names the release; None if there are no frames
    diagnoses: list[Diagnosis] = []  # of each main frame that was tried
    left_out: list[tuple[int, int]] = []  # the periods that the options exclude, in µs since 1970 UTC


def verdict_sentence(subject: str, attempt: Attempt, constant: str, symbol: str, used: int, given: int) -> str:
    """Say whether a frame is adequate, its error against the best baseline's, and how many results it `used`.

    `constant` names that baseline, and `symbol` is the output's unit.
    """
    clauses = [attempt.fault] if attempt.fault else []
    if (scores := attempt.scores) and scores.results:
        error, baseline = min((scores.constant, constant), (scores.last_lab, LAST_RESULT))
        clauses.append(
            f"its error is {with_unit(scores.corrected, symbol)} against {with_unit(error, symbol)} for {baseline}"
        )
    verdict = "Found nothing adequate" if attempt.fault else "Adequate"
    return f"{verdict} for {subject}: {'; '.join(clauses)}, using {used:,} of {given:,} lab results."
