"""Uploaded history and lab files: received into a temporary folder, and kept in the site's folder for each dryer.

`uploads/DRYER/` holds a folder for each set of files, and `kept.json`, which names the current one. A set never
changes. One that was replaced or removed is deleted as soon as nobody reads it.
"""

import dataclasses
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from tempfile import mkdtemp
from typing import Any, NamedTuple, get_type_hints

import msgspec
from filelock import FileLock, Timeout
from starlette.datastructures import FormData, UploadFile

from dryframe.adapters.console.engineer.option_words import QUESTIONS, refusals_reworded
from dryframe.adapters.files import HistoryFile, LabFile, Options, read_history, read_lab
from dryframe.adapters.files.file_names import not_a_device
from dryframe.adapters.files.options import OPTIONS, named_options
from dryframe.adapters.files.whole_file import whole_file
from dryframe.kb.plan.stored import Plan
from dryframe.kb.private_files import create_private
from dryframe.kb.schema.forms import Name, checked, duration
from dryframe.ontology.refusal import Refused

MAX_UPLOAD_BYTES = 2**30  # of one form's files together
_MAX_NAME_LENGTH = 60  # characters, which any file system takes
_MANIFEST = "kept.json"


class DataFileSet(NamedTuple):
    """The history and lab files of one job, and how to read them."""

    history: list[Path]
    lab: list[Path]
    options: Options
    folder: Path | None = None  # the temporary one that holds them, if they were just uploaded
    kept_in: Path | None = None  # the set's folder, if they are kept; what is derived from them may be stored there

    def read(self, plan: Plan) -> tuple[HistoryFile, LabFile | None]:
        """Read the history and, if there are any, the lab files."""
        history = read_history(self.history, plan, self.options)
        return history, read_lab(self.lab, plan, self.options, history) if self.lab else None

    def source(self) -> str:
        """Name the files, for the journal."""
        return ", ".join(path.name for path in (*self.history, *self.lab))

    def remove(self) -> None:
        """Delete the files if they are in a temporary folder."""
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)


class _Manifest(msgspec.Struct):
    """Which set of files is a dryer's current one."""

    folder: str
    history: list[str]  # relative to the folder
    lab: list[str]
    options: dict[str, Any]  # those that differ from their defaults


def dryer_folder(site_folder: Path, dryer: str) -> Path:
    """Return the folder of a dryer's kept files, which exists once any were kept."""
    return site_folder / "uploads" / not_a_device(str(checked(dryer, Name, "The dryer's name")))


def keep(site_folder: Path, dryer: str, files: DataFileSet) -> DataFileSet:
    """Keep a copy of the files and their options as the dryer's, in place of any before, and return the copy.

    If that fails, the earlier ones stay. To change only the options, pass the kept files with the new ones.
    """
    home, name = dryer_folder(site_folder, dryer), token_hex(8)
    paths = [f"{number}/{path.name}" for number, path in enumerate((*files.history, *files.lab))]
    defaults = vars(Options())
    options = {
        field.name: value
        for field in dataclasses.fields(Options)
        if (value := getattr(files.options, field.name)) != defaults[field.name]
    }
    manifest = _Manifest(name, paths[: len(files.history)], paths[len(files.history) :], options)
    try:
        for folder in (home.parent, home):
            folder.mkdir(0o700, exist_ok=True)
        with _tidied(home):
            for source, path in zip((*files.history, *files.lab), paths, strict=True):
                (home / name / path).parent.mkdir(parents=True)
                create_private(home / name / path)
                shutil.copyfile(source, home / name / path)
            with whole_file(home / _MANIFEST) as file:
                file.write(msgspec.json.encode(manifest))
    except OSError as error:
        raise Refused(f"The server cannot keep the files: {error.strerror}.") from None
    return _file_set(home, manifest)


def kept(site_folder: Path, dryer: str) -> DataFileSet | None:
    """Return the dryer's kept files, if there are any. To read their contents, use `in_use`."""
    home = dryer_folder(site_folder, dryer)
    try:
        return _file_set(home, msgspec.json.decode((home / _MANIFEST).read_bytes(), type=_Manifest))
    except (FileNotFoundError, msgspec.DecodeError):  # a damaged manifest is mended by uploading again
        return None


