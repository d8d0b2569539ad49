"""The bytes of an archive: pages of consecutive blocks of a run with their estimates, and their checkpoints.

This is a stored format, and loses no bit. A page is one Zstandard frame, which holds the length of a MessagePack header
(4 bytes), that header, and then columns of 64-bit integers. A column is stored as the zigzag-coded differences of its
neighbours, first all their lowest bytes and last all their highest. The entries' hashes are left out: they follow from
the rest, and could not be compressed. The header also holds the JSON of the blocks' changes of advisories.

A checkpoint differs little from the one before it. So a run's checkpoints are compressed many to a frame, as a
MessagePack map by seq, and a page only says where its own are.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np
import zstandard

from dryframe.kb.entries import Times
from dryframe.kb.journal.chain import ChainLink, block_shape
from dryframe.kb.records import NUMBERS

ESTIMATE_ROW = np.dtype([("id", "i8"), ("label", "i8"), ("time", "i8"), *((name, "f8") for name in NUMBERS)])
_LINK = ("id", "seq", "recorded", "estimates", "first_estimate", "first_time", "last_time")
_PER_BLOCK = (
    *_LINK,
    "words",
    "height",
    "width",
)  # the place of its actor and body; the shape of its times and readings
_MOST_DECIMALS = 6
_LEVEL = 6


class Place(NamedTuple):
    """Where a frame is in its file, and its SHA-256."""

    position: int
    size: int
    hash: bytes


class _Header(msgspec.Struct):
    format: int
    run: int
    columns: dict[str, tuple[int, int]]  # the offset after the header, and the length
    decimals: dict[str, int]  # of the columns of floats that are stored as whole numbers and a remainder
    words: list[tuple[str, str]]
    rests: dict[int, bytes]  # by seq, what follows a block's readings: its flags
    checkpoints: dict[int, Place]  # by seq
    advisories: dict[tuple[int, int], str] = {}  # the detail of each event, by seq and position


def pack(
    blocks: Sequence[tuple[ChainLink, bytes]],
    estimates: Any,
    checkpoints: dict[int, Place],
    advisories: dict[tuple[int, int], str],
) -> bytes:
    """Compress blocks with their data, estimates (an array of `ESTIMATE_ROW`), checkpoints' places and advisories."""
    words: dict[tuple[str, str], int] = {}
    cells, arrays, rests = [], [], {}
    for link, data in blocks:
        height, width = _shape(link.body, len(data))
        arrays.append(np.frombuffer(data, "<i8", height * width).reshape(height, width))
        if rest := data[8 * height * width :]:
            rests[link.seq] = rest
        place = words.setdefault((link.actor, link.body), len(words))
        first = link.first_estimate or 0
        cells.append(
            (
                link.id,
                link.seq,
                link.recorded,
                link.estimates,
                first,
                link.first_time,
                link.last_time,
                place,
                height,
                width,
            )
        )
    columns = dict(zip(_PER_BLOCK, np.array(cells, np.int64).T, strict=True))
    samples, at = np.zeros((max(columns["height"].max(), 1), columns["width"].sum()), np.int64), 0
    for array in arrays:
        samples[: len(array), at : at + array.shape[1]] = array
        at += array.shape[1]
    columns |= {"sample 0": samples[0], "label": estimates["label"], "time": estimates["time"]}
    floats = {f"sample {row}": samples[row].view("f8") for row in range(1, len(samples))}
    decimals = {}
    for name, values in (floats | {name: estimates[name].copy() for name in NUMBERS}).items():
        if (places := _decimals(values)) is None:
            columns[name] = values.view("i8")
        else:
            decimals[name], columns[name] = places, _whole(values, places)
            columns[f"{name} remainder"] = values.view("i8") ^ (columns[name] / 10**places).view("i8")
    if "high" not in decimals:  # an interval is nearly symmetric, so little but rounding is left
        columns["high"] = np.cumsum(columns["high"] - _mirrored(estimates))
    offsets = np.cumsum([0, *(8 * len(column) for column in columns.values())]).tolist()
    index = {name: (offset, len(column)) for (name, column), offset in zip(columns.items(), offsets, strict=False)}
    run = blocks[0][0].run
    header = msgspec.msgpack.encode(_Header(1, run, index, decimals, list(words), rests, checkpoints, advisories))
    stream = zstandard.ZstdCompressor(_LEVEL).compressobj(4 + len(header) + offsets[-1])
    parts: list[bytes] = []
    for plane in (len(header).to_bytes(4, "little") + header, *(p for c in columns.values() for p in _planes(c))):
        parts += stream.compress(plane), stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)  # each gets its own code
    return b"".join([*parts, stream.flush()])


