"""The commands that run the server, and have the system keep it running."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dryframe.adapters.cli.base import FILE, NEW_FILE, Command, by_option, dryframe, with_site
from dryframe.adapters.cli.display import print_lines

if TYPE_CHECKING:
    from dryframe.engine import Site


def _address_options(command: Command) -> Command:
    options = (
        click.option(
            "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one."
        ),
        click.option(
            "--host", default="127.0.0.1", show_default=True, help="Any address but loopback needs --certificate."
        ),
        click.option("--certificate", type=FILE, help="Serve HTTPS with this PEM file."),
        click.option("--key", type=FILE, help="The certificate's private key, if that is in a file of its own."),
    )
    for option in reversed(options):
        command = option(command)
    return command


@dryframe.command()
@_address_options
@click.option("--new-token", metavar="NAME", help="First print a new token with which NAME may post samples.")
@by_option
@with_site
def serve(site: Site, port: int, host: str, certificate: Path | None, key: Path | None, new_token: str | None) -> None:
    """Run live: take samples, journal their estimates, and publish them.

    In a folder without a site, print a link from which to set one up in the browser.
    """
    from dryframe.adapters.http.listener import ListenAddress
    from dryframe.adapters.server import run, serve

    if new_token is not None:
        click.echo(site.create_token(new_token, "ppcs"))
    run(serve(site, ListenAddress(host, port, certificate, key)))


@dryframe.group()
def service() -> None:
    """Have the system keep the server running."""


@service.command()
@_address_options
@click.option("--name", default="dryframe", show_default=True, help="The service's name, in letters and digits.")
@click.option("--user", help="Who it runs as. Default: the site folder's owner, or on Windows an account of its own.")
@click.option("--output", type=NEW_FILE, help="Write the definition here, and not in its usual place.")
@click.option("--print", "print_only", is_flag=True, help="Print the definition, and write nothing.")
@click.option("--replace", is_flag=True, help="Replace a definition that differs.")
@click.pass_obj
def install(
    folder: Path, /, name: str, user: str | None, output: Path | None, print_only: bool, replace: bool, **address: Any
) -> None:
    """Write the server's definition for systemd, or on Windows for WinSW, and print the steps that start it."""
    from dryframe.adapters.http.listener import ListenAddress
    from dryframe.adapters.service_definition import define_service

    definition = define_service(name, folder, ListenAddress(**address), user, output)
    if print_only:
        click.echo(definition.text, nl=False)
        return
    definition.write(replace)
    print_lines(f"Wrote {definition.path}. Next, as an administrator:", *(f"  {step}" for step in definition.steps))
