"""A dryer's set-up as far as it has come: its files, the answers given, and how the files were read.

Each is a folder under `uploads/.setup/`, so that it outlasts a reload and a restart. `site.yaml` is written only when
the person saves the dryer.
"""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from filecmp import cmp
from itertools import count
from pathlib import Path

import msgspec
from filelock import FileLock

from dryframe.adapters.console.engineer.uploads import DataFileSet
from dryframe.adapters.console.setup.questions import Problem
from dryframe.adapters.files.drafting.corrections import Corrections
from dryframe.adapters.files.drafting.file_kinds import FileKind
from dryframe.adapters.files.drafting.new_dryer import AddedDraft
from dryframe.adapters.files.drafting.review import Review
from dryframe.adapters.files.drafting.site_text import StatedFacts
from dryframe.adapters.files.options import Options, named_options
from dryframe.adapters.files.whole_file import whole_file
from dryframe.kb.schema.forms import digest
from dryframe.ontology.refusal import Refused

MOST_FILES = 100
SHARED_OPTIONS = ("role", "elapsed_from")  # which hold for the history and the lab files alike
_RECORD = "setup.json"


class SetupFile(msgspec.Struct):
    """An uploaded file, and what it holds."""

    name: str
    size: int  # bytes
    kind: FileKind = "history"
    kind_stated: bool = False


class Answers(msgspec.Struct):
    """All that a person has given."""

    name: str = ""
    files: list[SetupFile] = []
    options: dict[str, str | list[str]] = {}  # the reader's, as `named_options` takes them
    lab_options: dict[str, str | list[str]] = {}  # in their place for the lab files, if `lab_is_apart`
    corrections: Corrections = Corrections()
    timezone: str | None = None
    type: str | None = None
    material: str | None = None
    material_is_new: bool = False

    @property
    def stamp(self) -> str:
        """A checksum, by which a form or a job learns that they have changed meanwhile."""
        return digest(msgspec.json.encode(self).decode())[:16]

    @property
    def lab_is_apart(self) -> bool:
        """Whether the lab results are in files of their own, which may have another clock and notation."""
        return {file.kind for file in self.files} == {"history", "lab"}

    def reader_options(self) -> tuple[Options, Options | None]:
        """Return the options for the history and, if they are apart, for the lab files."""
        shared = {name: value for name, value in self.options.items() if name in SHARED_OPTIONS}
        return named_options(self.options), named_options(self.lab_options | shared) if self.lab_is_apart else None

    def facts(self) -> StatedFacts:
        """Return what `draft_site` is told of the dryer."""
        return StatedFacts(
            dryer=self.name,
            type=self.type,
            material=self.material,
            material_is_new=self.material_is_new,
            timezone=self.timezone,
        )


class Setup(msgspec.Struct):
    """One dryer's set-up."""

    key: str
    by: str
    answers: Answers = msgspec.field(default_factory=Answers)
    review: Review | None = None  # of the files under these answers, unless they are unread or have a problem
    problem: Problem | None = None
    added: AddedDraft | None = None  # once the dryer is in `site.yaml`
    added_stamp: str = ""  # of the answers from which it was drafted
    added_time: int = 0  # µs since 1970 UTC; frames from before it were trained under other answers

    def check_unchanged(self, stamp: str) -> None:
        """Refuse a form or a job that began under other answers."""
        if stamp != self.answers.stamp:
            raise Refused("This set-up has been changed on another page meanwhile: reload this one.")


class Setups:
    """The set-ups of a site."""

    def __init__(self, site_folder: Path) -> None:
        self._root = site_folder / "uploads" / ".setup"

    def find(self, key: str) -> Setup | None:
        """Return a set-up, or None if it has not begun or was discarded."""
        try:
            return msgspec.json.decode((self._folder(key) / _RECORD).read_bytes(), type=Setup)
        except (FileNotFoundError, msgspec.DecodeError):  # the files of a damaged one can be dropped in again
            return None

    def listed(self) -> list[Setup]:
        """List the set-ups, the one that was changed last first."""
        records = sorted(self._root.glob(f"*/{_RECORD}"), key=lambda path: -path.stat().st_mtime)
        return [setup for path in records if (setup := self.find(path.parent.name))]

    def of_dryer(self, dryer: str) -> Setup | None:
        """Return the set-up that added a dryer, if there is one."""
        return next((setup for setup in self.listed() if setup.added and setup.added.dryer == dryer), None)

    @contextmanager
    def changing(self, key: str, by: str, stamp: str | None = None) -> Iterator[Setup]:
        """Give a set-up to change, and save it after the block. Refuses if its answers are not those of `stamp`."""
        folder = self._folder(key)
        try:
            for path in (self._root.parent, self._root):
                path.mkdir(0o700, exist_ok=True)
            with FileLock(self._root / "lock"):
                setup = self.find(key) or Setup(key, by)
                if stamp is not None:
                    setup.check_unchanged(stamp)
                (folder / "files").mkdir(parents=True, exist_ok=True)
                yield setup
                with whole_file(folder / _RECORD) as file:
                    file.write(msgspec.json.encode(setup))
                self._delete_files(key, but={file.name for file in setup.answers.files})
        except OSError as error:
            raise Refused(f"The server cannot keep the set-up: {error.strerror}.") from None

    def add_file(self, setup: Setup, source: Path) -> bool:
        """Move a file into a set-up that is being changed. Returns False if that has the same content already."""
        if any(cmp(source, self.path(setup, file), shallow=False) for file in setup.answers.files):
            return False
        taken = {file.name.casefold() for file in setup.answers.files}
        names = (source.name if number == 1 else f"{source.stem} ({number}){source.suffix}" for number in count(1))
        file = SetupFile(next(name for name in names if name.casefold() not in taken), source.stat().st_size)
        shutil.move(source, self.path(setup, file))
        setup.answers.files.append(file)
        return True

    def path(self, setup: Setup, file: SetupFile) -> Path:
        """Return where a set-up's file is."""
        return self._folder(setup.key) / "files" / file.name

    def file_set(self, setup: Setup) -> DataFileSet:
        """Return a set-up's history and lab files, with the options that hold for both.

        Once the dryer is saved, its layouts in `site.yaml` give the others.
        """
        answers = setup.answers
        history, lab = (
            [self.path(setup, file) for file in setup.answers.files if file.kind in (kind, "both")]
            for kind in ("history", "lab")
        )
        common = {
            name: value
            for name, value in answers.options.items()
            if not answers.lab_is_apart or name in SHARED_OPTIONS or answers.lab_options.get(name) == value
        }
        return DataFileSet(history, lab, named_options(common))

    def finish(self, key: str, by: str) -> None:
        """Delete the files of a set-up whose dryer is in service. What they showed is kept, as hints in its forms."""
        with self.changing(key, by) as setup:
            setup.answers.files = []

    def discard(self, key: str) -> None:
        """Delete a set-up with its files."""
        (self._folder(key) / _RECORD).unlink(missing_ok=True)
        shutil.rmtree(self._folder(key), ignore_errors=True)

    def _folder(self, key: str) -> Path:
        if not re.fullmatch("[0-9a-f]{12}", key):
            raise Refused("The address is incomplete or mistyped: begin again from Set-up.")
        return self._root / key

    def _delete_files(self, key: str, but: set[str]) -> None:
        for path in (self._folder(key) / "files").iterdir():
            if path.name not in but:
                with suppress(OSError):  # Windows keeps one that is being read, until the next change
                    path.unlink()
