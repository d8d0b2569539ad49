"""Commands that create a site, and check it before it goes live."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dryframe.adapters.cli.base import (
    DATA,
    FAILED,
    FILE,
    by_option,
    dryframe,
    from_option,
    json_option,
    read_data_files,
    to_option,
    with_site,
    within_period,
)
from dryframe.adapters.cli.display import print_lines, print_result
from dryframe.adapters.files.options import file_options

if TYPE_CHECKING:
    from dryframe.adapters.files import Options
    from dryframe.engine import Site
    from dryframe.engine.analysis.site_check import SiteCheck


@dryframe.command()
@click.argument("history", type=FILE, nargs=-1)
@click.option("--lab", type=FILE, multiple=True, help="A file of lab results.")
@click.option("--dryer", default="dryer", show_default=True, help="What to call the dryer.")
@click.option("--type", metavar="CLASS", help="Its type, such as GrainDryer.")
@click.option("--material", metavar="CLASS", help="What it dries, such as Corn.")
@click.option("--timezone", metavar="ZONE", help="The plant's, such as Europe/Berlin. Default: this computer's.")
@click.option("--basis", type=click.Choice(["wet", "dry", "dry_matter"]), help="Of the lab's moisture. Default: wet.")
@file_options
@click.pass_obj
def init(folder: Path, /, history: tuple[Path, ...], lab: tuple[Path, ...], options: Options, **given: Any) -> None:
    """Write a commented site.yaml, drafted from a history and a lab file if they are given."""
    from dryframe.adapters.files.drafting.draft import draft_site
    from dryframe.adapters.files.drafting.site_text import SiteDraft, StatedFacts, refuse_existing, write_site

    refuse_existing(folder)
    if lab and not history:
        raise click.UsageError("--lab needs a history too, as in: dryframe init history.csv --lab lab.xlsx")
    wishes = StatedFacts(**given)
    draft = draft_site(history, lab, wishes, options) if history else SiteDraft.example(wishes)
    path = write_site(folder, draft)
    if history:
        outputs = ", ".join(output.name for output in draft.outputs)
        print_lines(f"Read {draft.samples:,} samples and {draft.results:,} lab results.", *draft.notes, "")
        print_lines(
            f"Wrote {path}: {draft.dryer} has {len(draft.signals)} signals every {draft.period}, and gives {outputs}."
        )
    else:
        print_lines(f"Wrote {path}, with an example dryer: put in your own signals.")
    if draft.guesses:
        print_lines("Confirm these in it:", *(f"- {guess}" for guess in draft.guesses))
    if lab:
        files = [*map(_shell_word, history), *(f"--lab {_shell_word(file)}" for file in lab)]
        site = "" if folder == Path() else f" --site {_shell_word(folder)}"
        print_lines(
            "",
            f"Next: dryframe{site} train {draft.dryer} {' '.join(files)} --activate",
        )


@dryframe.command()
@click.argument("dryer", required=False)
@click.argument("history", type=DATA, nargs=-1)
@click.option("--lab", type=DATA, multiple=True, help="A file of lab results, or a source.")
@from_option
@to_option
@file_options
@by_option
@json_option
@with_site
def check(
    site: Site,
    dryer: str | None,
    history: tuple[Path, ...],
    lab: tuple[Path, ...],
    start: datetime | None,
    end: datetime | None,
    options: Options,
    as_json: bool,
) -> None:
    """Look a site over before it goes live, on a history or else on the journal. Exits 1 if it finds a fault."""
    from dryframe.adapters import notifications
    from dryframe.adapters.mqtt import service as mqtt
    from dryframe.adapters.plc import probe
    from dryframe.adapters.sources import reading

    dryers = list(site.store.declared_site().dryers)
    if dryer and dryer not in dryers and len(dryers) == 1 and Path(dryer).is_file():  # the only dryer needs no name
        dryer, history = dryers[0], (Path(dryer), *history)
    if lab and not history:
        raise click.UsageError("--lab needs a history too, as in: dryframe check north history.csv --lab lab.xlsx")
    notes: list[str] = []
    if dryer and history:
        options = within_period(options, start, end, site.plan(dryer).timezone)
        data = read_data_files(site, dryer, history, lab, options, start, end)
        notes = data.notes
        checkups = [site.check(dryer, data.history, data.lab_results)]
    else:
        checkups = [site.check(name) for name in ([dryer] if dryer else dryers)]
    plc_findings = probe.findings(site, [checkup.dryer for checkup in checkups])
    for checkup in checkups:
        checkup.findings.extend([*plc_findings[checkup.dryer], *reading.findings(site, checkup.dryer)])
        checkup.findings.extend([*mqtt.findings(site, checkup.dryer), *notifications.findings(site, checkup.dryer)])
    print_result({"dryers": checkups, "notes": notes}, as_json, lambda _: [*notes, *_checkup_lines(checkups)])
    if any(finding.severity == "fault" for checkup in checkups for finding in checkup.findings):
        raise SystemExit(FAILED)


def _checkup_lines(checkups: list[SiteCheck]) -> Iterator[str]:
    for checkup in checkups:
        if checkup.source:
            yield f"{checkup.dryer}, on {checkup.samples:,} samples from {checkup.source}:"
        else:
            yield f"{checkup.dryer} has no samples yet, so its signals were not checked: give a history after its name."
        yield from (f"  {finding.severity:<8} {finding.sentence}" for finding in checkup.findings)
        if not checkup.findings:
            yield "  Nothing was found wrong."


def _shell_word(path: Path) -> str:
    return f'"{path}"' if " " in str(path) else str(path)
