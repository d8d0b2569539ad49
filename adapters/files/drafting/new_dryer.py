"""Adding a dryer to a site that exists: drafted from its own exports, or as a copy of another dryer."""

import re
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from dryframe.adapters.files import Options, read_history, read_lab
from dryframe.adapters.files.drafting.draft import draft_site
from dryframe.adapters.files.drafting.new_site import is_empty_site
from dryframe.adapters.files.drafting.site_editing import SiteText, editing
from dryframe.adapters.files.drafting.site_text import SiteDraft, StatedFacts, plan_of
from dryframe.adapters.files.notes import listed
from dryframe.engine import Site
from dryframe.kb.plan.compiler import Planner
from dryframe.kb.plan.file_layouts import with_layouts
from dryframe.kb.plan.stored import material_key
from dryframe.kb.schema import yaml_text
from dryframe.kb.schema.forms import Name, checked
from dryframe.kb.schema.settings import SITE_FILE
from dryframe.kb.schema.site import DryerForm, SiteForm
from dryframe.ontology.refusal import Refused, choices


class Exports(NamedTuple):
    """A dryer's history and lab files, and how to read them."""

    history: Sequence[Path]
    lab: Sequence[Path]
    options: Options


class AddedDraft(NamedTuple):
    """A dryer as it was added from a draft."""

    dryer: str
    text: str  # of the draft, as a site of its own


class AddedDryer(NamedTuple):
    """What there is to tell of a dryer that was added."""

    form: DryerForm
    notes: list[str]  # on how its files were read
    guesses: list[str]  # for a person to confirm


def add_drafted(site: Site, stated: StatedFacts, exports: Exports) -> AddedDryer:
    """Add a dryer that is drafted from its exports as `init` would, with the site's time zone and classes."""
    refuse_taken(site, stated.dryer)
    draft = draft_site(exports.history, exports.lab, joining(site, stated), exports.options)
    return AddedDryer(add_draft(site, draft), draft.notes, draft.guesses)


def joining(site: Site, stated: StatedFacts, replacing: AddedDraft | None = None) -> StatedFacts:
    """Return the facts with the site's time zone and classes. The first dryer of a site may state its own zone."""
    if may_rewrite(SiteText(site.store.folder), replacing):
        return stated
    known = site.store.declared_site()
    return replace(stated, timezone=known.timezone, site_classes=known.classes)


def add_draft(site: Site, draft: SiteDraft, replacing: AddedDraft | None = None) -> DryerForm:
    """Add a drafted dryer. As a site's first, it gives the very file that `init` would.

    It takes the place of an earlier draft's dryer, `replacing`, and keeps those of its limits that still fit.
    """
    with editing(site, f"{draft.dryer} was not added.") as text:
        old = text.data()["dryers"].get(replacing.dryer) if replacing else None
        if replacing and old:
            _refuse_changed(site, replacing, old)
        refuse_taken(site, draft.dryer, replacing.dryer if replacing else None)
        if may_rewrite(text, replacing):
            text.replace(draft.text())
        else:
            if draft.classes:
                text.put(["classes"], [f"{line}  # the parent is GUESSED" for line in draft.class_lines()])
            text.put(["dryers"], list(draft.dryer_lines()))
            if replacing and old and replacing.dryer != draft.dryer:
                text.remove(["dryers", replacing.dryer])
        if limits := _fitting_limits(old.get("limits", {}) if old else {}, draft):
            text.put(["dryers", draft.dryer], yaml_text.write({"limits": limits}).splitlines())
    return site.store.declared_site().dryers[draft.dryer]


def add_copy(site: Site, name: str, source: str, retag: Mapping[str, str] | None, exports: Exports) -> AddedDryer:
    """Add a copy of the dryer `source`. Any exports are read first, to show that its tags are right.

    `retag` maps parts of the source's tags to what the copy has instead. It may be None only if there are no tags: a
    copy that kept them unasked would read the source's sensors from an export of the whole plant.
    """
    refuse_taken(site, name)
    known = site.store.declared_site()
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

    notes, guesses = [], []
    with editing(site, f"{name} was not added.") as text:
        text.put(["dryers"], text.copy_of_dryer(source, name, retagged))
        if exports.history:
            entry = text.data()["dryers"][name]
            files, form = entry.pop("files", None), checked(entry, DryerForm, name)
            trial = SiteForm(timezone=known.timezone, classes=known.classes, limits={}, dryers={name: form})
            plan = with_layouts(Planner(trial.vocabulary(), trial, name).plan([]), files)
            history = read_history(exports.history, plan, exports.options)
            notes = [
                *history.notes,
                *(read_lab(exports.lab, plan, exports.options, history).notes if exports.lab else ()),
            ]
    if retag and (shared := [tag for tag in tags if retagged(tag) == tag]):
        guesses.append(f"ASSUMED: it shares the tags {listed(shared)} with {source}, since no --retag changes them.")
    return AddedDryer(site.store.declared_site().dryers[name], notes, guesses)


def refuse_taken(site: Site, name: str, besides: str | None = None) -> None:
    """Refuse a name that is unfit for a dryer, or that one of the site's has, other than `besides`."""
    checked(name, Name, "The dryer's name")
    dryers = site.store.declared_site().dryers
    if taken := [other for other in dryers if other.casefold() == name.casefold() and other != besides]:
        raise Refused(f"The site already has a dryer called {taken[0]}: give another name.")


def may_rewrite(text: SiteText, replacing: AddedDraft | None) -> bool:
    """Whether the file holds nothing yet, or nothing but an earlier draft and its limits."""
    if replacing is None:
        return is_empty_site(text.text)
    dryer, draft = text.data()["dryers"].get(replacing.dryer, {}), copy(text)
    if dryer.get("limits") and len(dryer) > 1:
        draft.replace(text.text)
        draft.remove(["dryers", replacing.dryer, "limits"])
    return draft.text == replacing.text


def _refuse_changed(site: Site, replacing: AddedDraft, entry: dict[str, Any]) -> None:
    if site.plan(replacing.dryer).frames:
        raise Refused(f"{replacing.dryer} is in service, so its set-up can no longer be redone.")
    (drafted,) = yaml_text.parse(replacing.text.encode(), SITE_FILE)
    if {key: value for key, value in entry.items() if key != "limits"} != drafted["dryers"][replacing.dryer]:
        raise Refused(f"{replacing.dryer} has been edited in {SITE_FILE} since, and this would undo that edit.")


def _fitting_limits(limits: dict[str, dict[str, Any]], draft: SiteDraft) -> dict[str, dict[str, Any]]:
    """Those of the limits whose material the draft knows, and whose output has the same name, unit and basis."""
    plan = plan_of(draft)
    outputs = {output.name: output for output in plan.outputs}
    fitting = {
        material: {
            key: limit
            for key, limit in stated.items()
            if key in outputs and outputs[key].is_in(limit["unit"], limit.get("basis"))
        }
        for material, stated in limits.items()
        if material_key(material) in plan.materials
    }
    return {material: stated for material, stated in fitting.items() if stated}


def _tags(dryer: DryerForm) -> list[str]:
    return [tag for variable in (*dryer.signals.values(), *dryer.outputs.values()) for tag in variable.tags()]
