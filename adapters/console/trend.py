"""The trend that the operator's and the auditor's pages share."""

from datetime import datetime, timedelta
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import numpy as np
from fastapi import Query
from starlette.responses import Response

from dryframe.adapters.console.rendering import url
from dryframe.adapters.console.routing import ANYONE, Context, page
from dryframe.adapters.http.bodies import JsonResponse
from dryframe.adapters.reports.trend_chart import trend_chart
from dryframe.engine.analysis.trend import OutputTrend
from dryframe.ontology.refusal import Refused

_CHART_MARGIN = 70  # px of the height, for its legend and the labels of its time axis


@page("GET /trend", ANYONE)
async def trend(
    context: Context,
    dryer: str,
    output: str | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
    run: Annotated[int | None, Query(ge=0, le=2**62)] = None,
    hours: Annotated[float | None, Query(gt=0, le=10**6 / 4)] = None,
    height: Annotated[int, Query(ge=100, le=2000)] = 360,
) -> Response:
    """Give one output's trend chart, its note and its links, for a period or the last `hours`.

    A time without an offset is on the plant's clock.
    """
    if hours:
        start, end = context.now() - timedelta(hours=hours), context.now()
    if not all(1970 <= time.year < 9000 for time in (start, end) if time):
        raise Refused("The period's years cannot be right.")
    start, end = (
        time.replace(tzinfo=ZoneInfo(context.timezone)) if time and not time.tzinfo else time for time in (start, end)
    )
    return await context.in_thread(
        lambda: JsonResponse(_trend_data(context.site.trend(dryer, output, start, end, run=run), height))
    )


def _trend_data(trend: OutputTrend, height: int) -> dict[str, Any]:
    points, links = trend.points, {}
    if not np.isnan(points.value).all():
        rows = {"lowest": int(np.nanargmin(points.value)), "highest": int(np.nanargmax(points.value)), "last": -1}
        links = {name: url(f"/estimates/{points.id[row]}") for name, row in rows.items()}
    return {"figure": str(trend_chart(trend, height - _CHART_MARGIN)), "note": _note(trend), "links": links}


def _note(trend: OutputTrend) -> str:
    sentences = [f"Replay of {trend.run.source or f'run {trend.run.id}'}."] if trend.run and not trend.run.live else []
    if len(trend.points.id) < trend.estimates:
        sentences.append(f"{len(trend.points.id):,} of {trend.estimates:,} estimates, with their peaks and gaps.")
    if trend.limit:
        sentences.append(f"The limits are those of {trend.material} at the period's end.")
    return " ".join([*sentences, f"Times are in {trend.timezone}."])
