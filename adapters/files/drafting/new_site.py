"""A site that has no dryer yet: whether a folder is free for one, and its `site.yaml`."""

import os
import re
from pathlib import Path

from dryframe.kb.journal.site_memory import FOLDER, SiteMemory
from dryframe.kb.schema.settings import SITE_FILE
from dryframe.kb.schema.yaml_text import scalar
from dryframe.ontology.refusal import Refused

_TRACES = (FOLDER, "heads.log")  # what a site leaves in its folder, besides its file and its journal
_EMPTY = "# A dryframe site with no dryer yet. Adding the first one rewrites this file.\ntimezone: {}\ndryers: {{}}\n"


def is_free(folder: Path) -> bool:
    """Whether a server may begin a site in a folder. Refuses one that is missing, or whose site has gone missing."""
    if (folder / SITE_FILE).exists() or (folder / "site.db").exists() or os.environ.get("DRYFRAME_DATABASE"):
        return False
    if not folder.is_dir():
        raise Refused(f"The folder {folder.absolute()} does not exist: check --site, or make the folder first.")
    if any((folder / trace).exists() for trace in _TRACES):
        raise Refused(f"{site_file_gone(folder)} To begin a new site, use another folder.")
    return True


def site_file_gone(folder: Path) -> str:
    """Say that a folder has lost its site file, and where the last copy is."""
    copy = SiteMemory(folder).site_copy("opened") / SITE_FILE
    remedy = f"put it back from a backup, or from the last copy, {copy}" if copy.exists() else "put it back"
    return f"{folder.absolute()} has held a site, and its {SITE_FILE} is gone: {remedy}."


def sites_near(folder: Path) -> list[Path]:
    """List the sites above a folder and directly in it, one of which may be the one that was meant."""
    folder = folder.absolute()
    near = (*folder.parents, *sorted(folder.iterdir()))
    return [other for other in near if os.access(other / SITE_FILE, os.R_OK)]


def create_site_file(folder: Path, text: str) -> Path:
    """Write a new site file, and return its path. Raises `FileExistsError` rather than overwrite one."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / SITE_FILE
    file = path.open("x", encoding="utf-8")
    try:
        with file:
            file.write(text)
    except OSError:
        path.unlink()
        raise
    return path


def empty_site_text() -> str:
    """Return the text of a site without dryers, in this computer's time zone."""
    return _EMPTY.format(scalar(computer_zone()))


def is_empty_site(text: str) -> bool:
    """Whether a site file is still as `empty_site_text` gave it, so that replacing it loses nothing."""
    zone = re.search(r"(?m)^timezone: ([^#\n]*)$", text)
    return zone is not None and text == _EMPTY.format(zone[1])


def computer_zone() -> str:
    """Return the name of this computer's time zone, or UTC if it has none."""
    from tzlocal import get_localzone_name

    try:
        return get_localzone_name() or "UTC"
    except (LookupError, ValueError, OSError):
        return "UTC"
