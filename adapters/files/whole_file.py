"""Writing a file that appears whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from dryframe.kb.file_replacement import replace_file
from dryframe.ontology.refusal import Refused


@contextmanager
def whole_file(path: Path, keep: Iterable[Path] = ()) -> Iterator[IO[bytes]]:
    """Open a file for writing, which appears at `path` only if the block ends without an error.

    The work goes to a file with no name, so a process that is killed leaves nothing. Files in `keep`, and the site's
    own, are never overwritten.
    """
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        with path.open("wb") as stream:
            yield stream
        return
    refuse_own_file(path, keep)
    path = path.resolve()
    if not path.parent.is_dir():
        raise Refused(f"The folder {path.parent} does not exist: make it, or write somewhere else.")
    part = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:  # in a folder that Windows does not let it write to, `tempfile` would try other names for hours
        part.touch()
        part.unlink()
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    with tempfile.TemporaryFile(dir=path.parent) as nameless:
        yield nameless
        nameless.seek(0)
        try:
            with part.open("wb") as file:
                shutil.copyfileobj(nameless, file, 2**20)
            replace_file(part, path)
        finally:
            part.unlink(missing_ok=True)


def refuse_own_file(path: Path, keep: Iterable[Path] = ()) -> None:
    """Refuse to write over a file in `keep`, or one of a site's own."""
    if path.exists() and (
        path.name == "site.yaml" or any(map(path.samefile, filter(Path.exists, keep))) or _is_database(path)
    ):
        raise Refused(f"{path} is one of the inputs or the site's own files: write to another file.")


def _is_database(path: Path) -> bool:
    return path.suffix in (".db", ".sqlite", ".db-wal", ".db-shm")
