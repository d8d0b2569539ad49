"""The CSV file of a replay's estimates."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import polars as pl

from dryframe.adapters.files.whole_file import whole_file
from dryframe.engine.runs.replay import Publish
from dryframe.kb.entries import Times
from dryframe.kb.reasons import CITED
from dryframe.kb.records import NUMBERS, Estimates

_HEADER = b"time,id,output,frame,value,low,high,quality,reason\n"


@contextmanager
def estimates_file(path: Path, zone: str, keep: Iterable[Path] = ()) -> Iterator[Publish]:
    """Open a CSV file for a replay, and give the function that appends estimates to it, with times in `zone`."""
    with whole_file(path, keep) as file:
        file.write(_HEADER)
        yield partial(_write, file, zone)


def _write(file: IO[bytes], zone: str, ids: Times, estimates: Estimates) -> None:
    words = pl.DataFrame(
        [(label.output, label.frame, label.quality, *label.reason.partition(CITED)) for label in estimates.labels],
        dict.fromkeys(("output", "frame", "quality", "before", "slot", "after"), pl.String),
        orient="row",
    )
    numbers = dict(zip(NUMBERS, estimates.numbers, strict=True))
    rows = pl.DataFrame({"time": estimates.time, "id": ids, **numbers}, nan_to_null=True).hstack(words[estimates.label])
    reason = pl.concat_str("before", pl.col("cited").cast(pl.String).fill_null(pl.col("slot")), "after")
    rows.select(
        pl.col("time").cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone),
        *("id", "output", "frame", "value", "low", "high", "quality"),
        reason=pl.when(pl.col("before") != "").then(reason),
    ).write_csv(file, include_header=False, datetime_format="%+")
