"""The periods that an engineer has left out of a dryer's training. They are kept beside its files."""

from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
from filelock import FileLock

from dryframe.adapters.console.engineer.uploads import dryer_folder
from dryframe.adapters.files.whole_file import whole_file
from dryframe.kb.entries import Block
from dryframe.ontology.refusal import Refused

MAX_PERIODS = 200
Period = tuple[int, int]  # µs since 1970 UTC; the start is in it, and the end is not


def periods(site_folder: Path, dryer: str) -> list[Period]:
    """List the periods in order of time. None overlaps another."""
    path = _path(site_folder, dryer)
    try:
        return msgspec.json.decode(path.read_bytes(), type=list[Period])
    except FileNotFoundError:
        return []
    except msgspec.DecodeError:
        raise Refused(f"The list of periods left out is damaged: have {path} deleted, and mark them again.") from None


def add(site_folder: Path, dryer: str, period: Period) -> None:
    """Leave out one more period. It joins any that it touches."""
    if period[0] >= period[1]:
        raise Refused("The period must end after it starts.")

    def joined(others: list[Period]) -> list[Period]:
        touched = [other for other in others if other[0] <= period[1] and period[0] <= other[1]]
        starts, ends = zip(period, *touched, strict=True)
        if len(others) - len(touched) >= MAX_PERIODS:
            raise Refused(f"Up to {MAX_PERIODS} periods can be left out: join some, or take some back.")
        return sorted([(min(starts), max(ends)), *(other for other in others if other not in touched)])

    _change(site_folder, dryer, joined)


def remove(site_folder: Path, dryer: str, period: Period) -> None:
    """Take a period back into training. One that is not listed is passed over."""
    _change(site_folder, dryer, lambda others: [other for other in others if other != period])


def outside(block: Block, left_out: list[Period]) -> Iterator[Block]:
    """Yield the parts of a block that lie in none of the periods."""
    rows = [0, *block.time.searchsorted([end for period in left_out for end in period]).tolist(), len(block)]
    return (block.cut(start, stop) for start, stop in zip(rows[::2], rows[1::2], strict=True) if start < stop)


def _change(site_folder: Path, dryer: str, change: Callable[[list[Period]], list[Period]]) -> None:
    path = _path(site_folder, dryer)
    if not path.parent.is_dir():
        raise Refused(f"No files are kept for {dryer}: choose its history and lab files first.")
    with FileLock(path.with_suffix(".lock")), whole_file(path) as file:
        file.write(msgspec.json.encode(change(periods(site_folder, dryer))))


def _path(site_folder: Path, dryer: str) -> Path:
    return dryer_folder(site_folder, dryer) / "left-out.json"
