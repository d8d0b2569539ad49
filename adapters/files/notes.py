"""The sentences that tell a person what was done to their files."""

from collections.abc import Iterable
from itertools import islice

from dryframe.ontology.refusal import Refused

_EXAMPLES = 4
_LISTED = 12


class Notes:
    """Collects the sentences on how files were read, and adds up those that count things."""

    def __init__(self, row_by_row: bool = False) -> None:
        self.row_by_row = row_by_row  # a faulty row is then left out, and refuses no other
        self.faults: list[str] = []
        self._said: dict[str, str] = {}
        self._counted: dict[tuple[str, str], tuple[int, dict[str, str]]] = {}

    def say(self, sentence: str, topic: str = "") -> None:
        """Add a sentence, unless it or another on its `topic` is there already."""
        self._said.setdefault(topic or sentence, sentence)

    def refuse_row(self, fault: str | Refused) -> None:
        """Refuse the files for the fault of a row or, when they are taken row by row, add it to `faults`."""
        if not self.row_by_row:
            raise Refused(fault) if isinstance(fault, str) else fault from None
        self.faults.append(str(fault))

    def count(self, thing: str, fate: str, amount: int, examples: Iterable[tuple[str, str]] = ()) -> None:
        """Add to a sentence such as "3 cells could not be read". An example is a text and its place."""
        if amount:
            total, shown = self._counted.get((thing, fate), (0, {}))
            for text, place in islice(examples, 50):
                if len(shown) < _EXAMPLES:
                    shown.setdefault(text, place)
            self._counted[thing, fate] = total + amount, shown

    def sentences(self) -> list[str]:
        """Return the plain sentences, and then the counted ones."""
        counted = []
        for (thing, fate), (total, shown) in self._counted.items():
            examples = ", ".join(f"{quoted(text)} ({place})" if text else place for text, place in shown.items())
            subject = f"{total:,} {thing}s {fate}" if total > 1 else f"1 {thing} {fate.replace('were ', 'was ')}"
            counted.append(f"{subject}{': ' if examples else ''}{examples}.")
        return [*self._said.values(), *counted]


def quoted(cell: object) -> str:
    """Quote a cell for a message: short, on one line, and with nothing that a terminal would obey."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(cell)[:200]).strip()
    return f'"{text[:60]}{"…" if len(text) > 60 else ""}"'


def listed(texts: Iterable[str]) -> str:
    """Quote and join the first few distinct texts, for a message."""
    every = list(dict.fromkeys(texts))
    more = f" and {len(every) - _LISTED:,} more" if len(every) > _LISTED else ""
    return ", ".join(map(quoted, every[:_LISTED])) + more


class NoTable(Refused):
    """The refusal of a file or a sheet that is not a table of timed rows."""


class Ambiguous(Refused):
    """The refusal of a file that can be read in two ways, with what a form needs to ask which is meant.

    `finding` names no option. `option` is the one that settles it, and `choices` are values that it might take.
    """

    def __init__(self, finding: str, remedy: str, option: str, choices: Iterable[str] = ()) -> None:
        super().__init__(f"{finding}; {remedy}.")
        self.finding, self.remedy, self.option, self.choices = finding, remedy, option, tuple(choices)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Ambiguous, (self.finding, self.remedy, self.option, self.choices)
