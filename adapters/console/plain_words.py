"""Reword for a page the sentences that cannot be reworded where they are made.

Reasons, advisories, plans and the shipped rules are journalled or hashed, and old journals must still verify, so their
words are changed on display. Any other sentence is written plainly at its source. If it has a hint for the command
line, that stands in brackets, as in "verify the journal (`dryframe verify`)", and a page leaves it out.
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
        # Commands and files, for which the console has a page
        r"make one with `train --recurrent`": "train one that follows each batch",
        r"state its limits in site\.yaml": "an engineer can state its limits under Set-up",
        # "Sample" is the lab's word, and the dryer has readings
        r"\b([Tt]ake a(?: new)?) sample\b": r"\1 lab sample",
        r"\bno sample has come": "no readings have come",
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
        r"needs a (min|target|max) for (?:variable|signal|output) under limits": (
            r"needs a \1 on some other signal or output"
        ),
        r"needs advice\.(moisture|temperature|heat)\b": r"needs the site's settings to say which signal is the \1",
        r"needs advice\.circulation\b": "needs the site's settings to say how long the material takes to circulate",
        r"(needs a \w+ for \S+) under limits": r"\1 among the limits",
        r"The drum paper's message to the user, that an input is outside what the network": (
            "A reading is outside what the frame"
        ),
        r"\bno active frame gives": "no frame in service gives",
    }.items()
]
_COMMAND_HINT = re.compile(r" \(`[^`]*`\)")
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
    sentences = _COMMAND_HINT.sub("", sentences.removeprefix("stale: "))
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
