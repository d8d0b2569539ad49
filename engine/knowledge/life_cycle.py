"""The one life cycle of releases and rules: register, shadow, activate, promote, withdraw, roll back and retire.

Each act is a single change of knowledge. It is first made in a revision, from which come the preview and the
objections, and that same revision is then committed.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import msgspec
from msgspec.structs import replace

from dryframe.engine.knowledge import objections, registration
from dryframe.engine.knowledge.moves import MovePlanner, Moves
from dryframe.engine.knowledge.objections import Objected, Objection, ShadowReview
from dryframe.engine.knowledge.preview import ServiceRow, service_rows
from dryframe.engine.knowledge.registration import RegistrationReceipt
from dryframe.engine.knowledge.releases import title
from dryframe.engine.runs.store import Store
from dryframe.kb.plan.stored import Plan
from dryframe.kb.registry.documents import Registrable
from dryframe.kb.registry.knowledge import Activated, Evaluated, Planned, Retired, Shadowed, Withdrawn, name_of
from dryframe.kb.registry.releases import Release, Releases
from dryframe.kb.registry.revision import Revision
from dryframe.kb.schema.forms import Form, Text, digest
from dryframe.ontology.refusal import Refused, choices

Act = Literal["activate", "shadow", "promote", "withdraw", "rollback", "retire"]
ACTS: tuple[Act, ...] = get_args(Act)
_LEAVING = ("withdraw", "rollback", "retire")


class ChangeRequest(Form, frozen=True, kw_only=True):
    """Why an act is done, and on what terms."""

    reason: Text = ""
    overrule: bool = False  # with a reason, it answers every objection
    preview: bool = False  # only say what would happen
    expected: Text | None = None  # the `stamp` of a preview: the act is refused if it would now do anything else
    faulty: bool = False  # of a retirement: the values that it gave are in doubt
    only: bool = False  # of a retirement: the named frames go with their fallbacks, and the rest of the release stays


class ServiceChange(msgspec.Struct, frozen=True, kw_only=True):
    """What an act does or, in a preview, would do."""

    act: str
    done: bool
    releases: dict[str, str]  # the title of each release that it is about, by id
    frames: list[RegistrationReceipt]  # the versions of those releases
    activated: list[str] = []
    retired: list[str] = []
    shadowed: list[str] = []
    withdrawn: list[str] = []
    stays: list[str] = []  # of a retirement: the versions of those releases that stay in service
    service: list[ServiceRow] = []  # of a shadow: once it is promoted
    objections: list[Objection] = []
    stamp: str = ""


@dataclass(frozen=True)
class LifeCycle:
    """Acts on a site's releases in the name of `by`. `review` scores the shadow of a dryer."""

    store: Store
    by: str
    review: Callable[[str], ShadowReview]

    def act(self, act: Act, references: Sequence[str], request: ChangeRequest) -> ServiceChange:
        """Do one act. A reference is a release such as `drum:3`, or a frame or rule as `name` or `name@version`.

        To promote, withdraw or roll back, it may also be a dryer. Raises `Objected` if an objection is not answered.
        """
        if act not in ACTS:
            raise Refused(f"There is no act {act}: {choices(act, ACTS)}")
        if not references:
            raise Refused("No release, frame or rule is named, so there is nothing to change.")
        if act != "retire" and (request.faulty or request.only):
            raise Refused("The options faulty and only are those of a retirement: leave them out.")

        def change(revision: Revision) -> ServiceChange:
            return _Change(self, revision, request).make(act, references)

        return registration.revise(self.store, self.by, change, commit=not request.preview)

    def register(
        self,
        documents: Sequence[Registrable],
        then: Literal["activate", "shadow"] | None,
        request: ChangeRequest,
        *,
        together: bool = False,
        verdicts: Sequence[Evaluated] = (),
        replaces: Sequence[str] = (),
    ) -> ServiceChange:
        """Check and store frames and rules, and `then` perhaps activate or shadow them: all, or none.

        With `together` they are one release, whatever their evidence. `verdicts` on them are recorded first. The
        active versions in `replaces` are retired if they are activated.
        """

        def change(revision: Revision) -> ServiceChange:
            versions = registration.register(revision, documents, request.reason, together)
            for verdict in verdicts:
                revision.add(verdict)
            made = _Change(self, revision, request)
            outcome = made.make(then, versions, replaces) if then and versions else made.registered(versions)
            receipts = {receipt.id: receipt for receipt in outcome.frames}
            return replace(outcome, frames=[receipts.pop(version) for version in versions] + list(receipts.values()))

        return registration.revise(self.store, self.by, change, commit=not request.preview)


