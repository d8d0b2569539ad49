"""The result of a training, as a page and as a file: a dryer's latest, or the one that made a release."""

from starlette.exceptions import HTTPException
from starlette.responses import Response

from dryframe.adapters.console.engineer import tasks
from dryframe.adapters.console.engineer.page_state import knowledge_stamp, rehearsal_start, selected_dryer
from dryframe.adapters.console.routing import ANYONE, Context, RequestContext, page
from dryframe.adapters.http.access import ENGINEER
from dryframe.adapters.reports.page import training_file


@page("GET /training/{dryer}/result", ENGINEER)
async def latest_result(context: Context, dryer: str, file: bool = False) -> Response:
    """Show the result of a dryer's latest training, whether or not it made a release."""
    return await _result(context, selected_dryer(context, dryer), "", file)


@page("GET /releases/{reference}/training", ANYONE)
async def release_result(context: Context, reference: str, file: bool = False) -> Response:
    """Show the result of the training that made a release."""
    return await _result(context, "", reference, file)


async def _result(context: RequestContext, dryer: str, release: str, as_file: bool) -> Response:
    result = await context.in_worker(tasks.training_result, dryer, release)
    if result is None:
        raise HTTPException(404, f"No result of a training is kept for {dryer or 'that release'}.")
    if as_file:
        headers = {"content-disposition": 'attachment; filename="training.html"'}
        content = training_file(result.report, result.drawn, bool(context.console.simulated))
        return Response(content, headers=headers, media_type="text/html")
    return context.render(
        "engineer/trained.html",
        result=result,
        dryer=dryer or result.dryer,
        can_edit=context.has_role(*ENGINEER),
        since=rehearsal_start(context),
        stamp=knowledge_stamp(context),
    )
