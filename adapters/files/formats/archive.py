"""Unpacking zip, tar, gzip, bzip2 and xz archives into a temporary folder, within a limit on their size."""

import bz2
import gzip
import lzma
import re
import shutil
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from dryframe.adapters.files import limits
from dryframe.adapters.files.file_names import not_a_device
from dryframe.ontology.refusal import Refused

_COMPRESSIONS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
_ZIP = b"PK\x03\x04"
_TAR, _TAR_AT = b"ustar", 257
_START = 512  # bytes: a tar's first header
_WORKBOOK_PARTS = ("[Content_Types].xml", "mimetype", "xl/")
_PIECE = 2**20
_DAMAGE_ERRORS = (OSError, EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError)


def is_archive(path: Path) -> bool:
    """Whether a file is an archive. A workbook is a zip file too, and does not count."""
    try:
        start = _start(path) if path.is_file() else b""
        if not start.startswith(_ZIP):
            return start.startswith(tuple(_COMPRESSIONS)) or start.startswith(_TAR, _TAR_AT)
        with zipfile.ZipFile(path) as archive:
            return not any(name.startswith(_WORKBOOK_PARTS) for name in archive.namelist())
    except (*_DAMAGE_ERRORS, zipfile.BadZipFile):
        return False  # `open_sheets` names the cause


class Archive:
    """An archive's `files`, unpacked. They are deleted with this object."""

    def __init__(self, path: Path) -> None:
        self._path, self._size = path, 0
        self._folder = Path(tempfile.mkdtemp(prefix="dryframe-"))
        remove = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self.files: list[Path] = []
        try:
            for name, content in self._members():
                self._unpack(name, content)
        except Refused:
            remove()
            raise
        except (*_DAMAGE_ERRORS, zipfile.BadZipFile, tarfile.TarError):
            remove()
            fault = "is damaged, has a password, or does not fit in the temporary folder"
            raise Refused(f"{path.name} {fault}: unpack it, and name its files.") from None

    def _members(self) -> Iterator[tuple[str, IO[bytes]]]:
        start = _start(self._path)
        if start.startswith(_ZIP):
            with zipfile.ZipFile(self._path) as archive:
                self._within_limits(len(archive.infolist()), sum(member.file_size for member in archive.infolist()))
                for member in archive.infolist():
                    if not member.filename.endswith("/"):
                        with archive.open(member) as content:
                            yield member.filename, content
            return
        opener = next((opener for mark, opener in _COMPRESSIONS.items() if start.startswith(mark)), None)
        with opener(self._path) if opener else self._path.open("rb") as stream:
            is_tar = stream.read(_START).startswith(_TAR, _TAR_AT)
            stream.seek(0)
            if not is_tar:
                yield self._path.stem, stream
                return
            with tarfile.open(fileobj=stream, mode="r|") as tar:
                for count, entry in enumerate(tar, 1):
                    self._within_limits(count, entry.offset_data + entry.size)
                    if entry.isfile() and (file := tar.extractfile(entry)):
                        yield entry.name, file

    def _unpack(self, name: str, content: IO[bytes]) -> None:
        """Write a member under its own name and that of its folder, either of which may tell its sensor or its day."""
        *folders, base = (not_a_device(re.sub(r"[^\w .+()-]", "_", part)[-60:]) for part in re.split(r"[/\\]", name))
        if base.startswith(".") or not base:  # such as the resource forks that a Mac adds
            return
        folder = self._folder / str(len(self.files)) / ("".join(folders[-1:]).strip(". ") or "_")
        folder.mkdir(parents=True)
        with (folder / base).open("xb") as file:
            while piece := content.read(_PIECE):
                self._size += len(piece)
                self._within_limits(len(self.files), self._size)
                file.write(piece)
        self.files.append(folder / base)

    def _within_limits(self, files: int, size: int) -> None:
        remedy = "unpack it, and name its files"
        limits.within(limits.ARCHIVE_FILES, files, self._path.name, "files in an archive", remedy)
        limits.within(limits.ARCHIVE_BYTES, size, self._path.name, "bytes in an archive, unpacked", remedy)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START)
