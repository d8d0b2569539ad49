"""Names from users' input, under which files and folders are made."""

import re
import sys

_WINDOWS_DEVICE = re.compile(r"\A(CON|PRN|AUX|NUL|(?:COM|LPT)[0-9¹²³])(?= *(?:\.|\Z))", re.IGNORECASE)


def not_a_device(name: str) -> str:
    """Return a file's name, changed where Windows would take it for a device's: `COM1.csv` is the serial port there."""
    return _WINDOWS_DEVICE.sub(r"\1_", name) if sys.platform == "win32" else name
