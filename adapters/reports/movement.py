"""The parts of an estimate's change, in words."""

from dryframe.engine.audit.movement.explanation import Contribution

_CAUSES = {
    "lab": "lab results",
    "time": "time in the batch",
    "frame": "a change of frame",
    "batch": "a new batch or material",
    "gap": "a time without a value",
}


def cause_of(part: Contribution) -> str:
    """Name the signal or other cause that a part comes from."""
    return part.name or _CAUSES[part.cause]
