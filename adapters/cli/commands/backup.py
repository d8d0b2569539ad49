"""Commands that back up, restore, move and archive the journal, and print its head."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dryframe.adapters.cli.base import (
    FAILED,
    FILE,
    NEW_FILE,
    TimeParameter,
    by_option,
    dryframe,
    json_option,
    reason_option,
    with_site,
)
from dryframe.adapters.cli.display import print_result, progress, table

if TYPE_CHECKING:
    from dryframe.engine import Site
    from dryframe.engine.audit.archive import Archive, Archiving
    from dryframe.engine.audit.backup import JournalCopy


@dryframe.command()
@click.argument("file", type=NEW_FILE)
@json_option
@with_site
def backup(site: Site, file: Path, as_json: bool) -> None:
    """Copy the journal to a new file, while the server runs, and check the copy."""
    with progress("Checking") as advance:
        copy = site.backup(file, progress=advance)
    print_result(copy, as_json, lambda _: _copy_lines(f"The journal is backed up in {file}.", copy))
    if copy.faults:
        outcome = (
            "The backup holds the rest." if copy.restorable else "With this damage, the backup cannot be restored."
        )
        _warn(copy.faults, f"{outcome} Keep the earlier backups, which may hold these.")
        sys.exit(FAILED)


@dryframe.command()
@click.argument("file", type=FILE)
@by_option
@reason_option
@json_option
@with_site
def restore(site: Site, file: Path, reason: str, as_json: bool) -> None:
    """Check a backup, and make it the site's journal. No id is used again."""
    with progress("Checking") as advance:
        copy = site.restore(file, reason=reason, progress=advance)
    headline = f"The journal is restored from {file}. What was registered, activated or granted since is gone."
    print_result(copy, as_json, lambda _: _copy_lines(headline, copy))
    if copy.another_journal:
        click.echo(f"{file} is of another journal than this site had. If that is a slip, restore its own.", err=True)
    _warn(copy.faults, "All else is restored. `dryframe verify` will go on naming these.")


@dryframe.command()
@click.argument("file", type=FILE)
@json_option
@with_site
def move(site: Site, file: Path, as_json: bool) -> None:
    """Move the journal from a SQLite file to the database that the site now names."""
    with progress("Checking") as advance:
        copy = site.move(file, progress=advance)
    print_result(copy, as_json, lambda _: _copy_lines("The journal has moved, with the same hashes.", copy))
    _warn(copy.faults, "They were moved as they are.")


@dryframe.command()
@click.option("--before", type=TimeParameter(), help="Archive the samples from before this time.")
@by_option
@reason_option
@json_option
@with_site
def archive(site: Site, before: datetime | None, reason: str, as_json: bool) -> None:
    """Move closed periods to sealed files, while the server runs. Without --before, list those files."""
    if before is None:
        print_result(
            site.archives(), as_json, lambda listed: [_archive_table(listed)] if listed else ["There is no archive."]
        )
        return
    with progress("Archiving") as advance:
        result = site.archive(before, reason=reason, progress=advance)
    print_result(result, as_json, _archiving_lines)
    if result.faults:
        _warn(result.faults, "They were archived as they are, or else stay in the database.")
        sys.exit(FAILED)


@dryframe.command("start-anew")
@by_option
@reason_option
@json_option
@with_site
def start_anew(site: Site, reason: str, as_json: bool) -> None:
    """Go on with an empty or older database, and record the loss. No id is used again."""
    headline = "The site goes on with the database as it is, and the loss is recorded."
    print_result(site.start_anew(reason=reason), as_json, lambda copy: _copy_lines(headline, copy))


@dryframe.command()
@json_option
@with_site
def head(site: Site, as_json: bool) -> None:
    """Print the hash over all chains, to keep elsewhere for `verify --head`."""
    print_result({"head": site.head()}, as_json, dict.values)


def _copy_lines(headline: str, copy: JournalCopy) -> Iterator[str]:
    yield headline
    if copy.set_aside and copy.set_aside.endswith("-wal"):
        yield (
            f"The latest records of the missing database are kept as {copy.set_aside}. If another file turns out to be "
            f"that database, name it {copy.set_aside.removesuffix('-wal')} and restore it."
        )
    elif copy.set_aside:
        yield f"The earlier database is kept as {copy.set_aside}."
    if copy.archives:
        yield f"Its archives are in {copy.archives}: keep that folder beside it."
    yield from copy.revoked
    yield f"Head: {copy.head}"


def _archiving_lines(result: Archiving) -> Iterator[str]:
    if result.sealed:
        yield _archive_table(result.sealed) + "\n"
    if result.moved:
        yield f"{result.moved:,} estimates have moved to {result.folder}. The next backup copies its files."
    elif not (result.recent or result.faults):
        yield "The database holds nothing more from before that time."
    if result.recent:
        yield f"{result.recent:,} are sealed, but stay in the database while their live run may need them."


def _archive_table(archives: list[Archive]) -> str:
    rows = (
        (one.file, one.start, one.end, one.estimates, one.size, "" if one.present else "MISSING") for one in archives
    )
    return table(("file", "first sample", "last sample", "estimates", "bytes", ""), rows)


def _warn(faults: list[str], outcome: str) -> None:
    if faults:
        click.echo("\n".join(["These records are damaged or missing:", *faults, outcome]), err=True)