@contextmanager
def in_use(site_folder: Path, dryer: str) -> Iterator[DataFileSet]:
    """Give the dryer's kept files, which stay readable in the block even if they are replaced or removed."""
    home, files = dryer_folder(site_folder, dryer), None
    with ExitStack() as stack:
        if home.is_dir():
            with _tidied(home):
                if (files := kept(site_folder, dryer)) and files.kept_in:
                    reader = FileLock(files.kept_in / f"{token_hex(8)}.reader")
                    reader.acquire()
                    stack.callback(_release, home, reader)
        if files is None:
            raise Refused(f"No files are kept for {dryer}: choose its history and lab files first.")
        yield files


def discard(site_folder: Path, dryer: str) -> None:
    """Delete the dryer's kept files."""
    if (home := dryer_folder(site_folder, dryer)).is_dir():
        with _tidied(home):
            (home / _MANIFEST).unlink(missing_ok=True)


def uploaded(form: FormData, key: str) -> list[UploadFile]:
    """Return a field's uploaded files. A field that was left empty is sent as a file without a name."""
    return [field for field in form.getlist(key) if isinstance(field, UploadFile) and field.filename]


def save_uploads(history: list[UploadFile], lab: list[UploadFile], options: Options) -> DataFileSet:
    """Save uploads in a new temporary folder."""
    folder = Path(mkdtemp(prefix="dryframe-upload-"))
    try:
        paths = [_save(upload, folder / str(number)) for number, upload in enumerate((*history, *lab))]
    except OSError as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise Refused(f"The server cannot keep the files while it reads them: {error.strerror}.") from None
    return DataFileSet(paths[: len(history)], paths[len(history) :], options, folder)


def reader_options(fields: dict[str, str]) -> Options:
    """Build the reader's options from a field for each. Semicolons separate the values of a repeatable one."""
    given: dict[str, Any] = {}
    for name, details in OPTIONS.items():
        parts = tuple(part.strip() for part in fields[name].split(";") if part.strip())
        given[name] = parts if details.get("multiple") else fields[name] or None
        if fields[name] and fields[name] not in (known := getattr(details.get("type"), "choices", [fields[name]])):
            raise Refused(f"“{QUESTIONS[name].label}” must be one of {', '.join(known)}.")
    with refusals_reworded():
        return named_options(given)


def option_texts(options: Options) -> dict[str, str]:
    """Write each of the reader's options as its field takes it."""
    texts = {}
    for name, details in OPTIONS.items():
        value = getattr(options, name)
        if details.get("multiple"):
            texts[name] = "; ".join(part if isinstance(part, str) else "=".join(part) for part in value)
        else:
            texts[name] = "" if value is None else duration(value) if name == "hold" else str(value)
    return texts


def _file_set(home: Path, manifest: _Manifest) -> DataFileSet:
    folder = home / manifest.folder
    history, lab = ([folder / path for path in paths] for paths in (manifest.history, manifest.lab))
    types = get_type_hints(Options)
    options = {name: msgspec.convert(value, types[name]) for name, value in manifest.options.items()}
    return DataFileSet(history, lab, Options(**options), kept_in=folder)


@contextmanager
def _tidied(home: Path) -> Iterator[None]:
    """Lock a dryer's folder for the block, and then delete each set that is neither current nor being read."""
    with FileLock(home / "lock"):
        try:
            yield
        finally:
            current = kept(home.parent.parent, home.name)
            for folder in [path for path in home.iterdir() if path.is_dir()]:
                if current is None or folder != current.kept_in:
                    _delete_unless_read(folder)


def _delete_unless_read(folder: Path) -> None:
    with suppress(Timeout):
        for path in list(folder.glob("*.reader")):
            with FileLock(path, timeout=0):  # the system frees the lock of a reader that was killed
                pass
        shutil.rmtree(folder, ignore_errors=True)


def _release(home: Path, reader: FileLock) -> None:
    with _tidied(home):
        reader.release()
        Path(reader.lock_file).unlink(missing_ok=True)


def _save(upload: UploadFile, folder: Path) -> Path:
    """Save an upload under its own name, as far as that is safe, since refusals name the file."""
    name = re.sub(r"[^\w .,()+-]", "_", upload.filename or "")[-_MAX_NAME_LENGTH:].strip(" .") or "file"
    folder.mkdir()
    with (path := folder / not_a_device(name)).open("wb") as file:
        shutil.copyfileobj(upload.file, file)
    return path
