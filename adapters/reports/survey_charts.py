"""The trends of a surveyed history: a timeline, the lab results and every signal, on one time axis."""

import dataclasses
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from dryframe.adapters.reports import chart
from dryframe.adapters.reports.axes import Axis, Scale, without_idle_time
from dryframe.adapters.reports.wording import output_title, share
from dryframe.engine.training.screening import reading_stats
from dryframe.engine.training.survey import Periods, Survey
from dryframe.kb.entries import Floats, Mask, Times
from dryframe.kb.plan.stored import Plan, VariablePlan

_MARGIN = 46  # px left of every chart
_LAB_HEIGHT, _SIGNAL_HEIGHT = 150, 84  # px
_MAX_PRODUCT_LANES = 6  # more products share one lane
_MAX_FITTED = 50_000  # readings, to which an axis is fitted
_MAX_LABELLED = 300  # periods of a lane


class SurveyCharts(NamedTuple):
    """The charts of one period."""

    ruler: Markup  # the time axis, with the key to the shading
    charts: list[Markup]
    knots: list[tuple[float, float]]  # a share of the width and its time in ms; the axis is straight between two


def survey_charts(survey: Survey, plan: Plan, start: int, end: int, left_out: Periods, columns: int) -> SurveyCharts:
    """Draw the period from `start` to `end`, in µs. Dense readings are drawn as their extremes in so many `columns`."""
    view = _View(survey, plan, start, end, left_out, columns)
    charts = [view.timeline()]
    charts += [view.lab(len(plan.signals) + number) for number in range(len(plan.outputs))]
    charts += [view.lab(number) if signal.lab else view.signal(number) for number, signal in enumerate(plan.signals)]
    shares, times = view.knots
    knots = list(zip(shares.round(6).tolist(), (times / 1000).tolist(), strict=True))
    return SurveyCharts(view.ruler(), [drawn for drawn in charts if drawn], knots)


