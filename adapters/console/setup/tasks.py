"""The set-up's slow work, as the worker process runs it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dryframe.adapters.console.engineer import uploads
from dryframe.adapters.console.engineer.option_words import refusals_reworded, reworded
from dryframe.adapters.console.setup.progress import MOST_FILES, Setup, Setups
from dryframe.adapters.console.setup.questions import FirstRows, Problem, problem_of
from dryframe.adapters.files import Options
from dryframe.adapters.files.drafting.draft import LabFilesRefused, draft_site
from dryframe.adapters.files.drafting.file_kinds import guess_kinds, members_if_mixed
from dryframe.adapters.files.drafting.new_dryer import AddedDraft, add_draft, joining
from dryframe.adapters.files.drafting.review import Review, review
from dryframe.adapters.files.drafting.site_text import SiteDraft
from dryframe.adapters.files.formats import open_sheets
from dryframe.adapters.files.notes import Notes
from dryframe.engine import Site
from dryframe.engine.knowledge.life_cycle import ServiceChange
from dryframe.engine.times import instant, present
from dryframe.ontology.refusal import Refused

Progress = Callable[[int, int, str], None]

_SHOWN_SHEETS, _SHOWN_ROWS, _SHOWN_COLUMNS, _SHOWN_CHARACTERS = 3, 10, 15, 60


class Classes(NamedTuple):
    """The dryer types and materials that a site knows, each with its ancestors after itself."""

    dryers: dict[str, tuple[str, ...]]
    materials: dict[str, tuple[str, ...]]


class Candidate(NamedTuple):
    """The trained release with which a dryer would go live."""

    release: str
    change: ServiceChange | None = None  # a preview, unless it is outdated
    outdated: str = ""  # what has happened since it was trained, so that it may not go live


def add_files(site: Site, key: str, paths: list[Path]) -> list[str]:
    """Move uploaded files into a set-up, and guess anew what each file holds where nobody has said.

    Returns the names of those that it had already.
    """
    setups, repeated = Setups(site.store.folder), []
    with setups.changing(key, site.by) as setup:
        before = setup.answers.stamp
        for path in paths:
            with members_if_mixed(path, MOST_FILES - len(setup.answers.files) - len(paths)) as files:
                repeated += [file.name for file in files if not setups.add_file(setup, file)]
        if setup.answers.stamp == before:
            return repeated
        setup.review = setup.problem = None
    kinds = guess_kinds([setups.path(setup, file) for file in setup.answers.files], setups.file_set(setup).options)
    guessed = {file.name: kind for file, kind in zip(setup.answers.files, kinds, strict=True)}
    with setups.changing(key, site.by) as setup:
        for file in setup.answers.files:
            file.kind = file.kind if file.kind_stated else guessed.get(file.name, file.kind)
    return repeated


def read(site: Site, setup: Setup, progress: Progress) -> Review | Problem:
    """Read a set-up's files under its answers."""
    try:
        _, reviewed = _drafted(site, setup, progress)
    except Refused as refusal:
        return _problem(site, setup, refusal)
    clock = setup.answers.options.get("file_timezone")
    if clock and setup.answers.lab_is_apart and "file_timezone" not in setup.answers.lab_options:
        finding = f"The history keeps the clock {clock}. A lab often writes the plant's time instead."
        return Problem(finding, ["file_timezone"], [reviewed.timezone, str(clock)], of_lab=True)
    return reviewed


@refusals_reworded()
def draft_dryer(site: Site, setup: Setup, progress: Progress) -> tuple[SiteDraft, Review]:
    """Draft the dryer that a set-up describes."""
    draft, reviewed = _drafted(site, setup, progress)
    if setup.review and draft.timezone != setup.review.timezone:
        raise Refused(f"The site's time zone is now {draft.timezone}: go back, and apply the columns again.")
    return draft, reviewed


