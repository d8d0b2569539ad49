"""The server adapts its dryers' frames by itself, into shadow, and says when a shadow has proved better.

It never promotes, and never touches a shadow that a person started. Durations are by the samples' own clock.
"""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal

from dryframe.engine.knowledge import catalogue
from dryframe.engine.knowledge.tokens import SERVER
from dryframe.engine.runs import recording
from dryframe.engine.runs.run import Engine
from dryframe.engine.times import moment
from dryframe.kb.entries import AdaptationBegun
from dryframe.kb.journal.faults import JournalError
from dryframe.kb.registry.knowledge import name_of
from dryframe.kb.schema.forms import microseconds
from dryframe.kb.schema.settings import read_site
from dryframe.ontology.refusal import Refused

if TYPE_CHECKING:
    from dryframe.engine.live.service import Live

NOTICE = "shadow-better"

_LOOK_INTERVAL = 2.0  # s
_REVIEW_INTERVAL = microseconds("6h")
_BETWEEN_ATTEMPTS = microseconds("7d")
_LEAST_TRIAL, _USUAL_TRIAL, _LONGEST_TRIAL = map(microseconds, ("1d", "14d", "60d"))  # of a shadow
_LONGEST_HISTORY, _MOST_SAMPLES = microseconds("365d"), 500_000  # to train on

Standing = Literal["better", "no worse"] | None  # of the server's own shadow; None if there is none worth promoting

log = logging.getLogger("dryframe")


async def keep_adapted(live: Live) -> None:
    """Review each dryer every few hours in the worker, one at a time, until cancelled."""
    due: dict[str, int] = {}
    shadows: dict[str, tuple[str, ...]] = {}  # the frames in each dryer's shadow at the last look
    while True:
        await asyncio.sleep(_LOOK_INTERVAL)
        for dryer in live.dryers:
            if dryer not in live.dryers or (state := live.state(dryer)) is None or state.time is None:
                continue
            frames = shadow.frames if (shadow := live.plan(dryer).shadow) else ()
            if not frames or frames != shadows.get(dryer, frames):
                live.notice(NOTICE, None, dryer)
            shadows[dryer] = frames
            due[dryer] = min(due.get(dryer, state.time + _REVIEW_INTERVAL), state.time + _REVIEW_INTERVAL)
            if state.time >= due[dryer]:
                due[dryer] = state.time + _REVIEW_INTERVAL
                await _review(live, dryer)


async def _review(live: Live, dryer: str) -> None:
    try:
        site_file = await asyncio.to_thread(read_site, live.store.folder)
        wanted = site_file is None or site_file.settings.auto_adapt
        standing = await live.worker.run(maintain, dryer, by=SERVER) if wanted else None
    except (Refused, JournalError, OSError) as refusal:
        log.warning("%s is not adapted for now. %s", dryer, refusal)
    except Exception:
        log.exception("Adapting %s failed, and will be tried again.", dryer)
    else:
        message = (
            "The frames that the server adapted have proved better in shadow. An engineer should compare them "
            f"(`dryframe shadow score {dryer}`), and promote them."
        )
        if standing != "no worse":  # which leaves the advisory as it is, so that a score near the line cannot flicker
            live.notice(NOTICE, message if standing else None, dryer)


def maintain(site: Any, dryer: str) -> Standing:
    """Judge the server's own shadow on a dryer or, where there is no shadow, adapt if that is called for.

    `site` is a `Site` that acts as the server.
    """
    if (shadow := site.plan(dryer).shadow) is None:
        _adapt_if_needed(site, dryer)
        return None
    knowledge = catalogue.read(site.store)
    placements = (knowledge.shadow.get(name_of(version)) for version in shadow.frames)
    if all(placement and knowledge.events[placement.seq - 1].by == site.by for placement in placements):
        return _judge_shadow(site, dryer, shadow.frames[0])
    return None


def _adapt_if_needed(site: Any, dryer: str) -> None:
    """The attempt is journalled before it is made, so that neither a failure nor a restart repeats it early."""
    from dryframe.engine.analysis.adaptation_need import why_adapt

    store, plan = site.store, site.plan(dryer)
    with store.reading() as journal:
        if (run := journal.live_run(dryer)) is None:
            return
        state, stored = Engine.after(store, journal, run)[0].state, journal.last_entry(run, "adapt")
        now, last = state.time or 0, stored and stored.entry()
        if isinstance(last, AdaptationBegun) and now - last.time < _BETWEEN_ATTEMPTS:
            return
        if (cause := why_adapt(store, journal, run, state)) is None:
            return
    recording.record(store, dryer, site.by, lambda _: [AdaptationBegun(time=now, cause=cause)])
    start = moment(now - min(_LONGEST_HISTORY, _MOST_SAMPLES * plan.period), plan.timezone)
    adapted = site.adapt(dryer, start=start, reason=f"adapted by the server, because {cause}", unless_shadowed=True)
    if not adapted.frames:
        raise Refused(f"Although {cause}, no adequate frame was found. {' '.join(adapted.notes[:1])}".strip())


def _judge_shadow(site: Any, dryer: str, frame: str) -> Standing:
    """Withdraw a shadow that has had its chance, so that a later adaptation can take its place."""
    from dryframe.engine.analysis.evaluation.shadow_score import objection

    if (result := site.shadow_score(dryer)) is None:
        return None
    evaluation = result.evaluation
    age, acceptable = (evaluation.end - evaluation.start).total_seconds() * 1e6, objection(result) is None
    if acceptable and age >= _LEAST_TRIAL and any(change.better for change in evaluation.changes):
        return "better"
    if age < (_LONGEST_TRIAL if evaluation.verdict == "undecided" else _USUAL_TRIAL):
        return "no worse" if acceptable else None
    with suppress(Refused):  # a person has just promoted or replaced it
        site.change("withdraw", frame, reason="it has not proved better than the frames in service")
    return None
