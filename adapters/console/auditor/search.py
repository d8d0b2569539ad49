"""Searching the estimates a page at a time, and downloading all matches as CSV."""

from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from starlette.responses import Response

from dryframe.adapters.console.auditor.downloads import download, write_csv
from dryframe.adapters.console.auditor.filters import filled_fields, parse_filters
from dryframe.adapters.console.plain_words import plain
from dryframe.adapters.console.rendering import url
from dryframe.adapters.console.routing import Context, page
from dryframe.adapters.http.access import REVIEWERS
from dryframe.engine import Site
from dryframe.engine.audit.estimates import Estimate
from dryframe.engine.times import moment, period
from dryframe.kb.journal.reading import LAST
from dryframe.kb.reasons import is_idle
from dryframe.ontology.refusal import Refused

PAGE_SIZE = 50
MOST_COUNTED = 100_000  # so that a search of years stays quick
_FIELDS = ("dryer", "start", "end", "batch", "lot", "frame", "output", "quality", "run", "replays", "retracted")


@page("GET /search", REVIEWERS, nav=(60, "Search"))
async def search(context: Context) -> Response:
    """Show a page of matching estimates, or go to the trace of the one with a given id."""
    filters, position = filled_fields(context, _FIELDS), filled_fields(context, ("after", "id"))
    results: dict[str, Any] = {"extents": [], "matches": [], "more": False, "refusal": "", "period": None, "count": 0}
    try:
        if "id" in position:
            return context.redirect(url(f"/estimates/{parse_filters(position)['id']}"))
        results |= await context.in_thread(
            _search_page, context.site, parse_filters(filters), parse_filters(position).get("after")
        )
    except Refused as refusal:
        results["refusal"] = plain(str(refusal))
    listed = await context.in_thread(filter_choices, context.site)
    return context.render(
        "auditor/search.html",
        filters=filters,
        position=position,
        is_idle=is_idle,
        most_counted=MOST_COUNTED,
        **results,
        **listed,
    )


@page("GET /search/estimates.csv", REVIEWERS)
async def export(context: Context) -> Response:
    """Send all matching estimates as CSV."""
    filters = filled_fields(context, _FIELDS)
    name = " ".join(["estimates", *(filters.get(name, "") for name in ("dryer", "batch", "lot", "frame"))])
    return await download(context, name, "csv", _write_estimates, parse_filters(filters))


def filter_choices(site: Site) -> dict[str, Any]:
    """Return the dryers, runs and names that the forms offer, also of a dryer that has left the site."""
    runs = site.runs()
    dryers = sorted({*site.store.plans(), *(run.dryer for run in runs)}, key=str.casefold)
    replays = [
        (run.id, f"Replay {run.id}: {run.dryer}, {run.source[:40] or 'given data'}") for run in runs if not run.live
    ]
    live = [(run.id, f"Live: {run.dryer}") for run in runs if run.live]
    return {"dryers": [(dryer, dryer) for dryer in dryers], "runs": replays[::-1] + live, "known": site.known_names()}


def _search_page(site: Site, query: dict[str, Any], after: int | None) -> dict[str, Any]:
    extents = site.extents(**query or {"replays": True}, in_force=True)
    if not query:
        return {"extents": extents}
    with closing(site.estimates(**query, in_force=True, after=after)) as estimates:
        matches = list(islice(estimates, PAGE_SIZE + 1))
    zone = site.store.timezone()
    ends = [
        None if abs(end) == LAST else moment(end, zone) for end in period(query.get("start"), query.get("end"), zone)
    ]
    more = len(matches) > PAGE_SIZE
    count = site.count_estimates(MOST_COUNTED + 1, **query, in_force=True) if more or after else len(matches)
    return {"extents": extents, "matches": matches[:PAGE_SIZE], "more": more, "period": ends, "count": count}


def _write_estimates(site: Site, path: Path, query: dict[str, Any]) -> None:
    write_csv(path, Estimate, site.estimates(**query, in_force=True))
