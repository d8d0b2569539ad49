"""Slow work that a person started and can watch, leave and come back to."""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from starlette.responses import Response

from dryframe.adapters.console.rendering import url
from dryframe.ontology.refusal import Refused

_MAX_KEPT = 100  # of those that have ended


@dataclass
class Job:
    """One piece of slow work, with its progress. Its task gives the response that shows the outcome."""

    id: str
    title: str
    by: str
    share: float | None = None  # of the work that is done, if known
    stage: str = ""
    seen: bool = False  # whether its outcome was fetched
    task: asyncio.Task[Response] = field(init=False)

    def advance(self, done: int, total: int, stage: str = "") -> None:
        """Record how far the work has come."""
        self.share, self.stage = done / max(total, 1), stage

    def status(self) -> dict[str, Any]:
        """Return what the page's script needs to show a progress bar and poll again."""
        return {"job": url(f"/jobs/{self.id}"), "title": self.title, "share": self.share, "stage": self.stage}


class Jobs:
    """The running jobs, and the latest that have ended."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}

    def start(
        self,
        title: str,
        by: str,
        work: Callable[[Job], Coroutine[Any, Any, Response]],
        finish: Callable[[], object] | None,
    ) -> Job:
        """Start `work` for the person `by`. `finish` is called however it ends."""
        for old in [job for job in self._jobs.values() if job.task.done()][:-_MAX_KEPT]:
            del self._jobs[old.id]
        job = Job(secrets.token_hex(8), title, by)
        job.task = asyncio.create_task(work(job))
        job.task.add_done_callback(lambda task: task.cancelled() or task.exception())  # marks an error as retrieved
        if finish:
            job.task.add_done_callback(lambda _: finish())
        self._jobs[job.id] = job
        return job

    def find(self, key: str, by: str) -> Job:
        """Return a job, if this person started it."""
        if (job := self._jobs.get(key)) is None or job.by != by:
            raise Refused("That work is no longer known here. If the server was restarted, start it again.")
        return job

    def unseen(self, by: str) -> list[Job]:
        """Return a person's jobs whose outcome they have not fetched."""
        return [job for job in self._jobs.values() if job.by == by and not job.seen]

    def running(self, by: str) -> list[Job]:
        """Return a person's jobs that have not ended."""
        return [job for job in self.unseen(by) if not job.task.done()]

    async def close(self) -> None:
        """Cancel every job, and wait for them to end."""
        tasks = [job.task for job in self._jobs.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
