"""Sliders on a frame's inputs, with its answer and the curve that the answer lies on."""

from typing import Any

from markupsafe import Markup
from starlette.responses import Response

from dryframe.adapters.console.engineer.page_state import knowledge_stamp
from dryframe.adapters.console.operator.condition import gauge
from dryframe.adapters.console.rendering import basis, number
from dryframe.adapters.console.routing import Context, RequestContext, page
from dryframe.adapters.http.access import ENGINEER
from dryframe.adapters.reports import chart
from dryframe.adapters.reports.axes import Axis
from dryframe.adapters.typed_numbers import parse_number
from dryframe.engine import Site
from dryframe.engine.analysis.forecast.arrival import Trajectory
from dryframe.engine.analysis.what_if import TIME, WhatIf
from dryframe.engine.live.signal_status import signal_statuses
from dryframe.kb.plan.stored import VariablePlan


@page("GET /frames/{reference}/what-if", ENGINEER)
async def what_if(context: Context, reference: str, dryer: str = "") -> Response:
    """Show the sliders. They start at a dryer's current readings, if one is named and has any."""
    details, readings = (
        await context.in_worker(Site.version_details, reference),
        _current_values(context, dryer) if dryer else {},
    )
    version = details.version.id
    values = await context.in_worker(Site.in_frame_units, version, dryer, readings) if readings else {}
    values = {name: float(number(value)) for name, value in values.items()}  # as the dryer's page shows them
    answer = await context.in_worker(Site.what_if, version, values)
    variables = {
        "details": details,
        "id": version,
        "dryer": dryer,
        "from_readings": values,
        "stamp": knowledge_stamp(context),
    }
    return context.render("engineer/what_if.html", **variables, **_answer_variables(answer))


@page("GET /frames/{reference}/answer", ENGINEER)
async def answer(context: Context, reference: str, along: str = "") -> Response:
    """Show the frame's answer at the sliders, with its curve along the slider that has moved."""
    values, before = _slider_values(context, "at:"), _slider_values(context, "was:")
    along = next((name for name in before if values.get(name) != before[name]), along)
    return context.render(
        "engineer/what_if_answer.html",
        **_answer_variables(await context.in_worker(Site.what_if, reference, values, along)),
    )


def _slider_values(context: RequestContext, prefix: str) -> dict[str, float]:
    fields = context.request.query_params.items()
    typed = {key.removeprefix(prefix): text.strip() for key, text in fields if key.startswith(prefix)}
    return {name: parse_number(text, name) for name, text in typed.items()}


def _current_values(context: RequestContext, dryer: str) -> dict[str, float]:
    """Return a dryer's readings and estimates, or none while it gives no value: a stopped one is no starting point."""
    estimates = {
        estimate.output: estimate.value
        for estimate in context.live.current(dryer).estimates
        if estimate.value is not None
    }
    readings = {
        reading.signal.name: reading.value
        for reading in signal_statuses(context.live, dryer)
        if reading.value is not None
    }
    return readings | estimates if estimates else {}


def _answer_variables(result: WhatIf) -> dict[str, Any]:
    curves = [(course, None if course.is_empty() else _chart(result, course)) for course in result.courses]
    return {"what_if": result, "curves": curves, "timed": result.along.variable.name == TIME, "gauge": gauge}


def _chart(what_if: WhatIf, course: Trajectory) -> Markup:
    """Draw an output along one input. The line ends where the frame gives no value."""
    along, uncertain = what_if.along, [label.quality == "uncertain" for label in course.labels]
    layers = [
        *chart.estimate_layers("good", what_if.places, course.value, course.low, course.high, uncertain),
        chart.Scatter("your inputs", [along.value], [course.value[what_if.row]], "diamond", tone="measured"),
    ]
    axes = Axis(_title(along.variable), ends=along.ends), Axis(_title(course.output))
    return chart.draw(f"{course.output.name} along {along.variable.name}", layers, *axes, height=250)


def _title(variable: VariablePlan) -> str:
    return f"{variable.name}, {variable.symbol} {basis(variable.basis)}".strip(", ")
