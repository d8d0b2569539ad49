"""The chart of one output in a report on a period, batch or lot."""

import numpy as np
from markupsafe import Markup

from dryframe.adapters.console.rendering import url
from dryframe.adapters.reports import chart
from dryframe.adapters.reports.axes import Axis
from dryframe.adapters.reports.wording import output_title
from dryframe.engine.analysis.report.result import OutputSummary, Profile, RunReport
from dryframe.engine.analysis.report.state_intervals import STATES
from dryframe.engine.times import instant
from dryframe.kb.entries import Floats

_MOST_LAB_RESULTS = 400  # more would hide the estimate
_LANES: dict[str, tuple[chart.Tone, tuple[str, ...]]] = {
    "Out of limits": ("uncertain", ("above", "below", "uncertain_above", "uncertain_below")),
    "Uncertain": ("uncertain", tuple(state for state in STATES if state.startswith("uncertain"))),
    "No value": ("bad", ("no_value",)),
    "No readings": ("bad", ("no_samples",)),
    "Not running": ("muted", ("stopped",)),
    "Invalid": ("muted", ("invalid",)),
}


def output_chart(output: OutputSummary, run: RunReport, zone: str, linked: bool) -> Markup:
    """Draw an output's profile with its limits and lab results. If `linked`, a click leads to an estimate's trace."""
    profile = output.profile
    assert profile is not None
    start, end = instant(run.start, zone), instant(run.end, zone)
    edges = np.linspace(start, end, len(profile.lowest) + 1)
    steps = edges.repeat(2)[1:-1]  # both ends of each column
    lower, upper = np.repeat(profile.min, 2), np.repeat(profile.max, 2)
    layers: list[chart.ChartLayer] = [
        chart.Band("estimate", steps, np.repeat(profile.lowest, 2), np.repeat(profile.highest, 2), solid=True),
        chart.Line("limits", np.r_[steps, end, steps], np.r_[lower, np.nan, upper], "dashed", tone="measured"),
    ]
    if linked:
        ids = np.array(profile.estimate)
        middles = (edges[1:] + edges[:-1]) / 2
        layers.append(chart.Hotspots("", middles[ids > 0], links=[url(f"/estimates/{key}") for key in ids[ids > 0]]))
    results = [
        (min(instant(result.time, zone), end), result.value)
        for result in run.lab
        if result.name == output.name and result.status == "stands" and result.standing
        if result.unit.split() == [output.unit, *filter(None, [output.basis])]
    ]
    if 0 < len(results) <= _MOST_LAB_RESULTS:
        times, values = np.array(results, float).T
        layers.append(chart.Scatter("lab", times, values, "diamond", tone="measured"))
    return chart.draw(
        f"Trend of {output.name}",
        layers,
        Axis(ends=(start, end), timezone=zone),
        Axis(output_title(output)),
        height=200,
        lanes=_lanes(profile, edges),
        message="No value in this time" if np.isnan(profile.lowest).all() else "",
    )


def _lanes(profile: Profile, edges: Floats) -> list[chart.Lane]:
    lanes = []
    for name, (tone, states) in _LANES.items():
        bits = sum(1 << STATES.index(state) for state in states)
        if runs := chart.true_runs((np.array(profile.standings) & bits) != 0):
            lanes.append(chart.Lane(name, [edges[run.start] for run in runs], [edges[run.stop] for run in runs], tone))
    return lanes
