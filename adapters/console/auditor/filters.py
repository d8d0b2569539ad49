"""The filters of the search and report forms: as typed, and as keywords for `Site`."""

from contextlib import suppress
from datetime import date
from typing import Any
from zoneinfo import ZoneInfo

from dryframe.adapters.console.forms import parse_end
from dryframe.adapters.console.rendering import templates
from dryframe.adapters.console.routing import RequestContext
from dryframe.engine.times import parse_time
from dryframe.ontology.refusal import Refused

_NUMBERS = ("run", "after", "id")
_MAX_LENGTH = 300  # characters


def filled_fields(context: RequestContext, names: tuple[str, ...]) -> dict[str, str]:
    """Return those of the named query parameters that are filled in. A time of day is joined to its day."""
    given = context.request.query_params
    fields = {name: text for name in names if (text := given.get(name, "").strip())}
    for name in ("start", "end"):
        if name in names and (time := given.get(f"{name}_time", "").strip()):
            fields[name] = f"{fields.get(name, '')} {time}"
    return fields


def day_and_time(text: str, zone: str) -> tuple[str, str]:
    """Split an end of a period for a date picker and a time picker, on the clock of `zone`. A bare day has no time."""
    if text.startswith(" "):  # a time whose day is still to be chosen
        return "", text.strip()
    with suppress(ValueError):
        return date.fromisoformat(text).isoformat(), ""
    with suppress(Refused, OverflowError):
        time = parse_time(text)
        time = time.astimezone(ZoneInfo(zone)) if time.tzinfo else time
        return time.date().isoformat(), time.time().isoformat("seconds" if time.second else "minutes")
    return "", ""


templates.filters["day_and_time"] = day_and_time


def parse_filters(fields: dict[str, str], *, end_included: bool = True) -> dict[str, Any]:
    """Convert filled-in fields to keywords for `Site`: times, ids and flags. A bare date as the end is a whole day."""
    if any(len(text) > _MAX_LENGTH or "\0" in text for text in fields.values()):
        raise Refused(f"A field takes up to {_MAX_LENGTH} characters of text.")
    if any(fields.get(name, "").startswith(" ") for name in ("start", "end")):
        raise Refused("A time needs its day: choose the day too.")
    keywords: dict[str, Any] = dict(fields)
    if "start" in fields:
        keywords["start"] = parse_time(fields["start"])
    if "end" in fields:
        keywords["end"] = parse_end(fields["end"], included=end_included)
    keywords |= {name: _parse_id(fields[name]) for name in _NUMBERS if name in fields}
    return keywords | {name: True for name in ("replays", "retracted") if name in fields}


def _parse_id(text: str) -> int:
    if not text.isdecimal() or int(text) > 2**62:
        raise Refused(f"{text} is not an estimate's or a run's number: write it in digits alone.")
    return int(text)
