"""What a knowledge engineer asks of frames, rules and the ontology. A reference is `name` or `name@version`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from dryframe.engine.knowledge import audit_log, catalogue
from dryframe.engine.site.base import SiteBase
from dryframe.engine.site.data import plan_for_files
from dryframe.engine.tables import Table
from dryframe.kb.plan.stored import Plan
from dryframe.kb.registry.documents import Registrable
from dryframe.ontology.refusal import Refused

if TYPE_CHECKING:
    from dryframe.engine.analysis.evaluation.result import ScoredOutput
    from dryframe.engine.analysis.what_if import WhatIf
    from dryframe.engine.knowledge.coverage import FrameCoverage
    from dryframe.engine.knowledge.differences import Difference
    from dryframe.engine.knowledge.version_details import VersionDetails


class KnowledgeMethods(SiteBase):
    """The part of `Site` that lists, shows and compares frames and rules."""

    def plan(self, dryer: str) -> Plan:
        """Return the plan that a run of this dryer would now follow, with the layouts of its files."""
        self.sync()
        return plan_for_files(self.store, dryer)

    def frames(self, dryer: str | None = None, material: str | None = None) -> Table[catalogue.FrameListing]:
        """List every version of a frame by name or, for a dryer or a material, its candidates in the order of rank."""
        return self._table(catalogue.frames(self.store, dryer, material), catalogue.FrameListing)

    def show(self, reference: str) -> Registrable:
        """Return a frame or a rule. A bare name means its active version, or else the last one registered."""
        return catalogue.show(self.store, reference)

    def history(self) -> Table[audit_log.DetailedAuditEntry]:
        """List every change of knowledge, oldest first."""
        return self._table(audit_log.audit_log(self.store), audit_log.DetailedAuditEntry)

    def query(self, sparql: str, *, seconds: float | None = None) -> Table[dict[str, Any]]:
        """Return the rows that answer a read-only SPARQL query, which is stopped after `seconds` (by default 30)."""
        from dryframe.engine.audit import linked_data

        return self._table(linked_data.query(self.store, sparql, seconds))

    def export(self, syntax: str = "turtle", *, estimate: int | None = None) -> str:
        """Write the knowledge base, or one estimate's trace, as `turtle` or `json-ld`."""
        from dryframe.engine.audit import linked_data

        return linked_data.export(self.store, syntax, estimate)

    def rules(self, dryer: str | None = None) -> Table[catalogue.RuleListing]:
        """List every version of a rule or, for a dryer, the active ones that apply to it."""
        self.sync()
        return self._table(catalogue.rules(self.store, dryer), catalogue.RuleListing)

    def limits(self, dryer: str | None = None) -> Table[catalogue.LimitListing]:
        """List each material's limits on one dryer, or on all."""
        self.sync()
        return self._table(catalogue.limits(self.store, dryer), catalogue.LimitListing)

    def coverage(self, dryer: str) -> FrameCoverage:
        """Place the frames in service on the tree of dryers and, for this dryer, on the tree of materials."""
        from dryframe.engine.knowledge.coverage import coverage

        return coverage(self.store, dryer)

    def version_details(self, reference: str) -> VersionDetails:
        """Gather all that is known of one version: its history, its fallbacks, where it fits and what can be done with
        it.
        """
        from dryframe.engine.knowledge.version_details import version_details

        return version_details(self.store, reference)

    def differences(self, old: str, new: str) -> list[Difference]:
        """List the places at which two versions differ."""
        from dryframe.engine.knowledge.differences import differences

        return differences(catalogue.show(self.store, old), catalogue.show(self.store, new))

    def live_score(self, reference: str, dryer: str) -> list[ScoredOutput]:
        """Compare what a version published on a dryer with the latest lab results."""
        from dryframe.engine.analysis.evaluation.live_score import live_score

        return live_score(self.store, reference, dryer)

    def what_if(self, reference: str, values: Mapping[str, float], along: str | None = None) -> WhatIf:
        """A frame's answer to steady inputs in its own units, and its course along one of them or along a batch."""
        from dryframe.engine.analysis.what_if import what_if

        return what_if(self.store, self._frame_key(reference), values, along)

    def in_frame_units(self, reference: str, dryer: str, readings: Mapping[str, float]) -> dict[str, float]:
        """Convert a dryer's readings to a frame's own units, as `what_if` takes them."""
        from dryframe.engine.analysis.what_if import in_frame_units

        return in_frame_units(self.store, self._frame_key(reference), dryer, readings)

    def _frame_key(self, reference: str) -> str:
        if (registered := catalogue.read(self.store).find(reference)).form != "frame":
            raise Refused(f"{registered.id} is a {registered.form}, and only a frame has inputs to move.")
        return registered.document
