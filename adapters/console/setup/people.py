"""The page on which further people get accounts. It takes every role, as the site's first account has."""

from starlette.exceptions import HTTPException
from starlette.responses import Response

from dryframe.adapters.console.forms import text_field, text_fields
from dryframe.adapters.console.rendering import templates
from dryframe.adapters.console.routing import Context, RequestContext, page
from dryframe.adapters.http.access import ENGINEER
from dryframe.engine.knowledge.accounts import SHORTEST_PASSWORD
from dryframe.kb.access.accounts import ROLES
from dryframe.ontology.refusal import Refused

RIGHTS = {
    "operator": "acknowledges advisories, starts batches and enters lab results",
    "engineer": "also sets dryers up, trains, and decides what is in service",
    "auditor": "searches, reports and verifies, and changes nothing",
}


def manages_people(context: RequestContext) -> bool:
    """Whether the person may add and remove accounts."""
    return set(ROLES) <= set(context.account.roles)


@page("GET /setup/people", ENGINEER)
async def people_page(context: Context) -> Response:
    """List the accounts, with the form for another."""
    _require_every_role(context)
    accounts = await context.in_thread(context.site.accounts.listed)
    return context.render("setup/people.html", accounts=accounts, rights=RIGHTS, shortest=SHORTEST_PASSWORD)


@page("POST /setup/people", ENGINEER)
async def add_person(context: Context) -> Response:
    """Make an account with a first password."""
    _require_every_role(context)
    form = await context.form()
    name, roles, password = text_field(form, "name"), text_fields(form, "role"), str(form.get("password", ""))
    if not roles:
        raise Refused("Tick at least one role.")
    if password != form.get("again"):
        raise Refused("The password and its repetition differ.")
    await context.in_thread(context.site.accounts.add, name, roles, password)
    return context.redirect(message=f"{name} can log in now.")


@page("POST /setup/people/remove", ENGINEER)
async def remove_person(context: Context) -> Response:
    """End another person's account."""
    _require_every_role(context)
    name = text_field(await context.form(), "name")
    if name.casefold() == context.by.casefold():
        raise Refused("You cannot remove your own account.")
    await context.in_thread(context.site.accounts.remove, name)
    return context.redirect(message=f"The account of {name} is removed.")


def _require_every_role(context: RequestContext) -> None:
    if not manages_people(context):
        raise HTTPException(403, f"Accounts are managed by people with every role, which {context.by} does not have.")


templates.globals["manages_people"] = manages_people
