"""One estimate's trace: drawn, recomputed, and exported as PROV-O."""

from typing import Annotated

from fastapi import Path
from starlette.responses import Response

from dryframe.adapters.console.auditor.downloads import Syntax, linked_data
from dryframe.adapters.console.operator.condition import TONES, gauge
from dryframe.adapters.console.routing import ANYONE, Context, page
from dryframe.engine import Site
from dryframe.kb.reasons import is_idle

EstimateId = Annotated[int, Path(ge=0, le=2**62)]
CONDITION_LABELS = {  # by the names in `quality.CONDITIONS`
    "in range": "The readings are in the ranges that the frame knows",
    "inputs good": "The estimates that feed it are good",
    "on its curve": "The batch dries as the frame expects",
    "readings moving": "The readings keep changing",
    "possible": "The corrected value is physically possible",
    "known combination": "The frame has met this combination of readings",
    "recovered": "The dryer has recovered from any upset",
    "lab level steady": "The lab results have not jumped to a new level",
    "last result agrees": "The last lab result agrees with the estimate",
    "recent result": "There is a recent lab result",
    "sensors confirmed": "A lab result has confirmed any replaced sensor",
    "beats the lab": "The frame does better than the last lab result alone",
    "error as validated": "The expected error is near that of the frame's tests",
    "settled": "The dryer has settled since its start",
}


@page("GET /estimates/{number}", ANYONE)
async def trace(context: Context, number: EstimateId) -> Response:
    """Show where an estimate came from."""
    result = await context.in_worker(Site.trace, number)
    return context.render(
        "auditor/trace.html",
        trace=result,
        idle=is_idle(result.reason_code),
        gauge=gauge,
        tones=TONES,
        condition_labels=CONDITION_LABELS,
    )


@page("GET /estimates/{number}/again", ANYONE)
async def recompute(context: Context, number: EstimateId) -> Response:
    """Recompute an estimate, and say whether the journal holds the same."""
    return context.render(
        "auditor/recomputed.html", trace=await context.in_worker(Site.trace, number), now=context.now()
    )


@page("GET /estimates/{number}/provenance", ANYONE)
async def provenance(context: Context, number: EstimateId, syntax: Syntax = "turtle") -> Response:
    """Send an estimate's trace as PROV-O."""
    return await linked_data(context, f"estimate-{number}", syntax, number)
