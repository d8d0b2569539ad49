"""Releases and their life cycle. A reference is a release such as `drum:3`, or a frame's or rule's `name[@version]`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from dryframe.engine.site.base import SiteBase, ignore
from dryframe.engine.tables import Table
from dryframe.kb.entries import Block, LabResult
from dryframe.kb.registry import documents
from dryframe.kb.registry.documents import Registrable
from dryframe.kb.schema.forms import checked

if TYPE_CHECKING:
    from dryframe.engine.analysis.evaluation.side_by_side import ReleaseComparison
    from dryframe.engine.knowledge.life_cycle import Act, ChangeRequest, ServiceChange
    from dryframe.engine.knowledge.registration import RegistrationReceipt
    from dryframe.engine.knowledge.releases import ReleaseListing

Sources = Iterable[str | os.PathLike[str] | Registrable]


class ReleaseMethods(SiteBase):
    """The part of `Site` that registers frames and rules, and moves them in and out of service.

    The keywords `request` are the fields of `ChangeRequest`: `reason`, `overrule`, `preview` and so on.
    """

    def releases(self, dryer: str | None = None) -> Table[ReleaseListing]:
        """List the releases, newest first: all, or those that apply to a dryer."""
        from dryframe.engine.knowledge import releases

        return self._table(releases.listed(self.store, dryer), releases.ReleaseListing)

    def release(self, reference: str) -> ReleaseListing:
        """Return one release, with its frames and its history."""
        from dryframe.engine.knowledge import releases

        return releases.one(self.store, reference)

    def release_titles(self) -> dict[str, str]:
        """Return the title of each `name@version`'s release, such as "drum, release 3, trained 4 March"."""
        from dryframe.engine.knowledge import releases

        return releases.titles(self.store)

    def compare(
        self,
        dryer: str,
        first: str,
        second: str,
        history: Iterable[Block] | None = None,
        lab: Sequence[LabResult] = (),
        *,
        progress: Callable[[int, int], None] = ignore,
        **request: Any,
    ) -> ReleaseComparison:
        """Score two releases on the same history or, without one, on the journal. Keywords: `start`, `end`, `run`."""
        from dryframe.engine.analysis.evaluation.evaluate import EvaluationRequest
        from dryframe.engine.analysis.evaluation.side_by_side import compare_releases

        self.sync()
        return compare_releases(
            self.store, dryer, (first, second), history, lab, EvaluationRequest(**request), progress
        )

    def change(self, act: Act, *references: str, **request: Any) -> ServiceChange:
        """Do one act of the life cycle, and say what then serves. With `preview=True`, only say it."""
        return self.life_cycle().act(act, references, _request(request))

    def add(self, sources: Sources, *, activate: bool = False, together: bool = False, **request: Any) -> ServiceChange:
        """Register as `register` does, and return the whole change. `together` makes the frames one release."""
        gathered, terms = documents.gather(sources), _request(request)
        return self.life_cycle().register(gathered, "activate" if activate else None, terms, together=together)

    def copy_frames(self, source: str, twin: str, *, activate: bool = False, **request: Any) -> ServiceChange:
        """Register copies of one dryer's active frames for another, as one release."""
        from dryframe.engine.knowledge import twins

        self.sync()
        return self.add(twins.copies(self.store, source, twin), activate=activate, together=True, **request)

    def register(self, sources: Sources, *, activate: bool = False, **request: Any) -> list[RegistrationReceipt]:
        """Check and store frames or rules, given as YAML files or as objects: all of them, or none."""
        return self.add(sources, activate=activate, **request).frames

    def activate(self, *references: str, **request: Any) -> list[RegistrationReceipt]:
        """Put releases or rules in service. A bare name means its last registered version."""
        return self.change("activate", *references, **request).frames

    def shadow(self, *references: str, **request: Any) -> list[RegistrationReceipt]:
        """Let releases run unpublished beside the active ones."""
        return self.change("shadow", *references, **request).frames

    def promote(self, dryer: str, **request: Any) -> list[RegistrationReceipt]:
        """Activate the releases that run in shadow on a dryer."""
        return self.change("promote", dryer, **request).frames

    def withdraw(self, dryer: str, **request: Any) -> list[str]:
        """End a dryer's shadow without promoting it, and return the versions that were in it."""
        return self.change("withdraw", dryer, **request).withdrawn

    def rollback(self, reference: str, **request: Any) -> ServiceChange:
        """Take a release out of service, and restore what it replaced. A dryer means its latest release."""
        return self.change("rollback", reference, **request)

    def retire(self, *references: str, **request: Any) -> list[str]:
        """Take releases or rules out of service, and return the versions that left."""
        return self.change("retire", *references, **request).retired


def _request(keywords: dict[str, Any]) -> ChangeRequest:
    from dryframe.engine.knowledge.life_cycle import ChangeRequest

    return checked(keywords, ChangeRequest, "The change")