class Page:
    """An unpacked page. A column is decoded when it is first needed."""

    def __init__(self, packed: bytes, file: str = "") -> None:
        self.file = file  # which also holds its checkpoints
        whole = memoryview(zstandard.decompress(packed))
        end = 4 + int.from_bytes(whole[:4], "little")
        self._header, self._columns = msgspec.msgpack.decode(whole[4:end], type=_Header), whole[end:]
        self.run, self.checkpoints, self.advisories = (
            self._header.run,
            self._header.checkpoints,
            self._header.advisories,
        )

    def column(self, name: str) -> Times:
        """Decode a column of whole numbers: a field of `ChainLink` for each block, or `label` for each estimate."""
        offset, length = self._header.columns[name]
        planes = np.frombuffer(self._columns, np.uint8, 8 * length, offset).reshape(8, length)
        zigzag = planes.T.copy().view("<u8").ravel()
        return np.cumsum((zigzag >> 1).view("i8") ^ -(zigzag & 1).view("i8"))

    @cached_property
    def ids(self) -> Times:
        """The ids of the estimates."""
        return estimate_ids(self.column("first_estimate"), self.column("estimates"))

    @cached_property
    def estimates(self) -> Any:
        """The estimates, as an array of `ESTIMATE_ROW` that must not be changed."""
        table = np.empty(len(self.ids), ESTIMATE_ROW)
        table["id"], table["label"], table["time"] = self.ids, self.column("label"), self.column("time")
        for name in NUMBERS:
            table[name] = self._bits(name).view("f8")
        if "high" not in self._header.decimals:
            table["high"] = (np.diff(self.column("high"), prepend=0) + _mirrored(table)).view("f8")
        return table

    def blocks(self, after: int, upto: int) -> Iterator[tuple[ChainLink, bytes]]:
        """Yield the row and the data of each block with `after` < seq <= `upto`."""
        cells, samples, header = self._cells, self._samples, self._header
        wanted = cells[:, (cells[1] > after) & (cells[1] <= upto)]
        for entry, seq, recorded, count, first, start, end, words, height, width, at in wanted.T.tolist():
            link = ChainLink(
                entry, self.run, seq, recorded, count, first or None, start, end, "samples", *header.words[words]
            )
            yield link, samples[:height, at : at + width].tobytes() + header.rests.get(seq, b"")

    @cached_property
    def _cells(self) -> Times:
        """The columns of the blocks, and last the place of each one's first sample."""
        columns = [self.column(name) for name in _PER_BLOCK]
        return np.array([*columns, np.cumsum(columns[-1]) - columns[-1]])

    @cached_property
    def _samples(self) -> Times:
        return np.array([self._bits(f"sample {row}") for row in range(max(self.column("height").max(), 1))], "<i8")

    def _bits(self, name: str) -> Times:
        if (places := self._header.decimals.get(name)) is None:
            return self.column(name)
        bits: Times = (self.column(name) / 10**places).view("i8") ^ self.column(f"{name} remainder")
        return bits


def pack_checkpoints(states: dict[int, bytes]) -> bytes:
    """Compress checkpoints, by seq, into one frame."""
    return zstandard.ZstdCompressor(_LEVEL).compress(msgspec.msgpack.encode(states))


def unpack_checkpoints(packed: bytes) -> dict[int, bytes]:
    """Give back what `pack_checkpoints` was given."""
    return msgspec.msgpack.decode(zstandard.decompress(packed), type=dict[int, bytes])


def estimate_ids(firsts: Times, counts: Times) -> Times:
    """List the ids of the estimates of entries, from each entry's first id and count."""
    ids: Times = np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
    return ids


def _shape(body: str, size: int) -> tuple[int, int]:
    """The rows and columns of a block's times and readings. A damaged block has none, and so is kept as it is."""
    with suppress(ValueError):
        signals, samples = block_shape(body)
        if min(signals, samples) >= 0 and 8 * (1 + signals) * samples <= size:
            return 1 + signals, samples
    return 0, 0


@np.errstate(all="ignore")
def _whole(values: Any, places: int) -> Times:
    scaled = np.rint(values * 10**places)
    return np.where(np.abs(scaled) < 2**53, scaled, 0).astype(np.int64)


@np.errstate(all="ignore")
def _mirrored(estimates: Any) -> Times:
    """The bits of `low` mirrored about `value`; 0 where that is not finite, since processors differ in their NaNs."""
    mirrored = estimates["value"] + (estimates["value"] - estimates["low"])
    return np.where(np.isfinite(mirrored), mirrored, 0).view("i8")


def _decimals(values: Any) -> int | None:
    """The fewest decimal places in which nearly all of the numbers are written, as a sensor's readings are."""
    finite = values[np.isfinite(values)]
    for places in range(_MOST_DECIMALS + 1):
        if np.count_nonzero(_whole(finite, places) / 10**places == finite) > 0.98 * len(finite):
            return places
    return None


def _planes(column: Times) -> list[bytes]:
    steps = np.diff(column, prepend=0)
    zigzag = ((steps << 1) ^ (steps >> 63)).astype("<i8")
    return [plane.tobytes() for plane in zigzag.view(np.uint8).reshape(-1, 8).T]
