"""A site's folder, its database and the plans stored there: what every operation is given to work on."""

import os
from contextlib import AbstractContextManager, closing, suppress
from functools import cached_property, lru_cache
from pathlib import Path

from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.kb import VERSION
from dryframe.kb.entries import PlanChange
from dryframe.kb.journal.continuity import Continuity, read_tip
from dryframe.kb.journal.database import Database
from dryframe.kb.journal.reading import RunInfo, Snapshot, snapshot
from dryframe.kb.journal.site_memory import SiteMemory
from dryframe.kb.plan.stored import SEMANTICS, Plan
from dryframe.kb.registry import knowledge
from dryframe.kb.registry.documents import DocumentStore, body_of
from dryframe.kb.schema.forms import digest
from dryframe.kb.schema.settings import DEFAULT_ARCHIVES, DEFAULT_DATABASE, Settings, SiteFile, read_site
from dryframe.kb.schema.site import SiteForm
from dryframe.ontology.refusal import Refused, choices


class Store:
    """Access to one site's journal, documents and plans. The database is opened on first use."""

    def __init__(
        self,
        folder: Path,
        database: str | Path | None = None,
        *,
        remembering: bool = True,
        archives: Path | None = None,
    ) -> None:
        """Without `remembering`, the database is not held against the journal that the site remembers.

        `archives` is the folder of its archives, if that is not the one in the site's settings.
        """
        self.folder, self._address, self._remembering, self._archives = folder, database, remembering, archives
        self.memory = SiteMemory(folder)
        self.serving = False  # a server goes by the last good `site.yaml` where a command would refuse
        self.compiled_plan = lru_cache(maxsize=1024)(self._compile)  # a plan by its hash

    def address(self) -> str | Path:
        """Find the database: as given, else in `DRYFRAME_DATABASE`, else in `site.yaml`, else the default."""
        address = self._given_address()
        if not address and (site_file := self._site_file(self.serving)):
            address = site_file.settings.database
        if not address and not (self.folder / "site.db").exists():
            raise self._no_site()
        return address or DEFAULT_DATABASE

    @cached_property
    def database(self) -> Database:
        """The open database."""
        if not self._remembering:
            return Database(self.address(), self.folder, archives=self.archives())
        database = Database(self.address(), self.folder, self.memory, self.archives(), own=not self._given_address())
        with suppress(Refused):
            if site_file := read_site(self.folder):
                self.memory.keep_site_copy("opened", site_file.text)
        return database

    def archives(self) -> Path:
        """Return the folder of the archives. A faulty `site.yaml` keeps no auditor from the default one."""
        with suppress(Refused):
            return self._archives or self.folder / self.settings().archives
        return self.folder / DEFAULT_ARCHIVES

    def unchecked(self) -> "closing[Store]":
        """Open the same database, whatever the site remembers."""
        return closing(Store(self.folder, self.address(), remembering=False))

    def unreviewed_loss(self) -> bool:
        """Tell whether the journal may have lost changes of knowledge that this folder has not yet looked for."""
        with self.database.reading() as connection:
            return bool(self.database.continuity and self.database.continuity.unreviewed_loss(connection))

    def adopt(self) -> None:
        """Remember the journal that the database now holds as the site's own."""
        self.close()
        for opened in ("database", "documents"):
            self.__dict__.pop(opened, None)
        with self.unchecked() as site, site.database.reading() as connection:
            Continuity(self.memory, site.database.name, site.database.path).remember(connection, read_tip(connection))

    def settings(self) -> Settings:
        """Return the settings in `site.yaml` or, while that cannot be read, the last with which it could."""
        site_file = self._site_file(forgiving=True)
        return site_file.settings if site_file else Settings()

    @cached_property
    def documents(self) -> DocumentStore:
        """The stored frames, rules, sites and plans."""
        return DocumentStore(self.database)

    def reading(self) -> AbstractContextManager[Snapshot]:
        """Open one consistent snapshot of the journal."""
        return snapshot(self.database)

    def planned(self) -> knowledge.Planned | None:
        """Return the record of the plans in force, or None in an empty journal."""
        with self.reading() as journal:
            return knowledge.planned(journal)

    def recorded_site(self) -> SiteForm | None:
        """Return the site from which the plans in force were made, or None in an empty journal."""
        planned = self.planned()
        return self.documents.get(planned.site, SiteForm) if planned else None

    def declared_site(self) -> SiteForm:
        """Return the site as `site.yaml` has it or, if that file is gone, as last recorded."""
        site_file = read_site(self.folder)
        if site := site_file.form() if site_file else self.recorded_site():
            return site
        raise self._no_site()

    def is_current(self) -> bool:
        """Tell whether the stored plans were made from the declared site, by this release."""
        site, planned = digest(body_of(self.declared_site())), self.planned()
        return planned is not None and (planned.site, planned.semantics, planned.software) == (site, SEMANTICS, VERSION)

    def can_serve_recorded(self) -> bool:
        """Tell whether the journal holds plans that this engine can run, whatever `site.yaml` now says."""
        planned = self.planned()
        return planned is not None and planned.semantics == SEMANTICS

    def timezone(self) -> str:
        """Return the name of the recorded site's time zone, or UTC if there is none yet."""
        site = self.recorded_site()
        return site.timezone if site else "UTC"

    def plans(self) -> dict[str, str]:
        """Return the hash of the plan in force for each dryer."""
        planned = self.planned()
        return planned.plans if planned else {}

    def plan(self, dryer: str) -> CompiledPlan:
        """Return the plan in force for a dryer. Refuses a dryer that the site lacks."""
        return self.compiled_plan(self._plan_key(dryer))

    def plans_of_run(self, journal: Snapshot, run: int) -> list[tuple[int, Plan]]:
        """List the plans that a run has followed, each with the `seq` of the entry that brought it in."""
        return [
            (stored.link.seq, self.documents.get(entry.plan, Plan))
            for stored in journal.entries(run, kinds=("plan",))
            if isinstance(entry := stored.entry(), PlanChange)
        ]

    def find_runs(self, journal: Snapshot, dryer: str | None, run: int | None) -> list[RunInfo]:
        """List the runs of a dryer, or the one with the id `run`, or all. Refuses an unknown dryer or run."""
        runs = journal.runs(dryer, run)
        if run is not None and not runs:
            raise Refused(
                f"There is no run {run}{f' of {dryer}' if dryer else ''}: choose a listed one (`dryframe runs`)."
            )
        if dryer and not runs:  # a dryer that has left the site still has its runs
            self._plan_key(dryer)
        return runs

    def close(self) -> None:
        """Close the database's connections, if it was opened."""
        if "database" in self.__dict__:
            self.database.close()
        self.memory.close()

    def _given_address(self) -> str | Path | None:
        return self._address or os.environ.get("DRYFRAME_DATABASE")

    def _site_file(self, forgiving: bool) -> SiteFile | None:
        try:
            return read_site(self.folder)
        except Refused:
            if forgiving and (last_good := read_site(self.memory.site_copy("opened"))):
                return last_good
            raise

    def _plan_key(self, dryer: str) -> str:
        plans = self.plans()
        if dryer not in plans:
            raise Refused(f"The site has no dryer called {dryer}: {choices(dryer, plans)}")
        return plans[dryer]

    def _no_site(self) -> Refused:
        return Refused(
            f"{self.folder.absolute()} holds no site.yaml: run `dryframe init`, or name the site with --site."
        )

    def _compile(self, key: str) -> CompiledPlan:
        return CompiledPlan(key, self.documents)
