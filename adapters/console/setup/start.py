"""The first page of the set-up, which lists the dryers and the unfinished set-ups, and its first step: the files."""

from secrets import token_hex
from typing import cast, get_args

from starlette.responses import HTMLResponse, Response

from dryframe.adapters.console.engineer import uploads
from dryframe.adapters.console.forms import text_field
from dryframe.adapters.console.rendering import url
from dryframe.adapters.console.routing import Context, RequestContext, page
from dryframe.adapters.console.setup import tasks
from dryframe.adapters.console.setup.progress import MOST_FILES, Setup
from dryframe.adapters.console.setup.steps import is_finished, name_from, next_step, setups
from dryframe.adapters.files import Options
from dryframe.adapters.files.drafting.file_kinds import FileKind
from dryframe.adapters.files.drafting.new_dryer import refuse_taken
from dryframe.adapters.files.drafting.site_editing import SiteText
from dryframe.adapters.files.notes import listed
from dryframe.adapters.http.access import ENGINEER
from dryframe.ontology.refusal import Refused


@page("GET /setup", ENGINEER, nav=(90, "Set-up"))
async def index(context: Context) -> Response:
    """List the dryers and the unfinished set-ups. With neither, go straight to the first step."""
    begun = await context.in_thread(setups(context).listed)
    unfinished = [setup for setup in begun if setup.answers.files and not is_finished(context, setup)]
    for setup in begun:
        if setup.answers.files and setup not in unfinished:  # its frames were put in service on another page
            await context.in_thread(setups(context).finish, setup.key, context.by)
    if not (unfinished or context.live.dryers):
        return await new(context)
    reached = [(setup, await context.in_thread(next_step, context, setup)) for setup in unfinished]
    apart = {setup.added.dryer for setup in unfinished if setup.added}
    plans = [context.live.plan(dryer) for dryer in context.live.dryers if dryer not in apart]
    return context.render("setup/index.html", unfinished=reached, plans=plans)


@page("GET /setup/new", ENGINEER)
async def new(context: Context) -> Response:
    """Go to the first step of a new set-up. Nothing is stored until it has a file."""
    await context.in_thread(SiteText, context.site.store.folder)  # a lost file is better known now than at the end
    return context.redirect(url(f"/setup/drafts/{token_hex(6)}/files"))


@page("GET /setup/connection", ENGINEER)
async def connection(context: Context) -> Response:
    """Answer with nothing, by which a page that has no live part knows that the server is there."""
    return HTMLResponse("")


async def open_setup(context: RequestContext, key: str) -> Setup:
    """Return a set-up, which is empty if it has not begun. Refuses one whose dryer has gone live."""
    setup = await context.in_thread(setups(context).find, key) or Setup(key, context.by)
    if is_finished(context, setup):
        raise Refused(f"{setup.answers.name} has gone live, so this set-up is done. Set-up has its limits and tokens.")
    return setup


@page("GET /setup/drafts/{key}/files", ENGINEER)
async def files_page(context: Context, key: str) -> Response:
    """Show the files that were dropped in, and what each is taken to hold."""
    return context.render("setup/files.html", setup=await open_setup(context, key), largest=uploads.MAX_UPLOAD_BYTES)


@page("POST /setup/drafts/{key}/upload", ENGINEER)
async def upload(context: Context, key: str) -> Response:
    """Add files to a set-up."""
    setup, form = await open_setup(context, key), await context.form(uploads.MAX_UPLOAD_BYTES)
    if not (chosen := uploads.uploaded(form, "files")):
        raise Refused("Choose at least one file.")
    if empty := [file.filename for file in chosen if not file.size]:
        raise Refused(f"{empty[0]} is empty, or is a folder: drop the files themselves.")
    if len(chosen) + len(setup.answers.files) > MOST_FILES:
        raise Refused(f"A set-up takes up to {MOST_FILES} files: put more of them in a zip archive.")
    saved = await context.in_thread(uploads.save_uploads, chosen, [], Options())
    try:
        repeated = await context.in_worker(tasks.add_files, key, saved.history)
    finally:
        await context.in_thread(saved.remove)
    return context.redirect(message=f"Not added a second time: {listed(repeated)}." if repeated else "")


@page("POST /setup/drafts/{key}/files", ENGINEER)
async def describe_files(context: Context, key: str) -> Response:
    """Take the dryer's name and what each file holds. Then remove one file, or go on to the columns."""
    await open_setup(context, key)
    form = await context.form()
    removed = text_field(form, "remove")

    def change() -> None:
        with setups(context).changing(key, context.by, stamp := text_field(form, "stamp")) as setup:
            answers = setup.answers
            for number, file in enumerate(answers.files):
                if (kind := text_field(form, f"kind:{number}")) != file.kind and kind in get_args(FileKind):
                    file.kind, file.kind_stated = cast("FileKind", kind), True
            answers.files = [file for file in answers.files if file.name != removed]
            if not removed:
                answers.name = name_from(text_field(form, "name"), "The dryer's name")
                refuse_taken(context.site, answers.name, setup.added.dryer if setup.added else None)
                if all(file.kind == "lab" for file in answers.files):
                    raise Refused("There is no history yet: add a file with the sensors' readings.")
            if answers.stamp != stamp:
                setup.review = setup.problem = None

    await context.in_thread(change)
    return context.redirect("" if removed else url(f"/setup/drafts/{key}/columns"))


@page("POST /setup/drafts/{key}/discard", ENGINEER)
async def discard(context: Context, key: str) -> Response:
    """Delete a set-up with its files. A dryer that it has saved stays."""
    await context.in_thread(setups(context).discard, key)
    return context.redirect(url("/setup"), "The set-up is discarded.")
