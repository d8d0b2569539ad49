"""The time zone of a sheet, and which pass of the hour that repeats in autumn a row is in."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from dryframe.adapters.files import words
from dryframe.adapters.files.notes import Ambiguous, quoted
from dryframe.adapters.files.timestamps import HOUR, SECOND
from dryframe.kb.entries import Mask, Times
from dryframe.ontology.refusal import Refused

Zone = str | int  # a name, or the microseconds by which a fixed clock is ahead of UTC
ZONE_NAME = r"(?i)\b(?:Africa|America|Asia|Atlantic|Australia|Etc|Europe|Indian|Pacific|US)/[\w/+-]+"
_OFFSET = r"(?i)(?<![a-z])(?:utc|gmt)(?: ?([-+]) ?(\d\d?(?:\.(?:5|75))?)(?:[:.]?([0-5]\d))?)?(?![a-z])"
_JOINED_UTC = r"(?<=[a-z])UTC|(?i:(?<=time|date)(?:utc|gmt)|(?:utc|gmt)(?=time|date))|\(Z\)|\((?=[-+]\d\d:\d\d\))"
_REMEDY = "give that zone to --file-timezone, by a name such as America/Chicago or, for a fixed clock, as in UTC-6"
_SET_BACK = HOUR // 12  # a smaller step back is a logger's hiccup


def parse_zone(zone: str) -> Zone:
    """Check a zone's name, or parse a fixed clock such as UTC+2."""
    if offset := re.fullmatch(_OFFSET, zone):
        return int(f"{offset[1] or '+'}1") * int(float(offset[2] or 0) * 60 + int(offset[3] or 0)) * 60 * SECOND
    try:
        pl.Series([0], dtype=pl.Datetime("us")).dt.replace_time_zone(ZoneInfo(zone).key)
    except (KeyError, ValueError, OSError, pl.exceptions.PolarsError):
        remedy = "use a name such as Europe/Tallinn, or UTC+2"
        raise Refused(f"The time zone {quoted(zone)} is unknown: {remedy}.") from None
    return zone


def zone_of_sheet(header: Iterable[str], titles: list[str], stated: str | None, site: str, source: str) -> Zone:
    """Return the zone that a header such as "Time (UTC)" or a title gives, or else the `stated` one or the site's."""
    zone = parse_zone(stated or site)
    header = [re.sub(_JOINED_UTC, " UTC ", text.replace("−", "-")) for text in header]
    universal = ["UTC" for title in titles if re.fullmatch(r"\D*\((?:UTC|GMT)\)\D*", title)]  # and of no one moment
    titled = words.PATTERN["zone_title"].findall(" | ".join(titles)) or universal
    for text in (*header, *(re.sub(r"^(?=[-+]\d\d:\d\d)", "UTC", title) for title in titled)):
        if name := re.search(ZONE_NAME, text):
            return parse_zone(name[0].title() if name[0].isupper() else name[0])
        if offset := (re.search if text in header else re.match)(_OFFSET, text):
            return parse_zone(offset[0])
        if not stated and not _may_name(text, zone, is_zone=text not in header):
            fault = f"{source} keeps the clock {quoted(text)}, which is not that of {site}"
            raise Ambiguous(fault, _REMEDY, "file_timezone")
    return zone


def _may_name(text: str, zone: Zone, is_zone: bool) -> bool:
    """Whether a text can refer to `zone`. Windows says (UTC+01:00) in summer too, and people say CET all year.

    A bare number is an offset, in hours, hhmm, minutes or seconds, only where a title says that it `is_zone`.
    """
    offsets = offsets_of(zone)
    if bracketed := re.search(r"\(((?:UTC|GMT)[-+]\d\d?(?::[0-5]\d)?)\)", text):
        return parse_zone(bracketed[1]) in (offsets.values() if bracketed.start() else [min(offsets.values())])
    if is_zone and (number := re.fullmatch(r"\s*([-+]?\d{1,5}(?:\.\d+)?)\s*h?\s*", text)):
        return any(round(float(number[1]) * unit) in offsets.values() for unit in (HOUR, HOUR / 100, HOUR / 60, SECOND))
    if windows := re.search(r"(?:[A-Z][\w.]* )+(?=(?:Standard|Daylight) Time)", text):
        from babel.core import get_global

        if name := get_global("windows_zone_mapping").get(f"{windows[0]}Standard Time"):
            return set(offsets_of(name).values()) == set(offsets.values())
    for word in map(str.casefold, re.findall(r"\b[A-Z]{3,4}\b", text)):
        if word in words.DATA["zones"] and word not in offsets:
            summer = word.endswith(("dt", "sz")) or word in ("west", "cest", "eest")
            return bool(words.DATA["zones"][word] == (max if summer else min)(offsets.values()) / HOUR)
    return True


