"""What the codes in a quality or status column say of a reading or of a lab result."""

import re
from collections.abc import Mapping

from dryframe.adapters.files import words
from dryframe.adapters.files.column_roles import LAB_STATE, shows_authorisation
from dryframe.adapters.files.header import SheetColumn
from dryframe.adapters.files.layout import Channel, Layout
from dryframe.adapters.files.notes import Ambiguous, listed, quoted
from dryframe.adapters.files.options import Options
from dryframe.adapters.files.words import PART, PATTERN, WHOLE, key
from dryframe.kb.entries import LabState

_COMMONEST = 0.8  # the share of readings from which a code that nothing else explains is taken as the good one
_UA_SEVERITY = 2**30
_DA_FAULTS = range(4, 96, 4)  # bad or uncertain in OPC DA
# LabWare's statuses. With any other letter beside them, the column is more likely one of grades.
_LETTERS: dict[str, LabState] = {"A": "final", "C": "final", "P": "final", "X": "cancelled", "R": "cancelled"}
_LETTERS |= dict.fromkeys("EMNUI", "waiting")


def code_states(layout: Layout, channel: Channel, shared: bool) -> dict[SheetColumn, dict[str, LabState]]:
    """Return the state that each code gives a value, for each of a channel's quality columns. A bad one is cancelled.

    Makers disagree: 0 is bad to OPC DA and WinCC, and good to OPC UA, PI and Wonderware. So a column's codes are judged
    together. `shared` says that the columns apply to several channels.
    """
    standard = [column for column in channel.qualities if "opc" in column.keys[0]]
    standard = standard or [column for column in channel.qualities if not column.keys[0].startswith("flag")]
    return {column: _states(layout, channel, column, shared) for column in standard or channel.qualities}


def _states(layout: Layout, channel: Channel, column: SheetColumn, shared: bool) -> dict[str, LabState]:
    header, lab = column.keys[0], layout.expected.lab
    counts = {code: count for (code,), count in layout.count_rows(column, having=channel.column).items()}
    coded = any(map(_integer, counts)) or PART["validity"].search(header) or PART["invalidity"].search(header)
    if lab and (header in LAB_STATE or not coded):
        return _lab_states([code for (code,) in layout.count_rows(column)], column, layout.options)
    keys = set(map(key, counts))
    are_grades = any(map(PATTERN["grade"].search, keys)) or ("a" in keys and keys <= {"", *"abcd"})
    if are_grades and not channel.tag and not words.QUALITY.sub("", header):  # they judge the product
        return {}
    # A whole row's "Status" is as likely the dryer's state as the readings'.
    words_only = (shared or lab) and not PATTERN["quality_of_readings"].search(header)
    verdicts = _judge_codes(counts, header, words_only, layout.options)
    if unexplained := [code for code, good in verdicts.items() if good is None]:
        remedy = f"name those that mean good, as in --good-quality {quoted(max(unexplained, key=counts.__getitem__))}"
        if not channel.tag:
            remedy = (
                f"if they judge the product, give --role {quoted(f'{column.title}=ignore')}; if the readings, {remedy}"
            )
        fault = f"{layout.sheet}: the column {quoted(column.title)} has the codes {listed(unexplained)}"
        raise Ambiguous(fault, remedy, "good_quality", unexplained)
    return {code: "final" if good else "cancelled" for code, good in verdicts.items()}


def _judge_codes(counts: Mapping[str, int], header: str, words_only: bool, options: Options) -> dict[str, bool | None]:
    """Return whether each code means good, or None where that cannot be told."""
    stated = {code.casefold() for code in options.good_quality}
    if any(code.casefold() in stated for code in counts) or (stated and options.excerpt):
        # Naming one unexplained code takes nothing from a word that plainly means good.
        return {code: code.casefold() in stated or bool(code and _judge_word(code)) for code in counts}
    numbers = {code: number for code in counts if (number := _integer(code)) is not None}
    # A plain "Error" may count a controller's, or the dryer's faults, so it speaks only beside a single value.
    if PART["invalidity"].search(header) and not (words_only and header.startswith(("error", "fehler"))):
        clear = {"", "none", "noerror", "null", "ok", "good", *words.FALSE}
        return {code: numbers.get(code) == 0 or key(code) in clear for code in counts}
    verdicts = {code: _judge_word(code) for code in counts}
    if words_only:
        return {code: good is not False for code, good in verdicts.items()}
    verdicts |= {code: _judge_number(number, set(numbers.values()), header) for code, number in numbers.items()}
    unexplained = {code: counts[code] for code, good in verdicts.items() if good is None}
    if sum(counts[code] for code, good in verdicts.items() if good) < (total := sum(unexplained.values())):
        commonest = max(unexplained, key=unexplained.__getitem__)
        has_good = any(good and code for code, good in verdicts.items())
        if (
            options.excerpt
            or has_good
            or counts[commonest] < _COMMONEST * total
            or numbers.get(commonest) in _DA_FAULTS
        ):
            return verdicts
        verdicts |= {code: True for code in unexplained if key(code) == key(commonest) and code not in numbers} | {
            commonest: True
        }
    return {code: bool(good) for code, good in verdicts.items()}


def _integer(code: str) -> int | None:
    match = re.fullmatch(r"(?i)(?:0x|16#)([0-9a-f]{1,16})|(-?\d{1,18})(?:[.,]0+)?", code)
    return None if not match else int(match[1], 16) if match[1] else int(match[2])


def _judge_word(code: str) -> bool | None:
    if PART["good"].match(word := key(code)) or not code:
        return not re.search("uncertain|bad", word)
    return False if PART["bad"].search(word) or re.match("not|nicht|не|no$|nein$", word) else None


def _judge_number(code: int, seen: set[int], header: str) -> bool | None:
    if any(abs(number) >= _UA_SEVERITY for number in seen):
        return 0 <= code < _UA_SEVERITY
    if any(192 <= number <= 219 or number == 128 for number in seen):
        return code & 0xC0 == 0xC0 or 128 <= code <= 131  # OPC DA: both top bits of the low byte; 128 is PROFIBUS's
    if header == "confidence":  # Honeywell PHD: a percentage, and -1 for none
        return code >= 50
    if PART["validity"].search(header):
        return code in (1, -1)
    return code in (0, 133) if {0, 133} <= seen else None  # Wonderware: 133 was moved to the query's start


def _lab_states(codes: list[str], column: SheetColumn, options: Options) -> dict[str, LabState]:
    """Judge the words in a lab's status column. A result that merely fails its specification is a true one."""
    header, stated = column.keys[0], {code.casefold() for code in options.good_quality}
    only_stated = any(code.casefold() in stated for code in codes) or bool(stated and options.excerpt)
    lettered = "status" in header and {code for code in codes if len(code) == 1} <= _LETTERS.keys()

    def state(code: str) -> LabState:
        says_no = key(code) in {"", *WHOLE["negation"]} or _integer(code) == 0
        if shows_authorisation(column) and says_no:
            return "waiting"
        if header in WHOLE["withdrawn"]:
            return "final" if says_no else "cancelled"
        if code.casefold() in stated:
            return "final"
        if PART["cancelled"].search(key(code)):
            return "cancelled"
        if code in _LETTERS and (lettered or (code in "XR" and "A" in codes and header == "status")):
            return "waiting" if only_stated and _LETTERS[code] == "final" else _LETTERS[code]
        return "waiting" if only_stated or PATTERN["unauthorised"].search(key(code)) else "final"

    return {code: state(code) for code in codes}
