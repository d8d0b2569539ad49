"""Forecasts for the dryers that someone is looking at, made in the worker so that no page waits for one."""

import asyncio
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple
from weakref import WeakKeyDictionary

from markupsafe import Markup
from msgspec.structs import replace

from dryframe.adapters.reports import forecasts
from dryframe.engine import Site
from dryframe.engine.analysis.forecast.forecast import Forecast
from dryframe.engine.knowledge.tokens import SERVER
from dryframe.engine.live.answers import Latest
from dryframe.engine.live.service import Live
from dryframe.kb.journal.faults import JournalError
from dryframe.ontology.refusal import Refused

_RENEWED_AFTER, _SHOWN_FOR = 5.0, 20.0  # s since a forecast was last confirmed
_AT_FULL_PACE = 10  # dryers on one page


class ChartedForecast(NamedTuple):
    """A forecast without its points, and a chart for each output; or else why there is none."""

    forecast: Forecast | None = None
    charts: dict[str, Markup] | None = None
    refusal: str = ""


@dataclass
class _CacheEntry:
    result: ChartedForecast | None = None
    made_after: Latest | None = None  # the estimate that it was made after
    confirmed: float = 0.0  # when it was last known to be from the newest sample
    task: asyncio.Task[None] | None = None


_CACHE: WeakKeyDictionary[Live, dict[str, _CacheEntry]] = WeakKeyDictionary()
_TURNS: WeakKeyDictionary[Live, asyncio.Lock] = WeakKeyDictionary()  # one at a time, so that other work gets between


def cached_forecast(live: Live, newest: Latest, among: int = 1) -> ChartedForecast | None:
    """Return the dryer's forecast, unless it is old or was for another batch, and have it renewed when it is due.

    A page that shows the forecasts of many dryers says `among` how many, and gets them renewed less often.
    """
    entry = _CACHE.setdefault(live, {}).setdefault(newest.dryer, _CacheEntry())
    made_after = entry.made_after
    if made_after and made_after.id == newest.id:
        entry.confirmed = monotonic()
    same_batch = made_after and (made_after.batch, made_after.material) == (newest.batch, newest.material)
    age = (monotonic() - entry.confirmed) / max(1, among / _AT_FULL_PACE) if same_batch else _SHOWN_FOR
    if age >= _RENEWED_AFTER and not entry.task:
        entry.task = asyncio.create_task(_renew(live, entry, newest))
    return entry.result if age < _SHOWN_FOR else None


async def _renew(live: Live, entry: _CacheEntry, newest: Latest) -> None:
    try:
        async with _TURNS.setdefault(live, asyncio.Lock()):
            entry.result = await live.worker.run(_make_forecast, newest.dryer, by=SERVER)
    except (Refused, JournalError) as error:
        entry.result = ChartedForecast(refusal=str(error))
    finally:
        entry.made_after, entry.confirmed, entry.task = newest, monotonic(), None


def _make_forecast(site: Site, dryer: str) -> ChartedForecast:
    forecast = site.forecast(dryer)
    return ChartedForecast(replace(forecast, points=[]), forecasts.charts(forecast, height=160))
