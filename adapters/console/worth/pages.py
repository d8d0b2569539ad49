"""The page of `dryframe worth`. The findings are worked out in the worker and kept, so new prices apply at once."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from starlette.responses import Response

from dryframe.adapters.console.auditor.downloads import download
from dryframe.adapters.console.engineer import uploads
from dryframe.adapters.console.engineer.option_words import refusals_reworded
from dryframe.adapters.console.engineer.page_state import selected_dryer
from dryframe.adapters.console.engineer.uploads import DataFileSet
from dryframe.adapters.console.rendering import url
from dryframe.adapters.console.routing import Context, RequestContext, page
from dryframe.adapters.console.worth import fields
from dryframe.adapters.console.worth.saved import SavedWorth, load, save
from dryframe.adapters.demo.plant import FILES
from dryframe.adapters.files import Options
from dryframe.adapters.http.access import ENGINEER, REVIEWERS
from dryframe.adapters.reports.page import worth_context, worth_file
from dryframe.engine import Site
from dryframe.engine.analysis.worth.money import priced
from dryframe.engine.analysis.worth.result import Worth
from dryframe.engine.audit.parallel import Progress
from dryframe.engine.runs.read_back import has_run_live
from dryframe.ontology.refusal import Refused


@page("GET /worth", REVIEWERS, nav=(75, "Worth"))
async def worth(context: Context, dryer: str = "") -> Response:
    """Show a dryer's latest findings and, to an engineer, the form."""
    if not dryer and not context.live.dryers:
        return context.render("worth/page.html", dryer="")
    dryer = selected_dryer(context, dryer)
    saved, files, outdated = await context.in_thread(_state, context, dryer)
    sources = {"history": f"The history: {files.source()}"} if files else {}
    sources["live"] = "What was recorded live"
    moistures = [output for output in context.live.plan(dryer).outputs if output.wetter]
    return context.render(
        "worth/page.html",
        **(worth_context(saved.worth) if saved.worth else {"worth": None}),
        dryer=dryer,
        outdated=outdated,
        may_ask=context.has_role(*ENGINEER),
        typed=saved.typed,
        sources=sources,
        source=saved.typed["source"] if saved.typed.get("source") in sources else next(iter(sources)),
        materials=_materials(context, dryer, saved),
        symbol=moistures[0].symbol if moistures else "",
        labels=fields.LABELS,
        own_fields=fields.own_fields,
    )


@page("POST /worth/{dryer}", ENGINEER)
async def work_out(context: Context, dryer: str) -> Response:
    """Price the kept findings anew if only prices have changed, and else start a job that works them out."""
    saved, files, outdated = await context.in_thread(_state, context, selected_dryer(context, dryer))
    typed = fields.typed_fields(await context.form(), _materials(context, dryer, saved))
    request, here = fields.request_of(typed), url("/worth", dryer=dryer)
    same_data = all(typed.get(key) == saved.typed.get(key) for key in fields.DATA_FIELDS)
    if saved.worth and not outdated and same_data and typed != saved.typed:
        repriced = replace(saved, typed=typed, worth=priced(saved.worth, request["prices"]))
        await context.in_thread(save, context.site.store.folder, dryer, repriced)
        return context.redirect(here, "The new figures are applied.")
    if typed.get("source") != "history":
        files = None
        if not await context.in_thread(has_run_live, context.site.store, dryer):
            raise Refused(f"Nothing has been recorded live on {dryer} yet. Add a history's files on the Training page.")
    elif files is None:
        raise Refused(f"The files of {dryer} have been removed: add them again on the Training page.")

    async def show(_: None) -> Response:
        return context.redirect(here)

    return context.start_job(f"Working out the worth on {dryer}", _work_out, dryer, files, typed, request, then=show)


@page("GET /worth/file", REVIEWERS)
async def download_worth(context: Context, dryer: str) -> Response:
    """Send the findings as one HTML file."""
    saved, _, outdated = await context.in_thread(_state, context, selected_dryer(context, dryer))
    if saved.worth is None or outdated:
        raise Refused(outdated or f"Nothing has been worked out for {dryer} yet.")
    return await download(context, f"worth {dryer}", "html", _write, saved.worth, bool(context.console.simulated))


def _state(context: RequestContext, dryer: str) -> tuple[SavedWorth, DataFileSet | None, str]:
    """What is kept for a dryer, its history if it has one with lab results, and why the findings are out of date."""
    folder, simulated = context.site.store.folder, context.console.simulated
    saved, files = load(folder, dryer), uploads.kept(folder, dryer)
    if files is None and simulated and dryer in simulated.running:
        files = DataFileSet([simulated.folder / dryer / FILES[0]], [simulated.folder / dryer / FILES[1]], Options())
    files, changed = files if files and files.lab else None, ""
    if saved.worth and saved.plan != context.site.store.plan(dryer).key:
        changed = "The dryer's limits, settings or models have"
    elif saved.worth and saved.files not in ("", _name_of(files)):
        changed = "The history's files have"
    return saved, files, changed and f"{changed} changed since this was worked out, so work it out again."


def _materials(context: RequestContext, dryer: str, saved: SavedWorth) -> list[str]:
    """The products that get fields of their own: those last found, if several, and any that has figures already."""
    found = [product.material for product in saved.worth.products] if saved.worth else []
    priced_apart = [name.partition(":")[2] for name in saved.typed if ":" in name]
    known = {material.name for material in context.live.plan(dryer).materials.values()}
    return [name for name in dict.fromkeys([*(found if len(found) > 1 else ()), *priced_apart]) if name in known]


def _name_of(files: DataFileSet | None) -> str:
    return files.kept_in.name if files and files.kept_in else ""


@refusals_reworded()
def _work_out(
    site: Site,
    dryer: str,
    files: DataFileSet | None,
    typed: dict[str, str],
    request: dict[str, Any],
    progress: Progress,
) -> None:
    site.sync()
    plan, history, results = site.store.plan(dryer), None, []
    if files:
        with uploads.in_use(site.store.folder, dryer) if files.kept_in else nullcontext(files) as files:
            history, lab = files.read(plan.stored)
        results, request = lab.results if lab else [], request | {"source": files.source()}
    found = site.worth(dryer, history, results, progress=progress, **request)
    save(site.store.folder, dryer, SavedWorth(typed, found, plan.key, _name_of(files)))


def _write(_: Site, path: Path, found: Worth, simulated: bool) -> None:
    path.write_bytes(worth_file(found, simulated))
