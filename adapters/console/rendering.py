"""The template environment, and the filters that write numbers, times, units and addresses."""

import asyncio
import json
import math
from datetime import datetime
from functools import cache
from pathlib import Path
from urllib.parse import quote, urlencode

from jinja2 import ChoiceLoader, Environment, FileSystemLoader, PrefixLoader, StrictUndefined

from dryframe.adapters.console.plain_words import class_words, frame_names, lasting, plain, sentence
from dryframe.kb import VERSION

ROOT = "/console"
FOLDER = Path(__file__).parent
SECTIONS = sorted(path.parent for path in FOLDER.glob("*/__init__.py"))
NOTHING = "–"


def url(path: str, /, **query: object) -> str:
    """Return the address of a page. Parameters that are None or empty are left out."""
    given = {
        key: value.isoformat() if isinstance(value, datetime) else value
        for key, value in query.items()
        if value not in (None, "")
    }
    return f"{ROOT}{quote(path)}{'?' if given else ''}{urlencode(given)}"


def number(value: float | None, digits: int = 4) -> str:
    """Write a number to so many significant digits, but with every digit before the point."""
    if value is None or math.isnan(value):
        return NOTHING
    return f"{value:.0f}" if 10**digits - 1 <= abs(value) < 1e15 else f"{value:.{digits}g}"


def decimals(value: float, digits: int) -> int:
    """Return how many decimals give a number so many significant digits."""
    return max(0, digits - 1 - int(f"{value:.{digits - 1}e}".partition("e")[2])) if value else 0


def amount(
    value: float | None,
    spelling: str | None = "",
    error: float | None = None,
    sign: str = "",
    places: int | None = None,
) -> str:
    """Write a number with the digits that it deserves, and its unit's symbol: 30.0974 m3/h gives `30.1 m³/h`.

    That is three significant digits or, given the number's `error`, as many decimals as give the error two. No digit
    before the point is dropped. With `sign="+"`, a positive number has its sign too. `places` fixes the decimals.
    """
    if value is None or not math.isfinite(value):
        return NOTHING
    if places is None:
        places = decimals(error, 2) if error and math.isfinite(error) else decimals(value, 3)
    written = f"{value:{sign}z.{places}f}" if places < 10 and abs(value) < 1e15 else f"{value:{sign}z.3g}"
    return f"{written}\N{NO-BREAK SPACE}{unit(spelling)}".rstrip()


def stated(value: float | None, spelling: str | None = "", digits: int = 4) -> str:
    """Write a reading, a limit or a lab result with its unit. Unlike `amount`, it adds no zeros: 13 stays `13 %`."""
    written = number(value, digits)
    return written if written == NOTHING else f"{written}\N{NO-BREAK SPACE}{unit(spelling)}".rstrip()


def span(ends: tuple[float, float], spelling: str | None = "") -> str:
    """Write a range with its unit, in as many decimals as give its width three digits."""
    width = abs(ends[1] - ends[0])
    low, high = (round(end, decimals(width, 3)) + 0.0 if 0 < width < math.inf else end for end in ends)
    return f"{number(low, 6)} to {stated(high, spelling, 6)}"


def when(time: datetime | None, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    """Write a time, or a dash for None."""
    return time.strftime(pattern) if time else NOTHING


def unit(spelling: str | None) -> str:
    """Return a unit's symbol, such as °C for degC. What the ontology does not know stays as written."""
    return _unit_symbols().get(spelling, spelling) if spelling else ""


def basis(name: str | None) -> str:
    """Return a moisture basis in words, such as `wet basis`."""
    return _basis_words().get(name, "") if name else ""


async def load_unit_words() -> None:
    """Read the symbols and the bases' words from the ontology in a thread, so that no page holds up a sample."""
    for table in (_unit_symbols, _basis_words):
        if not table.cache_info().currsize:
            await asyncio.to_thread(table)


@cache
def _unit_symbols() -> dict[str, str]:
    from dryframe.ontology.units import units  # loads rdflib, which a server without visitors never needs

    return {spelling: definition.symbol for spelling, definition in units().items()}


@cache
def _basis_words() -> dict[str, str]:
    from dryframe.ontology.units import bases

    return {name: definition.words for name, definition in bases().items()}


templates = Environment(
    loader=ChoiceLoader(
        [
            FileSystemLoader(FOLDER / "templates"),
            PrefixLoader(
                {
                    section.name: FileSystemLoader(section / "templates")
                    for section in (*SECTIONS, FOLDER.parent / "reports")
                }
            ),
        ]
    ),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals |= {"url": url, "static": lambda name: url(f"/static/{name}", v=VERSION), "version": VERSION}
templates.filters |= {"amount": amount, "number": number, "when": when, "unit": unit, "basis": basis}
templates.filters |= {"stated": stated, "span": span, "lasting": lasting}
templates.filters |= {"plain": plain, "frame_names": frame_names, "sentence": sentence, "class_words": class_words}
templates.filters["json"] = lambda value: json.dumps(value, allow_nan=False, separators=(",", ":"))  # then escaped
