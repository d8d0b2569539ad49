"""Charts as inline SVG, for the console and for report files: `draw` puts layers on two axes.

A chart needs no script, and prints as it looks. It fills the width that it is given while its text keeps its size,
because x is written in percent and y in pixels. The colours are in the console's chart.css and follow ISA-101: greys
when normal, amber and red only for trouble, and never a colour without a shape and a name in the legend.
"""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from html import escape
from typing import Literal, NamedTuple

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from dryframe.adapters.reports.axes import Axis, AxisTick, Scale
from dryframe.kb.entries import Floats, Mask, Times

Tone = Literal["normal", "measured", "muted", "chosen", "uncertain", "bad"]
Stroke = Literal["solid", "dashed", "dotted"]
Shape = Literal["dot", "diamond", "triangle", "pointer", "square", "cross"]

MAX_POINTS = 4000  # of a line; see `peak_rows`
_WIDTH = 1000  # of the coordinates in which paths are written, before they are stretched
_CHARACTER = 7.2  # px, about, for leaving room for labels
_LANE = 17  # px
_TIMELINE_ROW = 30  # px
_MANY = 60  # points of a layer, from which they are drawn small
_LONGEST_LABEL = 26  # characters
_SHAPES: dict[Shape, str] = {
    "dot": "M-3,0a3,3 0 1 0 6,0a3,3 0 1 0-6,0",
    "diamond": "M0-5l5,5-5,5-5-5z",
    "triangle": "M0-5l5,9h-10z",
    "pointer": "M0,5l5-9h-10z",
    "square": "M-3-3h6v6h-6z",
    "cross": "M-5-3l2-2 3,3 3-3 2,2-3,3 3,3-2,2-3-3-3,3-2-2 3-3z",
}


class _Area(NamedTuple):
    """The plotting area."""

    x: Scale
    y: Scale
    height: int

    def percent(self, x: ArrayLike) -> Floats:
        return 100 * self.x.share(x)

    def pixels(self, y: ArrayLike) -> Floats:
        return self.height * (1 - self.y.share(y))

    def vertices(self, x: ArrayLike, y: ArrayLike) -> list[str]:
        pairs = zip((_WIDTH * self.x.share(x)).tolist(), self.pixels(y).tolist(), strict=True)
        return [f"{across:.1f},{down:.1f}" for across, down in pairs]

    def stretched(self, path: str, classes: str) -> str:
        box = f'viewBox="0 0 {_WIDTH} {self.height}" height="{self.height}" preserveAspectRatio="none"'
        return f'<svg {box}><path class="{classes}" d="{path}"/></svg>'


@dataclass(frozen=True)
class ChartLayer:
    """Something drawn on a chart. One that has a `name` and anything to show appears in the legend."""

    name: str
    _: KW_ONLY
    tone: Tone = "normal"

    def _extent(self) -> tuple[ArrayLike, ArrayLike]:
        """The x and the y that the axes must cover."""
        return (), ()

    def _svg(self, area: _Area) -> str:
        """The layer's elements, or "" if it has nothing to show."""
        raise NotImplementedError

    def _key(self) -> str:
        """Its sign in the legend, centred on the origin."""
        return f'<path class="solid-fill {self.tone}" d="M-9-4h18v8h-18z"/>'


@dataclass(frozen=True)
class Line(ChartLayer):
    """A line that breaks where `y` is NaN. A point without a neighbour is drawn as a dot."""

    x: ArrayLike
    y: ArrayLike
    stroke: Stroke = "solid"

    def _extent(self) -> tuple[ArrayLike, ArrayLike]:
        return self.x, self.y

    def _svg(self, area: _Area) -> str:
        vertices, runs = area.vertices(self.x, self.y), true_runs(np.isfinite(self.y))
        lines = "".join(f"M{' '.join(vertices[run])}" for run in runs if run.stop - run.start > 1)
        dots = "".join(f"M{vertices[run.start]}h.01" for run in runs if run.stop - run.start == 1)
        paths = ((lines, self.stroke), (dots, "isolated"))
        return "".join(area.stretched(path, f"line {self.tone} {style}") for path, style in paths if path)

    def _key(self) -> str:
        return f'<path class="line {self.tone} {self.stroke}" d="M-10,0h20"/>'


