"""Check a journal by its hashes alone: all of it for `verify`, and what a backup, restore or move copies."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from dryframe.engine.audit.parallel import Advance, CheckPool, Progress
from dryframe.engine.runs.store import Store
from dryframe.kb.journal import archiving, integrity
from dryframe.kb.journal.faults import Altered, MissingArchive
from dryframe.kb.journal.integrity import Damage, HashCheck, HeadCheck, IdRange, RunPart
from dryframe.kb.journal.maintenance_entries import Archived
from dryframe.kb.journal.reading import Snapshot
from dryframe.kb.journal.schema import KNOWLEDGE
from dryframe.kb.registry.knowledge import Evaluated, Planned, Registered, SiteChanged, event_of

_AHEAD = 8  # pieces whose hashes may wait in memory for their turn


class RunFault(NamedTuple):
    """A fault of a dryer's run, with the time (µs) and the estimate that it concerns, where those are known."""

    words: str
    run: int
    dryer: str
    time: int | None
    estimate: int | None


class Findings:
    """The faults of one journal, each once, as sentences that begin with where it is."""

    def __init__(self, journal: Snapshot) -> None:
        self.journal = journal
        self.faults: list[str] = []
        self.in_runs: list[RunFault] = []
        self.damage: list[Damage] = []
        self.head: str | None = None  # if the entries' stored hashes give it
        self._dryers = {run.id: run.dryer for run in journal.runs()}

    @property
    def of_knowledge(self) -> list[str]:
        """The faults in the knowledge's chain and documents."""
        return [fault for fault in self.faults if fault.startswith("Knowledge:")]

    def add(self, run: int | None, words: str, time: int | None = None, estimate: int | None = None) -> None:
        """Note a fault of a run or, with None, of the tables."""
        place = (
            "Journal" if run is None else "Knowledge" if run == KNOWLEDGE else f"Run {run} ({self._dryers.get(run)})"
        )
        words = words.removesuffix(": verify the journal (`dryframe verify`).").removesuffix(".")
        fault = f"{words}." if words.startswith("The archive ") else f"{place}: {words}."
        if fault not in self.faults:
            self.faults.append(fault)
            if run and run in self._dryers:
                self.in_runs.append(RunFault(fault, run, self._dryers[run], time, estimate))

    def attempt(self, run: int | None, check: Callable[..., Any], *arguments: Any) -> bool:
        """Run a check, and note what it raises as a fault of `run`. Returns whether it passed."""
        try:
            check(*arguments)
        except (Altered, MissingArchive) as fault:
            self.add(run, str(fault))
            return False
        return True

    def take(self, check: HashCheck) -> None:
        """Note the damage that a check of hashes found."""
        self.damage += check.damage
        for damage in check.damage:
            self.add(damage.run, damage.words, damage.time, damage.estimate)

    def check_knowledge(self) -> None:
        """Check the knowledge's chain and documents, and the tables of archives against their seals in that chain."""
        self.take(integrity.check_hashes(self.journal, [RunPart(KNOWLEDGE, 0, self.journal.chain(KNOWLEDGE).seq)]))
        if self.attempt(KNOWLEDGE, _check_documents, self.journal):
            self.attempt(None, _check_seals, self.journal)

    def check_pieces(self, pool: CheckPool, pieces: Iterable[IdRange], head: HeadCheck) -> None:
        """Check consecutive pieces up to the journal's end, and the head that they give."""
        left, whole = iter(pieces), True
        waiting: deque[Callable[[], HashCheck]] = deque()
        while True:
            while len(waiting) < _AHEAD and (piece := next(left, None)):
                waiting.append(pool.submit(check_parts, integrity.parts_of(self.journal, piece)))
            if not waiting:
                break
            self.take(check := waiting.popleft()())
            if whole and check.hashes is None and not check.damage:
                self.add(None, "a hash was altered")
            whole = whole and check.hashes is not None and self.attempt(None, head.take, check.ids, check.hashes)
        if whole and self.attempt(None, head.end):
            self.head = head.end()
            self.attempt(None, integrity.check_last_estimate, self.journal)


def check_parts(_: Store, journal: Snapshot, advance: Advance, parts: Sequence[RunPart]) -> HashCheck:
    """Check the hashes of parts of runs, as a function for a `CheckPool`."""
    return integrity.check_hashes(journal, parts, advance)


def check_database(store: Store, progress: Progress, suspect: Iterable[IdRange] = ()) -> Findings:
    """Check the knowledge and every record that no archive holds, and also the `suspect` pieces.

    Nothing is recomputed, and the archives' files are left to the caller. So the time does not grow with their age.
    """
    with store.reading() as journal:
        findings, sealed = Findings(journal), archiving.files(journal)
        findings.check_knowledge()
        head = HeadCheck(journal, None, sealed[-1].last_entry, sealed[-1].head) if sealed else HeadCheck(journal, None)
        parts = [RunPart(page.run, page.first_seq - 1, page.last_seq) for page in archiving.unmoved(journal)]
        parts += [part for piece in suspect for part in integrity.parts_of(journal, piece)]
        with CheckPool(store, journal, integrity.count_unarchived(journal), progress) as pool:
            older = pool.submit(check_parts, parts)
            findings.check_pieces(pool, integrity.ranges(journal, sealed[-1].last_entry if sealed else 0), head)
            findings.take(older())
        damaged = {damage.run for damage in findings.damage if damage.seq == 1}
        for run in journal.runs():
            if run.id not in damaged:
                findings.attempt(run.id, integrity.check_run_row, journal, run)
    return findings


def _check_documents(journal: Snapshot) -> None:
    sound = integrity.sound_documents(journal)
    for stored in journal.entries(KNOWLEDGE):
        for key, what in _documents(event_of(stored).change):
            if key not in sound:
                raise Altered(f"the stored {what} was altered or removed (document {key[:12]})")


def _check_seals(journal: Snapshot) -> None:
    changes = (event_of(stored).change for stored in journal.entries(KNOWLEDGE, kinds=("archive",)))
    seals = {change.id: change.seal for change in changes if isinstance(change, Archived)}
    listed = {file.file: archiving.seal_of(journal, file) for file in archiving.files(journal)}
    if wrong := sorted({str(name) for name, _ in seals.items() ^ listed.items()}):
        raise Altered(f"what the tables say of the archive {wrong[0]} is not what was sealed")


def _documents(change: object) -> list[tuple[str, str]]:
    """The hash of each document that a change of knowledge names, with what it is in words."""
    match change:
        case Registered():
            return [(change.document, f"{change.form} {change.id}")]
        case Evaluated():
            return [(change.document, f"frame {change.id}")]
        case SiteChanged():
            return [(change.document, "site")]
        case Planned():
            return [(key, f"plan of {dryer}") for dryer, key in change.plans.items()]
    return []
