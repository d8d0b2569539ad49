"""Searches for one output's main model and its fallbacks."""

import numpy as np
from msgspec.structs import replace
from scipy.cluster.hierarchy import fcluster, linkage

from dryframe.engine.training import screening
from dryframe.engine.training.dataset import Dataset
from dryframe.engine.training.frame_parts import rounded, standard_scaling
from dryframe.engine.training.history import Rows
from dryframe.engine.training.static import columns, members
from dryframe.engine.training.static.acceptance import BayesFactors, bayes_factors
from dryframe.engine.training.static.backtest import Backtest, run_backtest
from dryframe.engine.training.static.columns import ColumnCatalogue, Design, Tap
from dryframe.engine.training.static.compaction import compact
from dryframe.engine.training.static.correction import fit_correction, weakened
from dryframe.engine.training.static.effects import signal_effects
from dryframe.engine.training.static.ensemble import fit_ensemble
from dryframe.engine.training.static.export import CorrectedModel, write_networks
from dryframe.engine.training.static.members import EnsembleSpec, Regressor
from dryframe.engine.training.static.regression import Examples
from dryframe.kb.entries import Floats, Mask
from dryframe.kb.schema.forms import duration, microseconds
from dryframe.kb.schema.frame import Normalize

_MIN_SERVICE_SPACING = 24  # periods between lab results in service, however dense they are in training
_MIN_CENTRES, _MIN_CURVATURE = 3, 0.05  # for curved fallbacks: of the main model, and over its mean squared error
_RECOVERY_RESPONSES = 7  # response times for which an upset lingers
_WARM_UP_RESPONSES = 2  # response times that the lags need from a cold start
# The correction keeps even a useless network level with the last result, so a frame that led by far must still lead.
_ERROR_RATIO_SLACK, _ERROR_RATIO_LIMITS = 3.0, (0.9, 1.25)
_MAX_SIGNALS_UNSMOOTHED = 12  # up to which every recent sample can be a column
_TYPICAL_ROWS = 3000
_MAX_FALLBACKS = 10  # that omit one signal, or one small group
_MAX_OUTAGE_FALLBACKS = 2  # that omit signals which were missing together in the history
_FALLBACK_LAG_TAPS = (2, 4)  # kept in the main frame, so that fallbacks can share its filters
_SLOWER_DESIGN_PENALTY = 0.7  # in log evidence, for each step to a slower time unit
_CAP_ERRORS, _CAP_DEVIATIONS = 9.0, 3.0  # the cap is the larger of so many errors in service and deviations of the lab


