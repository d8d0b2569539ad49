"""The rules, where each is in force, and the products' limits."""

from collections.abc import Iterable

from starlette.responses import Response

from dryframe.adapters.console.engineer.page_state import knowledge_stamp, selected_dryer
from dryframe.adapters.console.routing import Context, page
from dryframe.adapters.http.access import ENGINEER
from dryframe.engine import Site
from dryframe.engine.knowledge.catalogue import LimitListing


@page("GET /rules", ENGINEER, nav=(40, "Rules"))
async def rules(context: Context, dryer: str = "") -> Response:
    """Show the rules and limits as they apply to one dryer."""
    plan, listed = context.live.plan(selected_dryer(context, dryer)), await context.in_worker(Site.rules)
    active = {rule.name for rule in listed if rule.status == "active"}
    latest = {rule.name: rule for rule in listed if rule.status == "active" or rule.name not in active}
    limits = await context.in_worker(Site.limits, plan.dryer)
    dried = {plan.material} | {name for name, material in plan.materials.items() if material.ranked}
    return context.render(
        "engineer/rules.html",
        plan=plan,
        rules=list(latest.values()),
        newer={rule.name: rule.id for rule in listed if rule.status == "registered" and rule.name in active},
        limits=sorted(
            _grouped_limits(limit for limit in limits if limit.material in dried),
            key=lambda group: plan.material not in group[1],
        ),
        other_limits=_grouped_limits(limit for limit in limits if limit.material not in dried),
        stamp=knowledge_stamp(context),
    )


def _grouped_limits(limits: Iterable[LimitListing]) -> list[tuple[LimitListing, list[str]]]:
    """Give each distinct limit once, with all the materials that have it."""
    groups: dict[tuple[object, ...], tuple[LimitListing, list[str]]] = {}
    for limit in limits:
        groups.setdefault((limit.name, limit.min, limit.target, limit.max), (limit, []))[1].append(limit.material)
    return list(groups.values())
