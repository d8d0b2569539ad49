"""Formulas on arrays, in three-valued (Kleene) logic: 1 is true, 0 is false and NaN is unknown.

Callers run inside `np.errstate(all="ignore")`.
"""

import operator
from collections.abc import Callable, Mapping
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from dryframe.engine.models import energy
from dryframe.kb.entries import Floats
from dryframe.kb.schema.formula import COMPARISONS, LOGIC, Formula, FunctionCall, Term, names_in

Values = Mapping[str, Floats | float]
Computation = Callable[[Any], Any]

# These need not guard against NaN or infinity: such an argument makes the result unknown whatever they return.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "tanh": np.tanh,
    "floor": np.floor,
    "ceil": np.ceil,
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
    "clip": lambda value, low, high: np.minimum(np.maximum(value, low), high),
    **energy.FUNCTIONS,
}
_OPERATORS: dict[str, Callable[..., Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "/": np.divide,
    "**": np.power,
    "finite": operator.pos,  # around a whole formula
}
# These deal with an unknown argument themselves: they pass it on, or have an answer despite it.
_TOLERANT: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "negative": operator.neg,
    "known": lambda value: np.isfinite(value) * 1.0,
    "if": lambda test, then, otherwise: np.where(test, then, otherwise) + test * 0.0,
    "not": lambda truth: 1.0 - truth,
    "and": lambda *truths: reduce(both, truths),
    "or": lambda *truths: reduce(either, truths),
}


def evaluate(formula: Formula, values: Values) -> Floats | float:
    """A new array, finite or NaN, from `values` that hold each of the formula's names; a float if it has none."""
    result: Floats | float = computation(formula)(values)
    return result


def both(a: Any, b: Any) -> Any:
    """Three-valued `and`: false if either is false, else unknown if either is unknown."""
    if isinstance(a, float) and isinstance(b, float):
        return 0.0 if a == 0 or b == 0 else a * b
    return np.where(np.fmin(a, b) == 0, 0.0, a * b)


def either(a: Any, b: Any) -> Any:
    """Three-valued `or`."""
    return 1.0 - both(1.0 - a, 1.0 - b)


def is_truth(term: Term) -> bool:
    """Whether a term can only be true, false or unknown."""
    return isinstance(term, FunctionCall) and term.function in (*COMPARISONS, *LOGIC, "known")


@lru_cache(maxsize=4096)
def computation(formula: Formula) -> Computation:
    """The formula as a function of its names' values. Given floats and no array, it gives a float."""
    return compiled(formula, {name: operator.itemgetter(name) for name in formula.names})


@np.errstate(all="ignore")
def compiled(formula: Formula, getters: Mapping[str, Computation]) -> Computation:
    """The formula as a function of any one argument, from which `getters` take the value of each name."""
    return _closure(formula.tree if is_truth(formula.tree) else FunctionCall("finite", (formula.tree,)), getters)


def _closure(term: Term, getters: Mapping[str, Computation]) -> Computation:
    if isinstance(term, str):
        return getters[term]
    if not isinstance(term, FunctionCall):
        return lambda _: term
    compute = _application(term, getters)
    if names_in(term):
        return compute
    constant = float(compute({}))
    return lambda _: constant


def _application(term: FunctionCall, getters: Mapping[str, Computation]) -> Computation:
    arguments = term.arguments
    if term.function in LOGIC:
        arguments = tuple(
            argument if is_truth(argument) else FunctionCall("!=", (argument, 0.0)) for argument in arguments
        )
    parts = [_closure(argument, getters) for argument in arguments]
    if term.function in _TOLERANT:
        tolerant = _TOLERANT[term.function]
        if len(parts) == 2:
            return lambda values: tolerant(parts[0](values), parts[1](values))
        return lambda values: tolerant(*[part(values) for part in parts])
    function = (FUNCTIONS | _OPERATORS)[term.function]
    doubtful = [place for place, argument in enumerate(arguments) if not isinstance(argument, float)]

    def strict_pair(values: Any) -> Any:
        left, right = parts[0](values), parts[1](values)
        return function(left, right) + (left * 0.0 + right * 0.0)

    def strict(values: Any) -> Any:
        given = [part(values) for part in parts]
        result = function(*given)
        for place in doubtful:
            result = result + given[place] * 0.0  # NaN for NaN and for infinity, else nothing
        return result

    return strict_pair if len(parts) == 2 else strict  # most are comparisons, which a loop would slow threefold
