"""The second step of the set-up: how each column and the times were read, and correcting that."""

import copy
from collections.abc import Callable, Coroutine
from functools import cache
from itertools import groupby
from typing import Any, get_args
from zoneinfo import available_timezones

from msgspec.structs import replace
from starlette.datastructures import FormData
from starlette.responses import Response

from dryframe.adapters.console.engineer.option_words import QUESTIONS, refusals_reworded
from dryframe.adapters.console.forms import text_field, text_fields
from dryframe.adapters.console.rendering import url
from dryframe.adapters.console.routing import Context, RequestContext, page
from dryframe.adapters.console.setup import tasks
from dryframe.adapters.console.setup.progress import SHARED_OPTIONS, Answers, Setup
from dryframe.adapters.console.setup.questions import Problem
from dryframe.adapters.console.setup.start import open_setup
from dryframe.adapters.console.setup.steps import name_from, setups
from dryframe.adapters.files.drafting.corrections import ColumnCorrection, Corrections, VariableRole
from dryframe.adapters.files.drafting.new_dryer import may_rewrite
from dryframe.adapters.files.drafting.new_site import computer_zone
from dryframe.adapters.files.drafting.review import Review, ReviewedColumn
from dryframe.adapters.files.drafting.site_editing import SiteText
from dryframe.adapters.files.options import OPTIONS
from dryframe.adapters.files.time_zones import parse_zone
from dryframe.adapters.http.access import ENGINEER
from dryframe.kb.schema.forms import checked
from dryframe.kb.schema.site import RESERVED
from dryframe.ontology.refusal import Refused

_LAB = "lab:"  # before the name of an option's field, if it is for the lab files alone
VARIABLE_ROLES = {
    "sensor": "Sensor reading",
    "output": "Result to estimate",
    "lab_signal": "Lab result of the feed",
    "unused": "Not used",
}
COLUMN_ROLES = {  # what only a column of its own can hold
    "material": "Product",
    "batch": "Batch",
    "lot": "Lot",
    "quality": "Quality codes",
    "device": "Which logger a row is from",
    "tag": "Names of signals",
    "value": "Values of those signals",
}


@page("GET /setup/drafts/{key}/columns", ENGINEER)
async def columns_page(context: Context, key: str) -> Response:
    """Show how the files were read or what must be answered first. If they are unread, the page has them read."""
    setup = await open_setup(context, key)
    if not (setup.answers.files and setup.answers.name):
        return context.redirect(url(f"/setup/drafts/{key}/files"))
    own_zone = await context.in_thread(_may_choose_zone, context, setup)
    return context.render(
        "setup/columns.html",
        setup=setup,
        questions=QUESTIONS,
        options=setup.answers.options | {_LAB + name: value for name, value in setup.answers.lab_options.items()},
        asked=_asked_fields(setup.problem) if setup.problem else [],
        variable_roles=VARIABLE_ROLES,
        column_roles=COLUMN_ROLES,
        units=await context.in_thread(_units_by_dimension),
        zones=await context.in_thread(_zones) if own_zone else [],
        zone=(setup.answers.timezone or computer_zone())
        if own_zone
        else await context.in_thread(context.site.store.timezone),
    )


@page("POST /setup/drafts/{key}/columns", ENGINEER)
async def correct(context: Context, key: str) -> Response:
    """Read the files with the form's corrections, and show the outcome or go on to the next step."""
    stored, form = await open_setup(context, key), await context.form()
    stored.check_unchanged(stamp := text_field(form, "stamp"))
    setup, then = copy.deepcopy(stored), text_field(form, "then")
    if then == "forget":
        setup.answers.options, setup.answers.lab_options = {}, {}
        setup.answers.corrections = Corrections(running=setup.answers.corrections.running)
    else:
        _take_options(setup.answers, form)
        _take_columns(setup.answers, setup.review.columns if setup.review else [], form)
    onward = url(f"/setup/drafts/{key}/dryer")
    if then == "continue" and stored.review and setup.answers == stored.answers:
        return context.redirect(onward)
    if stored.problem and stored.problem.asked and setup.answers == stored.answers:
        raise Refused("Answer the question first: the files cannot be read without that.")

    def store(outcome: Review | Problem) -> None:
        with setups(context).changing(key, context.by, stamp) as saved:
            saved.answers = setup.answers
            saved.review, saved.problem = (outcome, None) if isinstance(outcome, Review) else (None, outcome)

    async def show(outcome: Review | Problem) -> Response:
        if isinstance(outcome, Problem) and stored.review and not outcome.asked:  # so that the table is not lost
            raise Refused(f"The changes were not made. {outcome.finding}")
        await context.in_thread(store, outcome)
        if isinstance(outcome, Problem) or not stored.review:
            return context.redirect()
        if then == "continue" and set(outcome.warnings) <= set(stored.review.warnings):
            return context.redirect(onward)
        return context.redirect(message="The files were read again.")

    return start_reading(context, f"Reading the files of {setup.answers.name}", tasks.read, setup, show)


