"""Where requests wait their turn, and jobs are looked up."""

import asyncio
import json
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, TypeVar

from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from everlearn.serve.forms import Form, form_of
from everlearn.serve.jobs import Ending, Job, Queue, Status
from everlearn.serve.model_cache import ModelCache
from everlearn.serve.uploads import Upload

Own = TypeVar("Own", bound=Form)
_JOBS_KEPT, _SECONDS_KEPT, _LONGEST_HEADER = 32, 3600, 6000


class Scheduler:
    def __init__(self, served: ModelCache) -> None:
        self.served = served
        # Apart, so that neither a lesson nor an explanation holds up a prediction.
        self.predictions = Queue("predictions", threads=2, places=64)
        self.changes = Queue("lessons and edits", threads=1, places=4)
        self.chores = Queue("explanations, reviews and reports", threads=1, places=8)
        self.previews = Queue("previews", threads=1, places=16)
        self._jobs: dict[str, Job] = {}

    async def received(
        self, queue: Queue, request: Request, kind: type[Own]
    ) -> tuple[Job, Upload, Own]:
        """A full queue refuses a request before its files are stored."""
        job = queue.admit()
        try:
            job.upload = Upload()
            await job.upload.receive(request)
            form = form_of(job.upload, kind)
            job.bounds = job.upload.bounds(form.paths)
            return job, job.upload, form
        except BaseException:
            job.end()
            raise

    async def result(self, job: Job, work: Callable[[], Any]) -> Status:
        # Were the caller's going to cancel the job, nothing would delete its upload.
        await asyncio.shield(asyncio.wrap_future(job.queue.start(job, work)))
        if job.status.error:
            raise HTTPException(job.error_code, job.status.error)
        return job.status

    async def answer(self, job: Job, work: Callable[[], Any]) -> Response:
        status = await self.result(job, work)
        warnings = status.warnings[:20]
        while len(json.dumps(warnings)) > _LONGEST_HEADER:
            warnings = [each[: len(each) * 2 // 3] + "…" for each in warnings]
        return JSONResponse(status.result, headers={"Everlearn-Warnings": json.dumps(warnings)})

    def start(self, job: Job, work: Callable[[], Any], then: Ending = "done") -> Status:
        """The job is kept for a while only, as its warnings and results name files."""
        future = job.queue.start(job, work, then)
        self._jobs[job.status.id] = job
        # By queue, so that many answers do not push out a change that waits for its commit.
        own = [key for key, each in self._jobs.items() if each.queue is job.queue]
        for key in [key for key in own if self._jobs[key].has_ended][:-_JOBS_KEPT]:
            self._drop(key)
        loop = asyncio.get_running_loop()
        later = partial(loop.call_later, _SECONDS_KEPT, self._drop, job.status.id)
        future.add_done_callback(lambda _: loop.call_soon_threadsafe(later))
        return job.status

    def job(self, key: str) -> Job:
        if key not in self._jobs:
            raise HTTPException(404, "there is no such job. It may have ended long ago.")
        return self._jobs[key]

    def close(self) -> None:
        for job in self._jobs.values():
            job.cancel()
        for queue in (self.predictions, self.changes, self.chores, self.previews):
            queue.close()

    def _drop(self, key: str) -> None:
        self._jobs.pop(key, None)
        self.served.discard(key)


async def _scheduler_of(request: Request) -> Scheduler:
    return request.app.state.scheduler


WithScheduler = Annotated[Scheduler, Depends(_scheduler_of)]
