"""The overview, and a dryer's own page."""

from typing import Any

from starlette.responses import Response

from dryframe.adapters.console.operator.batches import start_status
from dryframe.adapters.console.operator.condition import TONES, DryerCondition, condition, gauge, grouped
from dryframe.adapters.console.operator.forecast_cache import cached_forecast
from dryframe.adapters.console.operator.lab import latest_results
from dryframe.adapters.console.routing import ANYONE, Context, RequestContext, page
from dryframe.adapters.durations import length
from dryframe.adapters.http.access import STAFF
from dryframe.engine.live.signal_status import signal_statuses
from dryframe.engine.runs.advisories import advised_setpoint
from dryframe.engine.runs.notes import unaccepted_steps
from dryframe.engine.times import moment

_MAX_TRENDS = 4  # with more dryers than this, the overview is the table alone
_SAMPLING_WINDOW = -24 * 3600 * 10**6, 3600 * 10**6  # µs from now, between which a lab sample may have been taken


@page("GET /overview", ANYONE, nav=(10, "Dryers"))
async def overview(context: Context) -> Response:
    """Show all dryers, the abnormal ones first."""
    dryers = context.live.dryers
    trended = sorted(
        dryers if len(dryers) <= _MAX_TRENDS else [],
        key=lambda dryer: (bool(_condition(context, dryer).unready), dryer.casefold()),
    )
    return context.render("operator/overview.html", trended=trended, **_overview_variables(context, ""))


@page("GET /overview/now", ANYONE)
async def overview_now(context: Context, find: str = "") -> Response:
    """Give the overview's live table, of the dryers that match `find`."""
    return context.render("operator/overview_now.html", **_overview_variables(context, find))


@page("GET /dryers/{dryer}", ANYONE)
async def dryer_page(context: Context, dryer: str, output: str = "") -> Response:
    """Show a dryer, with the trend and forecast of one output."""
    return context.render("operator/dryer.html", **_dryer_variables(context, dryer, output))


@page("GET /dryers/{dryer}/now", ANYONE)
async def dryer_now(context: Context, dryer: str, output: str = "") -> Response:
    """Give the live part of a dryer's page."""
    return context.render("operator/dryer_now.html", **_dryer_variables(context, dryer, output))


def _overview_variables(context: RequestContext, find: str) -> dict[str, Any]:
    dryers = sorted((_condition(context, name) for name in context.live.dryers), key=lambda dryer: dryer.urgency())
    wanted = find.strip().casefold()
    matches = [
        assessed
        for assessed in dryers
        for first in assessed.current.estimates[:1]
        if wanted in f"{first.dryer} {first.material} {first.batch or ''} {assessed.label}".casefold()
    ]
    drying = [value.estimate for assessed in matches for value in assessed.values[:1] if value.drying]
    arrivals = {
        estimate.dryer: [arrival for arrival in result.forecast.arrivals if arrival.minutes]
        for estimate in drying
        if (result := cached_forecast(context.live, estimate, len(drying))) and result.forecast
    }
    return {
        "dryers": dryers,
        "matches": matches,
        "arrivals": arrivals,
        "advised_setpoint": advised_setpoint,
        "length": length,
    }


def _condition(context: RequestContext, dryer: str) -> DryerCondition:
    demo = context.console.simulated
    return condition(context.live, dryer, training=bool(demo and dryer in demo.in_training))


def _dryer_variables(context: RequestContext, dryer: str, output: str) -> dict[str, Any]:
    assessed, state = _condition(context, dryer), context.live.state(dryer)
    shown = next((value for value in assessed.values if value.output.name == output), assessed.values[0])
    advisories = assessed.current.advisories
    return {
        "dryer": dryer,
        "condition": assessed,
        "shown": shown,
        "start": start_status(state, context.live.clock.now()),
        "advised_setpoint": advised_setpoint,
        "groups": grouped([advisory for advisory in advisories if advisory.active]),
        "cleared": [advisory for advisory in advisories if advisory.state == "returned"],
        "shelved": [advisory for advisory in advisories if advisory.state == "shelved"],
        "steps": unaccepted_steps(assessed.plan, state) if state else {},
        "out_of_service": state.sensors.out_of_service if state else (),
        "inputs": signal_statuses(context.live, dryer),
        "forecast_result": None if shown.estimate.value is None else cached_forecast(context.live, shown.estimate),
        "results": latest_results(context, dryer),
        "variables": {variable.name: variable for variable in assessed.plan.variables},
        "clock_changes": len(
            {moment(context.live.clock.now() + offset, context.timezone).utcoffset() for offset in _SAMPLING_WINDOW}
        )
        > 1,
        "can_edit": context.has_role(*STAFF),
        "tones": TONES,
        "gauge": gauge,
        "length": length,
    }