@dataclass(frozen=True)
class Band(ChartLayer):
    """The area between `low` and `high`, left empty where either is NaN. It is pale unless it is `solid`."""

    x: ArrayLike
    low: ArrayLike
    high: ArrayLike
    solid: bool = False

    def _extent(self) -> tuple[ArrayLike, ArrayLike]:
        return self.x, np.append(self.low, self.high)

    def _svg(self, area: _Area) -> str:
        lows, highs = area.vertices(self.x, self.low), area.vertices(self.x, self.high)
        runs = true_runs(np.isfinite(self.low) & np.isfinite(self.high))
        path = "".join(f"M{' '.join(lows[run] + highs[run][::-1])}Z" for run in runs)
        return area.stretched(path, self._classes()) if path else ""

    def _key(self) -> str:
        return f'<path class="{self._classes()}" d="{"M-9,0h18" if self.solid else "M-9-5h18v10h-18z"}"/>'

    def _classes(self) -> str:
        return f"{'envelope' if self.solid else 'band'} {self.tone}"


@dataclass(frozen=True)
class LimitLine(ChartLayer):
    """A horizontal line across the chart, such as a limit or a target. Put its value in its name."""

    y: float
    stroke: Stroke = "dashed"

    def _extent(self) -> tuple[ArrayLike, ArrayLike]:
        return (), [self.y]

    def _svg(self, area: _Area) -> str:
        return area.stretched(f"M0,{area.pixels(self.y):.1f}H{_WIDTH}", f"line thin {self.tone} {self.stroke}")

    def _key(self) -> str:
        return f'<path class="line thin {self.tone} {self.stroke}" d="M-10,0h20"/>'


@dataclass(frozen=True)
class Scatter(ChartLayer):
    """A marker for each point. `notes` show under the pointer, and `links` lead from a click; each has one a point."""

    x: ArrayLike
    y: ArrayLike
    shape: Shape = "dot"
    notes: Sequence[str] = ()
    links: Sequence[str] = ()

    def _extent(self) -> tuple[ArrayLike, ArrayLike]:
        return self.x, self.y

    def _svg(self, area: _Area) -> str:
        return _markers(area.percent(self.x), area.pixels(self.y), self)

    def _key(self) -> str:
        return f'<path class="solid-fill {self.tone}" d="{_SHAPES[self.shape]}"/>'


@dataclass(frozen=True)
class Marks(ChartLayer):
    """Events that have a time but no value, along an edge of the chart. `labels` are written beside them."""

    x: ArrayLike
    shape: Shape = "pointer"
    edge: Literal["top", "bottom"] = "top"
    labels: Sequence[str] = ()
    notes: Sequence[str] = ()
    links: Sequence[str] = ()

    def _extent(self) -> tuple[ArrayLike, ArrayLike]:
        return self.x, ()

    def _svg(self, area: _Area) -> str:
        across = area.percent(self.x)
        down, inward = (8, 15) if self.edge == "top" else (area.height - 8, -15)
        parts = [_markers(across, np.full(len(across), down), self)]
        for number, (x, label) in enumerate(zip(across.tolist(), self.labels, strict=False)):
            side = 'dx="-8" text-anchor="end"' if x > 50 else 'dx="8"'  # toward the middle
            place = f'x="{x:.2f}%" y="{down + 4 + inward * number}"'
            parts.append(f'<text class="label" {place} {side}>{escape(_shortened(label, 40))}</text>')
        return "".join(parts)

    def _key(self) -> str:
        return f'<path class="solid-fill {self.tone}" d="{_SHAPES[self.shape]}"/>'


@dataclass(frozen=True)
class Bars(ChartLayer):
    """Horizontal bars from zero, the first at the top. Their `labels` take the place of the y axis."""

    labels: Sequence[str]
    sizes: ArrayLike

    def _extent(self) -> tuple[ArrayLike, ArrayLike]:
        return np.append(self.sizes, 0), ()

    def _svg(self, area: _Area) -> str:
        parts, zero, pitch = [], float(area.percent(0)), area.height / max(len(self.labels), 1)
        for row, (label, size) in enumerate(zip(self.labels, np.asarray(self.sizes, float).tolist(), strict=True)):
            end = float(area.percent(size))
            box = f'x="{min(zero, end):.2f}%" width="{abs(end - zero):.2f}%" y="{pitch * (row + 0.2):.1f}"'
            title = f"<title>{escape(label)}: {size:.3g}</title>"
            parts.append(f'<rect class="bar solid-fill {self.tone}" {box} height="{0.6 * pitch:.1f}">{title}</rect>')
            parts.append(_left_label(_shortened(label), pitch * (row + 0.5)))
        return "".join(parts)


