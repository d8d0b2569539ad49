"""The chart of an output's trend, in which a click on any point leads to that estimate's trace."""

from datetime import datetime
from typing import TypedDict

import numpy as np
from markupsafe import Markup

from dryframe.adapters.console.plain_words import frame_names, plain
from dryframe.adapters.console.rendering import stated, url
from dryframe.adapters.reports import chart
from dryframe.adapters.reports.axes import Axis
from dryframe.adapters.reports.wording import output_title
from dryframe.engine.analysis.trend import OutputTrend
from dryframe.engine.times import moment
from dryframe.kb.entries import Mask, Times
from dryframe.kb.records import BAD, UNCERTAIN

_MOST_HOTSPOTS = 400
_MOST_NAMED = 4  # changes of frame whose names are written on the chart
_LONGEST_NOTE = 120  # characters


class _Annotations(TypedDict):
    notes: list[str]
    links: list[str]


def trend_chart(trend: OutputTrend, height: int) -> Markup:
    """Draw the estimates with their interval and quality, the lab results, the limits and each change of frame."""
    points = trend.points
    breaks = np.flatnonzero(trend.broken & (points.quality != BAD))
    time = np.insert(points.time, breaks, points.time[breaks])
    value, low, high = (np.insert(column, breaks, np.nan) for column in (points.value, points.low, points.high))
    clickable = chart.peak_rows(points.value, _MOST_HOTSPOTS)
    lab_notes = [
        f"lab {stated(result, trend.output.symbol, 6)}, sampled {_clock(trend, sampled):%Y-%m-%d %H:%M:%S}"
        for sampled, result in zip(trend.lab_times.tolist(), trend.lab_values.tolist(), strict=True)
    ]
    layers = [
        chart.Band("90 % interval", time, low, high),
        *_limits(trend),
        chart.Line("estimate", time, value),
        chart.Hotspots("", points.time[clickable], **_annotations(trend, clickable, trend.reasons)),
        *_quality_marks(trend),
        _frame_changes(trend),
        chart.Scatter("lab", trend.lab_times, trend.lab_values, "diamond", lab_notes, tone="measured"),
    ]
    return chart.draw(
        f"Trend of {trend.output.name}",
        layers,
        Axis(ends=(trend.start, max(trend.end, trend.start + 10**6)), timezone=trend.timezone),
        Axis(output_title(trend.output)),
        height=height,
        message="" if trend.estimates else "No estimates in this period",
    )


def _limits(trend: OutputTrend) -> list[chart.LimitLine]:
    """They are named in the legend, where close ones cannot collide."""
    styles: dict[str, tuple[chart.Stroke, chart.Tone]] = {
        "min": ("dashed", "measured"),
        "target": ("dotted", "muted"),
        "max": ("dashed", "measured"),
    }
    return [
        chart.LimitLine(f"{name} {stated(level, trend.output.symbol)}", level, stroke, tone=tone)
        for name, (stroke, tone) in styles.items()
        if trend.limit and (level := getattr(trend.limit, name)) is not None
    ]


def _quality_marks(trend: OutputTrend) -> list[chart.ChartLayer]:
    points, bad = trend.points, trend.points.quality == BAD
    idle = bad & trend.idle

    def on_the_edge(name: str, where: Mask, shape: chart.Shape, tone: chart.Tone) -> chart.Marks:
        annotations = _annotations(trend, np.flatnonzero(where), trend.reasons)
        return chart.Marks(name, points.time[where], shape, "bottom", tone=tone, **annotations)

    rows = np.flatnonzero(points.quality == UNCERTAIN)
    annotations = _annotations(trend, rows, trend.reasons)
    return [
        on_the_edge("not running", idle, "square", "muted"),
        chart.Scatter("uncertain", points.time[rows], points.value[rows], "triangle", tone="uncertain", **annotations),
        on_the_edge("no value", bad & ~idle, "cross", "bad"),
    ]


def _frame_changes(trend: OutputTrend) -> chart.Marks:
    rows = np.flatnonzero(trend.points.switched)
    names = [f"to {frame_names(trend.frames[key])}" for key in trend.points.id[rows].tolist()]
    labels, annotations = names if len(names) <= _MOST_NAMED else [], _annotations(trend, rows, trend.frames)
    return chart.Marks(
        "change of frame", trend.points.time[rows], "pointer", "top", labels, tone="muted", **annotations
    )


def _annotations(trend: OutputTrend, rows: Times, remarks: dict[int, str]) -> _Annotations:
    """The `notes` and `links` of some points. `remarks` are by estimate id."""
    ids, times, values = (column[rows].tolist() for column in (trend.points.id, trend.points.time, trend.points.value))
    notes = []
    for key, time, value in zip(ids, times, values, strict=True):
        reading = "no value" if np.isnan(value) else stated(value, trend.output.symbol)
        remark = f": {plain(remarks[key])[:_LONGEST_NOTE]}" if remarks.get(key) else ""
        notes.append(f"{reading} at {_clock(trend, time):%Y-%m-%d %H:%M:%S}{remark}")
    traces = url("/estimates/")
    return {"notes": notes, "links": [f"{traces}{key}" for key in ids]}


def _clock(trend: OutputTrend, time: int) -> datetime:
    return moment(time, trend.timezone)