def save_dryer(site: Site, drafted: Setup, stamp: str, draft: SiteDraft) -> None:
    """Write a set-up's dryer into `site.yaml`, in place of its earlier one, and keep its files for training.

    `stamp` is that of the stored answers, which those of `drafted` replace.
    """
    folder, setups = site.store.folder, Setups(site.store.folder)
    with setups.changing(drafted.key, site.by, stamp) as setup:
        add_draft(site, draft, earlier := setup.added)
        if setup.added_stamp != drafted.answers.stamp:
            setup.added_time = present()
        setup.answers, setup.review = drafted.answers, drafted.review
        setup.added, setup.added_stamp = AddedDraft(draft.dryer, draft.text()), drafted.answers.stamp
    uploads.keep(folder, draft.dryer, setups.file_set(setup))
    if earlier and earlier.dryer.casefold() != draft.dryer.casefold():
        uploads.discard(folder, earlier.dryer)


def classes(site: Site) -> Classes:
    """Return the site's dryer types and materials."""
    vocabulary = site.store.declared_site().vocabulary()
    return Classes(vocabulary.dryers, vocabulary.materials)


def candidate(site: Site, dryer: str, release: str) -> Candidate | None:
    """Preview going live with a release, by default the dryer's newest that has not served. None if there is none."""
    waiting = (listing.id for listing in site.releases(dryer) if listing.status in ("registered", "shadow"))
    if not (release := release or next(waiting, "")):
        return None
    listing, setup = site.release(release), Setups(site.store.folder).of_dryer(dryer)
    variables = {variable.name: variable for variable in site.plan(dryer).variables}
    frames = [site.show(member.id) for member in listing.frames if member.dryer == dryer]
    corrected = {
        part.name: None
        for frame in frames
        for part in (*getattr(frame, "inputs", ()), *getattr(frame, "outputs", ()))
        if part.name not in variables or not variables[part.name].is_in(part.unit, part.basis)
    }
    if corrected:
        return Candidate(release, outdated=f"The name, unit or basis of {', '.join(corrected)} has been corrected")
    if setup and instant(listing.registered, "UTC") < setup.added_time:
        return Candidate(release, outdated="The dryer's files, or how they are read, or its description has changed")
    return Candidate(release, site.change("activate", release, preview=True))


def _drafted(site: Site, setup: Setup, progress: Progress) -> tuple[SiteDraft, Review]:
    files, answers = Setups(site.store.folder).file_set(setup), setup.answers
    stated, (options, lab_options) = joining(site, answers.facts(), setup.added), answers.reader_options()
    draft = draft_site(files.history, files.lab, stated, options, answers.corrections, lab_options)
    progress(2, 3, "")
    reviewed = review(draft, files.history, files.lab, options, lab_options)
    reviewed.notes = [reworded(note) for note in reviewed.notes]
    return draft, reviewed


def _problem(site: Site, setup: Setup, refusal: Refused) -> Problem:
    """Describe a refusal, with the top of the files that it may be about."""
    files, (options, lab_options) = Setups(site.store.folder).file_set(setup), setup.answers.reader_options()
    if isinstance(refusal, LabFilesRefused) and isinstance(refusal.__cause__, Refused) and lab_options:
        problem, paths, options = problem_of(refusal.__cause__), files.lab, lab_options
        problem.of_lab = True
    else:
        problem, paths = problem_of(refusal), list(dict.fromkeys((*files.history, *files.lab)))
    problem.sheets = _first_rows([path for path in paths if path.name in str(refusal)] or paths, options)
    return problem


def _first_rows(paths: list[Path], options: Options) -> list[FirstRows]:
    sheets = []
    for path in paths[:_SHOWN_SHEETS]:
        with suppress(Refused):  # such a file has no rows to show
            sheets += open_sheets(path, options, Notes())
    return [
        FirstRows(
            str(sheet),
            [[cell[:_SHOWN_CHARACTERS] for cell in row[:_SHOWN_COLUMNS]] for row in sheet.head[:_SHOWN_ROWS]],
        )
        for sheet in sheets[:_SHOWN_SHEETS]
    ]
