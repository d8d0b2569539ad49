"""Putting a finished file in the place of another."""

import errno
import os
import sys
import time
from pathlib import Path

_PATIENCE, _PAUSE = 2.0, 0.02  # s


def replace_file(part: Path, path: Path) -> None:
    """Rename `part` to `path`, which may exist.

    Windows refuses while any program has either file open. A reader or a virus scanner soon closes it, and is waited
    for. A spreadsheet does not, and then the `PermissionError` says so.
    """
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            part.replace(path)
        except PermissionError:
            if sys.platform != "win32":
                raise
            if time.monotonic() > deadline:
                cause = "it is open in another program, or protected from changes"
                raise PermissionError(errno.EACCES, cause, os.fspath(path)) from None
            time.sleep(_PAUSE)
        else:
            return
