"""The two types of date and time that a Siemens S7 does not serve as OPC UA's own `DateTime`."""

import struct
from contextlib import suppress
from datetime import datetime

from asyncua import ua

# Year, month, day, weekday, hour, minute, second and nanosecond. Unlike the PLC's memory, OPC UA has the lowest byte
# first (OPC 10000-6, 5.2.2.2). S7UaLib's `S7DTLConverter` reads the same layout.
_DTL = struct.Struct("<H6BI")
_DATE_AND_TIME_BYTES = 8


def siemens_time(value: object) -> datetime | None:
    """Decode a `DTL` structure or the bytes of a `DATE_AND_TIME`. Returns None for anything else.

    The result has no zone, as neither type has one.
    """
    with suppress(ValueError, TypeError, OverflowError, struct.error):
        if isinstance(value, ua.ExtensionObject):
            year, month, day, _, hour, minute, second, nanosecond = _DTL.unpack(value.Body or b"")
            return datetime(year, month, day, hour, minute, second, nanosecond // 1000)  # noqa: DTZ001
        if isinstance(value, list | bytes) and len(value) == _DATE_AND_TIME_BYTES:
            digits = bytes(value).hex()  # binary-coded decimal: YYMMDDhhmmss, milliseconds, and the weekday
            century = "19" if digits >= "90" else "20"
            return datetime.strptime(century + digits[:15], "%Y%m%d%H%M%S%f") if digits.isdecimal() else None  # noqa: DTZ007
    return None
