"""The command that reports on a period, a batch or a lot from the journal."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dryframe.adapters.cli import display
from dryframe.adapters.cli.base import NEW_FILE, TimeParameter, by_option, dryframe, json_option, with_site
from dryframe.adapters.files.whole_file import whole_file
from dryframe.ontology.refusal import Refused

if TYPE_CHECKING:
    from dryframe.adapters.reports.wording import ReportTable
    from dryframe.engine import Site
    from dryframe.engine.analysis.report.result import Report

LINE_WIDTH, _CELL_WIDTH = 110, 44  # characters


@dryframe.command()
@click.argument("dryer", required=False)
@click.option("--from", "start", type=TimeParameter(), help="The period's start.")
@click.option(
    "--to", "end", type=TimeParameter(), help="Its end, which is left out; a bare date means its first moment."
)
@click.option("--batch")
@click.option("--lot")
@click.option("--frame", metavar="NAME[@VERSION]", help="Only the time in which it gave values, in replays too.")
@click.option("--run", type=click.IntRange(0, 2**62), help="This run, such as a replay. Default: the live one.")
@click.option("--out", type=NEW_FILE, help="Also write one printable HTML file.")
@by_option
@json_option
@with_site
def report(site: Site, out: Path | None, as_json: bool, **scope: Any) -> None:
    """Report on a period, batch or lot: time out of limits, lab against estimate, frames and advisories."""
    if out and out.suffix.lower() not in (".html", ".htm", ""):
        raise Refused(f"--out writes HTML: call the file {out.stem}.html. A browser prints it as a PDF.")
    with display.progress("Reading the journal") as advance:
        result = site.report(**scope, drawn=out is not None, progress=advance)
    if out:
        from dryframe.adapters.reports.page import report_file

        with whole_file(out) as file:
            file.write(report_file(result))
    display.print_result(result, as_json, report_lines)


def report_lines(result: Report) -> Iterator[str]:
    """Give a report as text: each run's findings and tables, and then the journal's head."""
    from dryframe.adapters.reports import findings, tables, wording

    yield from (wording.title(result), result.caveat)
    for account in result.accounts:
        yield f"\n{wording.run_title(account)}: {wording.period(account)}\n"
        for finding in findings.findings(account):
            yield textwrap.fill(
                finding.words, LINE_WIDTH, initial_indent="! " if finding.tone else "- ", subsequent_indent="  "
            )
        for output in account.outputs:
            for table in tables.of_output(output, account):
                yield from table_lines(table._replace(title=f"{table.title}: {wording.output_title(output)}"))
        for table in tables.of_account(account):
            yield from table_lines(table)
    yield f"\nHead: {result.head}"
    yield from (textwrap.fill(paragraph, LINE_WIDTH) for paragraph in wording.closing(result))


def table_lines(table: ReportTable) -> Iterator[str]:
    """Give a table as text, with its title and note."""
    yield f"\n{table.title}"
    if table.rows:
        words = [[cell if isinstance(cell, str) else cell.words for cell in row] for row in table.rows]
        rows = [
            [textwrap.fill(cell, _CELL_WIDTH, break_long_words=False, break_on_hyphens=False) for cell in row]
            for row in words
        ]
        yield display.table([header.removeprefix(">").lower() for header in table.headers], rows)
    if table.note:
        yield textwrap.fill(table.note, LINE_WIDTH, break_on_hyphens=False)