@dataclass(frozen=True)
class Hotspots(ChartLayer):
    """Unseen columns, each around one of the rising `x`, that show a note under the pointer and lead from a click.

    List it before any markers, so that their own notes and links lie on top.
    """

    x: ArrayLike
    notes: Sequence[str] = ()
    links: Sequence[str] = ()

    def _svg(self, area: _Area) -> str:
        across, reach = area.percent(self.x), 2.0  # percent: a column does not reach far into a gap
        middles = (across[1:] + across[:-1]) / 2
        lefts = np.maximum(np.append(0, middles), across - reach).tolist()
        rights = np.minimum(np.append(middles, 100), across + reach).tolist()
        columns = []
        for row, (left, right) in enumerate(zip(lefts, rights, strict=True)):
            if right > left:
                box = f'x="{left:.2f}%" width="{right - left:.2f}%" height="{area.height}"'
                columns.append(_annotated(f"<rect {box}/>", row, self))
        return f'<g class="hotspots">{"".join(columns)}</g>' if columns else ""


@dataclass(frozen=True)
class Shading(ChartLayer):
    """Periods from each of `starts` to its end: pale over the chart's whole height, or as a `strip` along its foot.

    Even the shortest is visible.
    """

    starts: ArrayLike
    ends: ArrayLike
    strip: bool = False

    def _svg(self, area: _Area) -> str:
        top = area.height - 4 if self.strip else 0
        path = _boxes(area, self.starts, self.ends, top, area.height)
        return area.stretched(path, self._classes()) if path else ""

    def _key(self) -> str:
        return f'<path class="{self._classes()}" d="{"M-9,2h18v3h-18z" if self.strip else "M-9-5h18v10h-18z"}"/>'

    def _classes(self) -> str:
        return f"{'envelope' if self.strip else 'band shading'} {self.tone}"


class Lane(NamedTuple):
    """A named strip under a chart, which shows when a state held: from each of `starts` to its end."""

    name: str
    starts: ArrayLike
    ends: ArrayLike
    tone: Tone
    labels: Sequence[str] = ()  # in a `Timeline`, one for each period


@dataclass(frozen=True)
class Timeline(ChartLayer):
    """Lanes that fill a chart of `height`, each under its name. A period's label is written on it where that fits."""

    lanes: Sequence[Lane]

    @property
    def height(self) -> int:
        """The height that its chart needs, in pixels."""
        return _TIMELINE_ROW * len(self.lanes) + 5

    def _svg(self, area: _Area) -> str:
        parts = []
        for number, lane in enumerate(self.lanes):
            top = _TIMELINE_ROW * number + 17
            parts.append(f'<text class="label" x="4" y="{top - 3}">{escape(lane.name)}</text>')
            if not lane.labels:
                boxes = _boxes(area, lane.starts, lane.ends, top + 2, top + 11)
                parts.append(area.stretched(boxes, f"envelope {lane.tone}"))
            lefts, rights = (area.percent(times).clip(0, 100).tolist() for times in (lane.starts, lane.ends))
            for left, right, label in zip(lefts, rights, lane.labels, strict=False):
                box = f'x="{left:.2f}%" width="{max(right - left, 0.1):.2f}%" y="{top}" height="14"'
                words = f'<text x="3" y="11">{escape(label)}</text>' if right - left > 1.2 * len(label) else ""
                bar = f'<title>{escape(label)}</title><rect class="{lane.tone}" width="100%" height="14"/>'
                parts.append(f'<svg class="period" {box}>{bar}{words}</svg>')
        return "".join(parts)


