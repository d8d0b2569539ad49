"""The training page, and its jobs: training, evaluating, adapting, rehearsing and comparing."""

from collections.abc import Awaitable, Callable
from typing import Any

from starlette.datastructures import FormData
from starlette.responses import Response

from dryframe.adapters.console.engineer import kept_history, tasks, uploads
from dryframe.adapters.console.engineer.option_words import QUESTIONS
from dryframe.adapters.console.engineer.page_state import selected_dryer
from dryframe.adapters.console.engineer.uploads import DataFileSet
from dryframe.adapters.console.forms import period_fields, text_field, text_fields
from dryframe.adapters.console.rendering import url
from dryframe.adapters.console.routing import Context, RequestContext, page
from dryframe.adapters.files.options import OPTIONS, Options
from dryframe.adapters.http.access import ENGINEER
from dryframe.adapters.reports import evaluation_tables, training_words
from dryframe.engine import Site
from dryframe.engine.training.kept_reports import latest_report
from dryframe.ontology.refusal import Refused


@page("GET /training", ENGINEER, nav=(50, "Training"))
async def training(context: Context, dryer: str = "") -> Response:
    """Show a dryer's kept history and the form that trains on it, or else ask for its files."""
    dryer, folder = selected_dryer(context, dryer), context.site.store.folder
    kept = {name: await context.in_thread(uploads.kept, folder, name) for name in context.live.dryers}
    files = kept.pop(dryer)
    summary = await context.in_worker(kept_history.summary, dryer) if files else None
    return context.render(
        "engineer/training.html",
        plan=context.live.plan(dryer),
        files=files,
        summary=summary,
        periods=await context.in_worker(kept_history.left_out_periods, dryer) if summary else [],
        others=[name for name, theirs in kept.items() if theirs and theirs.lab],
        latest=await context.in_thread(latest_report, folder, dryer),
        running={job.title: job for job in context.console.jobs.running(context.by)},
        releases=await context.in_worker(Site.releases, dryer),
        questions=QUESTIONS,
        option_texts=uploads.option_texts(files.options if files else Options()),
        largest=uploads.MAX_UPLOAD_BYTES,
        words=training_words,
        stamp=None,
    )


@page("POST /training/{dryer}/train", ENGINEER)
async def train(context: Context, dryer: str) -> Response:
    """Start a job that trains frames on the kept files, and then leads to its result."""
    form = await context.form()
    request = _training_options(form, [signal.name for signal in context.live.plan(dryer).signals])
    dryers = list(dict.fromkeys(selected_dryer(context, name) for name in (dryer, *text_fields(form, "with"))))

    async def show(_: None) -> Response:
        await context.live.refresh()
        return context.redirect(url(f"/training/{dryer}/result"))

    return start_task(context, f"Training {dryer}", tasks.train, dryers, request, then=show)


@page("POST /training/{dryer}/evaluate", ENGINEER)
async def evaluate(context: Context, dryer: str) -> Response:
    """Start a job that evaluates frames on the chosen files, which are not kept, or else on the kept ones."""
    form, title = await context.form(uploads.MAX_UPLOAD_BYTES), f"Evaluating on {selected_dryer(context, dryer)}"
    selection, show = (text_field(form, "frame"), period_fields(form)), _shown(context, "evaluation", dryer)
    history, lab = uploads.uploaded(form, "history"), uploads.uploaded(form, "lab")
    if not history and not lab:
        return start_task(context, title, tasks.evaluate_on_kept, dryer, *selection, then=show)
    if not history or not lab:
        raise Refused("Choose a file of lab results." if history else "Choose a history file.")
    options = uploads.reader_options({name: text_field(form, name) for name in OPTIONS})
    files = await context.in_thread(uploads.save_uploads, history, lab, options)
    return start_task(context, title, tasks.evaluate, dryer, files, *selection, then=show, temporary=files)


@page("POST /training/{dryer}/adapt", ENGINEER)
async def adapt(context: Context, dryer: str) -> Response:
    """Start a job that retrains the serving frames from the journal, and from the kept files if asked."""
    form, title = await context.form(), f"Adapting {selected_dryer(context, dryer)}"
    show = _shown(context, "adapted", dryer)
    return start_task(context, title, tasks.adapt, dryer, "earlier" in form, period_fields(form), then=show)


@page("POST /knowledge/rehearse", ENGINEER)
async def rehearse(context: Context) -> Response:
    """Start a job that evaluates a frame on the live journal."""
    form = await context.form()
    dryer = selected_dryer(context, text_field(form, "dryer"))
    selection, show = (text_field(form, "frame"), period_fields(form)), _shown(context, "evaluation", dryer)
    return start_task(context, f"Rehearsing on {dryer}", tasks.evaluate, dryer, None, *selection, then=show)


@page("POST /knowledge/compare", ENGINEER)
async def compare(context: Context) -> Response:
    """Start a job that scores two releases on the same period of the live journal."""
    form = await context.form()
    dryer, pair = selected_dryer(context, text_field(form, "dryer")), [text_field(form, key) for key in ("of", "with")]
    show = _shown(context, "comparison", dryer)
    return start_task(context, f"Comparing on {dryer}", tasks.compare, dryer, pair, period_fields(form), then=show)


def start_task(
    context: RequestContext,
    title: str,
    job: Callable[..., Any],
    *args: Any,
    then: Callable[[Any], Awaitable[Response]],
    temporary: DataFileSet | None = None,
) -> Response:
    """Start a job, unless the person has one running. Its `temporary` files are deleted however it ends.

    One job at a time for each person leaves worker processes free for pages and traces.
    """
    finish = temporary.remove if temporary else None
    if running := context.console.jobs.running(context.by):
        if finish:
            finish()
        raise Refused(f"{running[0].title} is still running: wait for it, or stop it on its page.")
    return context.start_job(title, job, *args, then=then, finish=finish)


def _shown(context: RequestContext, template: str, dryer: str) -> Callable[[Any], Awaitable[Response]]:
    async def show(result: Any) -> Response:
        await context.live.refresh()
        return context.render(f"engineer/{template}.html", result=result, dryer=dryer, tables=evaluation_tables)

    return show


def _training_options(form: FormData, signals: list[str]) -> dict[str, Any]:
    """Read training's options from the form. One left at its default is left out, so that training decides it."""
    method, _, variant = text_field(form, "method").partition(":")
    used = text_fields(form, "use")
    request: dict[str, Any] = period_fields(form) | {
        "outputs": text_fields(form, "output"),
        "inputs": used if "only_these" in form else [],
        "without": [] if "only_these" in form else [signal for signal in signals if signal not in used],
        "delays": {signal: text for signal in signals if (text := text_field(form, f"delay:{signal}"))},
        "effects": {signal: text for signal in signals if (text := text_field(form, f"effect:{signal}"))},
        "recipe": variant if method == "recipe" else None,
        **{key: text_field(form, key) for key in ("material", "applies_to", "name", "lab_every", "reason")},
    }
    if seed := text_field(form, "seed"):
        if not (seed.isdecimal() and len(seed) < 10):
            raise Refused("The seed must be a whole number of up to nine digits.")
        request["seed"] = int(seed)
    if not used:
        raise Refused("No signal is left to learn from: tick at least one.")
    given = {key: value for key, value in request.items() if value} | {"fallbacks": "fallbacks" in form}
    return given | ({"kind": variant or None} if method == "recurrent" else {})
