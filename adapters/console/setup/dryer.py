"""The third step of the set-up: the dryer's type, its material and when it runs. It ends by writing `site.yaml`."""

import asyncio
import copy

from msgspec.structs import replace
from starlette.datastructures import FormData
from starlette.responses import Response

from dryframe.adapters.console.forms import number_field, text_field
from dryframe.adapters.console.rendering import url
from dryframe.adapters.console.routing import Context, page
from dryframe.adapters.console.setup import tasks
from dryframe.adapters.console.setup.columns import start_reading
from dryframe.adapters.console.setup.progress import Answers
from dryframe.adapters.console.setup.start import open_setup
from dryframe.adapters.console.setup.steps import name_from
from dryframe.adapters.files.drafting.corrections import RunningCondition
from dryframe.adapters.files.drafting.review import Review
from dryframe.adapters.files.drafting.site_text import SiteDraft
from dryframe.adapters.http.access import ENGINEER
from dryframe.kb.plan.stored import material_key
from dryframe.ontology.refusal import Refused


@page("GET /setup/drafts/{key}/dryer", ENGINEER)
async def dryer_page(context: Context, key: str) -> Response:
    """Show the choices of type and material, and the condition for running."""
    setup = await open_setup(context, key)
    if setup.review is None:
        return context.redirect(url(f"/setup/drafts/{key}/columns"))
    return context.render("setup/dryer.html", setup=setup, classes=await context.in_worker(tasks.classes))


@page("POST /setup/drafts/{key}/dryer", ENGINEER)
async def save(context: Context, key: str) -> Response:
    """Draft the dryer with all the answers, and put it into the site."""
    stored, form = await open_setup(context, key), await context.form()
    stored.check_unchanged(stamp := text_field(form, "stamp"))
    if stored.review is None:
        return context.redirect(url(f"/setup/drafts/{key}/columns"))
    setup = copy.deepcopy(stored)
    _take_classes(setup.answers, stored.review, form, await context.in_worker(tasks.classes))
    if (running := _running(stored.review, form)) != (stored.review.running or RunningCondition()):
        setup.answers.corrections = replace(setup.answers.corrections, running=running)
    name = setup.answers.name

    async def write(drafted: tuple[SiteDraft, Review]) -> Response:
        draft, setup.review = drafted
        await asyncio.shield(context.in_worker(tasks.save_dryer, setup, stamp, draft))  # Stop must not cut it short
        await context.live.refresh()
        return context.redirect(url(f"/setup/dryers/{name}/limits"), f"{name} is saved.")

    return start_reading(context, f"Saving {name}", tasks.draft_dryer, setup, write)


def _take_classes(answers: Answers, review: Review, form: FormData, classes: tasks.Classes) -> None:
    answers.type, material = text_field(form, "type"), text_field(form, "material")
    if own := text_field(form, "own_material"):
        own = name_from("".join(word[:1].upper() + word[1:] for word in own.split()), "The material's name")
        material = next((known for known in classes.materials if material_key(known) == material_key(own)), own)
    if answers.type not in classes.dryers or not (own or material in classes.materials):
        raise Refused("Choose the dryer's type and its material from the lists.")
    if material != review.material:
        answers.material, answers.material_is_new = material, material not in classes.materials


def _running(review: Review, form: FormData) -> RunningCondition:
    if not (header := text_field(form, "running")):
        return RunningCondition()
    if header not in (column.header for column in review.columns if column.role == "sensor"):
        raise Refused("Choose the signal that shows when the dryer runs from the list.")
    if (threshold := number_field(form, "threshold", "The threshold")) is None:
        raise Refused("Give the threshold at which the dryer counts as running.")
    return RunningCondition(header=header, above=text_field(form, "side") != "below", threshold=threshold)