class _View:
    """One period of a survey, with what all of its charts share."""

    def __init__(self, survey: Survey, plan: Plan, start: int, end: int, left_out: Periods, columns: int) -> None:
        self._survey, self._plan, self._rows = survey, plan, survey.rows(start, end)
        self._time = survey.time[self._rows]
        axis = without_idle_time(self._time, plan.gap, plan.timezone)
        self._axis = dataclasses.replace(axis, title="", ends=(start, end), labelled=False)
        self._start, self._end, self.knots = start, end, Scale(self._axis, np.empty(0)).knots()
        self._states = [
            chart.Lane("stopped", *self._periods(survey.stopped[self._rows]), "muted"),
            chart.Lane("no readings", *survey.gaps(self._rows, plan.gap, plan.period), "uncertain"),
            chart.Lane("marked invalid", *self._periods(survey.invalid[self._rows]), "bad"),
            chart.Lane("left out", *left_out, "chosen"),
        ]
        self._learnt = survey.active[self._rows].copy()
        for first, last in zip(*(self._time.searchsorted(times) for times in left_out), strict=True):
            self._learnt[first:last] = False
        edges = self._time.searchsorted(np.interp(np.arange(columns) / columns, *self.knots))
        self._dense = len(self._time) > 2 * columns
        self._firsts = np.unique(edges[edges < len(self._time)]) if self._dense else np.arange(len(self._time))
        # A line breaks at a gap that is wider than a column.
        steps = self._time[self._firsts[1:]] - self._time[self._firsts[1:] - 1]
        self._breaks = 1 + np.flatnonzero(
            steps > max(plan.gap, (end - start) / columns * self._dense * (not axis.cuts))
        )

    def ruler(self) -> Markup:
        """Draw the time axis alone."""
        layers = [chart.Shading(lane.name, lane.starts, lane.ends, tone=lane.tone) for lane in self._states]
        title = f"Time in {self._plan.timezone}" + (", idle time cut out" if self._axis.cuts else "")
        axis = dataclasses.replace(self._axis, labelled=True)
        return chart.draw("Time", layers, axis, Axis(title), height=12, margin=_MARGIN)

    def timeline(self) -> Markup:
        """Draw the products and the batches. Nothing, if there is but one product and no batch."""
        survey, lanes = self._survey, []
        starts, ends = survey.batch_periods(self._plan.period)
        seen = (ends > self._start) & (starts < self._end)
        products = np.unique(survey.materials)

        def lane(name: str, own: Mask, labels: np.ndarray | None = None) -> chart.Lane:
            words = labels[own].tolist() if labels is not None and own.sum() <= _MAX_LABELLED else []
            return chart.Lane(name, starts[own], ends[own], "muted", words)

        if len(products) > _MAX_PRODUCT_LANES:
            lanes.append(lane("product", seen, survey.materials))
        elif len(products) > 1:
            lanes += [lane(product, seen & (survey.materials == product)) for product in products.tolist()]
        if (named := survey.batches != "").any():
            lanes.append(lane("batch", seen & named, survey.batches))
        if not lanes:
            return Markup()
        title = " and ".join(word for word, has in (("products", len(products) > 1), ("batches", named.any())) if has)
        layer = chart.Timeline("", lanes)
        return self._draw(title.capitalize(), [layer], None, layer.height)

    def lab(self, place: int) -> Markup:
        """Draw the lab results of the variable at a `place` among the plan's."""
        variable, (time, values) = self._plan.variables[place], self._survey.lab(place)
        seen, (low, high) = (time >= self._start) & (time <= self._end), variable.limits
        possible = (values >= low) & (values <= high)
        shown = seen & possible
        layers = [
            *self._shading(),
            chart.Scatter("lab result", time[shown], values[shown], "diamond", tone="measured"),
            chart.Marks("impossible result", time[seen & ~possible], "cross", tone="bad"),
        ]
        height = _LAB_HEIGHT if place >= len(self._plan.signals) else _SIGNAL_HEIGHT
        return self._draw(output_title(variable), layers, None, height, "" if seen.any() else "No lab result")

    def signal(self, place: int) -> Markup:
        """Draw one signal. Its axis fits the range that training would learn, so stops and rare upsets run off it."""
        values, failed = self._survey.readings[place, self._rows], self._survey.failed[place, self._rows]
        unusable = np.isnan(values)
        layers = self._shading()
        if self._dense:
            low, high = (self._broken(extreme.reduceat(values, self._firsts)) for extreme in (np.fmin, np.fmax))
            layers.append(chart.Band("", self._drawn_times(), low, high, solid=True))
        else:
            layers.append(chart.Line("", self._drawn_times(), self._broken(values)))
        faults: list[tuple[str, Mask, chart.Tone]] = [
            ("missing", unusable & ~failed, "uncertain"),
            ("failed the sensor checks", failed, "bad"),
        ]
        for words, marked, tone in faults:
            if count := int(np.count_nonzero(marked)):
                name = f"{share(count, len(marked))} {words}"
                layers.append(chart.Shading(name, *self._periods(marked), strip=True, tone=tone))
        variable: VariablePlan = self._plan.signals[place]
        message = "No usable reading" if unusable.all() else ""
        return self._draw(output_title(variable), layers, self._range(values, ~unusable), _SIGNAL_HEIGHT, message)

    def _range(self, values: np.ndarray, usable: Mask) -> tuple[float, float] | None:
        fitted = values[usable & self._learnt]
        if not len(fitted):
            return None
        low, high = reading_stats(fitted[:: len(fitted) // _MAX_FITTED + 1].astype(float)).range
        return (low - 0.15 * (high - low), high + 0.1 * (high - low)) if low < high else None

    def _drawn_times(self) -> Times:
        time = self._time[self._firsts]
        return np.insert(time, self._breaks, time[self._breaks])

    def _broken(self, values: np.ndarray) -> Floats:
        return np.insert(values.astype(float), self._breaks, np.nan)

    def _periods(self, marked: Mask) -> Periods:
        return self._survey.periods(marked, self._rows, self._plan.period)

    def _shading(self) -> list[chart.ChartLayer]:
        return [chart.Shading("", lane.starts, lane.ends, tone=lane.tone) for lane in self._states]

    def _draw(
        self,
        title: str,
        layers: list[chart.ChartLayer],
        ends: tuple[float, float] | None,
        height: int,
        message: str = "",
    ) -> Markup:
        return chart.draw(title, layers, self._axis, Axis(title, ends), height=height, message=message, margin=_MARGIN)
