"""The canonical bytes of an entry and its records, and the hashes that link them. This is a stored format."""

import json
from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec
import numpy as np

from dryframe.kb.entries import Backfill, Block, Entry, Logged, SampleLabels, Samples
from dryframe.kb.records import Estimates, Event, Label

ORIGIN = bytes(32)  # what the first link of a chain follows
BLOCKS = (Samples, Backfill)  # the entries that hold a block

_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_LINK_NUMBERS = "%r," * 8  # the cells of a link before its words
_UNLABELLED = (SampleLabels(),)
_TIME, _NUMBER = np.dtype("<i8"), np.dtype("<f8")
_ZERO, _NAN = np.array(0.0), np.array(np.nan)  # numpy would convert a float anew for each entry
_BLOCK_KINDS: dict[str, type[Samples | Backfill]] = {"samples": Samples, "backfill": Backfill}


class _BlockHeader(msgspec.Struct, omit_defaults=True):
    shape: tuple[int, int]  # signals, samples
    spans: tuple[SampleLabels, ...] = ()


_entry_decoder = msgspec.json.Decoder(Entry)
_header_decoder = msgspec.json.Decoder(_BlockHeader)


class ChainLink(NamedTuple):
    """A row of `entries`, less its hash and data."""

    id: int
    run: int
    seq: int
    recorded: int
    estimates: int
    first_estimate: int | None
    first_time: int | None
    last_time: int | None
    kind: str
    actor: str
    body: str


def kind_of(entry: Logged) -> str:
    """Return the tag under which an entry is stored."""
    return str(entry.__struct_config__.tag)


def encode(entry: Logged) -> tuple[str, bytes]:
    """Encode an entry as JSON and, for a block, its times, readings and flags as little-endian arrays."""
    if not isinstance(entry, BLOCKS):
        return msgspec.json.encode(entry).decode(), b""
    block = entry.block
    header = _BlockHeader((len(block.readings), len(block.time)), () if block.spans == _UNLABELLED else block.spans)
    data = np.asarray(block.time, _TIME).tobytes() + np.asarray(block.readings, _NUMBER).tobytes()
    return msgspec.json.encode(header).decode(), data if block.flags is None else data + block.flags.tobytes()


def decode(kind: str, body: str, data: bytes) -> Entry:
    """Rebuild an entry of a run from what `encode` gave."""
    if kind not in _BLOCK_KINDS:
        entry: Entry = _entry_decoder.decode(body)
        return entry
    header = _header_decoder.decode(body)
    signals, samples = header.shape
    end = 8 * samples * (1 + signals)
    block = Block(
        time=np.frombuffer(data, _TIME, samples),
        readings=np.frombuffer(data, _NUMBER, signals * samples, 8 * samples).reshape(header.shape),
        flags=np.frombuffer(data, np.uint8, offset=end).reshape(header.shape) if len(data) > end else None,
        spans=header.spans or _UNLABELLED,
    )
    return _BLOCK_KINDS[kind](block=block)


def event_row(event: Event) -> tuple[Any, ...]:
    """Convert an event to its stored cells: time, kind, subject, detail, value and known."""
    value = None if event.value is None else float(event.value) + 0.0
    known = None if event.known is None else int(event.known)
    return int(event.time), event.kind, event.subject, _json(event.detail), value, known


def block_shape(body: str) -> tuple[int, int]:
    """Return how many signals and samples a block has, from its JSON. Raises `ValueError` if that cannot be read."""
    return _header_decoder.decode(body).shape


class EstimateBytes:
    """The canonical bytes of some estimates, prepared once for any number of entries among them."""

    __slots__ = ("_labels", "_numbers", "_times")

    def __init__(self, estimates: Estimates) -> None:
        numbers = estimates.numbers + _ZERO  # SQLite keeps no −0.0 …
        np.putmask(numbers, np.isnan(numbers), _NAN)  # … and no NaN's own bits
        self._numbers = np.asarray(numbers, _NUMBER)
        self._times = np.asarray(estimates.time, _TIME).tobytes()
        labels = b"".join(map(_label_digest, estimates.labels))
        alike = len(estimates.labels) <= 1
        self._labels = (
            labels * len(estimates.time) if alike else np.frombuffer(labels, "V32").take(estimates.label).tobytes()
        )

    def cut(self, start: int, stop: int) -> Sequence[bytes]:
        """The times, then the numbers, then the labels' digests of the rows from `start` up to `stop`."""
        numbers = self._numbers[:, start:stop].tobytes()
        return self._times[8 * start : 8 * stop], numbers, self._labels[32 * start : 32 * stop]


def content(data: bytes, estimates: Estimates, events: Sequence[Sequence[Any]], checkpoint: bytes) -> bytes:
    """Digest all that belongs to an entry besides its row: its arrays, estimates, events and checkpoint."""
    count = len(estimates.time)
    return content_of(data, count, EstimateBytes(estimates).cut(0, count) if count else (), events, checkpoint)


def content_of(
    data: bytes, count: int, estimates: Sequence[bytes], events: Sequence[Sequence[Any]], checkpoint: bytes
) -> bytes:
    """Digest as `content` does, from the `EstimateBytes` of the entry's `count` estimates."""
    words = _json(events).encode() if events else b""
    lengths = b"%d %d %d %d\n" % (len(data), count, len(words), len(checkpoint))
    digest = sha256(lengths)
    for part in (data, *estimates, words, checkpoint):
        digest.update(part)
    return digest.digest()


def link_hash(previous: bytes, link: ChainLink, digest: bytes) -> bytes:
    """Hash an entry's row and the digest of its content, after the hash of the entry before it in its run."""
    return sha256(previous + digest + _link_json(link).encode()).digest()


def shown_head(head: bytes) -> str:
    """Write a head in hexadecimal.

    An empty journal's is not shown as zeros, or a blank would pass for an earlier head of every journal.
    """
    return (sha256(head).digest() if head == ORIGIN else head).hex()


def next_head(head: bytes, link: bytes) -> bytes:
    """Add an entry's hash to the head, which takes in every chain in the order of commits."""
    return sha256(head + link).digest()


def _link_json(link: ChainLink) -> str:
    """The same as `_json(link)`, which would set up an encoder for each link."""
    numbers = (_LINK_NUMBERS % link[:8]).replace("None", "null")
    return f"[{numbers}{_json(link.kind)},{_json(link.actor)},{_json(link.body)}]"


@lru_cache(maxsize=8192)
def _label_digest(label: Label) -> bytes:
    """A label without a reason's code is hashed without those two fields, as all were in format 1."""
    return sha256(_json(label if label[-2:] != (None, None) else label[:-2]).encode()).digest()
