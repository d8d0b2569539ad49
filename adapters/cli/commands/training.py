"""The command that makes frames from a plant's data."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dryframe.adapters.cli.base import (
    DATA,
    FAILED,
    NEW_FILE,
    Command,
    TimeParameter,
    by_option,
    dryframe,
    json_option,
    read_data_files,
    reason_option,
    with_site,
)
from dryframe.adapters.cli.commands.releases import change_lines
from dryframe.adapters.cli.display import print_result, progress, table
from dryframe.adapters.files.options import file_options
from dryframe.adapters.files.whole_file import whole_file

if TYPE_CHECKING:
    from dryframe.adapters.files import Options
    from dryframe.engine import Site
    from dryframe.engine.knowledge.registration import RegistrationReceipt
    from dryframe.engine.training.reports import Attempt, RecurrentFinding, TrainingReport


def _split_names(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name.strip() for text in given for name in text.split(",") if name.strip())


def _parse_delays(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    delays = {}
    for text in given:
        signal, equals, duration = text.partition("=")
        if not equals:
            raise click.BadParameter(f"write {text} as SIGNAL=DURATION, such as steam_pressure=10min.")
        delays[signal.strip()] = duration.strip()
    return delays


def _list_option(*names: str, text: str) -> Callable[[Command], Command]:
    return click.option(*names, metavar="NAME,...", multiple=True, callback=_split_names, help=text)


@dryframe.command()
@click.argument("dryer")
@click.argument("history", type=DATA, nargs=-1, required=True)
@click.option("--lab", type=DATA, multiple=True, required=True, help="A file of lab results, or a source.")
@click.option(
    "--with",
    "other_files",
    type=(str, DATA, DATA),
    multiple=True,
    metavar="DRYER HISTORY LAB",
    help="Train a like dryer together with this one.",
)
@click.option("--activate", is_flag=True, help="Also put the frames in service.")
@_list_option("--output", "outputs", text="Train for these outputs. Default: each that has lab results.")
@_list_option("--inputs", "--input", "inputs", text="Use these signals and no others.")
@_list_option("--without", text="Do not use these signals.")
@_list_option("--raises", text="More of these signals can only raise the output.")
@_list_option("--lowers", text="More of these signals can only lower it.")
@click.option(
    "--delay", "delays", metavar="NAME=TIME", multiple=True, callback=_parse_delays, help="A signal's dead time."
)
@click.option("--from", "start", type=TimeParameter(), help="Learn from this time on.")
@click.option("--to", "end", type=TimeParameter(), help="Learn up to this time.")
@click.option(
    "--exclude", type=TimeParameter(), nargs=2, multiple=True, metavar="FROM TO", help="Leave out this period."
)
@click.option("--material", help="Learn from this material alone.")
@click.option("--applies-to", metavar="CLASS", help="Serve this class of dryers. Default: this dryer alone.")
@click.option("--name", help="Of the main frame. Default: DRYER-OUTPUT.")
@click.option("--lab-every", metavar="TIME", help="Between lab results in service, if not as in the history.")
@click.option("--fallbacks/--no-fallbacks", default=True, help="Also make frames that do without some signals.")
@click.option("--recipe", type=click.Choice(["drum", "corn", "radial"]), help="Fit one of the papers' static networks.")
@click.option("--seed", type=click.IntRange(0, 2**32), default=0, help="For the random choices.")
@click.option("--recurrent", is_flag=True, help="Fit curves of whole batches, which run on their own output.")
@click.option(
    "--kind", type=click.Choice(["pure", "hybrid", "textbook"]), help="Of recurrent frame. Default: the best."
)
@click.option("--report", "page", type=NEW_FILE, help="Write the verdict and its charts to this HTML file.")
@file_options
@by_option
@reason_option
@json_option
@with_site
def train(
    site: Site,
    dryer: str,
    history: tuple[Path, ...],
    lab: tuple[Path, ...],
    other_files: tuple[tuple[str, Path, Path], ...],
    raises: tuple[str, ...],
    lowers: tuple[str, ...],
    recurrent: bool,
    kind: str | None,
    page: Path | None,
    options: Options,
    as_json: bool,
    **request: Any,
) -> None:
    """Make frames from a history and its lab results, and exit 1 if none is adequate."""

    if contradictory := set(raises) & set(lowers):
        raise click.UsageError(f"{min(contradictory)} cannot both raise and lower the output.")
    if kind and not recurrent:
        raise click.UsageError("--kind is that of a recurrent frame: add --recurrent.")
    if other_files and recurrent:
        raise click.UsageError("--with is for soft sensors: fit each dryer's recurrent frames on their own.")
    effects = dict.fromkeys(raises, "raises") | dict.fromkeys(lowers, "lowers")
    data = read_data_files(site, dryer, history, lab, options, request["start"], request["end"])
    assert data.history  # the argument is required
    others, notes = {}, list(data.notes)
    for name in dict.fromkeys(name for name, _, _ in other_files):
        histories = dict.fromkeys(file for owner, file, _ in other_files if owner == name)
        labs = dict.fromkeys(file for owner, _, file in other_files if owner == name)
        other = read_data_files(site, name, list(histories), list(labs), options, request["start"], request["end"])
        others[name] = other.history or (), other.lab_results
        notes += [f"{name}: {note}" for note in other.notes]
    inputs = (*history, *lab, *(file for _, *files in other_files for file in files))
    with ExitStack() as stack:
        file = stack.enter_context(whole_file(page, keep=inputs)) if page else None
        advance = stack.enter_context(progress("Training"))
        learn = partial(site.train_recurrent, kind=kind) if recurrent else partial(site.train, others=others)
        training = learn(dryer, data.history, data.lab_results, effects=effects, progress=advance, **request)
        training.notes[:0] = notes
        if file:
            from dryframe.adapters.reports.page import draw_training, training_file

            file.write(training_file(training, draw_training(training)))
    to_lines: Callable[[Any], Iterator[str]] = recurrent_lines if recurrent else training_lines
    print_result(training, as_json, to_lines)
    recipe_failed = request["recipe"] and any(attempt.fault for attempt in training.attempts)
    if not training.frames or ((recipe_failed or request["activate"]) and not training.frames[0].active):
        sys.exit(FAILED)


def training_lines(training: TrainingReport) -> Iterator[str]:
    """Describe a training of static frames and what to do next, and end with the verdict."""
    yield from training.notes
    yield from _score_lines(training.attempts, training.frames)
    yield from _release_lines(training)
    yield from _verdict_lines(training.attempts)


def _release_lines(training: TrainingReport) -> Iterator[str]:
    if not training.change:
        yield "No frame was registered or activated."
        return
    yield from (f"{version} is retired." for version in training.retired)
    yield from change_lines(training.change, versions=False)
    names = {receipt.id.partition("@")[0] for receipt in training.frames}
    if all(receipt.active for receipt in training.frames):
        yield f"{len(names)} frames are active." if len(names) > 1 else "The frame is active."
    elif any(attempt.fault and attempt.name in names for attempt in training.attempts):
        yield "It is kept for comparison. To activate an inadequate frame, give a reason."
    else:
        yield f"Next:\n  dryframe activate {' '.join(training.change.releases)}"


def attempt_lines(attempts: list[Attempt], frames: list[RegistrationReceipt]) -> Iterator[str]:
    """Give the validation errors of the frames that were tried, and the verdict on each main frame."""
    yield from _score_lines(attempts, frames)
    yield from _verdict_lines(attempts)


def _score_lines(attempts: list[Attempt], frames: list[RegistrationReceipt]) -> Iterator[str]:
    """Give the main frames' validation errors, also by material, and one line on each output's fallbacks."""
    ids, rows = {receipt.id.partition("@")[0]: receipt.id for receipt in frames}, []
    for attempt in attempts:
        if attempt.scores and attempt.scores.results and not attempt.without:
            parts = {f"on {material}": scores for material, scores in attempt.materials.items()}
            for name, scores in {ids.get(attempt.name, attempt.name): attempt.scores, **parts}.items():
                errors = scores.corrected, scores.uncorrected, scores.last_lab, scores.constant
                rows.append((name, attempt.output, scores.results, *errors))
    if rows:
        constant = "material's mean" if any(attempt.materials for attempt in attempts) else "a constant"
        yield "Root mean square errors on lab results that each frame had not seen:"
        yield table(("frame", "output", "results", "corrected", "uncorrected", "last lab result", constant), rows)
    for output in dict.fromkeys(attempt.output for attempt in attempts if attempt.without):
        yield _fallback_line(output, [attempt for attempt in attempts if attempt.without and attempt.output == output])


def _fallback_line(output: str, fallbacks: list[Attempt]) -> str:
    errors = [attempt.scores.corrected for attempt in fallbacks if attempt.scores and not attempt.fault]
    line = f"Fallbacks for {output}: {len(errors)} of {len(fallbacks)} kept"
    if errors:
        line += f", with errors of {min(errors):.3g} to {max(errors):.3g}"
    if essential := dict.fromkeys(
        attempt.without[0] for attempt in fallbacks if attempt.fault and not attempt.without[1:]
    ):
        line += f"; none can do without {' or '.join(essential)}"
    return f"{line}."


def _verdict_lines(attempts: list[Attempt]) -> Iterator[str]:
    return (attempt.verdict for attempt in attempts if attempt.verdict)


def recurrent_lines(training: TrainingReport) -> Iterator[str]:
    """Describe a training of recurrent frames, and what to do next."""
    yield from training.notes
    yield from finding_lines(training.findings)
    yield from (
        f"Registered {receipt.id}{', and activated it' if receipt.active else ''}." for receipt in training.frames
    )
    yield from _release_lines(training)


def finding_lines(findings: list[RecurrentFinding]) -> Iterator[str]:
    """Give the candidates' errors for each output and material of a recurrent training."""
    for finding in findings:
        yield f"{finding.output} of {finding.material}, from {finding.runs} runs:"
        if finding.candidates:
            rows = [
                (
                    candidate.recipe,
                    candidate.kind,
                    candidate.inputs,
                    candidate.rmse,
                    "chosen" if candidate.chosen else "",
                )
                for candidate in finding.candidates
            ]
            rows += [("hold the first result", "", [], finding.first_result_rmse or 0.0, "")]
            rows += [("a constant", "", [], finding.constant_rmse or 0.0, "")]
            yield table(("recipe", "kind", "inputs", "RMSE on runs left out", ""), rows)
        if finding.reason:
            yield f"{'Note that' if finding.adequate else 'There is no frame:'} {finding.reason}."
        yield ""
