"""The command that says what steering by the estimate is worth."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dryframe.adapters.cli import display
from dryframe.adapters.cli.base import DATA, NEW_FILE, TimeParameter, dryframe, json_option, read_data_files, with_site
from dryframe.adapters.cli.commands.report import LINE_WIDTH, table_lines
from dryframe.adapters.files.options import file_options
from dryframe.adapters.files.whole_file import whole_file
from dryframe.adapters.typed_numbers import parse_amount

if TYPE_CHECKING:
    from dryframe.adapters.files import Options
    from dryframe.engine import Site
    from dryframe.engine.analysis.worth.result import Worth

_BY_PRODUCT = ("throughput", "price", "off_spec_cost")
_OWN = "[PRODUCT=]NUMBER"


def _amount(_: click.Context, option: click.Parameter, text: str | None) -> float | None:
    return None if text is None else parse_amount(text, option.opts[0])


@dryframe.command()
@click.argument("dryer")
@click.argument("history", type=DATA, nargs=-1)
@click.option("--lab", type=DATA, multiple=True, help="A file of lab results, or a source.")
@click.option("--from", "start", type=TimeParameter(), help="Judge from this time on.")
@click.option("--to", "end", type=TimeParameter(), help="Judge up to this time.")
@click.option("--commissioned", type=TimeParameter(), help="Compare the lab results before and after this time.")
@click.option("--run", type=click.IntRange(0, 2**62), help="Judge this run instead of the live one.")
@click.option("--throughput", metavar=_OWN, multiple=True, help="Dried product while running, in t/h.")
@click.option("--hours", metavar="NUMBER", callback=_amount, help="Running hours a year.")
@click.option("--price", metavar=_OWN, multiple=True, help="Of a tonne as sold; 0 if only dry matter is paid for.")
@click.option("--off-spec-cost", metavar=_OWN, multiple=True, help="What is lost on a tonne off specification.")
@click.option("--energy-price", metavar="NUMBER", callback=_amount, help="Of a kWh of heat.")
@click.option(
    "--efficiency", metavar="PERCENT", callback=_amount, help="The heat that evaporates water. Default: 40-80."
)
@click.option("--currency", default="", help="What to write after an amount of money.")
@click.option("--response-minutes", metavar="NUMBER", callback=_amount, help="Until a move shows in the product.")
@click.option("--lab-error", metavar="NUMBER", callback=_amount, help="The standard deviation of repeated lab tests.")
@click.option("--out", "--report", "page", type=NEW_FILE, help="Also write one printable HTML file.")
@file_options
@json_option
@with_site
def worth(
    site: Site,
    dryer: str,
    history: tuple[Path, ...],
    lab: tuple[Path, ...],
    page: Path | None,
    options: Options,
    as_json: bool,
    **request: Any,
) -> None:
    """Say what steering by the moisture estimate is worth, in product, energy and money a year.

    Without HISTORY, judge the journal.
    """
    from msgspec.structs import replace

    if history and not lab:
        raise click.UsageError("A history is judged by its lab results: give them with --lab.")
    request["prices"] = _take_prices(request)
    with ExitStack() as stack:
        file = stack.enter_context(whole_file(page, keep=(*history, *lab))) if page else None
        data = read_data_files(site, dryer, history, lab, options, request["start"], request["end"])
        source = ", ".join(path.name for path in (*history, *lab))
        with display.progress("Estimating") as advance:
            result = site.worth(dryer, data.history, data.lab_results, source=source, progress=advance, **request)
        if file:
            from dryframe.adapters.reports.page import worth_file

            file.write(worth_file(result))
    display.print_result(replace(result, notes=[*result.notes, *data.notes]), as_json, worth_lines)


def worth_lines(result: Worth) -> Iterator[str]:
    """Give the findings as text, in the order of the page."""
    for line in _lines(result):
        yield line.replace("\N{NO-BREAK SPACE}", " ")


def _lines(result: Worth) -> Iterator[str]:
    from dryframe.adapters.reports import worth_wording as wording

    yield textwrap.fill(wording.headline(result), LINE_WIDTH)
    yield "\n" + textwrap.fill(wording.scope(result), LINE_WIDTH)
    for product in result.products:
        words = wording.ProductWords(result, product)
        if not wording.leads_with_finding(result):
            yield "\n" + textwrap.fill(f"{words.finding()}.", LINE_WIDTH)
        if figures := list(words.key_figures()):
            yield "\n" + display.table((), figures)
        for table in filter(None, (words.commissioning(), words.table())):
            yield from table_lines(table)
    for table in wording.yearly_tables(result):
        yield from table_lines(table)
    if warnings := wording.price_warnings(result):
        yield "\n" + textwrap.fill(warnings, LINE_WIDTH)
    yield "\nWhat this rests on"
    for sentence in wording.assumptions(result):
        yield textwrap.fill(sentence, LINE_WIDTH, initial_indent="- ", subsequent_indent="  ")


def _take_prices(request: dict[str, Any]) -> dict[str, Any]:
    """Take the throughput and the prices out of the command's options, as the fields of `Prices`."""
    prices = {key: request.pop(key) for key in ("hours", "energy_price", "efficiency", "currency")}
    prices["products"] = {}
    for key in _BY_PRODUCT:
        for text in request.pop(key):
            product, _, number = text.rpartition("=")
            figures = prices["products"].setdefault(product, {}) if product else prices
            figures[key] = parse_amount(number, f"--{key.replace('_', '-')}")
    return prices
