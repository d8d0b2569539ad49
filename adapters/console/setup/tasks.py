"""The set-up's slow work, as the worker process runs it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dryframe.adapters.console.engineer import uploads
from dryframe.adapters.console.engineer.uploads import DataFileSet
from dryframe.adapters.console.setup.progress import Setup, Setups
from dryframe.adapters.console.setup.questions import FirstRows, Problem, labelled, problem_of
from dryframe.adapters.files import Options
from dryframe.adapters.files.drafting.draft import draft_site
from dryframe.adapters.files.drafting.file_kinds import guess_kinds
from dryframe.adapters.files.drafting.new_dryer import AddedDraft, add_draft, joining
from dryframe.adapters.files.drafting.review import Review, review
from dryframe.adapters.files.drafting.site_text import SiteDraft
from dryframe.adapters.files.formats import open_sheets
from dryframe.adapters.files.notes import Notes
from dryframe.engine import Site
from dryframe.engine.knowledge.life_cycle import ServiceChange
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
    change: ServiceChange  # a preview
    outdated: list[str]  # the variables whose unit or basis has been corrected since it was trained


def add_files(site: Site, key: str, paths: list[Path]) -> None:
    """Move uploaded files into a set-up, and guess anew what each file holds where nobody has said."""
    setups = Setups(site.store.folder)
    with setups.changing(key, site.by) as setup:
        before = setup.answers.stamp
        for path in paths:
            setups.add_file(setup, path)
        if setup.answers.stamp == before:
            return
        setup.review = setup.problem = None
    kinds = guess_kinds([setups.path(setup, file) for file in setup.answers.files], setups.file_set(setup).options)
    guessed = {file.name: kind for file, kind in zip(setup.answers.files, kinds, strict=True)}
    with setups.changing(key, site.by) as setup:
        for file in setup.answers.files:
            file.kind = file.kind if file.kind_stated else guessed.get(file.name, file.kind)


def read(site: Site, setup: Setup, progress: Progress) -> Review | Problem:
    """Read a set-up's files under its answers."""
    files = Setups(site.store.folder).file_set(setup)
    stated = joining(site, setup.answers.facts(), setup.added)
    try:
        draft = draft_site(files.history, files.lab, stated, files.options, setup.answers.corrections)
        progress(2, 3, "")
        return _reviewed(draft, files)
    except Refused as refusal:
        problem = problem_of(refusal)
        paths = list(dict.fromkeys((*files.history, *files.lab)))
        problem.sheets = _first_rows([path for path in paths if path.name in str(refusal)] or paths, files.options)
        return problem


def draft_dryer(site: Site, setup: Setup, progress: Progress) -> tuple[SiteDraft, Review]:
    """Draft the dryer that a set-up describes."""
    files = Setups(site.store.folder).file_set(setup)
    stated = joining(site, setup.answers.facts(), setup.added)
    try:
        draft = draft_site(files.history, files.lab, stated, files.options, setup.answers.corrections)
    except Refused as refusal:
        raise Refused(labelled(str(refusal))) from None
    if setup.review and draft.timezone != setup.review.timezone:
        raise Refused(f"The site's time zone is now {draft.timezone}: go back, and apply the columns again.")
    progress(2, 3, "")
    return draft, _reviewed(draft, files)


def save_dryer(site: Site, drafted: Setup, stamp: str, draft: SiteDraft) -> None:
    """Write a set-up's dryer into `site.yaml`, in place of its earlier one, and keep its files for training.

    `stamp` is that of the stored answers, which those of `drafted` replace.
    """
    folder, setups = site.store.folder, Setups(site.store.folder)
    with setups.changing(drafted.key, site.by, stamp) as setup:
        add_draft(site, draft, earlier := setup.added)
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
    variables = {variable.name: variable for variable in site.plan(dryer).variables}
    frames = [site.show(member.id) for member in site.release(release).frames if member.dryer == dryer]
    outdated = {
        part.name: None
        for frame in frames
        for part in (*getattr(frame, "inputs", ()), *getattr(frame, "outputs", ()))
        if part.name not in variables or not variables[part.name].is_in(part.unit, part.basis)
    }
    if outdated:
        return Candidate(release, ServiceChange(act="activate", done=False, releases={}, frames=[]), list(outdated))
    return Candidate(release, site.change("activate", release, preview=True), [])


def _reviewed(draft: SiteDraft, files: DataFileSet) -> Review:
    reviewed = review(draft, files.history, files.lab, files.options)
    reviewed.notes = [labelled(note) for note in reviewed.notes]
    return reviewed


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
