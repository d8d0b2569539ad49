"""Say a rule's condition, its evidence and its advice in words, for people who do not read formulas."""

from collections.abc import Iterable

from dryframe.adapters.console.plain_words import lasting
from dryframe.adapters.console.rendering import amount, decimals, number, stated, templates
from dryframe.engine.inference.advice.stage import INFEASIBLE, MOVE
from dryframe.engine.inference.rules.lab import KEY as LAB_KEY
from dryframe.engine.inference.rules.stage import NOTICE
from dryframe.kb.advisory import Action, Evidence
from dryframe.kb.schema.formula import FunctionCall, Term, parse
from dryframe.kb.schema.rule import CIRCULATION, PLACEHOLDER, RuleTrend

_EACH = {"signal": "a signal", "output": "an output", "variable": "a signal or output"}
_CLOCKS = {"batch_age": "the batch's age", "running_for": "the time since the dryer started"}
_AMOUNTS = {
    "min": "the minimum for {}",
    "target": "the target for {}",
    "max": "the maximum for {}",
    "threshold": "the limit for {}",
    "low": "the low end of the interval of {}",
    "high": "the high end of the interval of {}",
    "lab": "the last lab result for {}",
    "lab_age": "the time since the last lab result for {}",
    "lab_every": "the usual time between lab results for {}",
    "name": "the name of {}",
    "fault": "what is wrong with {}",
    "range": "the trained range of {}",
}
_OWN_LIMITS = {"min": "its minimum", "target": "its target", "max": "its maximum", "threshold": "its limit"}
_PLACEHOLDERS = {"": "value", "name": "name", "threshold": "limit", "range": "range", "lab": "result"}
_FLAGS = {
    "failed": "{} gives no usable reading",
    "out_of_service": "{} is out of service",
    "outside": "{} is outside its trained range",
    "rejected": "{} is so far out that no frame gives a value",
    "unearned": "the frame for {} does no better than the last lab result",
    "drifting": "the frame for {} is drifting from the lab",
    "surprised": "a lab result for {} is far from the estimate",
    "lab_stepped": "the lab results for {} have jumped to a new level",
    "lab_wanted": "a lab result for {} would settle a doubt",
    "good": "the estimate of {} is good",
    "uncertain": "the estimate of {} is uncertain",
    "bad": "{} has no value",
}
_COMPARISONS = {"<": "is below", "<=": "is at most", ">": "is above", ">=": "is at least", "==": "is", "!=": "is not"}
_ARITHMETIC = {"+": "plus", "-": "minus", "*": "times", "/": "divided by", "**": "to the power of"}
_FUNCTIONS = {
    "min": "the least",
    "max": "the greatest",
    "abs": "the size",
    "sqrt": "the square root",
    "log": "the natural logarithm",
    "exp": "the exponential",
}


def condition_words(formula: str, key: str = "", trends: Iterable[RuleTrend] = ()) -> str:
    """Say a condition in words. An advisory's `key` names the signal, if its rule watches each of several."""
    return _Speaker(key, trends).truth(parse(formula).tree)


def evidence_words(evidence: Iterable[Evidence], key: str = "") -> str:
    """Say what the amounts in a condition were, each with its unit. Its flags need no number."""
    speaker = _Speaker(key)
    return "; ".join(
        f"{speaker.name(term.name)} was {'unknown' if term.value is None else stated(term.value, term.unit)}"
        for term in evidence
        if term.name.rpartition(".")[2] not in _FLAGS and (term.unit or term.value not in (0, 1))
    )


def message_words(message: str, trends: Iterable[RuleTrend] = ()) -> str:
    """Write a rule's message with a description, in brackets, where each advisory will have a value."""
    speaker = _Speaker("", trends)
    return PLACEHOLDER.sub(lambda name: f"[{_placeholder_words(name[1], speaker)}]", message)


def advisory_title(key: str) -> str:
    """Name an advisory or a rule in words: `sensor-failed:fan` gives `Sensor failed: fan`."""
    if key == NOTICE + INFEASIBLE:
        return "No allowed move meets the limits"
    name, *subjects = (
        key.replace(NOTICE + MOVE, "move:").replace(LAB_KEY, "lab-result-beyond-limit:").removeprefix(NOTICE).split(":")
    )
    return ": ".join([name[:1].upper() + name[1:].replace("-", " "), *subjects])


