"""Numbers that people type, such as readings and prices, with a decimal point or a decimal comma."""

import re

from dryframe.ontology.refusal import Refused

_AMOUNT = re.compile(r"-?([0-9]{1,15}([.,][0-9]*)?|[.,][0-9]+)")
_GROUP_SPACE = re.compile(r"(?<=[0-9])[\s'](?=[0-9]{3}\b)")
_AMBIGUOUS = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
_NUMBER = re.compile(r"[-+−]?(?:\d{1,15}(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d\d?)?")
_AMBIGUOUS_COMMA = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")


def parse_number(text: str, name: str) -> float:
    """Read a reading or a limit, in which a point is always the decimal mark. Refuses 8,000, which has two meanings."""
    if not _NUMBER.fullmatch(text):
        raise Refused(f"{name} must be a number, such as 12.5, and not “{text[:40]}”.")
    whole, decimal = text.replace(",", ""), text.replace(",", ".")
    if _AMBIGUOUS_COMMA.fullmatch(text):
        raise Refused(f"{name} could be read in two ways: write “{whole}” or “{decimal}”.")
    return float(decimal.replace("−", "-"))


def parse_amount(text: str, name: str) -> float:
    """Read an amount, whose thousands may be parted by spaces. Refuses 8,000 and 8.000, which have two meanings."""
    bare = _GROUP_SPACE.sub("", text.strip())
    if not _AMOUNT.fullmatch(bare):
        raise Refused(f"{name}: “{text[:50]}” is not a number. Write it without a unit, as 1250, 4.7 or 4,7.")
    if _AMBIGUOUS.fullmatch(text.strip()):
        decimal = bare.rstrip("0").rstrip(".,") if bare.endswith("0") else f"{bare}0"
        raise Refused(f"{name}: “{bare}” can be read in two ways. Write “{re.sub('[.,]', '', bare)}” or “{decimal}”.")
    return float(bare.replace(",", "."))
