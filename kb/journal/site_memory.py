"""What a site's folder remembers of its journal, so that a lost, older or foreign one is noticed.

It is no part of the record. Deleting the folder `.dryframe` loses no estimate, only this protection.
"""

import os
import threading
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Literal, NamedTuple

import msgspec

from dryframe.kb.file_replacement import replace_file
from dryframe.kb.journal.chain import ChainLink
from dryframe.kb.private_files import create_file, create_private, make_folder
from dryframe.kb.schema.settings import SITE_FILE

FOLDER = ".dryframe"
_MARK_SIZE = 512  # bytes: one sector, which is overwritten in place
_READ_ATTEMPTS = 3  # a read may meet another process's write

# The last `site.yaml` by which the journal was opened, and the last whose connections a server started.
SiteCopy = Literal["opened", "served"]


class Mark(NamedTuple):
    """How far the journal had come. It is written after the commit, so the journal is never behind it."""

    database: str
    entries: int  # the last ids
    estimates: int
    head: str  # this and the last entry's hash are in hexadecimal
    hash: str
    origin: str = ""  # the start of the first entry's hash, which tells one journal from another


_UNREADABLE = Mark("", 1, 0, "", "")  # all that a damaged mark shows is that the journal was not empty


class SiteMemory:
    """The files in a site's folder `.dryframe`. A failure to write them is kept in `fault`, and fails no commit."""

    def __init__(self, site: Path) -> None:
        self.site, self.folder = site, site.absolute() / FOLDER
        self.fault: OSError | None = None
        self._mark_file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def mark(self) -> Mark | None:
        """Return how far the journal had come, or None if the site has had none."""
        for _ in range(_READ_ATTEMPTS):
            try:
                checksum, _, text = (self.folder / "mark").read_bytes().strip().partition(b" ")
            except OSError:
                return None
            if checksum == b"%08x" % zlib.crc32(text):
                return msgspec.json.decode(text, type=Mark)
        return _UNREADABLE

    def set_mark(self, mark: Mark) -> None:
        """Overwrite the mark. It is not flushed to the disk, since an earlier one is still true."""
        text = msgspec.json.encode(mark)
        with self._lock:
            try:
                if self._mark_file is None:
                    make_folder(self.folder)
                    create_file(self.folder / "mark")
                    self._mark_file = (self.folder / "mark").open("r+b", buffering=0)
                self._mark_file.seek(0)
                self._mark_file.write((b"%08x %b" % (zlib.crc32(text), text)).ljust(_MARK_SIZE))
                self.fault = None
            except OSError as error:
                self.fault = error

    def changes(self) -> list[ChainLink]:
        """List the changes of knowledge that were made from this folder, by id. A line that was cut short is left out.

        A later line with the same id stands in place of an earlier one.
        """
        links = {}
        for line in (self.read("changes") or b"").splitlines():
            with suppress(ValueError):
                link = msgspec.json.decode(line, type=ChainLink)
                links[link.id] = link
        return [links[entry] for entry in sorted(links)]

    def add_changes(self, links: Sequence[ChainLink]) -> None:
        """Note changes of knowledge durably, so that a restore can tell what was revoked after its backup."""
        try:
            make_folder(self.folder)
            create_file(self.folder / "changes")
            with (self.folder / "changes").open("ab") as file:
                file.write(b"".join(b"\n" + msgspec.json.encode(link) for link in links))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            self.fault = error

    def site_copy(self, name: SiteCopy) -> Path:
        """Return the folder that holds a copy of `site.yaml`, if one was kept."""
        return self.folder / name

    def keep_site_copy(self, name: SiteCopy, text: bytes) -> None:
        """Keep the text of a `site.yaml` that has worked."""
        if self.read(f"{name}/{SITE_FILE}") != text:
            self.write(f"{name}/{SITE_FILE}", text)

    def read(self, name: str) -> bytes | None:
        """Return the contents of a file, or None if it cannot be read."""
        try:
            return (self.folder / name).read_bytes()
        except OSError:
            return None

    def write(self, name: str, contents: bytes) -> None:
        """Replace a private file whole."""
        path = self.folder / name
        part = path.with_name(f"{path.name}.{os.getpid()}.part")
        try:
            make_folder(self.folder)
            make_folder(path.parent)
            create_private(part)
            part.write_bytes(contents)
            replace_file(part, path)
        except OSError as error:
            self.fault = error

    def close(self) -> None:
        """Close the mark's file. The next mark opens it again."""
        with self._lock:
            if self._mark_file:
                self._mark_file.close()
            self._mark_file = None