def advice_words(action: Action) -> str:
    """Say which setpoint to move and how far, in digits that an operator can set."""
    words = f"{'raise' if action.direction == 'up' else 'lower'} {action.setpoint}"
    if not action.size:
        return words
    places = decimals(action.size, 2)
    if action.to is None:
        return f"{words} by {amount(action.size, action.unit, places=places)}"
    places = min(places, max(decimals(action.to, 3), decimals(action.size, 1)))
    size, to = (amount(value, action.unit, places=places) for value in (action.size, action.to))
    return f"{words} by {size}, to {to}"


def _trend_words(trend: RuleTrend) -> str:
    period = "one circulation" if trend.over == CIRCULATION else lasting(trend.over)
    return f"the {'mean' if trend.mean else 'hourly change'} of {trend.of} over {period}"


def _placeholder_words(name: str, speaker: "_Speaker") -> str:
    subject, _, kind = name.partition(".")
    return _PLACEHOLDERS[kind] if subject in _EACH and kind in _PLACEHOLDERS else speaker.name(name)


class _Speaker:
    """Puts the terms of one rule into words."""

    def __init__(self, key: str, trends: Iterable[RuleTrend] = ()) -> None:
        self._names = _CLOCKS | {trend.name: _trend_words(trend) for trend in trends}
        self._subject = key.partition(":")[2]
        self._compared: Term | None = None  # the left side of the comparison whose right side is being said

    def name(self, name: str) -> str:
        subject, _, kind = name.rpartition(".")
        if subject == self._compared and kind in _OWN_LIMITS:
            return _OWN_LIMITS[kind]
        if subject and (words := (_AMOUNTS | _FLAGS).get(kind)):
            return words.format(self.name(subject))
        return (self._subject or _EACH[name]) if name in _EACH else self._names.get(name, name)

    def truth(self, term: Term, nested: bool = False) -> str:
        match term:
            case FunctionCall("and" | "or" as word, parts):
                joined = f" {word} ".join(self.truth(part, nested=True) for part in parts)
                return f"({joined})" if nested else joined
            case FunctionCall("not", (part,)):
                return f"it is not so that {self.truth(part, nested=True)}"
            case FunctionCall("known", (part,)):
                return f"{self.value(part)} is known"
            case FunctionCall(sign, (left, right)) if sign in _COMPARISONS:
                outer, self._compared = self._compared, left
                words = f"{self.value(left)} {_COMPARISONS[sign]} {self.value(right)}"
                self._compared = outer
                return words
            case str():
                return self.name(term) if term.rpartition(".")[2] in _FLAGS else f"“{term.replace('_', ' ')}” holds"
            case float():
                return "always" if term else "never"
        return f"{self.value(term)} is not zero"

    def value(self, term: Term, nested: bool = False) -> str:
        match term:
            case str():
                return self.name(term)
            case FunctionCall("negative", (part,)):
                return f"minus {self.value(part, nested=True)}"
            case FunctionCall("/", (part, float(divisor))) if divisor in (10, 20, 100):
                return f"{100 / divisor:g} % of {self.value(part, nested=True)}"
            case FunctionCall("abs", (str(name),)):
                return f"the size of {self.name(name)}"
            case FunctionCall(sign, (left, right)) if sign in _ARITHMETIC:
                words = f"{self.value(left, nested=True)} {_ARITHMETIC[sign]} {self.value(right, nested=True)}"
                return f"({words})" if nested else words
            case FunctionCall("if", (test, then, otherwise)):
                return f"({self.value(then)} if {self.truth(test)}, and else {self.value(otherwise)})"
            case FunctionCall(word, _) if word in (*_COMPARISONS, "and", "or", "not", "known"):
                return f"(1 if {self.truth(term)}, and else 0)"
            case FunctionCall(function, parts):
                listed = " and ".join(self.value(part, nested=True) for part in parts)
                words = f"{_FUNCTIONS.get(function, 'the ' + function.replace('_', ' '))} of {listed}"
                return f"({words})" if nested else words
        return number(term, 6)


templates.filters |= {
    function.__name__: function
    for function in (condition_words, evidence_words, message_words, advisory_title, advice_words)
}
