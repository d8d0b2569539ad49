"""The options that settle files which could be read in two ways, in Python, in commands and in forms."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Literal, get_args

import click

from dryframe.ontology.refusal import Refused, choices

Order = Literal["dmy", "mdy", "ymd"]
Role = Literal["signal", "tag", "value", "sensor", "quality", "material", "batch", "lot", "ignore"]
SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}
_ROLES = ", ".join(get_args(Role))

OPTIONS: dict[str, dict[str, Any]] = {
    "date_order": {"type": click.Choice(["dmy", "mdy", "ymd"]), "help": "How to read a date such as 03/04/24."},
    "decimal": {"type": click.Choice(["point", "comma"]), "help": "The decimal mark, for a number such as 1,234."},
    "encoding": {"metavar": "NAME", "help": "Of a text file, such as cp1251, where it is detected wrongly."},
    "separator": {"type": click.Choice(list(SEPARATORS)), "help": "Of a text file, where it is detected wrongly."},
    "sheet": {"metavar": "NAME", "help": "The one sheet of a workbook to read."},
    "header_row": {"metavar": "NUMBER", "help": "The row that names the columns, counted from 1."},
    "role": {"metavar": "HEADER=ROLE", "multiple": True, "help": f"What a column holds: {_ROLES}."},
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
_FORMS = {  # of the options with a syntax of their own: its pattern, and how to write it
    "only": (".*=.*", "write it as HEADER=VALUE"),
    "role": (f".+=(?:{'|'.join(get_args(Role))})", f"write it as HEADER=ROLE, with one of {_ROLES}"),
    "header_row": ("[1-9][0-9]{0,5}", "give the row's number, counted from 1"),
}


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
    period: tuple[int, int] | None = None  # keep only the samples from one time to the other, in µs since 1970
    excerpt: bool = False  # the rows are a few of many, so which codes and places they happen to hold proves nothing


def file_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, and hand them to `command` as one argument, `options`."""

    @wraps(command)
    def with_options(*args: Any, **given: Any) -> Any:
        options = named_options({name: given.pop(name) for name in OPTIONS})
        return command(*args, options=options, **given)

    for name, details in reversed(OPTIONS.items()):
        with_options = click.option(f"--{name.replace('_', '-')}", **details)(with_options)
    return with_options


def named_options(given: Mapping[str, object]) -> Options:
    """Build `Options` from those that are given by name, each as None, a value or a list of values."""
    if unknown := given.keys() - OPTIONS.keys():
        raise Refused(f"There is no option {min(unknown)}: {choices(min(unknown), OPTIONS)}")
    settings: dict[str, Any] = {}
    for name, value in ((name, value) for name, value in given.items() if value not in (None, "")):
        values = tuple(_value(name, str(one)) for one in (value if isinstance(value, list | tuple | set) else [value]))
        if len(values) != 1 and not OPTIONS[name].get("multiple"):
            raise Refused(f"The option {name} takes one value.")
        settings[name] = values if OPTIONS[name].get("multiple") else values[0]
    return Options(**settings)


def _value(name: str, text: str) -> object:
    """Check the text of an option, and convert it to what `Options` holds."""
    from dryframe.kb.schema.forms import microseconds

    if text not in (allowed := getattr(OPTIONS[name].get("type"), "choices", [text])):
        raise Refused(f"The option {name} cannot be {text}: it takes one of {', '.join(allowed)}.")
    if name in _FORMS and not re.fullmatch(_FORMS[name][0], text, re.DOTALL):
        raise Refused(f"--{name.replace('_', '-')} {text} is not understood: {_FORMS[name][1]}.")
    if name in ("only", "role"):
        return (text.partition("=") if name == "only" else text.rpartition("="))[::2]
    return microseconds(text) if name == "hold" else int(text) if name == "header_row" else text