def abbreviation_offset(name: str, zone: Zone, source: str) -> int:
    """Return the offset from UTC, in microseconds, of an abbreviation such as "cest" after a time."""
    offsets = {known: int(hours) * HOUR for known, hours in words.DATA["zones"].items() if hours is not None}
    offsets |= offsets_of(zone)
    if name not in offsets:
        fault = f"{source}: {quoted(name.upper())} after a time is no time zone that can be known"
        raise Ambiguous(fault, "give the zone's name to --file-timezone, as in America/Chicago", "file_timezone")
    return offsets[name]


def offsets_of(zone: Zone) -> dict[str, int]:
    """Return a zone's offsets from UTC in microseconds, by abbreviation."""
    if isinstance(zone, int):
        return {"": zone}
    moments = [datetime(2024, month, 15, tzinfo=ZoneInfo(zone)) for month in (1, 7)]
    return {str(at.tzname()).casefold(): (at.utcoffset() or timedelta()) // timedelta.resolution for at in moments}


def utc_candidates(local: pl.Series, zone: Zone) -> tuple[pl.Series, pl.Series]:
    """Return each local time's earlier and later meaning in UTC, or null if it is in the skipped hour."""
    if isinstance(zone, int) or zone == "UTC":
        return (local - (zone if isinstance(zone, int) else 0),) * 2
    wall = local.cast(pl.Datetime("us")).dt
    first, second = (
        wall.replace_time_zone(zone, ambiguous=which, non_existent="null") for which in ("earliest", "latest")
    )
    return first.dt.epoch("us"), second.dt.epoch("us")


def repeated_hour_runs(local: Times, doubtful: Mask, tags: Times) -> Iterator[tuple[slice, Mask | None]]:
    """Yield each run of rows in the repeated hour, with a mask of its second pass, or None if that is unclear."""
    way = -1 if np.sign(np.diff(local)).sum() < 0 else 1  # a file may have its newest row first
    edges = np.flatnonzero(np.diff(doubtful, prepend=False, append=False))
    for start, stop in zip(edges[::2], edges[1::2], strict=True):
        run, run_tags = local[start:stop][::way], tags[start:stop][::way]
        before, after = (local[max(start - 1, 0) : start], local[stop : stop + 1])[::way]
        passes = (
            _after_step_back(run, run_tags * 0),
            _after_step_back(run, run_tags),
            _by_neighbours(run, before, after),
        )
        yield slice(start, stop), next((second[::way] for second in passes if second is not None), None)


def _after_step_back(run: Times, tags: Times) -> Mask | None:
    """Each tag's rows are in the second pass from where its time steps back, if it does so once."""
    second = np.zeros(len(run), bool)
    for own in (np.flatnonzero(tags == tag) for tag in np.unique(tags)):
        steps = np.diff(run[own])
        if len(back := np.flatnonzero((steps < -_SET_BACK) | ((steps == 0) & (len(own) == 2)))) != 1:  # 03:00, 03:00
            return None
        second[own[back[0] + 1 :]] = True
    return second


def _by_neighbours(run: Times, before: Times, after: Times) -> Mask | None:
    """Rows that run on from before the hour are in its first pass, and those that run out of it in its second."""
    enters, leaves = (bool(((gap > 0) & (gap <= HOUR // 4)).any()) for gap in (run[0] - before, after - run[-1]))
    is_clear = enters != leaves and len(run) >= 3 and (np.diff(run) >= -_SET_BACK).all()
    return np.full(len(run), leaves) if is_clear else None
