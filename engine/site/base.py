"""What all of the facade's methods share: the open store, and who acts."""

from __future__ import annotations

import getpass
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from dryframe.engine.runs.store import Store
from dryframe.engine.tables import Table

if TYPE_CHECKING:
    from dryframe.engine.knowledge.life_cycle import LifeCycle
    from dryframe.engine.knowledge.objections import ShadowReview

T = TypeVar("T")


def ignore(*_: object) -> None:
    """Do nothing: the default for a callback."""


class SiteBase:
    """Opens a site's store, and keeps the name that goes on record for what is done."""

    def __init__(self, folder: str | os.PathLike[str] = ".", *, by: str | None = None, database: str | None = None):
        self.store = Store(Path(folder), database)
        self._by = by

    @property
    def by(self) -> str:
        """Who acts: the name given, or else the system's user."""
        return self._by or getpass.getuser()

    def acting_as(self, by: str) -> Self:
        """Return the same open site, with another name on what is done."""
        other = type(self)(by=by)
        other.store = self.store
        return other

    def close(self) -> None:
        """Close the database's connections."""
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def life_cycle(self) -> LifeCycle:
        """Return what moves this site's releases and rules in and out of service."""
        from dryframe.engine.knowledge.life_cycle import LifeCycle

        def review(dryer: str) -> ShadowReview:
            from dryframe.engine.analysis.evaluation import shadow_score

            return shadow_score.review(self.store, dryer)

        return LifeCycle(self.store, self.by, review)

    def sync(self) -> None:
        """Record any edit of `site.yaml`, and revocations that a failover lost. Methods that write do this first."""
        if not self.store.is_current():
            from dryframe.engine.knowledge import registration

            registration.revise(self.store, self.by, ignore)
        if self.store.unreviewed_loss():
            from dryframe.engine.audit import revocations

            revocations.after_failover(self.store)

    def _table(self, rows: Iterable[T], row_type: type[T] | None = None) -> Table[T]:
        return Table(rows, self.store.timezone(), row_type)