class _Change:
    """One act, as it is made in a revision."""

    def __init__(self, life_cycle: LifeCycle, revision: Revision, request: ChangeRequest) -> None:
        self._review, self._revision, self._request = life_cycle.review, revision, request
        self._releases = Releases(revision.knowledge, revision.document)
        changes = (event.change for event in reversed(revision.knowledge.events))
        keys = next((change.plans for change in changes if isinstance(change, Planned)), {})
        self._plans = {dryer: life_cycle.store.documents.get(key, Plan) for dryer, key in keys.items()}

    def registered(self, versions: list[str]) -> ServiceChange:
        """Describe a registration that moves nothing."""
        return ServiceChange(
            act="register",
            done=not self._request.preview,
            releases=self._titles(map(self._releases.of, versions)),
            frames=[self._completed(receipt) for receipt in registration.receipts(self._revision, versions)],
        )

    def make(self, act: Act, references: Sequence[str], replaces: Sequence[str] = ()) -> ServiceChange:
        """Add the act's events to the revision, and describe it. An unanswered objection stops all but a preview."""
        revision, request = self._revision, self._request
        moves = self._moves(act, references, replaces)
        reviews = [
            self._review(dryer)
            for dryer, plan in self._plans.items()
            if act != "rollback" and plan.shadow and set(plan.shadow.frames).intersection(moves.activated)
        ]
        raised = [
            *objections.from_record(self._releases, [*moves.activated, *moves.shadowed], self._title),
            *objections.from_shadow(reviews),
        ]
        # Taken now, since a version that two releases share belongs to the one that is in service.
        titles_before = {version: self._title(version) for version in revision.knowledge.active_versions()}
        self._record(act, moves, reviews)

        coming, going = self._if_promoted(moves) if act == "shadow" else (moves.activated, moves.retired)
        plans, moved = revision.plans(promoted=act == "shadow"), {*moves.members, *coming, *going}
        rows = service_rows(self._plans, plans, moved, revision.materials, titles_before, self._title)
        # What leaves may no longer fit the site, and must be able to leave all the same.
        receipts = registration.receipts(revision, list(coming) if act in _LEAVING else moves.members)
        if act == "shadow" and not any(receipt.dryers for receipt in receipts):
            raise Refused(f"{receipts[0].id} fits no dryer: {'; '.join(receipts[0].obstacles[:3])}.")
        if act not in ("retire", "withdraw"):
            raised += objections.from_service(
                self._releases, [new for new in receipts if new.id in coming], going, rows
            )
        if act not in _LEAVING:
            raised += objections.from_copies(self._releases, coming, going)
        if act == "shadow":  # it publishes nothing, so its objections only foretell those to its promotion
            raised = [replace(objection, needs="nothing") for objection in raised]
        raised = list(dict.fromkeys(raised))

        stamp = _stamp(moves, rows, raised)
        if request.expected not in (None, stamp):
            raise Refused("Things have changed since this was previewed: look at it again.")
        if not request.preview and (refusal := objections.unanswered(raised, request.reason, request.overrule)):
            raise Objected(refusal)
        return ServiceChange(
            act=act,
            done=not request.preview,
            releases=self._titles(moves.releases),
            frames=[self._completed(receipt, raised) for receipt in receipts],
            activated=list(moves.activated),
            retired=list(moves.retired),
            shadowed=list(moves.shadowed),
            withdrawn=list(moves.withdrawn),
            stays=list(filter(revision.knowledge.is_active, moves.members)) if act == "retire" else [],
            service=rows,
            objections=raised,
            stamp=stamp,
        )

    def _moves(self, act: Act, references: Sequence[str], replaces: Sequence[str]) -> Moves:
        planner = MovePlanner(self._releases, self._plans, self._revision.materials)
        match act:
            case "activate":
                return planner.activate(references, replaces)
            case "shadow":
                return planner.shadow(references)
            case "promote":
                return planner.promote(references)
            case "withdraw":
                return planner.withdraw(references)
            case "rollback":
                return planner.roll_back(references)
            case "retire":
                return planner.retire(references, self._request.only)

    def _if_promoted(self, moves: Moves) -> tuple[Sequence[str], Sequence[str]]:
        """The versions that would come into service, and go out of it, on the promotion of what is now in shadow."""
        active = self._revision.knowledge.active_versions()
        promoted = {version for version, _ in self._revision.if_promoted().values()}
        return [key for key in moves.members if key not in active], [key for key in active if key not in promoted]

    def _record(self, act: Act, moves: Moves, reviews: Sequence[ShadowReview]) -> None:
        """Add the events. A version that gives way to another of its name needs none, unless it is rolled back."""
        add, reason = self._revision.add, self._request.reason
        replaced = f"replaced by {'; '.join(self._titles(moves.releases).values())}"
        for version in moves.withdrawn:
            add(Withdrawn(id=version, reason=replaced if act == "shadow" else reason))
        for version in moves.shadowed:
            add(Shadowed(id=version, reason=reason))
        for version in moves.retired:
            if act == "rollback":
                add(Retired(id=version, reason=reason, cause="rolled back"))
            elif act == "retire":
                add(Retired(id=version, reason=reason, cause="faulty" if self._request.faulty else None))
            elif name_of(version) not in map(name_of, moves.activated):
                add(Retired(id=version, reason=replaced, cause="replaced"))
        if reviews:
            findings = dict.fromkeys(finding for review in reviews for finding in review.findings)
            reason = " ".join([f"{reason.strip().rstrip('.') or 'Promoted from shadow'}.", *findings])
        for version in moves.activated:
            add(Activated(id=version, reason=reason, restored=act == "rollback"))

    def _titles(self, releases: Iterable[Release]) -> dict[str, str]:
        return {release.id: title(self._releases, release, self._revision.site.timezone) for release in releases}

    def _title(self, version: str) -> str:
        return title(self._releases, self._releases.of(version), self._revision.site.timezone)

    def _completed(self, receipt: RegistrationReceipt, raised: Sequence[Objection] = ()) -> RegistrationReceipt:
        messages = [objection.message for objection in raised]
        return replace(receipt, release=self._releases.of(receipt.id).id, objections=messages)


def _stamp(moves: Moves, rows: Sequence[ServiceRow], raised: Sequence[Objection]) -> str:
    """A checksum of an act's effects. An objection counts by its kind, since its figures move with each sample."""
    versions = moves.activated, moves.retired, moves.shadowed, moves.withdrawn
    service = [(row.dryer, row.output, row.materials, row.after) for row in rows]
    return digest(repr([versions, service, [objection.code for objection in raised]]))[:16]
