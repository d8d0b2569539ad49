"""The page of one release."""

from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from dryframe.adapters.console.engineer.page_state import knowledge_stamp, rehearsal_start
from dryframe.adapters.console.rendering import url
from dryframe.adapters.console.routing import ANYONE, Context, page
from dryframe.adapters.http.access import ENGINEER
from dryframe.engine import Site
from dryframe.engine.knowledge.releases import ReleaseListing
from dryframe.engine.training.kept_reports import release_report
from dryframe.kb.schema.frame import Frame
from dryframe.ontology.refusal import Refused


@page("GET /releases/{reference}", ANYONE)
async def release(context: Context, reference: str) -> Response:
    """Show a release with its frames and its history. A rule has only its own page."""
    try:
        details = await context.in_worker(Site.version_details, reference)
    except Refused as refusal:
        raise HTTPException(404, str(refusal)) from None
    if not isinstance(details.document, Frame):
        return RedirectResponse(url(f"/frames/{details.version.id}"), 303)
    dryer = next(iter(details.dryers), None)
    releases = {listing.id: listing for listing in await context.in_worker(Site.releases, dryer)}
    shown = releases.pop(details.release)
    versions = {frame.id for frame in shown.frames}
    return context.render(
        "engineer/release.html",
        has_report=bool(await context.in_thread(release_report, context.site.store.folder, shown.id, versions)),
        release=shown,
        others=[other for other in releases.values() if _outputs(other) & _outputs(shown)],
        details=details,
        can_edit=context.has_role(*ENGINEER),
        since=rehearsal_start(context),
        stamp=knowledge_stamp(context),
    )


def _outputs(listing: ReleaseListing) -> set[str]:
    return {output for frame in listing.frames if frame.role == "main" for output in frame.outputs}
