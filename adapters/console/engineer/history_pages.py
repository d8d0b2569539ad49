"""Looking at a dryer's history before training: its files, its trends, and the periods that are left out."""

from typing import Annotated

from fastapi import Query
from starlette.datastructures import FormData
from starlette.responses import Response

from dryframe.adapters.console.engineer import kept_history, left_out, uploads
from dryframe.adapters.console.engineer.page_state import selected_dryer
from dryframe.adapters.console.engineer.training import start_task
from dryframe.adapters.console.engineer.uploads import DataFileSet
from dryframe.adapters.console.forms import text_field, time_field
from dryframe.adapters.console.rendering import url
from dryframe.adapters.console.routing import Context, RequestContext, page
from dryframe.adapters.demo.plant import FILES
from dryframe.adapters.files.options import OPTIONS, Options
from dryframe.adapters.http.access import ENGINEER
from dryframe.adapters.reports import training_words
from dryframe.engine.times import instant
from dryframe.ontology.refusal import Refused

Milliseconds = Annotated[int | None, Query(ge=-(10**15), le=10**15)]  # since 1970 UTC
_PIXELS_A_COLUMN = 2


@page("POST /training/{dryer}/files", ENGINEER)
async def upload(context: Context, dryer: str) -> Response:
    """Start a job that reads the chosen files and keeps them. Kept ones stay where the form has none in their place."""
    selected_dryer(context, dryer)
    form = await context.form(uploads.MAX_UPLOAD_BYTES)
    history, lab = uploads.uploaded(form, "history"), uploads.uploaded(form, "lab")
    options = uploads.reader_options({name: text_field(form, name) for name in OPTIONS})
    kept = await context.in_thread(uploads.kept, context.site.store.folder, dryer)
    if not history and not kept:
        raise Refused("Choose a history file.")
    files = await context.in_thread(uploads.save_uploads, history, lab, options)
    return _start_reading(context, dryer, files, kept is not None)


@page("POST /training/{dryer}/read", ENGINEER)
async def read(context: Context, dryer: str) -> Response:
    """Start a job that surveys the kept files. A demo that has none takes its simulated ones."""
    selected_dryer(context, dryer)
    simulated, files = context.console.simulated, None
    if simulated and not await context.in_thread(uploads.kept, context.site.store.folder, dryer):
        if dryer not in simulated.running:
            raise Refused(f"The simulated files of {dryer} are still being made: wait a few seconds.")
        files = DataFileSet([simulated.folder / dryer / FILES[0]], [simulated.folder / dryer / FILES[1]], Options())
    return _start_reading(context, dryer, files, False)


@page("POST /training/{dryer}/remove", ENGINEER)
async def remove_files(context: Context, dryer: str) -> Response:
    """Delete the kept files."""
    await context.in_thread(uploads.discard, context.site.store.folder, selected_dryer(context, dryer))
    return context.redirect(url("/training", dryer=dryer), f"The files of {dryer} are removed from the server.")


@page("GET /training/{dryer}/trends", ENGINEER)
async def trends(
    context: Context, dryer: str, start: Milliseconds = None, end: Milliseconds = None, width: int = 1000
) -> Response:
    """Draw a period of the kept history, for so many pixels of `width`."""
    ends = (None if time is None else 1000 * time for time in (start, end))
    columns = min(max(width, 200), 2000) // _PIXELS_A_COLUMN
    view = await context.in_worker(kept_history.view, selected_dryer(context, dryer), *ends, columns)
    return context.render("engineer/history_trends.html", view=view)


@page("POST /training/{dryer}/leave-out", ENGINEER)
async def leave_out(context: Context, dryer: str) -> Response:
    """Leave a period out of the dryer's training, and list all that are."""
    period = _period(await context.form(), context.live.plan(dryer).timezone)
    summary = await context.in_worker(kept_history.summary, dryer)
    if summary and (period[1] <= instant(summary.start, "UTC") or period[0] > instant(summary.end, "UTC")):
        raise Refused(f"That period is outside the history, from {summary.start:%Y-%m-%d} to {summary.end:%Y-%m-%d}.")
    await context.in_thread(left_out.add, context.site.store.folder, dryer, period)
    return await _list_left_out(context, dryer)


@page("POST /training/{dryer}/take-back", ENGINEER)
async def take_back(context: Context, dryer: str) -> Response:
    """Take a period back into the dryer's training, and list those that stay out."""
    period = _period(await context.form(), context.live.plan(dryer).timezone)
    await context.in_thread(left_out.remove, context.site.store.folder, dryer, period)
    return await _list_left_out(context, dryer)


def _start_reading(context: RequestContext, dryer: str, files: DataFileSet | None, with_kept: bool) -> Response:
    async def show(_: None) -> Response:
        return context.redirect(url("/training", dryer=dryer))

    job = kept_history.replace_part if with_kept else kept_history.prepare
    return start_task(context, f"Reading the files of {dryer}", job, dryer, files, then=show, temporary=files)


def _period(form: FormData, zone: str) -> left_out.Period:
    start, end = (time_field(form, key) for key in ("start", "end"))
    if not start or not end:
        raise Refused("Give both ends of the period.")
    return instant(start, zone), instant(end, zone)


async def _list_left_out(context: RequestContext, dryer: str) -> Response:
    periods = await context.in_worker(kept_history.left_out_periods, dryer)
    return context.render(
        "engineer/left_out.html", plan=context.live.plan(dryer), periods=periods, words=training_words
    )