class ModelSearch:
    """Holds a dataset's candidate columns at its lab results, and fits models to them."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.catalogue, self._seed = dataset, ColumnCatalogue(dataset), dataset.options.seed
        catalogue, history = self.catalogue, dataset.history
        period, units = history.plan.period, catalogue.time_units()
        self._present = catalogue.design([Tap()])
        self._lags = [catalogue.design(columns.lag_taps(unit), full=True) for unit in units]
        self._delays = [catalogue.design(columns.dead_time_taps(unit, period), full=True) for unit in units]
        if len(dataset.signals) <= _MAX_SIGNALS_UNSMOOTHED and units[0] == period:
            self._delays.insert(1, catalogue.design(columns.unsmoothed_taps(period), full=True))
        self._course = catalogue.design([Tap(), *columns.BATCH_SUMMARIES], full=True) if catalogue.batched else None
        # With a short lag beside each reading, a sudden change counts as a new combination.
        self._novelty_columns = catalogue.design([Tap(), Tap(lag=2 * period)]).columns

        self._signal = np.array([column.signal for column in catalogue.columns])
        self._signs = np.zeros(len(self._signal))
        for index, signal in enumerate(history.plan.signals):
            if effect := dataset.options.effects.get(signal.name):
                self._signs[self._signal == index] = 1 if effect == "raises" else -1

        complete = np.flatnonzero(dataset.samples & np.isfinite(history.readings[list(dataset.signals)]).all(axis=0))
        rows = np.union1d(complete[:: len(complete) // _TYPICAL_ROWS + 1], dataset.lab.row)
        table = catalogue.table(rows)
        if self._course:  # how far a summary varies between batches cannot be told from the signal's own spread
            summaries = self._course.columns[np.isin(self._course.tap, 1 + np.arange(len(columns.BATCH_SUMMARIES)))]
            catalogue.standardise(summaries, table, rows.searchsorted(dataset.lab.row))
        self.typical_rows = table[np.isfinite(table).all(axis=1)]
        self._x = table[rows.searchsorted(dataset.lab.row)]
        self._drop_results(np.isnan(self._x.sum(axis=1)), "the start of their batch is not in the history")

    def drop_outliers(self) -> None:
        """Drop mistyped results. The worst would bend any fit, so they go first, and the rest are judged by a fit."""
        values = self.dataset.lab.value
        self._drop_results(screening.outliers(values), "so far from all others that they must be mistyped")
        examples = self.examples()
        errors = examples.y - members.fit_linear(examples, self._lags[-1], self._signs)(examples.x)
        self._drop_results(screening.outliers(errors), "so far from what the readings say that they must be mistyped")

    def output_scaling(self) -> Normalize:
        """Give the scaling of the output, which is that of the lab results."""
        return standard_scaling(self.dataset.lab.value)

    def examples(self) -> Examples:
        """Give the normalised lab results with their columns, and the spacing to expect between results in service."""
        history, lab = self.dataset.history, self.dataset.lab
        mean, std, _ = self.output_scaling().line()
        guessed = max(float(np.median(np.diff(lab.time))), _MIN_SERVICE_SPACING * history.plan.period)
        advice = history.plan.advice
        declared = microseconds(self.dataset.options.lab_every or "0s") or (advice.lab_every if advice else None)
        batches = history.batch_starts(lab.row) if self.catalogue.batched else np.zeros(lab.size, np.int64)
        labels = np.char.add(np.char.add(history.dryer_of(lab.row), " "), history.material_of(lab.row))
        groups = np.unique(labels, return_inverse=True)[1]
        values = (lab.value - mean) / std
        return Examples(self._x, values, lab.time, batches, groups, declared or guessed, bool(declared))

    def fit_main(self) -> tuple[CorrectedModel, dict[str, float], BayesFactors]:
        """Fit the model on all signals. Also returns each member's share, and the evidence that the fit is real."""
        examples = self.examples()
        lags, delays = self._best_design(examples, self._lags), self._best_design(examples, self._delays)
        designs = {"lags": lags, "dead times": delays}
        if self._course:
            designs["batch"] = self._course
        spec = EnsembleSpec(self._present, designs, self._signs, plain=(self._course or self._present).columns)
        ensemble = fit_ensemble(examples, spec, self._seed)
        kept = np.arange(len(self._signal)) < len(self.dataset.signals)
        for_fallbacks = lags.columns[np.isin(lags.tap, _FALLBACK_LAG_TAPS)]
        kept[self._novelty_columns] = kept[self._present.columns] = kept[for_fallbacks] = True
        kept[self.catalogue.range_checks] = True
        # What the correction leaves of the error says how much detail is worth keeping.
        linear_part = ensemble.model._replace(rbf_terms=())
        error = self._with_correction(ensemble.held_out, linear_part, kept).backtest.corrected ** 2
        model, kept = compact(ensemble, self.typical_rows, self._signal, kept, self._signs != 0, error, self._seed)
        factors = bayes_factors(examples, [self._present, *designs.values()])
        main = self._with_correction(ensemble.held_out, model, self.catalogue.with_needs(kept))
        effects = signal_effects(self.catalogue, examples, model, ensemble, self.output_scaling().line()[1])
        return main._replace(curved=self._is_curved(model, kept, error), effects=effects), ensemble.shares, factors

    def fit_fallback(self, main: CorrectedModel, omitted: list[int]) -> CorrectedModel:
        """Fit a model on the main one's columns, without those of the `omitted` signals."""
        kept = np.isin(np.arange(len(self._signal)), main.columns) & ~np.isin(self._signal, omitted)
        present = Design(*(part[kept[self._present.columns]] for part in self._present))
        fed = kept.copy()
        fed[self.catalogue.range_checks] = False
        spec = EnsembleSpec(present, {"past": self._design_of(fed)}, self._signs, present.columns, curved=main.curved)
        ensemble = fit_ensemble(self.examples(), spec, self._seed)
        model = ensemble.model
        if main.curved:
            error = main.backtest.corrected**2
            model, _ = compact(ensemble, self.typical_rows, self._signal, kept, self._signs != 0, error, self._seed)
        return self._with_correction(ensemble.held_out, model, kept)

    def backtest_on(self, model: CorrectedModel, results: Mask) -> Backtest:
        """Score a model on some of the lab results, such as one material's."""
        if results.all():
            return model.backtest
        examples, reported = self.examples().where(results), self.dataset.lab.reported[results]
        examples = examples._replace(x=examples.x[:, model.columns])
        return run_backtest(examples, reported, model.held_out[results], model.correction)

    def fallback_groups(self) -> list[list[int]]:
        """List what each fallback omits: one signal, a group that moves together, or one that has failed together."""
        signals = np.array(list(self.dataset.signals))
        if len(signals) < 2:
            return []
        distances = 1 - np.abs(np.nan_to_num(np.corrcoef(self.typical_rows[:, : len(signals)].T)))
        tree = linkage(np.maximum(distances[np.triu_indices(len(signals), 1)], 1e-9), "complete")
        cuts = [fcluster(tree, count, "maxclust") for count in (_MAX_FALLBACKS, 3, 2)]
        groups = dict.fromkeys(tuple(signals[cut == number].tolist()) for cut in cuts for number in np.unique(cut))
        missing = np.isnan(self.dataset.history.readings[signals][:, self.dataset.samples])
        missing = missing[:, (missing.sum(axis=0) > 1) & ~missing.all(axis=0)]
        if missing.size:
            patterns, counts = np.unique(missing, axis=1, return_counts=True)
            commonest = patterns[:, np.argsort(-counts, kind="stable")[:_MAX_OUTAGE_FALLBACKS]]
            groups |= dict.fromkeys(tuple(signals[pattern].tolist()) for pattern in commonest.T)
        return [list(group) for group in groups if len(group) < len(signals)]

    def _with_correction(self, held_out: Floats, model: Regressor, kept: Mask) -> CorrectedModel:
        """Fit and backtest the lab correction of a model on the `kept` columns, from its `held_out` predictions."""
        used, examples = np.flatnonzero(kept), self.examples()
        examples = examples._replace(x=examples.x[:, used])
        correction = fit_correction(
            examples,
            held_out,
            model.weights[used],
            signal=self._signal[used],
            present=np.isin(used, self._present.columns),
            free=self._signs[used] == 0,
            batch_length=self.catalogue.length if self.catalogue.batched else 0.0,
        )
        backtest = run_backtest(examples, self.dataset.lab.reported, held_out, correction)
        if backtest.corrected > backtest.uncorrected:
            weaker = weakened(correction)
            if (
                retest := run_backtest(examples, self.dataset.lab.reported, held_out, weaker)
            ).corrected < backtest.corrected:
                correction, backtest = weaker, retest
        cap = max(_CAP_ERRORS * backtest.corrected, _CAP_DEVIATIONS) * self.output_scaling().line()[1]
        ratio = np.clip(_ERROR_RATIO_SLACK * backtest.corrected / (backtest.last_lab or 1.0), *_ERROR_RATIO_LIMITS)
        response = self._response_time(model)
        correction = replace(
            correction,
            scores=backtest.calibration,
            cap=max(rounded(cap, 3), 1e-12),
            earning=rounded(ratio, 3),
            recovery=self._duration(_RECOVERY_RESPONSES * response),
            warm_up=self._duration(_WARM_UP_RESPONSES * response) if response else None,
        )
        of_signals = self._novelty_columns[self._signal[self._novelty_columns] >= 0]
        networks, novelty_columns = write_networks(model, used), np.intersect1d(used, of_signals)
        return CorrectedModel(used, networks, correction, held_out, backtest, novelty_columns)

    def _is_curved(self, model: Regressor, kept: Mask, error: float) -> bool:
        """Tell whether a model departs from every linear one by a fair share of its mean squared `error`."""
        if sum(len(term.centres) for term in model.rbf_terms) < _MIN_CENTRES:
            return False
        values = model(self.typical_rows)
        linear = np.column_stack([self.typical_rows[:, kept], np.ones(len(values))])
        return bool(np.var(values - linear @ np.linalg.lstsq(linear, values)[0]) > _MIN_CURVATURE * error)

    def _response_time(self, model: Regressor) -> float:
        """Give the geometric mean of how far the filtered columns look back, by their squared weights, in periods."""
        look_back = np.array([column.look_back() for column in self.catalogue.columns])
        sizes = model.weights**2 * ((look_back > 0) & (look_back < columns.MAX_LOOK_BACK))
        if not sizes.any():
            return 0.0
        return float(np.exp(sizes @ np.log(look_back / self.catalogue.plan.period + 1) / sizes.sum()))

    def _duration(self, periods: float) -> str:
        return duration(self.catalogue.plan.period * max(2, round(periods)))

    def _drop_results(self, dropped: Mask, reason: str) -> None:
        self.dataset.drop_results(dropped, reason)
        self._x = self._x[~dropped]

    def _best_design(self, examples: Examples, designs: list[Design]) -> Design:
        """Choose by the evidence, with a slight leaning to the faster time units, which come first."""
        if len(designs) == 1:
            return designs[0]
        costs = [members.fit_linear(examples, design, self._signs, quick=True).cost for design in designs]
        return designs[int(np.argmin(costs + _SLOWER_DESIGN_PENALTY * np.arange(len(costs))))]

    def _design_of(self, kept: Mask) -> Design:
        """Make a design of any columns, numbering their taps by how far back they look."""
        used = np.flatnonzero(kept)
        look_back = [self.catalogue.columns[index].look_back() for index in used.tolist()]
        octaves = np.round(np.log2(np.add(look_back, self.catalogue.plan.period)))
        tap: Rows = np.unique(octaves, return_inverse=True)[1]
        return Design(used, self._signal[used], tap)
