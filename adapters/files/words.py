"""The words that exports use for columns and states, from `words.yaml`, and the form in which they are compared."""

import re
import unicodedata
from functools import lru_cache
from pathlib import Path

import yaml

BRACKETS = re.compile(r"[\[(（【{<]((?:[^\[\]()（）【】{}<>]|\([^()]*\))*)[\])）】}>]")
JOINED = " › "  # between a group's name and that of a column under it
DATA = yaml.load(Path(__file__).with_suffix(".yaml").read_bytes(), yaml.CSafeLoader)


@lru_cache(maxsize=2**16)
def key(text: str) -> str:
    """Return the form that `Hot Air`, `HOT_AIR` and `hot-air` share. TT-10.1 stays apart from TT-101."""
    letters = re.sub("[\0\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold().replace("ı", "i")))
    letters = re.sub(r"(?<=\d)[\W_]+(?=\d)", "\0", letters.casefold())
    return "".join(letter for letter in letters if letter == "\0" or unicodedata.category(letter)[0] in "LNM")


def unbracketed(text: str) -> str:
    """Return a text without anything that stands in brackets."""
    return BRACKETS.sub(" ", text).strip()


def names_dryer(cell: str, dryer: str) -> bool:
    """Whether a cell names the dryer, as `North`, `North dryer` and `Dryer north` do."""
    return key(dryer) in (key(cell), re.sub("|".join(WHOLE["dryer"]), "", key(cell)))


def names_feed(text: str) -> bool:
    """Whether a text describes the feed, as `Inlet moisture` and `Moisture in (%)` do, and `Moisture in %` does not."""
    text = re.sub(r" in (?=%|°)", " ", text)
    return bool(PATTERN["feed"].search(text) or PATTERN["feed"].search(unbracketed(text)))


def is_event_log(name: str) -> bool:
    """Whether a sheet or a file is named as an audit trail, or a list of alarms or events."""
    return bool(PATTERN["event_log"].search(name.replace("_", " ")))


def names_other_sample(text: str) -> bool:
    """Whether a text describes a lab's sample of something other than the product: the feed, a blank or a standard."""
    return names_feed(text) or bool(PATTERN["control_sample"].search(text))


WHOLE = {name: frozenset(map(key, text.split())) for name, text in DATA["whole"].items()}
PART = {name: re.compile("|".join(map(key, text.split()))) for name, text in DATA["part"].items()}
PATTERN = {name: re.compile(text, re.IGNORECASE | re.VERBOSE) for name, text in DATA["pattern"].items()}
TIME, VALUE, NOT_MEASURED = WHOLE["time"], WHOLE["value"], WHOLE["not_measured"]
TRUE, FALSE = WHOLE["switched_on"], WHOLE["switched_off"]
MOISTURE, PRODUCT, QUALITY = PATTERN["moisture"], PATTERN["product"], PATTERN["quality"]
