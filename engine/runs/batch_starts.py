"""Start a batch in a dryer's live run, and take a start back.

`start` and `undo` return the entries for `recording.record`. `now` is in µs.
"""

from collections.abc import Iterable
from itertools import chain

from dryframe.engine.inference.state import to_bytes
from dryframe.engine.runs.labels import checked_label, known_material
from dryframe.engine.runs.run import Engine, Run
from dryframe.kb.entries import BatchStart, BatchUndo, Entry, SampleLabels, Samples
from dryframe.kb.journal.reading import StoredEntry
from dryframe.kb.schema.forms import duration, microseconds
from dryframe.ontology.refusal import Refused

UNDO_WITHIN = microseconds("2h")  # the samples since the start are run again while the dryer's next ones wait
KINDS = ("batch", "batch-undo")


def start(run: Run, now: int, name: str | int, material: str | None) -> list[Entry]:
    """Name the batch, and perhaps the material, of the samples that follow. The same again makes no entry.

    Refuses if the samples name a batch that was never started, since they would go on doing so.
    """
    plan, declared = run.engine.plan.stored, run.engine.state.declared
    if (called := checked_label(name, "batch")) is None:
        raise Refused("The batch has no name: give it one.")
    if (material := checked_label(material, "material")) is not None:
        material = known_material(plan, material).name
    if declared and (declared.batch, declared.material) == (called, material):
        return []
    if (own := last_labels(run).batch) not in (None, called) and not _was_started(run, own):
        raise Refused(
            f"The readings of {plan.dryer} name their own batch, now {own}, so {called} would never start: "
            "start it in the control system."
        )
    return [BatchStart(time=now, batch=called, material=material)]


def undo(run: Run, now: int, name: str | int) -> list[Entry]:
    """Take back the start of the batch `name`, so that the one before goes on as if it had never been interrupted.

    The readings since are run again, aside. The estimates that they gave stay as they are.
    """
    store, declared, called = run.engine.store, run.engine.state.declared, checked_label(name, "batch")
    if declared is None or declared.batch != called:
        latest = f"the latest is {declared.batch}" if declared else "none stands"
        raise Refused(f"Only the latest start of a batch can be taken back, and {latest}.")
    if now - declared.time > UNDO_WITHIN:
        raise Refused(f"{called} was started over {duration(UNDO_WITHIN)} ago, which is too long to take it back.")
    if last_labels(run).batch == called:
        raise Refused(f"The readings name {called} themselves, so it would go on: change that in the control system.")
    with store.reading() as journal:
        number = run.chain.run or 0
        seq = without_undone(journal.entries(number, kinds=KINDS))[-1].link.seq
        engine, _ = Engine.after(store, journal, number, seq - 1)
        engine.follow(stored.entry() for stored in journal.entries(number, seq) if stored.link.kind not in KINDS)
    engine.follow([entry for entry in run.latest_samples if entry.block.time.item(0) > (engine.state.time or 0)])
    return [BatchUndo(time=now, batch=declared.batch, recalled=to_bytes(engine.state))]


def last_labels(run: Run) -> SampleLabels:
    """Return the material, batch and lot that the last sample itself named."""
    with run.engine.store.reading() as journal:
        stored = journal.block_from(run.chain.run or 0, run.engine.state.time or 0)
    entries = chain(reversed(run.latest_samples), [stored.entry()] if stored else [])
    return next((entry.block.spans[-1] for entry in entries if isinstance(entry, Samples)), SampleLabels())


def without_undone(entries: Iterable[StoredEntry]) -> list[StoredEntry]:
    """Leave out each start of a batch that was taken back, and the entry that took it back."""
    kept: list[StoredEntry] = []
    starts: list[int] = []  # places in `kept`
    for stored in entries:
        if stored.link.kind == "batch-undo":
            del kept[starts.pop()]
            continue
        if stored.link.kind == "batch":
            starts.append(len(kept))
        kept.append(stored)
    return kept


def _was_started(run: Run, name: str | None) -> bool:
    """Whether a batch was announced, as by a control system that then names it in its samples."""
    with run.engine.store.reading() as journal:
        starts = (stored.entry() for stored in list(journal.entries(run.chain.run or 0, kinds=("batch",))))
    return any(isinstance(entry, BatchStart) and entry.batch == name for entry in starts)
