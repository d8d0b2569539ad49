"""The steps of a set-up, and what its pages share."""

import re
from typing import NamedTuple

from dryframe.adapters.console.rendering import templates, url
from dryframe.adapters.console.routing import RequestContext
from dryframe.adapters.console.setup.progress import Setup, Setups
from dryframe.adapters.reports.wording import length
from dryframe.engine.training.kept_reports import latest_report
from dryframe.kb.plan.stored import Plan, material_key
from dryframe.ontology.refusal import Refused


class Step(NamedTuple):
    """A step in the bar. One that cannot be reached yet has no address."""

    label: str
    address: str | None


def setups(context: RequestContext) -> Setups:
    """Return the site's set-ups."""
    return Setups(context.site.store.folder)


def is_finished(context: RequestContext, setup: Setup) -> bool:
    """Whether a set-up's dryer has gone live, after which the set-up cannot be redone."""
    if setup.added is None:
        return False
    in_service = setup.added.dryer in context.live.dryers and bool(context.live.plan(setup.added.dryer).frames)
    return in_service or (not setup.answers.files and setup.review is not None)


def under_way(context: RequestContext, dryer: str) -> Setup | None:
    """Return the set-up of a dryer that has been saved, and is not live yet."""
    setup = setups(context).of_dryer(dryer)
    return setup if setup and not is_finished(context, setup) else None


def steps_of(context: RequestContext, setup: Setup) -> list[Step]:
    """Return the steps of a set-up. Those after the third need the dryer to be saved with the present answers."""
    draft, answers = f"/setup/drafts/{setup.key}", setup.answers
    saved = answers.name in context.live.dryers and setup.added_stamp == answers.stamp
    return [
        Step("Files", url(f"{draft}/files")),
        Step("Columns", url(f"{draft}/columns") if answers.files and answers.name else None),
        Step("Dryer", url(f"{draft}/dryer") if setup.review else None),
        Step("Limits", url(f"/setup/dryers/{answers.name}/limits") if saved else None),
        Step("Train", url("/training", dryer=answers.name) if saved else None),
        Step("Go live", url(f"/setup/dryers/{answers.name}/live") if saved else None),
    ]


def next_step(context: RequestContext, setup: Setup) -> Step:
    """Return the step at which an unfinished set-up goes on."""
    *_, limits, training, going_live = steps = steps_of(context, setup)
    if not limits.address:
        return [step for step in steps if step.address][-1]
    latest = latest_report(context.site.store.folder, setup.answers.name)
    if latest and latest.report.frames and latest.time > setup.added_time:
        return going_live
    site = context.site.store.recorded_site()
    return training if latest or (site and site.dryers[setup.answers.name].limits) else limits


def seen_ranges(context: RequestContext, dryer: str) -> dict[str, tuple[float, float]]:
    """Return the lowest and highest value of each variable in the files of a dryer's set-up, if it had one."""
    setup = setups(context).of_dryer(dryer)
    columns = setup.review.columns if setup and setup.review else []
    return {column.name: column.seen for column in columns if column.name and column.seen}


def seen_materials(context: RequestContext, plan: Plan) -> list[str]:
    """List the materials that a dryer is known to dry: those in the history of its set-up."""
    setup = setups(context).of_dryer(plan.dryer)
    keys = map(material_key, setup.review.materials if setup and setup.review else ())
    return [plan.materials[key].name for key in keys if key in plan.materials]


def spaced(name: str) -> str:
    """Write a class such as GreenPeas as people do. A code such as SL300 stays as it is."""
    return re.sub(r"(?<=[a-z])[A-Z](?=[a-z])", lambda letter: f" {letter[0].lower()}", name)


def name_from(text: str, what: str) -> str:
    """Return what a person typed as a name that the site takes, with `_` for spaces."""
    name = re.sub(r"\s+", "_", text.strip())
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise Refused(f"{what} may have up to 100 letters, digits, spaces, dashes and dots, and needs at least one.")
    return name


templates.globals |= {"setup_under_way": under_way, "setup_steps": steps_of}
templates.filters |= {"spaced": spaced, "length_words": lambda microseconds: length(microseconds / 1e6)}
