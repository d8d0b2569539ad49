"""Reword the engine's sentences for a page.

The journal verifies many of those sentences letter by letter, and the command line and the API share the rest, so
they are reworded on display. A page calls the signals at one time "readings", keeps "sample" for the lab, names no
command, and shows no hash and no digit that means nothing.
"""

import re
from collections import Counter
from functools import lru_cache

from dryframe.adapters.durations import length

_DIGITS = 4  # significant, of a number in a sentence
_ADMINISTRATOR = "tell the administrator"

# Each pattern has enough of its sentence that it leaves alone what a person wrote in a rule or a reason.
_PHRASES = [
    (re.compile(pattern), words)
    for pattern, words in {
        # Commands and options, for which the console has a page or a button
        r"run `dryframe verify`": "have the journal verified, on the Journal page",
        r"as `dryframe verify` prints it": "as this page shows it",
        r"`dryframe (estimates|runs)` lists": "the Search page lists",
        r"amend it, as with `dryframe lab correct`": "use “Amend” beside it",
        r"`dryframe lab list \S+` shows": "“All results” shows",
        r"use `dryframe lab [^`]*`": "use “Amend” beside the result",
        r"look at `dryframe shadow score \S+`": "compare them on the Frames page",
        r"Run `dryframe archive`, or free space": "Ask the administrator to archive old records, or to free space",
        r"make one with `train --recurrent`": "train one that follows each batch",
        r"\btrain --recurrent without them": "train a frame that follows each batch without them",
        r"use train --recurrent for batches, and advise for a continuous dryer": "train one that follows each batch",
        r"continuous dryer without --recurrent": "continuous dryer without following batches",
        r"say which with --output": "choose that output",
        r"leave out --lab": "leave out the lab's files",
        r"has no result: give --lab": "has no result: add the lab's files",
        r"A shorter period, or --json, gives": "A shorter period gives",
        r"state its limits in site\.yaml": "an engineer can state its limits under Set-up",
        r": give a state, or a replay's run": "",
        # The lab's samples
        r"\b([Tt]ake a(?: new)?) sample\b": r"\1 lab sample",
        r"\b([Tt]he|its) sample was taken": r"\1 lab sample was taken",
        r"\ba later sample stands": "a later lab sample stands",
        # The dryer's readings
        r"\bwaiting for a sample": "waiting for readings",
        r"\b(?:stale: )?no sample has come": "no readings have come",
        r"\b(?:stale: )?the last sample came": "the last readings came",
        r"\bstale: (?=the journal)": "",
        r"\bthe last sample(, which)? is\b": r"the last readings\1 are",
        r"\b(behind|since|from) the (last|next) sample\b": r"\1 the \2 readings",
        r"\bstamped ahead of it\b": "stamped ahead of them",
        r"\bnot seen a live sample": "not seen live readings",
        r"\bno sample had a value": "there never was a value",
        r"\bhas no sample at": "has no readings at",
        r"\bNo sample of the history is": "No readings of the history are",
        r"\bOf ([\d,]+) samples": r"Of \1 estimates",
        r"(?<=\d) samples(?= from|, is unknown)": " rows of readings",
        r"\bonly 1 sample in": "only 1 reading in",
        r"\ba sample that names none": "readings that name none",
        r"(?:(?<=\bno )|(?<=\bno live )|(?<=\bwith )|(?<=\bmore )|(?<=\b[Tt]he ))samples\b": "readings",
        r"\bsamples that bring no time": "readings that bring no time",
        # A unit on each number
        r"(?<=\S) ([-+]?\d[\d.e+-]*|…)( [^,()]{1,30}?|) is (above|below) ([-+]?\d[\d.e+-]*) \(": r" is \1\2, \3 \4\2 (",
        r"(jumped to \S+( [^,]{1,30}), by more than [\d.]*\d)(?=$|\.\s|\.$|[):])": r"\1\2",
        r"\(trained range of": "(the end of the trained range of",
        r"\(tolerated by (\S+)\)": r"(as far as \1 can be trusted)",
        # Terms of the trade that an operator need not know
        r"the data do not pin down the gain from (\S+) to (\S+), which lies between \S+ and [-+.e\d]*\d": (
            r"the history does not show clearly enough how much \1 changes \2"
        ),
        r"no step test gives the gain from (\S+) to (\S+),": r"no step test shows how much \1 changes \2,",
        r"nor a step test gives the gain from (\S+) to": r"nor a step test shows how much \1 changes",
        r"gives the gain from (\S+) to (\S+) the wrong sign, as the history of a closed loop can": (
            r"has \1 moving \2 the wrong way, which can happen if it was trained under automatic control"
        ),
        r"Nothing feasible exists for the setpoints that can be sized": "No move of known size meets the limits",
        r"Nothing feasible exists within the bounds(?:, steps)? and ranges": "No allowed move meets the limits",
        r"(?<=\. )Bound by\b": "The move is limited by",
        r"(?<=\. )From (\S+@[0-9a-f]{12})\.": r"This comes from the frame \1.",
        r"no clear gain on holding the last lab result": "no better results than simply keeping the last lab result",
        r"needs a (min|target|max) for (?:variable|signal|output) under limits": r"needs a \1 on some other signal or output",
        r"(needs a \w+ for \S+) under limits": r"\1 among the limits",
        r"The drum paper's message to the user, that an input is outside what the network": "A reading is outside what the frame",
        r"\bno active frame gives": "no frame in service gives",
    }.items()
]
_COMMAND_CLAUSE = re.compile(r"(?:(?<=[.:,] )|^)[^.:,`]*`dryframe [^`]*`(?:[^.`]|`[^`]*`)*")
_VERSION = re.compile(r"([\w.-]+)@[0-9a-f]{12}\b")
_FALLBACK = re.compile(r"(?<=\w)-(from|without)-(\w[\w-]*)")
_MORE_SIGNALS = re.compile(r"(.+)-and-(\d+)-more-[0-9a-f]{4}")
_DURATION = re.compile(r"(?:(?<=\bfor )|(?<=\bover )|(?<=\blast )|(?<=\bunder )|(?<=\bonly ))\d+(?:s|min|h|d)\b")
_PREDICTION = re.compile(r"\b[Ee]xpect \S+ at .*?(?=\. |\.$)")
_DECIMAL = re.compile(r"(?<![^\s(])[-+]?\d+\.\d+(?![\w-]|\.\d)")
_NUMBER = re.compile(r"(?<![^\s(])[-+]?\d+(?:\.\d+)?")


