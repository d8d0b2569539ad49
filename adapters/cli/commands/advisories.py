"""Commands on rules, limits and advisories."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

import click

from dryframe.adapters.cli.base import TimeParameter, by_option, dryframe, json_option, reason_option, with_site
from dryframe.adapters.cli.display import cell, print_result, table

if TYPE_CHECKING:
    from dryframe.engine import Site
    from dryframe.engine.knowledge.catalogue import LimitListing, RuleListing
    from dryframe.engine.runs.advisories import AdvisoryChange, AdvisoryView
    from dryframe.kb.advisory import Evidence

_MAX_NAMED = 4  # dryers or materials in a cell
_TRUTH = {True: "true", False: "false", None: "unknown"}


@dryframe.group(invoke_without_command=True)
@click.option("--dryer", help="Only those that apply to it.")
@json_option
def rules(**options: object) -> None:
    """List the rules, where each is in force, and what the others are waiting for."""
    if click.get_current_context().invoked_subcommand is None:
        _list_rules(**options)


@with_site
def _list_rules(site: Site, dryer: str | None, as_json: bool) -> None:
    print_result(site.rules(dryer), as_json, _rule_lines)


@dryframe.command()
@click.argument("dryer", required=False)
@json_option
@with_site
def limits(site: Site, dryer: str | None, as_json: bool) -> None:
    """List each material's limits, inherited ones too, in the dryer's own units."""
    print_result(site.limits(dryer), as_json, _limit_lines)


@dryframe.command()
@click.argument("dryer", required=False)
@click.option("--run", type=click.IntRange(0, 2**62), help="Default: the live run, or failing that the last replay.")
@click.option("--history", is_flag=True, help="Every change of state, in place of how things stand.")
@click.option("--from", "start", type=TimeParameter(), help="The earliest change; implies --history.")
@click.option("--to", "end", type=TimeParameter(), help="The latest change; implies --history.")
@json_option
@with_site
def advisories(
    site: Site,
    dryer: str | None,
    run: int | None,
    history: bool,
    start: datetime | None,
    end: datetime | None,
    as_json: bool,
) -> None:
    """List the advisories that stand or await acknowledgement, most urgent first."""
    if history or start or end:
        print_result(site.advisory_history(dryer, run=run, start=start, end=end), as_json, _change_lines)
    else:
        print_result(site.advisories(dryer, run=run), as_json, _advisory_lines)


@dryframe.command()
@click.argument("dryer")
@click.argument("keys", metavar="KEY...", nargs=-1)
@click.option("--all", "every", is_flag=True, help="All that await it.")
@by_option
@reason_option
@json_option
@with_site
def acknowledge(site: Site, dryer: str, keys: tuple[str, ...], every: bool, reason: str, as_json: bool) -> None:
    """Record that live advisories have been seen."""
    if every == bool(keys):
        raise click.UsageError("Give either the advisories' keys, or --all.")
    print_result(site.acknowledge(dryer, *keys, reason=reason), as_json, _change_lines)


@dryframe.command()
@click.argument("dryer")
@click.argument("key")
@click.option("--for", "length", metavar="DURATION", required=True, help="Such as 30min or 8h; at most 7d.")
@by_option
@reason_option
@json_option
@with_site
def shelve(site: Site, dryer: str, key: str, length: str, reason: str, as_json: bool) -> None:
    """Silence a live advisory for a while, with a --reason. It comes back by itself."""
    print_result(site.shelve(dryer, key, length, reason=reason), as_json, _change_lines)


@dryframe.command()
@click.argument("dryer")
@click.argument("key")
@by_option
@reason_option
@json_option
@with_site
def unshelve(site: Site, dryer: str, key: str, reason: str, as_json: bool) -> None:
    """End a shelving early."""
    print_result(site.shelve(dryer, key, None, reason=reason), as_json, _change_lines)


def chain_lines(advisories: list[AdvisoryView]) -> Iterator[str]:
    """Give each advisory with the conditions and evidence that raised it."""
    for advisory in advisories:
        state = f"{advisory.severity}, {advisory.state}"
        yield f"\nAdvisory {advisory.key} ({state}), raised {cell(advisory.raised)}: {_message_and_advice(advisory)}"
        steps: list[tuple[str, str | None, str, tuple[Evidence, ...]]] = [
            (f"{step.fact} is {_TRUTH[step.holds]}", step.rule, step.condition, step.evidence)
            for step in advisory.chain
        ]
        steps.append(("raised", advisory.rule, advisory.condition, advisory.evidence))
        for conclusion, rule, condition, evidence in steps:
            if not condition and not evidence:
                continue
            terms = (
                f"{term.name} unknown" if term.value is None else f"{term.name} {cell(term.value)} {term.unit}".strip()
                for term in evidence
            )
            yield f"  {conclusion}{f' by {rule}' if rule else ''}: {condition}"
            yield f"    with {', '.join(terms)}"


def _message_and_advice(advisory: AdvisoryView) -> str:
    return f"{advisory.message}{f' Advice: {advisory.action}.' if advisory.action else ''}"


def _run_label(advisory: AdvisoryView) -> str:
    return advisory.dryer if advisory.live else f"{advisory.dryer}, replay {advisory.run}"


def _advisory_lines(views: list[AdvisoryView]) -> Iterator[str]:
    rows = []
    for view in views:
        state = f"shelved until {cell(view.shelved_until)}" if view.shelved_until else view.state
        rows.append((_run_label(view), view.key, view.severity, state, view.raised, _message_and_advice(view)))
    yield table(("dryer", "key", "severity", "state", "raised", "message"), rows) if rows else "No advisory stands."


def _change_lines(events: list[AdvisoryChange]) -> Iterator[str]:
    rows = []
    for event in events:
        remark = event.cause
        if event.change == "raised":
            remark = _message_and_advice(event.advisory)
        elif event.change == "updated" and event.advisory.action:
            remark = f"Advice: {event.advisory.action}."
        rows.append(
            (
                _run_label(event.advisory),
                event.time,
                event.advisory.key,
                event.change,
                event.advisory.state,
                event.by,
                remark,
            )
        )
    yield table(("dryer", "time", "key", "change", "state", "by", ""), rows) if rows else "No change."


def _rule_lines(listings: list[RuleListing]) -> Iterator[str]:
    rows = []
    for listing in listings:
        places: dict[str, list[str]] = {}
        for dryer in listing.in_force | listing.waiting:
            materials = listing.in_force.get(dryer, [])
            where = listing.waiting.get(dryer, "in force")
            if materials and dryer in listing.waiting:
                where = f"in force for {_first_names(materials)}"
            places.setdefault(where, []).append(dryer)
        summary = "\n".join(f"{_first_names(dryers)}: {where}" for where, dryers in places.items())
        rows.append((listing.id, listing.status, listing.dryer, listing.material, listing.severity, summary))
    yield table(("rule", "status", "dryer", "material", "severity", "where"), rows)


def _limit_lines(listings: list[LimitListing]) -> Iterator[str]:
    rows = [
        (listing.dryer, listing.material, listing.name, listing.min, listing.target, listing.max, listing.unit)
        for listing in listings
    ]
    headers = "dryer", "material", "limited", "min", "target", "max", "unit"
    yield table(headers, rows) if rows else "No limits. State them under `limits` in site.yaml."


def _first_names(names: list[str]) -> str:
    more = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + (f" and {more} more" if more > 0 else "")
