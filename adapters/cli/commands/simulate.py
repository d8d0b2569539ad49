"""The command that runs a simulated plant."""

from __future__ import annotations

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dryframe.adapters.cli.base import TimeParameter, dryframe, json_option
from dryframe.adapters.cli.display import print_lines, print_result, progress
from dryframe.ontology.refusal import Refused

if TYPE_CHECKING:
    from collections.abc import Iterator

    from dryframe.adapters.simulator import Plant, SimulatedSample

MAX_DAYS = 3660


@dryframe.command()
@click.argument("plant", type=click.Choice(["drum", "corn", "bed"]), default="drum")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="The folder. Default: the site's.")
@click.option("--days", type=float, default=30.0, show_default=True, help="How long it runs.")
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same files.")
@click.option("--start", type=TimeParameter(), help="When it begins; UTC unless it has an offset. Default: 2025-10-01.")
@click.option("--calm", is_flag=True, help="No faults but those given with --fault.")
@click.option("--fault", "faults", metavar="NAME[:SIGNAL]@HOUR", multiple=True, help="Such as boiler_trip@36.")
@click.option("--material", "materials", multiple=True, help="What the bed dries; several are taken in turn.")
@click.option("--exports", is_flag=True, help="Write only a WinCC log and a lab spreadsheet, as a plant would.")
@click.option("--plc", type=click.Choice(["opcua", "modbus"]), help="Act as the dryer's PLC, in real time.")
@click.option("--port", type=click.IntRange(1, 65535), help="The PLC's, on loopback. Default: 4841 or 5021.")
@json_option
@click.pass_obj
def simulate(
    site: Path,
    plant: str,
    out: Path | None,
    days: float,
    seed: int,
    start: datetime | None,
    calm: bool,
    faults: tuple[str, ...],
    materials: tuple[str, ...],
    exports: bool,
    plc: str | None,
    port: int | None,
    as_json: bool,
) -> None:
    """Write a simulated dryer's site.yaml, history, lab results and truth, or act as its PLC."""
    from tempfile import TemporaryDirectory

    if exports:
        from dryframe.adapters.simulator.exports import FILES, write
    else:
        from dryframe.adapters.simulator.records import FILES
        from dryframe.adapters.simulator.records import write_records as write

    if not 0.01 <= days <= MAX_DAYS:
        raise Refused(f"--days must be from 0.01 to {MAX_DAYS:,}.")
    if (plc and (start or as_json or exports)) or (port and not plc):
        raise Refused("--port goes with --plc, which starts now and takes no --start, --exports or --json.")
    folder, dryer = out or site, _make_plant(plant, seed, datetime.now(UTC) if plc else start, calm, materials)
    schedule = _fault_schedule(dryer, faults, days)
    if plc:
        _act_as_plc(dryer, plc, port, folder, _sample_numbers(dryer, days, schedule))
        return
    if taken := [name for name in FILES if (folder / name).exists()]:
        raise Refused(f"{folder} already holds {' and '.join(taken)}: name an empty folder with --out.")
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder) as draft:
        samples, results = write(dryer, _samples(dryer, days, schedule), Path(draft))
        for name in FILES:
            (Path(draft) / name).replace(folder / name)
    message = (
        f"Wrote {samples:,} simulated samples and {results:,} lab results of {plant} to {folder}: {', '.join(FILES)}."
    )
    print_result(
        {"dryer": plant, "samples": samples, "lab_results": results, "files": FILES}, as_json, lambda _: [message]
    )


def _make_plant(name: str, seed: int, start: datetime | None, calm: bool, materials: tuple[str, ...]) -> Plant:
    from dryframe.adapters.simulator import PLANTS, FluidisedBed
    from dryframe.adapters.simulator.bed import CHARGES
    from dryframe.adapters.simulator.plant import START

    start = start or START
    if not 1971 <= start.year <= 2200:
        raise Refused("--start must lie in the years 1971 to 2200.")
    plant = PLANTS[name](seed, start if start.tzinfo else start.replace(tzinfo=UTC), random_faults=not calm)
    if materials:
        if not isinstance(plant, FluidisedBed) or set(materials) - set(CHARGES):
            raise Refused(f"--material is for the bed, which dries {', '.join(CHARGES)}.")
        plant.materials = materials
    return plant


def _fault_schedule(plant: Plant, faults: tuple[str, ...], days: float) -> dict[int, list[tuple[str, str | None]]]:
    """Parse the --fault options into faults and their signals, by the sample at which each begins."""
    schedule: dict[int, list[tuple[str, str | None]]] = {}
    for text in faults:
        name_and_signal, _, hour = text.partition("@")
        fault, _, signal = name_and_signal.partition(":")
        if not hour.replace(".", "", 1).isdecimal() or float(hour) >= 24 * days:
            raise Refused(f"--fault {text} needs an hour within the run, as in {name_and_signal}@0.1.")
        try:
            type(plant)().inject(fault, signal or None)
        except ValueError as error:
            raise Refused(str(error)) from None
        schedule.setdefault(int(float(hour) * 3600 / plant.period), []).append((fault, signal or None))
    return schedule


def _sample_numbers(
    plant: Plant, days: float, schedule: dict[int, list[tuple[str, str | None]]]
) -> Iterator[tuple[int, int]]:
    """Yield each sample's number and the total, after injecting the faults that begin with that sample."""
    count = round(days * 86400 / plant.period)
    for index in range(count):
        for fault, signal in schedule.get(index, ()):
            plant.inject(fault, signal)
        yield index, count


def _samples(plant: Plant, days: float, schedule: dict[int, list[tuple[str, str | None]]]) -> Iterator[SimulatedSample]:
    with progress("Simulating") as advance:
        for index, count in _sample_numbers(plant, days, schedule):
            if index % 5000 == 0:
                advance(index, count)
            yield plant.step()


def _act_as_plc(plant: Plant, protocol: str, port: int | None, folder: Path, periods: Iterator[object]) -> None:
    """Serve the plant as a PLC until Ctrl+C. Its settings are added to site.yaml only if that is the simulator's."""
    import logging
    from contextlib import suppress

    from dryframe.adapters.event_loop import run_server
    from dryframe.adapters.simulator.plc import running
    from dryframe.adapters.simulator.plc.program import Program

    logging.disable(logging.ERROR)  # the libraries' remarks on each connection
    program, port, path = Program(plant), port or running.PORTS[protocol], folder / "site.yaml"
    settings = running.settings(program, protocol, port)
    text = path.read_text(encoding="utf-8", errors="replace") if path.exists() else plant.site()
    if (
        text.partition("\n")[0] == plant.site().partition("\n")[0]
        and "\nopcua:" not in text
        and "\nmodbus:" not in text
    ):
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            file.write(f"{'' if file.tell() else text}\n{settings}")
        print_lines(f"{path} now names this PLC.")
    elif settings not in text:
        print_lines(f"To poll this PLC, {path} needs these lines, and no other PLC for {plant.name}:", settings)
    print_lines(f"The simulated {plant.name} answers on 127.0.0.1:{port} until Ctrl+C. Run `dryframe serve` beside it.")
    try:
        with suppress(KeyboardInterrupt):
            run_server(running.run_plc(program, protocol, port, periods, print_lines))
    except BrokenPipeError:
        raise
    except OSError:
        raise Refused(f"Port {port} cannot be listened on: choose another with --port.") from None
