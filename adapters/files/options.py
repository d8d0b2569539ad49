"""The options that settle files which could be read in two ways, in Python, in commands and in forms."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Literal, get_args

import click

from dryframe.ontology.measure import Conversion
from dryframe.ontology.refusal import Refused, choices

Order = Literal["dmy", "mdy", "ymd"]
Role = Literal["signal", "tag", "value", "sensor", "quality", "material", "batch", "lot", "ignore"]

SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}

OPTIONS: dict[str, dict[str, Any]] = {
    "date_order": {"type": click.Choice(["dmy", "mdy", "ymd"]), "help": "How to read a date such as 03/04/24."},
    "decimal": {"type": click.Choice(["point", "comma"]), "help": "The decimal mark, for a number such as 1,234."},
    "encoding": {"metavar": "NAME", "help": "Of a text file, such as cp1251, where it is detected wrongly."},
    "separator": {"type": click.Choice(list(SEPARATORS)), "help": "Of a text file, where it is detected wrongly."},
    "sheet": {"metavar": "NAME", "help": "The one sheet of a workbook to read."},
    "header_row": {"metavar": "NUMBER", "help": "The row that names the columns, counted from 1."},
    "role": {
        "metavar": "HEADER=ROLE",
        "multiple": True,
        "help": f"What a column holds: {', '.join(get_args(Role))}.",
    },
    "elapsed_from": {"metavar": "TIME", "help": "The start, where rows have only an elapsed time."},
    "elapsed_unit": {"type": click.Choice(["ms", "s", "min", "h"]), "help": "Of elapsed time, if no header states it."},
    "time_column": {"metavar": "HEADER", "help": "The column with the time of sampling, where there are several."},
    "file_timezone": {"metavar": "ZONE", "help": "The files' clock, such as UTC or UTC+2, where it is not the site's."},
    "repeated_hour": {
        "type": click.Choice(["first", "second", "skip"]),
        "help": "Where to put rows in the hour that repeats in autumn, if their order does not tell.",
    },
    "conflicts": {
        "type": click.Choice(["first", "last", "mean"]),
        "help": "What to take from rows with one time and different values.",
    },
    "good_quality": {"metavar": "CODE", "multiple": True, "help": "A code in a quality column that means good."},
    "only": {"metavar": "HEADER=VALUE", "multiple": True, "help": "Read only such rows, as in Point=Outlet."},
    "hold": {"metavar": "DURATION", "help": "How long a tag that is logged on its own clock keeps its value."},
}


def _ontology_spellings(unit: str) -> Mapping[str, Conversion]:
    from dryframe.ontology.units import header_conversions  # slow to load, and most files never need it

    return header_conversions(unit)


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to read files that could be read in two ways. docs/reference/files.md describes each field."""

    date_order: Order | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    separator: str | None = None  # a key of SEPARATORS
    sheet: str | None = None
    header_row: int | None = None  # from 1
    role: tuple[tuple[str, Role], ...] = ()  # a header, and what its column holds
    elapsed_from: str | None = None  # ISO 8601
    elapsed_unit: Literal["ms", "s", "min", "h"] | None = None
    time_column: str | None = None
    file_timezone: str | None = None  # where the files' clock is not the site's
    repeated_hour: Literal["first", "second", "skip"] | None = None
    conflicts: Literal["first", "last", "mean"] | None = None
    good_quality: tuple[str, ...] = ()
    only: tuple[tuple[str, str], ...] = ()  # a header, and the value that a row must have under it
    hold: int | None = None  # microseconds
    usual: Mapping[str, Any] = field(default_factory=dict)  # by option, what holds unless a file shows otherwise
    spellings: Callable[[str], Mapping[str, Conversion]] = _ontology_spellings
    period: tuple[int, int] | None = None  # keep only the samples from one time to the other, in µs since 1970
    excerpt: bool = False  # the rows are a few of many, so which codes and places they happen to hold proves nothing

    def covers(self, time: int) -> bool:
        """Whether a sampling time is within `period`, if there is one."""
        return self.period is None or self.period[0] <= time <= self.period[1]


def file_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, and hand them to `command` as one argument, `options`."""

    @wraps(command)
    def with_options(*args: Any, **given: Any) -> Any:
        options = options_of({name: given.pop(name) for name in OPTIONS})
        return command(*args, options=options, **given)

    for name, details in reversed(OPTIONS.items()):
        with_options = click.option(f"--{name.replace('_', '-')}", **details)(with_options)
    return with_options


def named_options(given: Mapping[str, object]) -> Options:
    """Build `Options` from those that a program or `site.yaml` gives by name, each as a value or a list of them."""
    typed: dict[str, Any] = {name: () if details.get("multiple") else None for name, details in OPTIONS.items()}
    for name, value in given.items():
        if name not in OPTIONS:
            raise Refused(f"There is no option {name}: {choices(name, OPTIONS)}")
        if value is None:
            continue
        texts = tuple(map(str, value if isinstance(value, list | tuple | set) else [value]))
        if OPTIONS[name].get("multiple"):
            typed[name] = texts
        elif len(texts) != 1:
            raise Refused(f"The option {name} takes one value.")
        elif texts[0] not in (allowed := getattr(OPTIONS[name].get("type"), "choices", texts)):
            raise Refused(f"The option {name} cannot be {texts[0]}: it takes one of {', '.join(allowed)}.")
        else:
            typed[name] = texts[0]
    return options_of(typed)


def options_of(typed: dict[str, Any]) -> Options:
    """Build `Options` from each option's text: None if it is not given, and a tuple if it may be repeated."""
    from dryframe.kb.schema.forms import microseconds

    if malformed := [text for text in typed["only"] if "=" not in text]:
        raise Refused(f"--only {malformed[0]} is not understood: write it as HEADER=VALUE.")
    only = tuple(tuple(text.split("=", 1)) for text in typed["only"])
    settings: dict[str, Any] = typed | {"hold": microseconds(typed["hold"]) if typed["hold"] else None, "only": only}
    settings["role"] = tuple(text.rpartition("=")[::2] for text in typed["role"])
    if malformed := [
        text for text in typed["role"] if not all(text.rpartition("=")) or text.rpartition("=")[2] not in get_args(Role)
    ]:
        roles = ", ".join(get_args(Role))
        raise Refused(f"--role {malformed[0]} is not understood: write it as HEADER=ROLE, with one of {roles}.")
    if row := typed["header_row"]:
        if not re.fullmatch("[1-9][0-9]{0,5}", row):
            raise Refused(f"--header-row {row} is not understood: give the row's number, counted from 1.")
        settings["header_row"] = int(row)
    return Options(**settings)
