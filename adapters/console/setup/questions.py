"""The reader's refusals as something to ask."""

import re

import msgspec

from dryframe.adapters.console.engineer.option_words import named_in, reworded
from dryframe.adapters.files.notes import Ambiguous
from dryframe.ontology.refusal import Refused


class FirstRows(msgspec.Struct):
    """The top of a sheet, as it stands."""

    source: str
    rows: list[list[str]]


class Problem(msgspec.Struct):
    """Why the files cannot be read as things stand, and which options may settle that."""

    finding: str
    asked: list[str] = []  # keys of QUESTIONS
    choices: list[str] = []  # for the first of them
    sheets: list[FirstRows] = []
    of_lab: bool = False  # the answers are for the lab files alone


def problem_of(refusal: Refused) -> Problem:
    """Turn a refusal into a problem. Its remedy names options of the command line, which become what is asked."""
    message = str(refusal)
    named = named_in(message)
    if isinstance(refusal, Ambiguous):
        return Problem(f"{refusal.finding}.", list(dict.fromkeys([refusal.option, *named])), list(refusal.choices))
    if not named or "`tag`" in message:
        return Problem(reworded(message))
    finding = re.sub(r"[;:] (?:(?![;:] ).)*$", "", message[: message.index("--")])
    return Problem(f"{finding}.", list(dict.fromkeys(named)))
