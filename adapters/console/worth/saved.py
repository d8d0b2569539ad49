"""What was last typed and worked out for each dryer, kept as `worth/DRYER.json` in the site's folder."""

from pathlib import Path

import msgspec

from dryframe.adapters.files.whole_file import whole_file
from dryframe.engine.analysis.worth.result import Worth
from dryframe.kb.schema.forms import Name, checked
from dryframe.ontology.refusal import Refused


class SavedWorth(msgspec.Struct, frozen=True):
    """The form's fields as they were typed, and the findings that they gave."""

    typed: dict[str, str] = {}
    worth: Worth | None = None
    plan: str = ""  # the key of the dryer's plan at the time
    files: str = ""  # names the set of files that was read, if any was


def load(site_folder: Path, dryer: str) -> SavedWorth:
    """Return what is kept for a dryer. A damaged file counts as none, and the next findings replace it."""
    try:
        return msgspec.json.decode(_path(site_folder, dryer).read_bytes(), type=SavedWorth)
    except (FileNotFoundError, msgspec.DecodeError):
        return SavedWorth()


def save(site_folder: Path, dryer: str, saved: SavedWorth) -> None:
    """Keep the fields and findings in place of any before."""
    path = _path(site_folder, dryer)
    try:
        path.parent.mkdir(0o700, exist_ok=True)  # prices are not for other users of the machine
        with whole_file(path) as file:
            file.write(msgspec.json.encode(saved))
    except OSError as error:
        raise Refused(f"The server cannot keep the findings: {error.strerror}.") from None


def _path(site_folder: Path, dryer: str) -> Path:
    return site_folder / "worth" / f"{checked(dryer, Name, 'The name of the dryer')}.json"
