"""What a person corrects in a draft, after seeing how the files were read."""

from typing import Literal

import msgspec

from dryframe.adapters.files import words

VariableRole = Literal["sensor", "output", "lab_signal", "unused"]
Basis = Literal["wet", "dry", "dry_matter"]


class ColumnCorrection(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What one column or tag holds. Whatever is None is left to the files, or to a guess."""

    role: VariableRole | None = None
    name: str | None = None
    unit: str | None = None  # the site's; numbers under a header that states another are converted to it
    basis: Basis | Literal["none"] | None = None  # none: it is no moisture


class RunningCondition(msgspec.Struct, frozen=True, kw_only=True):
    """When the dryer counts as running: while a sensor is above or below a threshold or, with no header, always."""

    header: str | None = None
    above: bool = True
    threshold: float = 0


class Corrections(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """All that goes ahead of the guesses of `draft_site`. How times and labels are read is in the files' `Options`."""

    columns: dict[str, ColumnCorrection] = {}  # by header, without its unit
    running: RunningCondition | None = None

    def of(self, header: str) -> ColumnCorrection:
        """Return the correction of a header, however it is spelt."""
        matches = (value for other, value in self.columns.items() if words.key(other) == words.key(header))
        return self.columns.get(header) or next(matches, ColumnCorrection())