def draw(
    description: str,
    layers: Sequence[ChartLayer],
    x: Axis,
    y: Axis,
    *,
    height: int = 280,
    lanes: Sequence[Lane] = (),
    message: str = "",
    margin: int | None = None,
) -> Markup:
    """Return a chart as HTML, with the later layers on top. All the text that it is given stays text.

    `description` names the chart for those who cannot see it, who are also told the range of each named layer.
    `height` is that of the plotting area, in pixels. `message` is written across it, such as why it is empty.
    Charts under one another line up if they are given one `margin`, the pixels left of the plotting area.
    """
    xs, ys = (np.concatenate([[], *(np.ravel(layer._extent()[side]) for layer in layers)]) for side in (0, 1))
    area = _Area(Scale(x, xs), Scale(y, ys), height)
    x_ticks, y_ticks = area.x.ticks(), area.y.ticks(max(5, height // 40))
    drawn = [(layer, svg) for layer in layers if (svg := layer._svg(area))]
    named = [layer for layer, _ in drawn if layer.name]

    if not x.labelled:
        x_ticks = [tick._replace(label="", date="") for tick in x_ticks]
    below = height + (24 if x.labelled else 4) + (14 if any(tick.date for tick in x_ticks) else 0)
    parts = [*_grid(area, x_ticks, y_ticks), *(svg for _, svg in drawn), *_lanes(area, lanes, below)]
    if message:
        parts.append(f'<text class="message" x="50%" y="{height // 2}" text-anchor="middle">{escape(message)}</text>')

    left_labels = [tick.label for tick in y_ticks] + [lane.name for lane in lanes]
    left_labels += [_shortened(label) for layer in layers if isinstance(layer, Bars) for label in layer.labels]
    margin = margin or max(34, 12 + round(_CHARACTER * max(map(len, left_labels), default=0)))
    keys = "".join(
        f'<li><svg width="22" height="12" viewBox="-11 -6 22 12">{layer._key()}</svg>{escape(layer.name)}</li>'
        for layer in named
    )
    return Markup(
        f'<div class="chart" role="group" aria-label="{escape(description)}" style="--margin: {margin}px">'
        f'<p class="visually-hidden">{escape(_summary(named, y))}</p>'
        f'<div class="above" aria-hidden="true"><span>{escape(y.title)}</span><ul>{keys}</ul></div>'
        f'<svg class="area" height="{below + _LANE * len(lanes)}" aria-hidden="true" '
        f'data-low="{area.x.low!r}" data-high="{area.x.high!r}">{"".join(parts)}</svg>'
        f'<div class="x-title">{escape(x.title)}</div></div>'
    )


def estimate_layers(
    name: str, x: ArrayLike, value: ArrayLike, low: ArrayLike, high: ArrayLike, uncertain: ArrayLike
) -> list[ChartLayer]:
    """Return the layers of an estimate's curve: its interval, and its line, which is dotted where it is uncertain."""
    uncertain = np.asarray(uncertain, bool)
    with_neighbours = np.convolve(uncertain, [1, 1, 1])[1:-1] > 0  # so that the two lines meet
    return [
        Band("90 % interval", x, low, high),
        Line(name, x, np.where(uncertain, np.nan, value)),
        Line("uncertain", x, np.where(with_neighbours, value, np.nan), "dotted", tone="uncertain"),
    ]


def peak_rows(y: ArrayLike, most: int = MAX_POINTS) -> Times:
    """Return about `most` rows that draw like all of `y`: of each stretch its lowest, its highest and any gap."""
    y = np.asarray(y, float)
    if len(y) <= most:
        return np.arange(len(y))
    length = -(-2 * len(y) // most)
    stretches = np.pad(y, (0, -len(y) % length), mode="edge").reshape(-1, length)
    gaps = np.isnan(stretches)
    picks = [np.where(gaps, np.inf, stretches).argmin(1), np.where(gaps, -np.inf, stretches).argmax(1)]
    picks.append(np.where(gaps.any(axis=1), gaps.argmax(axis=1), picks[0]))
    return np.unique(np.minimum(np.arange(len(stretches)) * length + np.array(picks), len(y) - 1))


def true_runs(mask: Mask) -> list[slice]:
    """Return each unbroken run of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]


def _grid(area: _Area, x_ticks: list[AxisTick], y_ticks: list[AxisTick]) -> Iterator[str]:
    yield f'<rect class="frame" width="100%" height="{area.height}"/>'
    for tick in y_ticks:
        down = float(area.pixels(tick.value))
        yield f'<line class="grid" x2="100%" y1="{down:.1f}" y2="{down:.1f}"/>{_left_label(tick.label, down)}'
    for tick in x_ticks:
        across = f"{area.percent(tick.value):.2f}%"
        yield f'<line class="grid" x1="{across}" x2="{across}" y2="{area.height + 4}"/>'
        for words, down in ((tick.label, 18), (tick.date, 32)):
            if words:
                kind = "minor" if tick.minor else "major"
                yield f'<text class="tick {kind}" x="{across}" y="{area.height + down}">{words}</text>'


def _lanes(area: _Area, lanes: Sequence[Lane], top: int) -> Iterator[str]:
    for number, lane in enumerate(lanes):
        down = top + _LANE * (number + 0.5)
        yield f'<line class="grid" x2="100%" y1="{down}" y2="{down}"/>{_left_label(lane.name, down)}'
        for start, end in zip(area.percent(lane.starts).tolist(), area.percent(lane.ends).tolist(), strict=True):
            yield f'<line class="lane {lane.tone}" x1="{start:.2f}%" x2="{end:.2f}%" y1="{down}" y2="{down}"/>'


def _boxes(area: _Area, starts: ArrayLike, ends: ArrayLike, top: int, bottom: int) -> str:
    """The path of the periods that are in view. Those that touch at the chart's resolution become one."""
    lefts, rights = _WIDTH * area.x.share(starts), _WIDTH * area.x.share(ends)
    seen = (rights > 0) & (lefts < _WIDTH)
    lefts, rights = (edges[seen].clip(0, _WIDTH).astype(int) for edges in (np.floor(lefts), np.ceil(rights)))
    depth = np.bincount(lefts, minlength=_WIDTH + 2) - np.bincount(np.maximum(rights, lefts + 1), minlength=_WIDTH + 2)
    return "".join(f"M{run.start},{top}H{run.stop}V{bottom}H{run.start}z" for run in true_runs(depth.cumsum() > 0))


def _left_label(words: str, down: float) -> str:
    return f'<text x="-8" y="{down + 4:.1f}" text-anchor="end">{escape(words)}</text>'


def _markers(across: Floats, down: Floats, layer: Scatter | Marks) -> str:
    """Of markers that would lie on one another, only the first is drawn."""
    rows = np.flatnonzero((across >= 0) & (across <= 100) & np.isfinite(down))
    if not len(rows):
        return ""
    cells = np.column_stack([across[rows] * 5, down[rows] / 2]).round()
    rows = rows[np.sort(np.unique(cells, axis=0, return_index=True)[1])]
    shape = f'<path d="{_SHAPES[layer.shape]}"/>'
    markers = (
        _annotated(f'<svg x="{across[row]:.2f}%" y="{down[row]:.1f}">{shape}</svg>', row, layer)
        for row in rows.tolist()
    )
    size = "many" if len(rows) > _MANY else "few"
    return f'<g class="markers solid-fill {layer.tone} {size}">{"".join(markers)}</g>'


def _annotated(element: str, row: int, layer: Scatter | Marks | Hotspots) -> str:
    """Links are for the pointer only: a page must offer the keyboard another way."""
    title = f"<title>{escape(layer.notes[row])}</title>" if layer.notes else ""
    if layer.links:
        return f'<a href="{escape(layer.links[row])}" tabindex="-1">{title}{element}</a>'
    return f"<g>{title}{element}</g>" if title else element


def _summary(layers: Sequence[ChartLayer], y: Axis) -> str:
    """What a screen reader says in place of the picture."""
    sentences = [y.title] if y.title else []
    for layer in layers:
        values = np.asarray(layer._extent()[1], float)
        values = values[np.isfinite(values)]
        if isinstance(layer, Bars):
            sizes = zip(layer.labels, np.asarray(layer.sizes, float).tolist(), strict=True)
            sentences.append(f"{layer.name}: {', '.join(f'{label} {size:.3g}' for label, size in sizes)}")
        elif isinstance(layer, LimitLine) or not len(values):
            sentences.append(layer.name)
        else:
            sentences.append(f"{layer.name}: from {values.min():.4g} to {values.max():.4g}")
    return "".join(f"{sentence}. " for sentence in sentences).strip()


def _shortened(words: str, most: int = _LONGEST_LABEL) -> str:
    return words if len(words) <= most else f"{words[: most - 1]}…"
