"""The journal page: the chain's head, its verification, and the log of what people did."""

from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from fastapi import Query
from starlette.responses import Response

from dryframe.adapters.console.auditor.downloads import Syntax, download, linked_data, write_csv
from dryframe.adapters.console.auditor.filters import filled_fields, parse_filters
from dryframe.adapters.console.auditor.search import filter_choices
from dryframe.adapters.console.forms import period_fields, text_field
from dryframe.adapters.console.plain_words import plain
from dryframe.adapters.console.routing import Context, page
from dryframe.adapters.http.access import REVIEWERS
from dryframe.engine import Site
from dryframe.engine.audit.activity import ACT_LABELS, Activity
from dryframe.engine.audit.verify import Verification
from dryframe.ontology.refusal import Refused

PAGE_SIZE = 50
_FIELDS = ("find", "dryer", "start", "end")


@page("GET /journal", REVIEWERS, nav=(80, "Journal"))
async def journal(context: Context, skip: Annotated[int, Query(ge=0, le=10**9)] = 0, upto: str = "") -> Response:
    """Show the head and a page of what people did.

    Later pages `skip` acts from the time `upto`, so that they stay the same while acts are added.
    """
    filters, acts, refusal = filled_fields(context, _FIELDS), [], ""
    try:
        query = parse_filters(filters | ({"end": upto} if upto else {}))
        acts = await context.in_worker(_page_of_acts, query, skip)
    except Refused as error:
        refusal = plain(str(error))
    return context.render(
        "auditor/journal.html",
        head=await context.in_thread(context.site.head),
        runs=await context.in_thread(context.site.runs),
        dryers=(await context.in_thread(filter_choices, context.site))["dryers"],
        entries=acts[:PAGE_SIZE],
        older={"skip": skip + PAGE_SIZE, "upto": upto or acts[0].time} if len(acts) > PAGE_SIZE else None,
        newer=skip,
        action_labels=ACT_LABELS,
        filters=filters,
        refusal=refusal,
    )


@page("POST /journal/verify", REVIEWERS)
async def verify(context: Context) -> Response:
    """Start a job that verifies the journal, against an earlier head if one is given, or only a period."""

    async def show_result(result: Verification) -> Response:
        return context.render("auditor/verified.html", verification=result, period=period, now=context.now())

    form = await context.form()
    earlier, period = text_field(form, "head") or None, period_fields(form)
    start, end = period["start"], period["end"]
    return context.start_job("Verifying the journal", Site.verify, earlier, then=show_result, start=start, end=end)


@page("GET /journal/history.csv", REVIEWERS)
async def history(context: Context) -> Response:
    """Send all matching acts as CSV."""
    return await download(context, "activity", "csv", _write_acts, parse_filters(filled_fields(context, _FIELDS)))


@page("GET /journal/knowledge", REVIEWERS)
async def knowledge(context: Context, syntax: Syntax = "turtle") -> Response:
    """Send the knowledge base as RDF."""
    return await linked_data(context, "knowledge", syntax)


def _page_of_acts(site: Site, query: dict[str, Any], skip: int) -> list[Activity]:
    with closing(site.activity(**query)) as acts:
        return list(islice(acts, skip, skip + PAGE_SIZE + 1))


def _write_acts(site: Site, path: Path, query: dict[str, Any]) -> None:
    write_csv(path, Activity, site.activity(**query))