def start_reading(
    context: RequestContext,
    title: str,
    job: Callable[..., Any],
    setup: Setup,
    then: Callable[[Any], Coroutine[Any, Any, Response]],
) -> Response:
    """Start a job on a set-up's files, in place of the same one from a page that was left or reloaded."""
    for earlier in context.console.jobs.unseen(context.by):
        if earlier.title == title:
            earlier.seen = True
            earlier.task.cancel()
    return context.start_job(title, job, setup, then=then)


def _asked_fields(problem: Problem) -> list[str]:
    return [_LAB + name if problem.of_lab and name not in SHARED_OPTIONS else name for name in problem.asked]


def _take_options(answers: Answers, form: FormData) -> None:
    """Take the time zone, and those of the reader's options that the form has fields for."""
    shown = text_fields(form, "shown")
    for prefix, options in (("", answers.options), (_LAB, answers.lab_options)):
        for name in (name for name in QUESTIONS if prefix + name in shown):
            texts = text_fields(form, prefix + name)  # one that is typed comes after those that are offered
            parts = [part.strip() for text in texts for part in text.split(";") if part.strip()]
            if texts:
                options[name] = parts if OPTIONS[name].get("multiple") else texts[-1]
            else:
                options.pop(name, None)
    if (title := text_field(form, "role_of")) and (role := text_field(form, "role")):
        _set_reader_role(answers, title, role)
    if (zone := text_field(form, "timezone")) and zone != (answers.timezone or computer_zone()):
        if zone not in _zones():
            raise Refused(f"The time zone {zone[:60]} is unknown: choose one from the list.")
        answers.timezone = zone
    with refusals_reworded():
        for given in filter(None, answers.reader_options()):
            if given.file_timezone:
                parse_zone(given.file_timezone)


def _take_columns(answers: Answers, columns: list[ReviewedColumn], form: FormData) -> None:
    """Take what differs from how each column was read. A field that is not sent is unchanged."""
    corrected = dict(answers.corrections.columns)
    names: dict[str, str] = {}  # the header that has each name
    for number, column in enumerate(columns):
        shown = {"role": column.role, "name": column.name, "unit": column.unit, "basis": column.basis or "none"}
        sent = {what: text_field(form, f"{what}:{number}") for what in shown}
        changes = {what: text for what, text in sent.items() if text and text != shown[what]}
        role = changes.get("role", column.role)
        if "name" in changes:
            changes["name"] = name_from(changes["name"], f"The name of “{column.header}”")
        if (name := changes.get("name", column.name)) and role in ("sensor", "output", "lab_signal"):
            if name.casefold() in RESERVED:
                raise Refused(f"The name {name} has a meaning of its own in dryframe: give “{column.header}” another.")
            if (other := names.setdefault(name.casefold(), column.header)) != column.header:
                raise Refused(f"“{other}” and “{column.header}” both have the name {name}: give one of them another.")
        if "role" in changes:
            _change_role(answers, column, role)
        if changes and role in VARIABLE_ROLES:
            checked(changes, ColumnCorrection, f"“{column.header}”")
            corrected[column.header] = replace(answers.corrections.of(column.header), **changes)
    answers.corrections = replace(answers.corrections, columns=corrected)


def _change_role(answers: Answers, column: ReviewedColumn, role: str) -> None:
    """Tell the reader of a column's new role, and have its file read as the kind in which such a column stands."""
    if role not in (VARIABLE_ROLES | COLUMN_ROLES if column.title else VARIABLE_ROLES):
        raise Refused(f"Choose what “{column.header}” holds from its list.")
    if column.title and role in COLUMN_ROLES:
        _set_reader_role(answers, column.title, role)
    elif column.title and column.name is None:  # the reader did not take it for numbers
        _set_reader_role(answers, column.title, "ignore" if role == "unused" else "signal")
    if role in get_args(VariableRole) and role != "unused":
        kind = "history" if role == "sensor" else "lab"
        files = [file for file in answers.files if file.name in column.files]
        if not any(file.kind in (kind, "both") for file in files):
            for file in files:
                file.kind, file.kind_stated = "both", True


def _set_reader_role(answers: Answers, title: str, role: str) -> None:
    others = [entry for entry in answers.options.get("role", []) if entry.rpartition("=")[0] != title]
    answers.options["role"] = [*others, f"{title}={'sensor' if role == 'device' else role}"]


def _may_choose_zone(context: RequestContext, setup: Setup) -> bool:
    return may_rewrite(SiteText(context.site.store.folder), setup.added)


@cache
def _zones() -> list[str]:
    places = {zone for zone in available_timezones() if "/" in zone and not zone.startswith(("Etc/", "SystemV/"))}
    return sorted({*places, "UTC", computer_zone()})


@cache
def _units_by_dimension() -> list[tuple[str, list[tuple[str, str]]]]:
    """The name and symbol of each unit, in groups, with those that a dryer has most first."""
    from dryframe.ontology.units import units  # loads rdflib, which a server without visitors never needs

    first = ("temperature", "ratio", "pressure", "mass flow", "volume flow")
    distinct = {unit.name: unit for unit in units().values() if unit.symbol}.values()
    ordered = sorted(distinct, key=lambda unit: ((*first, unit.dimension).index(unit.dimension), unit.dimension))
    groups = groupby(ordered, lambda unit: unit.dimension)
    return [(dimension, [(unit.name, unit.symbol) for unit in group]) for dimension, group in groups]
