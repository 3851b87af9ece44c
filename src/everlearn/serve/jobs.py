"""Work that takes turns, reports its progress and warnings, and can be cancelled."""

import secrets
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any, Literal

from fastapi import HTTPException
from pydantic import BaseModel

from everlearn.data.confinement import Bounds, confined_to
from everlearn.errors import EverlearnError, reason
from everlearn.findings import Action, Finding, listening
from everlearn.remedies import Remedy, to, unspoken
from everlearn.runtime.workers import assigned
from everlearn.serve.forms import Lesson, Predicting
from everlearn.serve.uploads import Upload

Ending = Literal["done", "checked"]
_running = ContextVar["Job | None"]("running", default=None)
_FAULT = "everlearn met a fault of its own, and the model is as it was. The terminal says more."


class WayOn(BaseModel):
    purpose: str
    fields: dict[str, Any]
    """To add to the request."""


class Found(BaseModel):
    code: str
    action: Action
    words: str
    cause: str
    """The words without their place."""
    rows: list[int]
    columns: list[str]
    ways_on: list[WayOn]
    parts: list["Found"]
    """Where it sums up several findings, each of those."""


class Status(BaseModel):
    id: str
    state: Literal["waiting", "running", "checked", "done", "failed", "cancelled"] = "waiting"
    """A change that is "checked" is worked out, but saved only once it is committed."""
    activity: str | None = None
    done: int = 0
    total: int | None = None
    warnings: list[str] = []
    findings: list[Found] = []
    """The warnings again, and whatever stopped the lesson."""
    error: str | None = None
    ways_on: list[WayOn] = []
    """After an error."""
    result: Any = None


class _CancelledError(BaseException):
    """Not an Exception, which a reader would take for a bad file."""


class Job:
    """It has a place in its queue from before its upload arrives until `end`."""

    def __init__(self, queue: "Queue") -> None:
        self.status = Status(id=secrets.token_urlsafe(12))
        self.error_code = 400
        """The HTTP status that goes with its error, if it has one."""
        self.upload: Upload | None = None
        self.bounds: Bounds | None = None
        self.future: Future[None] | None = None
        self.queue, self._is_cancelled = queue, False
        self._ending = threading.Lock()

    @property
    def has_ended(self) -> bool:
        return bool(self.future and self.future.done())

    def run(self, work: Callable[[], Any], then: Ending) -> None:
        status, bounds = self.status, confined_to(self.bounds) if self.bounds else nullcontext()
        state: Literal["done", "checked", "failed", "cancelled"] = "failed"
        try:
            with assigned(_running, self), listening(self._hear), bounds:
                status.state = "running"
                report_progress("Starting", 0, None)
                status.result, state = self.as_sent(work()), then
        except _CancelledError:
            state = "cancelled"
        except HTTPException as error:
            status.error, self.error_code = error.detail, error.status_code
        except EverlearnError as error:
            status.error, status.ways_on = self.as_sent(error.message), ways_on(error.remedies)
            status.findings += map(self._as_found, getattr(error, "findings", ()))
        except OSError as error:
            status.error = f"a file cannot be used: {reason(error)}."
        except Exception as error:
            status.error, self.error_code = _FAULT, 500
            # Its message is left out, as it may name a file.
            print(*traceback.format_tb(error.__traceback__), type(error).__name__, file=sys.stderr)
        finally:
            self.end()
            status.state = state

    def cancel(self) -> None:
        """A running job stops when it next reports its progress."""
        self._is_cancelled = True
        if self.future and self.future.cancel():
            self.end()
            self.status.state = "cancelled"

    def end(self) -> None:
        if not self._ending.acquire(blocking=False):  # its place is given back only once
            return
        if self.upload:
            self.upload.delete()
        self.upload = self.bounds = None
        self.queue.free.release()

    def as_sent(self, content: Any) -> Any:
        return self.upload.as_sent(content) if self.upload else content

    def _hear(self, finding: Finding) -> None:
        """It goes to the sender, and never to a log: it may name a file."""
        self.status.findings.append(found := self._as_found(finding))
        self.status.warnings.append(found.words)

    def _as_found(self, finding: Finding) -> Found:
        return Found(**self.as_sent(as_found(finding).model_dump()))

    def note_progress(self, activity: str, done: int, total: int | None) -> None:
        if self._is_cancelled:
            raise _CancelledError
        self.status.activity, self.status.done, self.status.total = activity, done, total


class Queue:
    def __init__(self, what: str, threads: int, places: int) -> None:
        self._what, self._places = what, places
        self.free, self._pool = threading.Semaphore(places), ThreadPoolExecutor(threads)

    def admit(self) -> Job:
        if not self.free.acquire(blocking=False):
            message = f"the queue is full, with {self._places} {self._what}. Try again shortly."
            raise HTTPException(503, message, {"Retry-After": "5"})
        return Job(self)

    def start(self, job: Job, work: Callable[[], Any], then: Ending = "done") -> Future[None]:
        job.future = self._pool.submit(job.run, work, then)
        return job.future

    def close(self) -> None:
        self._pool.shutdown()


def as_found(finding: Finding) -> Found:
    accepting = [to("go on with it as it is", accept=[finding.code])]
    return Found(
        code=finding.code,
        action=finding.action,
        words=finding.worded(unspoken),
        cause=finding.cause,
        rows=list(finding.rows),
        columns=list(finding.columns),
        ways_on=ways_on([*finding.remedies, *accepting * (finding.action == "stopped")]),
        parts=list(map(as_found, finding.parts)),
    )


def ways_on(remedies: Iterable[Remedy]) -> list[WayOn]:
    """Those that a request can ask for as they are."""
    known = {*Lesson.model_fields, *Predicting.model_fields}
    offered = {
        each.purpose: each.arguments.get("options", each.arguments)
        for each in remedies
        if not each.call
    }
    return [
        WayOn(purpose=purpose, fields=dict(fields))
        for purpose, fields in offered.items()
        if fields.keys() <= known and ... not in fields.values()
    ]


def report_progress(activity: str, done: int, total: int | None) -> None:
    """For every served learner, since one learner works for many jobs."""
    if job := _running.get():
        job.note_progress(activity, done, total)
