"""The reader's options as questions in plain words, and its refusals as something to ask."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from dryframe.adapters.files.notes import Ambiguous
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
    "header_row": Question("Row with the columns' names", "Which row has the columns' names?", hint="Counted from 1."),
    "only": Question(
        "Only some rows", "Which rows are this dryer's?", hint="A column and its value, such as Point=Outlet."
    ),
    "good_quality": Question(
        "Codes that mean good", "Which codes mean that a reading is good?", hint="Part several with semicolons."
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
_FLAG = re.compile(r"--([a-z][a-z-]+)")


class FirstRows(msgspec.Struct):
    """The top of a sheet, as it stands."""

    source: str
    rows: list[list[str]]


class Problem(msgspec.Struct):
    """Why the files cannot be read as things stand, and which options may settle that."""

    finding: str
    asked: list[str] = []  # keys of QUESTIONS, or `role`
    choices: list[str] = []  # for the first of them
    sheets: list[FirstRows] = []


def problem_of(refusal: Refused) -> Problem:
    """Turn a refusal into a problem. Its remedy names options of the command line, which become what is asked."""
    message = str(refusal)
    named = [option for flag in _FLAG.findall(message) if (option := flag.replace("-", "_")) in (*QUESTIONS, "role")]
    if isinstance(refusal, Ambiguous):
        return Problem(f"{refusal.finding}.", list(dict.fromkeys([refusal.option, *named])), list(refusal.choices))
    if not named or "`tag`" in message:
        return Problem(labelled(message))
    finding = re.sub(r"[;:] (?:(?![;:] ).)*$", "", message[: message.index("--")])
    return Problem(f"{finding}.", list(dict.fromkeys(named)))


def labelled(sentence: str) -> str:
    """Replace each option of the command line that a sentence names by the label of its field."""
    labels = {name: question.label for name, question in QUESTIONS.items()} | {"timezone": "Time zone of the plant"}
    return _FLAG.sub(lambda flag: f"“{labels.get(flag[1].replace('-', '_'), flag[1].capitalize())}”", sentence)
