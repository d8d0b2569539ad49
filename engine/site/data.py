"""The histories and lab results that a program gives to `Site`: blocks and results, or paths and DataFrames."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, ValuesView
from collections.abc import Set as AbstractSet
from itertools import chain, islice
from typing import Any

from dryframe.engine.runs.store import Store
from dryframe.kb.entries import Block, LabResult
from dryframe.kb.plan.file_layouts import with_layouts
from dryframe.kb.plan.stored import Plan
from dryframe.kb.schema.settings import read_site
from dryframe.ontology.refusal import Refused

Data = Any  # a path, a pandas or Polars DataFrame, a list of those, or the engine's own blocks or lab results


def plan_for_files(store: Store, dryer: str) -> Plan:
    """Return a dryer's plan in force, with the layouts of its files that `site.yaml` has now."""
    site_file = read_site(store.folder)
    return with_layouts(store.plan(dryer).stored, site_file.files.get(dryer) if site_file else None)


def read_data(
    store: Store, dryer: str, history: Data, lab: Data, reading: Mapping[str, Any] | None
) -> tuple[Iterable[Block], Sequence[LabResult]]:
    """Give a dryer's history as blocks, and its lab results. `reading` holds the options for reading files."""
    if not isinstance(dryer, str):
        raise Refused(f"The dryer's name comes before its history, and must be text, not {type(dryer).__name__}.")
    history, lab = _listed(history), [] if lab is None else list(_listed(lab))
    unread: list[Any] = [[] if _is_read(given, kind) else given for given, kind in ((history, Block), (lab, LabResult))]
    if not any(unread):
        return history, lab
    from importlib.metadata import entry_points

    read_arguments = entry_points(group="dryframe.readers")["tables"].load()
    blocks, results = read_arguments(plan_for_files(store, dryer), *unread, reading or {})
    return blocks if unread[0] else history, results if unread[1] else lab


def read_optional_data(
    store: Store, dryer: str, history: Data, lab: Data, reading: Mapping[str, Any] | None
) -> tuple[Iterable[Block] | None, Sequence[LabResult]]:
    """The same, for a method that takes the journal in place of a history of None."""
    blocks, results = read_data(store, dryer, () if history is None else history, lab, reading)
    return None if history is None else blocks, results


def _listed(given: Data) -> Any:
    """One path, table or block as a list of it, and several as a list. A stream of blocks is left unread."""
    is_one = isinstance(given, str | bytes | os.PathLike | Mapping) or hasattr(given, "shape")
    if is_one or not isinstance(given, Iterable):
        return [given]
    if isinstance(given, Iterator):  # of blocks, or such as `Path.glob` and pandas' `chunksize` give
        first = list(islice(given, 1))
        return chain(first, given) if first and isinstance(first[0], Block) else [*first, *given]
    return list(given) if isinstance(given, AbstractSet | ValuesView) else given


def _is_read(given: Any, kind: type) -> bool:
    return not isinstance(given, list | tuple) or all(isinstance(part, kind) for part in given)
