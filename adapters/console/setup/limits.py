"""The page on which an engineer states a dryer's product limits, during its set-up or at any time later."""

import re
from typing import NamedTuple

from starlette.datastructures import FormData
from starlette.responses import Response

from dryframe.adapters.console.forms import number_field, text_field
from dryframe.adapters.console.rendering import url
from dryframe.adapters.console.routing import Context, RequestContext, page
from dryframe.adapters.console.setup.steps import seen_materials, seen_ranges, spaced, under_way
from dryframe.adapters.files.drafting.product_limits import limits_stamp, set_limits
from dryframe.adapters.http.access import ENGINEER
from dryframe.kb.plan.stored import LimitPlan, Plan, VariablePlan
from dryframe.kb.schema.limits import MOISTURE, TEMPERATURE, StatedLimit, StatedLimits
from dryframe.ontology.refusal import Refused

ENDS = {"min": "Lowest", "target": "Target", "max": "Highest"}
_FAR = 2  # the factor by which a moisture's target or wet limit may lie beyond all that the files show


class LimitRow(NamedTuple):
    """One material's limits on one variable."""

    material: str
    key: str  # under which `site.yaml` has them
    own: StatedLimit | None  # as stated for this dryer and material
    in_force: LimitPlan  # with what is inherited, in the variable's unit
    usual: bool  # the dryer is known to dry the material, so the row is not folded away


@page("GET /setup/dryers/{dryer}/limits", ENGINEER)
async def limits_page(context: Context, dryer: str) -> Response:
    """Show the dryer's limits for each material."""
    plan = context.live.plan(dryer)
    stated, tables = await context.in_thread(_tables, context, plan)
    seen = await context.in_thread(seen_ranges, context, dryer)
    return context.render(
        "setup/limits.html",
        plan=plan,
        tables=tables,
        ends=ENDS,
        stamp=limits_stamp(stated),
        seen=seen,
        doubtful=_doubtful(tables, seen),
    )


@page("POST /setup/dryers/{dryer}/limits", ENGINEER)
async def change_limits(context: Context, dryer: str) -> Response:
    """Write the limits that were changed into `site.yaml`."""
    form = await context.form()
    _, tables = await context.in_thread(_tables, context, context.live.plan(dryer))
    changes = {
        (row.material, row.key): _limit(form, row, variable)
        for variable, rows in tables
        for row in rows
        if f"min:{row.material}:{row.key}" in form
    }
    try:
        changed = await context.in_worker(set_limits, dryer, changes, text_field(form, "stamp"))
    except Refused as refusal:
        raise Refused(_in_the_forms_words(str(refusal))) from None
    await context.live.refresh()
    _, tables = await context.in_thread(_tables, context, context.live.plan(dryer))
    if changed and _doubtful(tables, await context.in_thread(seen_ranges, context, dryer)):
        return context.redirect(message="The limits are saved, but check them: they are far from what the files show.")
    if await context.in_thread(under_way, context, dryer):
        return context.redirect(url("/training", dryer=dryer), "The limits are saved." if changed else "")
    return context.redirect(message="The limits hold from the next readings." if changed else "Nothing was changed.")


def _tables(context: RequestContext, plan: Plan) -> tuple[StatedLimits, list[tuple[VariablePlan, list[LimitRow]]]]:
    """Return the dryer's own limits, and the rows for each output and for the product's temperature, if it has one."""
    site = context.site.store.recorded_site()
    stated = site.dryers[plan.dryer].limits if site and plan.dryer in site.dryers else {}
    usual = list(dict.fromkeys([plan.material, *seen_materials(context, plan), *stated]))
    others = [material.name for material in plan.materials.values() if plan.material in material.classes]
    by_name = {material.name: material for material in plan.materials.values()}
    subjects: list[tuple[VariablePlan, tuple[str, ...]]] = [
        (output, (output.name, MOISTURE) if plan.advice and plan.advice.moisture == output.name else (output.name,))
        for output in plan.outputs
    ]
    hottest = plan.advice.temperature[:1] if plan.advice else ()
    subjects += [(signal, (TEMPERATURE, signal.name)) for signal in plan.signals if signal.name in hottest]

    def row(material: str, variable: VariablePlan, keys: tuple[str, ...]) -> LimitRow:
        own = stated.get(material, {})
        key = next((key for key in keys if key in own), keys[0])
        in_force = by_name[material].limits.get(variable.name, LimitPlan())
        return LimitRow(material, key, own.get(key), in_force, material in usual)

    materials = [material for material in dict.fromkeys([*usual, *sorted(others)]) if material in by_name]
    return stated, [(variable, [row(name, variable, keys) for name in materials]) for variable, keys in subjects]


def _doubtful(tables: list[tuple[VariablePlan, list[LimitRow]]], seen: dict[str, tuple[float, float]]) -> set[str]:
    """Name the variables with a limit of the dryer's own that suggests a mistaken unit or basis."""

    def is_far(limit: LimitPlan, variable: VariablePlan) -> bool:
        low, high = seen[variable.name]
        never_met = (limit.min is not None and limit.min > high) or (limit.max is not None and limit.max < low)
        wettest = limit.min if variable.basis == "dry_matter" else limit.max
        ends = [end for end in (limit.target, wettest) if end is not None and variable.basis]
        return never_met or any(not low / _FAR <= end <= high * _FAR for end in ends)

    return {
        variable.name
        for variable, rows in tables
        if variable.name in seen and any(row.own and is_far(row.in_force, variable) for row in rows)
    }


def _in_the_forms_words(refusal: str) -> str:
    """Reword what the site says of limits as they stand in its file."""
    refusal = re.sub(r"site\.yaml: at \S*limits\S*, (.)", lambda start: start[1].upper(), refusal)
    return re.sub(r"\b(min|max)(?= [-\d])", lambda end: ENDS[end[0]].lower(), refusal)


def _limit(form: FormData, row: LimitRow, variable: VariablePlan) -> StatedLimit | None:
    """Read a row's fields, which are in the unit in which it was stated, or else in the variable's."""
    product = "all products" if row.material == "Material" else spaced(row.material)
    ends = {
        end: number_field(form, f"{end}:{row.material}:{row.key}", f"“{label}” for {product}")
        for end, label in ENDS.items()
    }
    if all(value is None for value in ends.values()):
        return None
    try:
        return StatedLimit(unit=(row.own or variable).unit, basis=(row.own or variable).basis, **ends)
    except Refused:
        raise Refused(f"For {product}, the lowest must be below the highest, and the target between them.") from None
