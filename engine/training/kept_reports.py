"""Training reports kept in the site's folder, under `trainings/`, so that their pictures can be drawn later.

They are no part of the journal: a frame's `evidence` is the record. One that is missing or unreadable is passed over.
"""

import re
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

import msgspec

from dryframe.engine.times import present
from dryframe.engine.training.reports import TrainingReport
from dryframe.kb.file_replacement import replace_file
from dryframe.kb.private_files import create_private, make_folder

_UNSAFE = r"[^\w.-]"  # in a file's name, such as the colon of drum:3


class KeptReport(msgspec.Struct, frozen=True):
    """A training's report, with who made it and when, in µs since 1970 UTC."""

    report: TrainingReport
    by: str
    time: int


def keep_report(site_folder: Path, report: TrainingReport, by: str, *, as_latest: bool = True) -> list[str]:
    """Keep a report for its release, and as the latest of each of its dryers. Returns a note if that fails."""
    content, folder = msgspec.json.encode(KeptReport(report, by, present())), site_folder / "trainings"
    dryers = {report.dryer, *(diagnosis.dryer for diagnosis in report.diagnoses)} if as_latest else set()
    paths = [_path(site_folder, "latest", dryer) for dryer in dryers]
    paths += [_path(site_folder, "release", release) for release in (report.change.releases if report.change else ())]
    part = folder / f"{token_hex(8)}.part"
    try:
        make_folder(folder, 0o700)
        for path in paths:
            create_private(part)
            part.write_bytes(content)
            replace_file(part, path)
    except OSError as error:
        with suppress(OSError):
            part.unlink()
        return [f"This result cannot be kept in the site's folder, to be shown later: {error.strerror}."]
    return []


def latest_report(site_folder: Path, dryer: str) -> KeptReport | None:
    """Read the report of a dryer's latest training, whether or not that made a release."""
    return _read(_path(site_folder, "latest", dryer))


def release_report(site_folder: Path, release: str, frames: set[str]) -> KeptReport | None:
    """Read the report that made a release of these `frames`. After a restore, its id may once have been another's."""
    kept = _read(_path(site_folder, "release", release))
    return kept if kept and any(receipt.id in frames for receipt in kept.report.frames) else None


def _path(site_folder: Path, kind: str, name: str) -> Path:
    return site_folder / "trainings" / f"{kind}-{re.sub(_UNSAFE, '+', name)}.json"


def _read(path: Path) -> KeptReport | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=KeptReport)
    except (OSError, msgspec.DecodeError):
        return None
