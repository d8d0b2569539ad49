"""Commands that judge frames, and that try them in shadow."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dryframe.adapters.cli.base import (
    DATA,
    FAILED,
    NEW_FILE,
    TimeParameter,
    by_option,
    dryframe,
    json_option,
    read_data_files,
    with_site,
)
from dryframe.adapters.cli.commands.releases import change_options, overrule_option, print_change, references_argument
from dryframe.adapters.cli.display import print_result, progress, table
from dryframe.adapters.files.options import file_options
from dryframe.adapters.files.whole_file import whole_file

if TYPE_CHECKING:
    from dryframe.adapters.files import Options
    from dryframe.engine import Site
    from dryframe.engine.analysis.evaluation.result import Evaluation

_report_option = click.option(
    "--report", "--out", "page", type=NEW_FILE, help="Write a self-contained HTML report to this file."
)


@dryframe.command()
@click.argument("dryer")
@click.argument("history", type=DATA, nargs=-1)
@click.option("--lab", type=DATA, multiple=True, help="A file of lab results, or a source.")
@click.option("--frame", metavar="NAME|FILE", help="Judge this frame on its own. Default: the active ones together.")
@click.option("--from", "start", type=TimeParameter(), help="Score from this time on.")
@click.option("--to", "end", type=TimeParameter(), help="Score up to this time.")
@click.option("--run", type=click.IntRange(0, 2**62), help="Rehearse on this run instead of the live one.")
@_report_option
@file_options
@by_option
@json_option
@with_site
def evaluate(
    site: Site,
    dryer: str,
    history: tuple[Path, ...],
    lab: tuple[Path, ...],
    page: Path | None,
    options: Options,
    as_json: bool,
    **request: Any,
) -> None:
    """Judge frames against the lab, and exit 1 unless they are adequate.

    Without HISTORY, rehearse on the journal and show what would have changed.
    """
    from msgspec.structs import replace

    if history and not lab:
        raise click.UsageError("A history is judged by its lab results: give them with --lab.")
    inputs = (*history, *lab, *filter(Path.is_file, [Path(request["frame"] or "")]))
    with ExitStack() as stack:
        file = stack.enter_context(whole_file(page, keep=inputs)) if page else None
        data = read_data_files(site, dryer, history, lab, options, request["start"], request["end"])
        request |= {"source": ", ".join(path.name for path in (*history, *lab)), "importance": bool(page)}
        with progress("Evaluating") as advance:
            result = site.evaluate(dryer, data.history, data.lab_results, progress=advance, **request)
        notes = [*data.notes, *result.evaluation.notes]
        result = result._replace(evaluation=replace(result.evaluation, notes=notes))
        if file:
            from dryframe.adapters.reports.page import evaluation_file

            file.write(evaluation_file(result))
    print_result(result.evaluation, as_json, evaluation_lines)
    if result.evaluation.verdict != "adequate":
        sys.exit(FAILED)


@dryframe.group()
def shadow() -> None:
    """Run frames unpublished beside the active ones, and promote them once they have proved better."""


@shadow.command()
@references_argument
@change_options
def start(site: Site, references: tuple[str, ...], as_json: bool, **request: Any) -> None:
    """Put releases in shadow. A bare name means its last registered version."""
    print_change(site.change("shadow", *references, **request), as_json)


@shadow.command()
@click.argument("dryer")
@_report_option
@json_option
@with_site
def score(site: Site, dryer: str, page: Path | None, as_json: bool) -> None:
    """Compare the shadow's estimates with the lab and with those that were published."""
    result = site.shadow_score(dryer)
    if result and page:
        from dryframe.adapters.reports.page import evaluation_file

        with whole_file(page) as file:
            file.write(evaluation_file(result))
    waiting = ["The frames in shadow have not seen live readings yet."]
    print_result(
        result.evaluation if result else None, as_json, lambda scored: evaluation_lines(scored) if scored else waiting
    )


@shadow.command()
@click.argument("reference", metavar="DRYER|RELEASE")
@overrule_option
@change_options
def promote(site: Site, reference: str, as_json: bool, **request: Any) -> None:
    """Activate what runs in shadow. Unless its score speaks for it, this takes a reason."""
    print_change(site.change("promote", reference, **request), as_json)


@shadow.command()
@click.argument("reference", metavar="DRYER|RELEASE")
@change_options
def stop(site: Site, reference: str, as_json: bool, **request: Any) -> None:
    """End the shadow without promoting it."""
    print_change(site.change("withdraw", reference, **request), as_json)


def evaluation_lines(evaluation: Evaluation) -> Iterator[str]:
    """Give an evaluation's scores and findings, output by output."""
    from dryframe.adapters.reports import evaluation_tables as tables

    yield from evaluation.notes
    yield f"{tables.headline(evaluation)}\n{tables.scope(evaluation)}"
    for output in evaluation.outputs:
        yield f"\n{tables.title(output)}" + (f"\n{table(*tables.scores(output))}\n" if output.estimate else "")
        yield from output.findings
        if len(output.frames) > 1:
            yield "\n" + table(*tables.shares(output))
    for change in evaluation.changes:
        yield f"\n{change.output}, beside what was journalled"
        yield from change.findings
        if change.moves:
            yield "\n" + table(*tables.moves(change))
