"""The charts of a training's diagnosis: held-out estimates against the lab, and the signals' importance."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from dryframe.adapters.console.rendering import amount
from dryframe.adapters.reports import chart
from dryframe.adapters.reports.axes import Axis, without_idle_time
from dryframe.engine.training.diagnosis import Diagnosis

_CLOSE_UP = 60  # lab results
_GAP_SPACINGS = 6  # of the usual time between lab results, over which the line breaks
_BAR_HEIGHT = 30  # px
_PRODUCT_STYLES: tuple[tuple[chart.Shape, chart.Tone], ...] = (
    ("dot", "normal"),
    ("triangle", "chosen"),
    ("square", "muted"),
    ("cross", "measured"),
)


def validation_charts(diagnosis: Diagnosis, left_out: Sequence[tuple[int, int]]) -> dict[str, Markup]:
    """Draw the held-out estimates over time and against the lab, by caption. Of many, the last get a close-up."""
    count = len(diagnosis.held_out.time)
    if not count:
        return {}
    charts = {"Estimate and lab over time": _trend(diagnosis, slice(None), left_out)}
    if count > 2 * _CLOSE_UP:
        charts[f"The last {_CLOSE_UP} lab results, close up"] = _trend(diagnosis, slice(-_CLOSE_UP, None), left_out)
    return charts | {"Estimate against lab": _scatter(diagnosis)}


def importance_chart(diagnosis: Diagnosis) -> Markup:
    """Draw how much each signal moves the estimate."""
    names, sizes = zip(*((effect.signal, effect.importance) for effect in diagnosis.effects), strict=True)
    axis = Axis(_with_unit("moves the estimate by", diagnosis.symbol), ends=(0, 1.05 * max(sizes) or 1))
    description = f"How much each signal moves the estimate of {diagnosis.output}"
    return chart.draw(description, [chart.Bars("", names, sizes)], axis, Axis(), height=_BAR_HEIGHT * len(names))


def _trend(diagnosis: Diagnosis, rows: slice, left_out: Sequence[tuple[int, int]]) -> Markup:
    held = diagnosis.held_out
    time, lab, estimate, batch = (np.array(column[rows]) for column in (held.time, held.lab, held.estimate, held.batch))
    steps = np.diff(time)
    gap = _GAP_SPACINGS * int(np.median(steps)) if len(steps) else 0
    breaks = 1 + np.flatnonzero((steps > gap) | (np.diff(batch) != 0))
    starts, ends = np.array(left_out, np.int64).reshape(-1, 2).T
    layers = [
        chart.Shading("left out", starts, ends, tone="muted"),
        chart.Scatter("lab result", time, lab, "diamond", _notes(diagnosis, rows), tone="measured"),
        chart.Line(
            "estimate", np.insert(time, breaks, time[breaks]), np.insert(estimate, breaks, np.nan), tone="chosen"
        ),
    ]
    y_axis = Axis(_with_unit(diagnosis.output, diagnosis.unit_words))
    x_axis = without_idle_time(time, gap, diagnosis.timezone)
    return chart.draw(f"Estimate of {diagnosis.output} and lab over time", layers, x_axis, y_axis)


def _scatter(diagnosis: Diagnosis) -> Markup:
    held, notes = diagnosis.held_out, _notes(diagnosis, slice(None))
    low, high = min(*held.lab, *held.estimate), max(*held.lab, *held.estimate)
    ends = low - 0.05 * (high - low), high + 0.05 * (high - low)
    layers: list[chart.ChartLayer] = [chart.Line("estimate equals lab", ends, ends, "dashed", tone="muted")]
    products = sorted(set(held.material))
    if 1 < len(products) <= len(_PRODUCT_STYLES):
        for product, (shape, tone) in zip(products, _PRODUCT_STYLES, strict=False):
            estimates = np.where(np.array(held.material) == product, held.estimate, np.nan)
            layers.append(chart.Scatter(product, held.lab, estimates, shape, notes, tone=tone))
    else:
        layers.append(chart.Scatter("lab result", held.lab, held.estimate, notes=notes))
    x_axis, y_axis = (Axis(_with_unit(words, diagnosis.unit_words), ends) for words in ("lab", "estimate"))
    return chart.draw(f"Estimate of {diagnosis.output} against lab", layers, x_axis, y_axis)


def _notes(diagnosis: Diagnosis, rows: slice) -> list[str]:
    pairs = zip(diagnosis.held_out.lab[rows], diagnosis.held_out.estimate[rows], strict=True)
    symbol, error = diagnosis.symbol, diagnosis.error
    return [f"lab {amount(lab, symbol, error)}, estimate {amount(value, symbol, error)}" for lab, value in pairs]


def _with_unit(words: str, unit: str) -> str:
    return f"{words}, {unit}" if unit else words