@lru_cache(maxsize=4096)
def plain(sentences: str) -> str:
    """Reword what the engine says in a reason, an advisory, a note or a refusal."""
    for pattern, words in _PHRASES:
        sentences = pattern.sub(words, sentences)
    sentences = _DURATION.sub(lambda match: lasting(match[0]), sentences)
    sentences = _PREDICTION.sub(lambda match: _rounded(match[0], _DIGITS - 1), sentences)
    return _rounded(frame_names(_without_commands(sentences)), _DIGITS)


def lasting(duration: str) -> str:
    """Write a duration as a site or a frame has it, such as `819min`, for people: `13 h 39 min`."""
    match = re.fullmatch(r"([\d.]+) ?([a-z]+)", duration)
    if match and match[2] == "min":
        return length(float(match[1]))
    return f"{match[1]} {match[2]}" if match else duration


def frame_names(text: str) -> str:
    """Write the frames that a text names as people would: without their hash, and a fallback's name as a phrase.

    Where the text sets two versions of one frame against each other, they keep their hashes.
    """
    versions = Counter(name for _, name in {(match[0], match[1]) for match in _VERSION.finditer(text)})
    return _FALLBACK.sub(_fallback, _VERSION.sub(lambda match: match[versions[match[1]] == 1], text))


def sentence(words: str) -> str:
    """Make a sentence of a clause, with a full stop. A first word that may be a signal's name keeps its case."""
    if words.partition(" ")[0] in ("a", "an", "the", "no", "it", "its", "this", "since", "waiting", "another"):
        words = words if words.startswith(("a is ", "a has ")) else words[0].upper() + words[1:]
    return words if not words or words.endswith((".", "?", "!")) else f"{words}."


def class_words(name: str) -> str:
    """Write a class of dryers or materials in words: `BatchDryer` gives `any batch dryer`. A dryer's name stays."""
    if name in ("Dryer", "Material"):
        return f"any {name.lower()}"
    if re.fullmatch(r"([A-Z][a-z]+)+Dryer", name):
        return "any" + re.sub("[A-Z]", lambda capital: f" {capital[0].lower()}", name)
    return name


def _without_commands(text: str) -> str:
    """What only a command can do is the administrator's work, and the server's log names the command."""

    def instead(clause: re.Match[str]) -> str:
        before = text[: clause.start()]
        words = f"or {_ADMINISTRATOR}" if clause[0].startswith("or ") else _ADMINISTRATOR
        return words.capitalize() if not before or before.endswith(". ") else words

    return _COMMAND_CLAUSE.sub(instead, text) if "`dryframe " in text else text


def _fallback(name: re.Match[str]) -> str:
    word, signals = name.groups()
    if more := _MORE_SIGNALS.fullmatch(signals):
        return f" {word} {more[1]} and {more[2]} more signals"
    return f" {word} {signals.replace('-', ' and ') if '_' in signals else signals}"  # else a hyphen may be a name's


def _rounded(text: str, digits: int) -> str:
    """Round long decimals, but never so far that two numbers which differ look alike."""
    numbers = {float(number) for number in _NUMBER.findall(text)}

    def shorten(match: re.Match[str]) -> str:
        value, (whole, _, decimals) = float(match[0]), match[0].partition(".")
        before_point = len(whole.lstrip("+-0")) or len(decimals.lstrip("0")) - len(decimals)
        for places in range(max(digits - before_point, 0), len(decimals)):
            if all(round(other, places) != round(value, places) for other in numbers - {value}):
                written = f"{value:{'+' if whole[0] == '+' else ''}.{places}f}"
                return written.rstrip("0").rstrip(".") if places else written
        return match[0].removesuffix(".0")

    return _DECIMAL.sub(shorten, text)
