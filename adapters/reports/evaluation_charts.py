"""The charts of an evaluation: trend, parity, residuals and input importance."""

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from dryframe.adapters.reports import chart, evaluation_tables
from dryframe.adapters.reports.axes import Axis, without_idle_time
from dryframe.engine.analysis.evaluation.judgement import Judgement
from dryframe.engine.analysis.evaluation.result import EvaluationResult, ScoredOutput
from dryframe.engine.analysis.evaluation.series import Series
from dryframe.kb.entries import Floats, Times
from dryframe.kb.records import UNCERTAIN

_BAR_HEIGHT = 26  # px


def charts_by_output(findings: EvaluationResult) -> list[dict[str, Markup]]:
    """Draw each output's charts, by caption, in the order of the evaluation's outputs."""
    outputs = zip(findings.evaluation.outputs, findings.curves, strict=True)
    return [_charts(judgement, curves, findings.timezone) for judgement, curves in outputs]


def residuals_chart(judgement: Judgement, curves: ScoredOutput, zone: str) -> Markup:
    """Draw the error at each lab result over time."""
    paired = curves.paired
    layers = [
        chart.LimitLine("", 0, tone="muted"),
        *_by_quality(curves, paired.time, paired.estimates.value - paired.lab),
    ]
    title = _with_unit("estimate − lab", judgement)
    return chart.draw(f"Error of {judgement.output} over time", layers, _time_axis(curves, zone), Axis(title))


def _charts(judgement: Judgement, curves: ScoredOutput, zone: str) -> dict[str, Markup]:
    paired, name, title = curves.paired, judgement.output, evaluation_tables.title(judgement)
    charts = {
        "Estimate and lab over time": chart.draw(
            f"Trend of {name}", _trend_layers(curves), _time_axis(curves, zone), Axis(title)
        )
    }
    if judgement.estimate:
        ends = [paired.lab.min(), paired.lab.max()]
        layers = [
            chart.Line("estimate equals lab", ends, ends, "dashed", tone="muted"),
            *_by_quality(curves, paired.lab, paired.estimates.value),
        ]
        y_axis = Axis(_with_unit("estimate", judgement))
        charts["Estimate against lab"] = chart.draw(
            f"Estimate of {name} against lab", layers, Axis(f"lab: {title}"), y_axis
        )
        charts["Error over time"] = residuals_chart(judgement, curves, zone)
    if importance := judgement.importance:
        sizes = list(importance.values())
        charts["Which signals matter"] = chart.draw(
            f"Which signals matter for {name}",
            [chart.Bars("importance", list(importance), sizes)],
            Axis(_with_unit("moves the estimate by", judgement), ends=(0, 1.05 * max(sizes))),
            Axis(),
            height=_BAR_HEIGHT * len(sizes),
        )
    return charts


def _time_axis(curves: ScoredOutput, zone: str) -> Axis:
    return without_idle_time(curves.series.time, curves.gap, zone)


def _with_unit(words: str, judgement: Judgement) -> str:
    return f"{words} ({judgement.symbol})" if judgement.symbol else words


def _trend_layers(curves: ScoredOutput) -> list[chart.ChartLayer]:
    time, value, low, high = _thinned(curves.series, curves.gap)
    layers: list[chart.ChartLayer] = [chart.Band("90 % interval", time, low, high)]
    if curves.journalled:
        old_time, old_value, _, _ = _thinned(curves.journalled, curves.gap)
        layers.append(chart.Line("published", old_time, old_value, "dotted", tone="muted"))
    layers.append(chart.Line("estimate", time, value))
    return [*layers, chart.Scatter("lab result", curves.paired.time, curves.paired.lab, "diamond", tone="measured")]


def _thinned(series: Series, gap: int) -> tuple[Times, Floats, Floats, Floats]:
    """The time, value, low and high to draw, with NaN where the line breaks for a gap or a new batch."""
    rows = chart.peak_rows(series.value)
    segment = series.batch + np.cumsum(np.diff(series.time, prepend=series.time[:1]) > gap)
    breaks = np.flatnonzero(np.diff(segment[rows])) + 1
    time = series.time[rows]
    value, low, high = (np.insert(column[rows], breaks, np.nan) for column in (series.value, series.low, series.high))
    return np.insert(time, breaks, time[breaks]), value, low, high


def _by_quality(curves: ScoredOutput, x: ArrayLike, y: Floats) -> list[chart.ChartLayer]:
    uncertain = curves.paired.estimates.quality == UNCERTAIN
    notes = [
        f"lab {lab:.4g}, estimate {estimate:.4g}"
        for lab, estimate in zip(curves.paired.lab, curves.paired.estimates.value, strict=True)
    ]
    return [
        chart.Scatter("good", x, np.where(uncertain, np.nan, y), notes=notes),
        chart.Scatter("uncertain", x, np.where(uncertain, y, np.nan), "triangle", notes, tone="uncertain"),
    ]
