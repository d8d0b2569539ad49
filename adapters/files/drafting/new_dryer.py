"""Adding a dryer to a site that exists: drafted from its own exports, or as a copy of another dryer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dryframe.adapters.files import Options, read_history, read_lab
from dryframe.adapters.files.drafting.draft import draft_site
from dryframe.adapters.files.drafting.site_editing import SiteText
from dryframe.adapters.files.drafting.site_text import StatedFacts
from dryframe.adapters.files.notes import listed
from dryframe.engine import Site
from dryframe.kb.plan.compiler import Planner
from dryframe.kb.plan.file_layouts import with_layouts
from dryframe.kb.schema.forms import Name, checked
from dryframe.kb.schema.site import DryerForm, SiteForm
from dryframe.ontology.refusal import Refused, choices


class Exports(NamedTuple):
    """A dryer's history and lab files, and how to read them."""

    history: Sequence[Path]
    lab: Sequence[Path]
    options: Options


class AddedDryer(NamedTuple):
    """What there is to tell of a dryer that was added."""

    form: DryerForm
    notes: list[str]  # on how its files were read
    guesses: list[str]  # for a person to confirm


def add_drafted(site: Site, stated: StatedFacts, exports: Exports) -> AddedDryer:
    """Add a dryer that is drafted from its exports as `init` would, with the site's time zone and classes."""
    known, text = _opened(site, stated.dryer)
    stated = replace(stated, timezone=known.timezone, site_classes=known.classes)
    draft = draft_site(exports.history, exports.lab, stated, exports.options)
    if draft.classes:
        text.add("classes", [f"{line}  # the parent is GUESSED" for line in draft.class_lines()])
    text.add("dryers", list(draft.dryer_lines()))
    return AddedDryer(_saved(site, text, stated.dryer), draft.notes, draft.guesses)


def add_copy(site: Site, name: str, source: str, retag: Mapping[str, str] | None, exports: Exports) -> AddedDryer:
    """Add a copy of the dryer `source`. Any exports are read first, to show that its tags are right.

    `retag` maps parts of the source's tags to what the copy has instead. It may be None only if there are no tags: a
    copy that kept them unasked would read the source's sensors from an export of the whole plant.
    """
    known, text = _opened(site, name)
    if source not in known.dryers:
        raise Refused(f"The site has no dryer called {source}: {choices(source, known.dryers)}")
    tags = _tags(known.dryers[source])
    if tags and retag is None:
        remedy = "say how they differ, as in --retag TT-1=TT-2, or give --same-tags"
        raise Refused(f"{source} has the tags {listed(tags)}, and {name} would read those too: {remedy}.")
    retag = retag or {}
    if unused := [part for part in retag if not part or not any(part in tag for tag in tags)]:
        raise Refused(f"No tag of {source} has {listed(unused)} in it: its tags are {listed(tags) or 'none'}.")
    parts = re.compile("|".join(map(re.escape, sorted(retag, key=len, reverse=True))))

    def retagged(tag: str) -> str:
        return parts.sub(lambda part: retag[part[0]], tag) if retag else tag

    text.add("dryers", text.copy_of_dryer(source, name, retagged))
    notes, guesses = [], []
    if exports.history:
        entry = text.data()["dryers"][name]
        files, form = entry.pop("files", None), checked(entry, DryerForm, name)
        trial = SiteForm(timezone=known.timezone, classes=known.classes, limits={}, dryers={name: form})
        plan = with_layouts(Planner(trial.vocabulary(), trial, name).plan([]), files)
        history = read_history(exports.history, plan, exports.options)
        notes = [*history.notes, *(read_lab(exports.lab, plan, exports.options, history).notes if exports.lab else ())]
    if retag and (shared := [tag for tag in tags if retagged(tag) == tag]):
        guesses.append(f"ASSUMED: it shares the tags {listed(shared)} with {source}, since no --retag changes them.")
    return AddedDryer(_saved(site, text, name), notes, guesses)


def _opened(site: Site, name: str) -> tuple[SiteForm, SiteText]:
    """The site and its text, once it is known to be sound and to lack a dryer of this name."""
    checked(name, Name, "The dryer's name")
    known = site.store.declared_site()
    text = SiteText(site.store.folder)
    if taken := [other for other in known.dryers if other.casefold() == name.casefold()]:
        raise Refused(f"The site already has a dryer called {taken[0]}: edit it in {text.path}, or give another name.")
    site.sync()
    return known, text


def _saved(site: Site, text: SiteText, name: str) -> DryerForm:
    """Save the text and record the edit. If the site's frames or rules do not fit the dryer, the file is put back."""
    text.save()
    try:
        site.sync()
    except Refused as refusal:
        text.restore()
        raise Refused(f"{name} was not added. {refusal}") from None
    return site.store.declared_site().dryers[name]


def _tags(dryer: DryerForm) -> list[str]:
    return [tag for variable in (*dryer.signals.values(), *dryer.outputs.values()) for tag in variable.tags()]
