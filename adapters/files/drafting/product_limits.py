"""Changing a dryer's own product limits in `site.yaml`."""

from collections.abc import Mapping

from dryframe.adapters.files.drafting.site_editing import editing
from dryframe.engine import Site
from dryframe.kb.schema import yaml_text
from dryframe.kb.schema.forms import digest, plain
from dryframe.kb.schema.limits import StatedLimit, StatedLimits
from dryframe.ontology.refusal import Refused


def limits_stamp(limits: StatedLimits) -> str:
    """Return a checksum of a dryer's own limits, by which a form learns that it is out of date."""
    return digest(yaml_text.write(plain(limits)))[:16]


def set_limits(site: Site, dryer: str, changes: Mapping[tuple[str, str], StatedLimit | None], stamp: str) -> bool:
    """Set the limits of a dryer, by material and by what is limited, and record the edit. None removes one.

    All other limits stay as they are written. Returns whether anything changed. Refuses if the dryer's limits are no
    longer those of `stamp`.
    """
    with editing(site, "The limits were not changed.") as text:
        site.plan(dryer)
        stated = site.store.declared_site().dryers[dryer].limits
        changes = {place: limit for place, limit in changes.items() if stated.get(place[0], {}).get(place[1]) != limit}
        if changes and stamp != limits_stamp(stated):
            raise Refused("The limits have been changed elsewhere since this page was opened: reload it.")
        for (material, key), limit in sorted(changes.items(), key=lambda change: change[1] is None):
            if limit:
                entry = yaml_text.write({key: plain(limit)}).splitlines()
                text.put(("dryers", dryer, "limits", material), entry)
            else:
                text.remove(("dryers", dryer, "limits", material, key))
    return bool(changes)
