"""The reader's options in plain words, for forms and for messages that name them."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from dryframe.ontology.refusal import Refused


class Question(NamedTuple):
    """How a form asks for one of the reader's options."""

    label: str
    question: str  # when the files cannot be read without an answer
    answers: Mapping[str, str] = {}  # by value; with none, the answer is typed
    hint: str = ""


QUESTIONS = {
    "time_column": Question("Column with the time", "Which column has the time at which a value was measured?"),
    "date_order": Question(
        "Order in a date",
        "How are the dates written?",
        {"dmy": "Day first: 03/04 is 3 April", "mdy": "Month first: 03/04 is March 4", "ymd": "Year first"},
    ),
    "file_timezone": Question(
        "The files' own clock",
        "Which time zone do the files' times keep?",
        hint="Only if it is not the plant's, such as UTC, or UTC+2 for a logger that never changes to summer time.",
    ),
    "elapsed_from": Question(
        "Start of elapsed time", "When did this recording start?", hint="For a file that counts time from a start."
    ),
    "elapsed_unit": Question(
        "Unit of elapsed time",
        "In what unit is the elapsed time?",
        {"ms": "Milliseconds", "s": "Seconds", "min": "Minutes", "h": "Hours"},
    ),
    "repeated_hour": Question(
        "The hour that repeats in autumn",
        "The clocks went back, so one hour came twice. Which of the two are these rows from?",
        {"first": "The first, in summer time", "second": "The second, in winter time", "skip": "Leave them out"},
    ),
    "decimal": Question(
        "Decimal mark",
        "Which is the decimal mark?",
        {"point": "A point: 1,234 is over a thousand", "comma": "A comma: 1,234 is a little over one"},
    ),
    "conflicts": Question(
        "Different values at one time",
        "Where rows have the same time and different values, which should count?",
        {"first": "The first", "last": "The last", "mean": "Their mean"},
        "If they are from different sensors, do not choose: say which column names the sensor.",
    ),
    "sheet": Question("Sheet", "Which sheet is this dryer's?", hint="To read only one sheet of a workbook."),
    "role": Question(
        "What columns hold",
        "Does a column hold something else?",
        hint="A column and its role, such as Recipe=material or Comment=ignore. Separate several with semicolons.",
    ),
    "header_row": Question("Row with the columns' names", "Which row has the columns' names?", hint="Counted from 1."),
    "only": Question(
        "Only some rows", "Which rows are this dryer's?", hint="A column and its value, such as Point=Outlet."
    ),
    "good_quality": Question(
        "Codes that mean good", "Which codes mean that a reading is good?", hint="Separate several with semicolons."
    ),
    "encoding": Question(
        "Character set",
        "In which character set was the file saved?",
        {
            "utf-8": "Unicode (UTF-8)",
            "utf-16": "Unicode (UTF-16)",
            "cp1252": "Western European",
            "cp1250": "Central European",
            "cp1257": "Baltic",
            "cp1251": "Cyrillic",
            "cp1253": "Greek",
            "cp1254": "Turkish",
            "cp874": "Thai",
            "gb18030": "Chinese, simplified",
            "cp950": "Chinese, traditional",
            "cp932": "Japanese",
            "cp949": "Korean",
        },
        "Choose one if the headers look garbled.",
    ),
    "separator": Question(
        "Between the columns",
        "What stands between the columns?",
        {"comma": "A comma", "semicolon": "A semicolon", "tab": "A tab", "bar": "A bar", "space": "Spaces"},
    ),
    "hold": Question(
        "How long a value holds",
        "For how long does a value hold until the next is logged?",
        hint="For signals that are logged only when they change, such as 4h.",
    ),
}
_LABELS = {name.replace("_", "-"): question.label for name, question in QUESTIONS.items()} | {
    "timezone": "Time zone of the plant",
    "dryer": "The dryer's name",
    "output": "Output",
    "without": "Signals",
}
_FLAG = re.compile(rf"--({'|'.join(_LABELS)})(?![\w-])")


def reworded(sentence: str) -> str:
    """Replace the command-line options that a message names by the labels of their fields."""
    return _FLAG.sub(lambda flag: f"“{_LABELS[flag[1]]}”", sentence)


def named_in(sentence: str) -> list[str]:
    """List the reader's options that a message names, as keys of `QUESTIONS`."""
    return [name for flag in _FLAG.findall(sentence) if (name := flag.replace("-", "_")) in QUESTIONS]


@contextmanager
def refusals_reworded() -> Iterator[None]:
    """Reword each refusal that is raised in the block."""
    try:
        yield
    except Refused as refusal:
        raise Refused(reworded(str(refusal))) from None
