"""The interface between the training job and the model kinds."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.training.dataset import Dataset, build_dataset
from dryframe.engine.training.diagnosis import Diagnosis
from dryframe.engine.training.history import TrainingHistory
from dryframe.engine.training.options import TrainingOptions
from dryframe.engine.training.reports import Attempt, RecurrentFinding
from dryframe.kb.entries import LabResult, Mask
from dryframe.kb.plan.stored import VariablePlan
from dryframe.kb.schema.frame import Frame
from dryframe.ontology.refusal import Refused
from dryframe.ontology.vocabulary import Vocabulary

Progress = Callable[[int, int], None]  # called with the work done, and the total


@dataclass(frozen=True)
class TrainingTask:
    """Everything that a trainer may learn from."""

    plan: CompiledPlan
    history: TrainingHistory
    options: TrainingOptions
    vocabulary: Vocabulary

    def outputs(self, lab: Iterable[LabResult]) -> list[VariablePlan]:
        """List the outputs that the options name; by default, those that have a result in `lab`."""
        plan = self.plan.stored
        wanted = self.options.outputs or {result.name for result in lab}
        outputs = [output for output in plan.outputs if output.name in wanted]
        if not outputs:
            names = ", ".join(output.name for output in plan.outputs)
            raise Refused(f"There is no lab result for any output of {plan.dryer} ({names}) to learn from.")
        return outputs

    def datasets(self) -> list[Dataset]:
        """Build a dataset for each output that is to be trained."""
        return [build_dataset(self.history, self.options, output) for output in self.outputs(self.history.results)]


class SoftSensor(NamedTuple):
    """An output's main static frame with its dataset, from which a control frame can be identified."""

    dataset: Dataset
    frame: Frame


@dataclass
class FitResult:
    """What a trainer made. Nothing in it is registered yet."""

    frames: list[Frame] = field(default_factory=list)  # each main frame before its fallbacks
    samples: dict[str, Mask] = field(default_factory=dict)  # by frame name: the samples that it learnt from
    soft_sensors: list[SoftSensor] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    findings: list[RecurrentFinding] = field(default_factory=list)
    diagnoses: list[Diagnosis] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_frame(self, frame: Frame, samples: Mask) -> None:
        """Add a frame, with the samples that the job will record as its provenance."""
        self.frames.append(frame)
        self.samples[frame.name] = samples

    def add_dataset_notes(self, datasets: list[Dataset]) -> None:
        """Add what each dataset has noted, naming the output if there are several."""
        for dataset in datasets:
            prefix = f"{dataset.output.name}: " if len(datasets) > 1 else ""
            self.notes += [prefix + note for note in dataset.notes]

    def failed_attempts(self, frame: Frame) -> list[Attempt]:
        """List the outputs on which one of the frames is inadequate. Only the papers' recipes return such frames."""
        return [attempt for attempt in self.attempts if attempt.name == frame.name and attempt.fault]


class Trainer(Protocol):
    """Fits and validates the frames of one model kind. The same task must give the same frames."""

    def __call__(self, task: TrainingTask, progress: Progress) -> FitResult: ...


def no_progress(done: int, total: int) -> None:
    """Ignore a report of progress."""
