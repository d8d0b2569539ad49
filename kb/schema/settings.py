"""`site.yaml` as its two parts: knowledge, which is journalled, and connection settings, which never are."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dryframe.kb.schema import yaml_text
from dryframe.kb.schema.forms import Form, checked
from dryframe.kb.schema.site import SiteForm
from dryframe.ontology.refusal import Refused, choices

SITE_FILE = "site.yaml"
DEFAULT_DATABASE = "sqlite:///site.db"
DEFAULT_ARCHIVES = "archives"


class Settings(Form, frozen=True, kw_only=True):
    """Where the site's journal is, and how it connects to the plant."""

    database: str = DEFAULT_DATABASE
    archives: str = DEFAULT_ARCHIVES  # the folder to which closed periods are moved
    heads: str = "heads.log"  # gets a copy of the journal's head each day
    auto_adapt: bool = True  # whether a server adapts frames by itself, into shadow
    # Each protocol checks its own, so that a mistake there does not keep an auditor from the journal.
    opcua: Any = None
    modbus: Any = None
    sources: Any = None
    mqtt: Any = None
    notify: Any = None


@dataclass(frozen=True)
class SiteFile:
    """The contents of `site.yaml`, with only its settings checked so far."""

    settings: Settings
    _knowledge: dict[str, Any]
    text: bytes
    files: dict[str, Any]  # by dryer, the layouts of its files: a setting, which their reader checks

    def form(self) -> SiteForm:
        """The site's knowledge. It is checked only now, so that a mistake in it keeps no auditor from the journal."""
        return checked(self._knowledge, SiteForm, SITE_FILE)


def password_from(variable: str) -> str:
    """Return the password in an environment variable. Raises `Refused` if that is not set."""
    if password := os.environ.get(variable):
        return password
    raise Refused(f"The environment variable {variable} is not set: put the password in it.")


def site_stamp(folder: Path) -> tuple[int, int] | None:
    """The time and size of `site.yaml`, which change when it is saved; None if there is no such file."""
    try:
        status = (folder / SITE_FILE).stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def read_site(folder: Path) -> SiteFile | None:
    """Read a folder's `site.yaml`; None if it has none."""
    if not (path := folder / SITE_FILE).exists():
        return None
    documents, text = yaml_text.read(path), path.read_bytes()
    if len(documents) != 1 or not isinstance(data := documents[0], dict):
        raise Refused(f"{path} must hold one mapping, with the keys timezone and dryers.")
    known = (*SiteForm.__struct_encode_fields__, *Settings.__struct_encode_fields__)
    if unknown := data.keys() - set(known):  # a misspelt `database` must not open another one
        key = min(unknown)
        raise Refused(f"{SITE_FILE}: the key {key} is unknown: {choices(key, known)}")
    settings = {key: data.pop(key) for key in Settings.__struct_encode_fields__ if key in data}
    files = {}
    for name, dryer in data["dryers"].items() if isinstance(data.get("dryers"), dict) else ():
        if isinstance(dryer, dict) and "files" in dryer:
            data["dryers"][name] = dict(dryer)  # an alias's data is shared
            files[name] = data["dryers"][name].pop("files")
    return SiteFile(checked(settings, Settings, SITE_FILE), data, text, files)
