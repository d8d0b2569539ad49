"""Making frames from data, and judging them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from dryframe.engine.site.base import SiteBase, ignore
from dryframe.engine.site.data import Data, read_data, read_optional_data

if TYPE_CHECKING:
    from dryframe.engine.analysis.evaluation.result import EvaluationResult
    from dryframe.engine.analysis.site_check import SiteCheck
    from dryframe.engine.audit.parallel import Progress
    from dryframe.engine.training.adaptation.job import Adaptation
    from dryframe.engine.training.reports import TrainingReport
    from dryframe.engine.training.survey import Survey


class LearningMethods(SiteBase):
    """The part of `Site` that trains and evaluates frames."""

    def train(
        self,
        dryer: str,
        history: Data,
        lab: Data,
        *,
        reading: Mapping[str, Any] | None = None,
        others: Mapping[str, tuple[Data, Data]] | None = None,
        activate: bool = False,
        reason: str = "",
        progress: Progress = ignore,
        **options: Any,
    ) -> TrainingReport:
        """Train and register frames. Further keywords are the fields of `training.options.TrainingOptions`.

        `others` gives the history and lab results of dryers that are to learn together with this one, by name.
        """
        from dryframe.engine.training.job import train_and_register
        from dryframe.engine.training.options import TrainingOptions
        from dryframe.kb.schema.forms import checked

        self.sync()
        chosen = checked(options, TrainingOptions, "train")
        history, lab = read_data(self.store, dryer, history, lab, reading)
        others = {name: read_data(self.store, name, *data, reading) for name, data in (others or {}).items()}
        return train_and_register(self.life_cycle(), dryer, history, lab, others, chosen, activate, reason, progress)

    def survey(self, dryer: str, history: Data, lab: Data = (), *, reading: Mapping[str, Any] | None = None) -> Survey:
        """Check a history as training would, and return its readings, failures, stops and lab results as arrays."""
        from dryframe.engine.runs.read_back import invalid_periods
        from dryframe.engine.training.survey import survey

        self.sync()
        history, lab = read_data(self.store, dryer, history, lab, reading)
        return survey(self.store.plan(dryer), history, lab, invalid_periods(self.store, dryer))

    def train_recurrent(
        self,
        dryer: str,
        history: Data,
        lab: Data,
        *,
        reading: Mapping[str, Any] | None = None,
        activate: bool = False,
        reason: str = "",
        progress: Callable[[int, int], None] = ignore,
        **options: Any,
    ) -> TrainingReport:
        """Fit recurrent frames to batches, and register the adequate ones. The keywords are `train`'s, and `kind`."""
        from dryframe.engine.training.job import train_and_register
        from dryframe.engine.training.options import RecurrentOptions
        from dryframe.kb.schema.forms import checked

        self.sync()
        chosen = checked(options, RecurrentOptions, "train")
        history, lab = read_data(self.store, dryer, history, lab, reading)
        return train_and_register(self.life_cycle(), dryer, history, lab, {}, chosen, activate, reason, progress)

    def check(
        self, dryer: str, history: Data = None, lab: Data = (), *, reading: Mapping[str, Any] | None = None
    ) -> SiteCheck:
        """List what keeps a dryer from going live, judged on a history or, without one, on the journal."""
        from dryframe.engine.analysis import site_check

        self.sync()
        history, lab = read_optional_data(self.store, dryer, history, lab, reading)
        checked = site_check.check(self.store, dryer, history, lab)
        return replace(checked, findings=self._table(checked.findings, site_check.Finding))

    def evaluate(
        self,
        dryer: str,
        history: Data = None,
        lab: Data = (),
        *,
        reading: Mapping[str, Any] | None = None,
        progress: Progress = ignore,
        **request: Any,
    ) -> EvaluationResult:
        """Judge frames on a history or, without one, on the journal. Keywords are as in `EvaluationRequest`."""
        from dryframe.engine.analysis.evaluation.evaluate import EvaluationRequest, evaluate

        self.sync()
        history, lab = read_optional_data(self.store, dryer, history, lab, reading)
        return evaluate(self.store, dryer, history, lab, EvaluationRequest(**request), self.by, progress)

    def adapt(
        self,
        dryer: str,
        earlier: Data = (),
        lab: Data = (),
        *,
        reading: Mapping[str, Any] | None = None,
        progress: Progress = ignore,
        **request: Any,
    ) -> Adaptation:
        """Retrain from the live journal and any `earlier` history, into shadow. Keywords: `AdaptationRequest`."""
        from dryframe.engine.training.adaptation.job import AdaptationRequest, adapt

        self.sync()
        earlier, lab = read_data(self.store, dryer, earlier, lab, reading)
        return adapt(self.life_cycle(), dryer, earlier, lab, AdaptationRequest(**request), progress)

    def shadow_score(self, dryer: str) -> EvaluationResult | None:
        """Score the dryer's frames in shadow against the lab. Returns None until their first live sample."""
        from dryframe.engine.analysis.evaluation import shadow_score

        return shadow_score.score(self.store, dryer)
