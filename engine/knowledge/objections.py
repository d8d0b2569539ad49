"""What speaks against putting versions in service. Every interface raises these same objections."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec

from dryframe.engine.knowledge.preview import ServiceRow
from dryframe.engine.knowledge.registration import RegistrationReceipt
from dryframe.kb.registry.knowledge import Activated, Retired, name_of
from dryframe.kb.registry.releases import Releases, is_fallback, kind_of_frame
from dryframe.kb.schema.frame import Frame
from dryframe.kb.schema.rule import Rule
from dryframe.ontology.refusal import Refused

_MOST_LISTED = 3  # obstacles or dryers, in one sentence


class Objection(msgspec.Struct, frozen=True):
    """One thing that speaks against a change. `needs` says what it takes to go ahead all the same."""

    code: Literal["failed", "shadow", "faulty", "taken-out", "unfit", "outranked", "no-value", "rules-wait", "copy"]
    needs: Literal["nothing", "reason", "overrule"]
    message: str


class Objected(Refused):
    """A change was not made, because of objections that were not overruled."""


class ShadowReview(NamedTuple):
    """What the live record says of a dryer's frames in shadow."""

    frames: Sequence[str]  # the versions that were scored
    decided: bool  # there were enough lab results to judge them
    objection: str | None  # what speaks against promoting them
    findings: list[str]  # sentences that the journal keeps with the promotion


def unanswered(objections: Sequence[Objection], reason: str, overrule: bool) -> str | None:
    """Give all the objections and how to answer them, or None if none of them still stops the change."""
    answered = {"nothing"}
    if reason.strip():
        answered |= {"reason", "overrule"} if overrule else {"reason"}
    if not (standing := [objection for objection in objections if objection.needs not in answered]):
        return None
    insist = any(objection.needs == "overrule" for objection in standing)
    remedy = "overrule that and give a reason" if insist else "give a reason"
    return " ".join([*(objection.message for objection in objections), f"To go ahead anyway, {remedy}."])


def from_record(releases: Releases, coming: Sequence[str], title: Callable[[str], str]) -> Iterator[Objection]:
    """Object to versions that failed an evaluation, or that someone retired as faulty or rolled back."""
    knowledge = releases.knowledge
    for version in coming:
        for failure in knowledge.failures(version):
            yield Objection("failed", "reason", f"{name_of(version)} failed its evaluation. {failure.reason}")
    last = {event.change.id: event for event in knowledge.events if isinstance(event.change, Activated | Retired)}
    for event in (last[version] for version in coming if version in last):
        if isinstance(change := event.change, Retired) and change.cause in ("faulty", "rolled back"):
            why = f"by {event.by}: {change.reason.rstrip('.')}." if change.reason else f"by {event.by}."
            if change.cause == "faulty":
                yield Objection("faulty", "reason", f"{title(change.id)}, was retired as faulty {why}")
            else:
                yield Objection("taken-out", "nothing", f"{title(change.id)}, was rolled back {why}")


def from_shadow(reviews: Sequence[ShadowReview]) -> Iterator[Objection]:
    """Object to a poor score on any dryer. A dryer that has too few results counts only if all have too few."""
    for review in [review for review in reviews if review.decided] or reviews[:1]:
        if review.objection:
            yield Objection("shadow", "reason", review.objection)


def from_copies(releases: Releases, coming: Sequence[str], going: Sequence[str]) -> Iterator[Objection]:
    """Object if another dryer's frames would replace a dryer's own, or those that they were first copied from."""

    def source(version: str) -> str | None:
        frame = releases.document(version) if version in releases.knowledge.versions else None
        copied = frame.evidence.get("copied_from") if isinstance(frame, Frame) else None
        return copied if isinstance(copied, str) else None

    if not (sources := [copied for version in coming if (copied := source(version))]):
        return
    originals = set(map(source, sources))
    for version in going:
        frame = releases.document(version)
        if isinstance(frame, Frame) and not is_fallback(frame) and (version in originals or not source(version)):
            what = "its own original" if version in originals else "which is no copy"
            message = f"A copy of {name_of(sources[0])} would replace {frame.name}, {what}: check the dryers' order."
            yield Objection("copy", "reason", message)


def from_service(
    releases: Releases, coming: Sequence[RegistrationReceipt], going: Sequence[str], rows: Sequence[ServiceRow]
) -> Iterator[Objection]:
    """Object to frames that would not serve, and to outputs and rules that would be left without a frame."""
    for receipt in coming:
        frame = releases.document(receipt.id)
        if not isinstance(frame, Frame) or is_fallback(frame):
            continue
        if receipt.dryers:
            yield from _outranked(releases, receipt.id, frame, {other.id for other in coming}, rows)
        else:
            obstacles = "; ".join(receipt.obstacles[:_MOST_LISTED])
            ousts = any(name_of(version) == frame.name for row in rows for version in row.before)
            yield Objection("unfit", "overrule" if ousts else "nothing", f"{frame.name} fits no dryer: {obstacles}.")
    for row in rows:
        if row.before and not row.after and row.before[0] in going:
            # A narrower scope may be meant, but not the loss of the usual material or of the whole dryer.
            served = any(other.after for other in rows if (other.dryer, other.output) == (row.dryer, row.output))
            grave = row.output is not None and (row.usual or not served)
            message = f"No frame would be left for {row.subject}" + (
                ", so there would be no value." if row.output else "."
            )
            yield Objection("no-value", "overrule" if grave else "nothing", message)
    rules = map(releases.document, releases.knowledge.active_versions())
    sources = {rule.derived_from for rule in rules if isinstance(rule, Rule)}
    for version in (version for version in going if version in sources):
        message = f"The rules derived from {name_of(version)} would stop, until they are derived anew."
        yield Objection("rules-wait", "nothing", message)


def _outranked(
    releases: Releases, version: str, frame: Frame, coming: set[str], rows: Sequence[ServiceRow]
) -> Iterator[Objection]:
    """Judge by the dryer's usual material or, where the frame is not for that one, by its own."""

    def competes(other: str) -> bool:  # a recurrent frame serves the forecasts, even behind a static one
        rival = releases.document(other)
        return not frame.recurrence or (isinstance(rival, Frame) and kind_of_frame(rival) == "recurrent")

    judged: dict[tuple[str, str | None], ServiceRow] = {}
    for row in rows:
        if version in row.after and (row.usual or frame.applies_to.material in row.materials):
            judged.setdefault((row.dryer, row.output), row)
    leaders = [(row, next(filter(competes, row.after))) for row in judged.values()]
    for row, leader in [(row, leader) for row, leader in leaders if leader not in coming][:_MOST_LISTED]:
        message = f"{frame.name} is outranked by {name_of(leader)} for {row.subject}: it serves only when that cannot."
        yield Objection("outranked", "nothing", message)
