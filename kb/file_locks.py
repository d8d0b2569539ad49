"""Locks between processes, which the system frees when their holder dies."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock

from dryframe.kb.private_files import create_file


def file_lock(path: Path, **options: Any) -> BaseFileLock:
    """Make a `FileLock` whose file, if root makes it, the folder's owner can lock too."""
    with suppress(OSError):  # acquiring the lock then says why it cannot be had
        create_file(path)
    return FileLock(path, **options)
