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
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from dryframe.adapters.files import limits
from dryframe.adapters.files.file_names import not_a_device
from dryframe.adapters.files.formats import first_bytes
from dryframe.ontology.refusal import Refused

_OPENERS: dict[bytes, Callable[..., Any]] = {rb"\x1f\x8b": gzip.open, rb"\xfd7zXZ": lzma.open, rb"BZh\d1AY": bz2.open}
_TAR = rb"(?s).{257}ustar"
_REMEDY = "unpack it, and name its files"
_DAMAGE = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
)


def is_archive(path: Path) -> bool:
    """Whether a file is an archive. A workbook is a zip file too, and does not count."""
    if (start := first_bytes(path)).startswith(b"PK\x03\x04"):
        with suppress(*_DAMAGE), zipfile.ZipFile(path) as archive:  # `open_sheets` names any damage
            return not any(name.startswith(("[Content_Types].xml", "mimetype", "xl/")) for name in archive.namelist())
    return any(re.match(mark, start) for mark in (*_OPENERS, _TAR))


class Archive:
    """An archive's `files`, unpacked. They are deleted with this object."""

    def __init__(self, path: Path) -> None:
        self._path, self._size, self._folder = path, 0, Path(tempfile.mkdtemp(prefix="dryframe-"))
        remove = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self.files: list[Path] = []
        try:
            for name, content in self._members():
                self._unpack(name, content)
        except _DAMAGE as error:
            remove()
            fault = f"{path.name} is damaged, has a password, or does not fit in the temporary folder: {_REMEDY}."
            raise error if isinstance(error, Refused) else Refused(fault) from None

    def _members(self) -> Iterator[tuple[str, IO[bytes]]]:
        if (start := first_bytes(self._path)).startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(self._path) as archive:
                self._within_limits(len(archive.infolist()), sum(member.file_size for member in archive.infolist()))
                yield from ((member.filename, archive.open(member)) for member in archive.infolist())
            return
        opener = next((opener for mark, opener in _OPENERS.items() if re.match(mark, start)), open)
        with opener(self._path, "rb") as stream:
            is_tar = re.match(_TAR, stream.read(512))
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
        if base and not base.startswith("."):  # neither a folder, nor the resource fork that a Mac adds
            path = self._folder / str(len(self.files)) / ("".join(folders[-1:]).strip(". ") or "_") / base
            path.parent.mkdir(parents=True)
            with path.open("xb") as file:
                while piece := content.read(2**20):
                    self._size += file.write(piece)
                    self._within_limits(len(self.files), self._size)
            self.files.append(path)

    def _within_limits(self, files: int, size: int) -> None:
        limits.within(limits.ARCHIVE_FILES, files, self._path.name, "files in an archive", _REMEDY)
        limits.within(limits.ARCHIVE_BYTES, size, self._path.name, "bytes in an archive, unpacked", _REMEDY)
