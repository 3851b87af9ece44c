"""The requests that teach or edit the model. Each gives the changed model, in words."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from everlearn.errors import EverlearnError, listed
from everlearn.learner import Learner
from everlearn.methods.validation import refuse_contradictions
from everlearn.serve import forms
from everlearn.serve.forms import (
    OPTIONS,
    Correcting,
    Forgetting,
    Lesson,
    Merging,
    Renaming,
    Setting,
    described,
    json_of,
)
from everlearn.serve.inputs import lesson_in
from everlearn.serve.jobs import Job, Status
from everlearn.serve.model_cache import Change
from everlearn.serve.scheduler import Scheduler, WithScheduler
from everlearn.serve.words import change_in_words
from everlearn.store.manifest import MANIFEST, holds_model, read_manifest

router = APIRouter(prefix="/api")
_OF_ANY_CHANGE = {"state", "check"}


@router.post("/lessons", status_code=202, openapi_extra=described(Lesson))
async def teach(request: Request, scheduler: WithScheduler) -> Response:
    """Starts a lesson, from a table with its files, an .npz file, or files named `class/file`."""
    job, upload, form = await scheduler.received(scheduler.changes, request, Lesson)
    folder, options = scheduler.served.folder, form.model_dump(include=OPTIONS, exclude_none=True)

    def learn(learner: Learner) -> None:
        if holds_model(folder):
            refuse_contradictions(read_manifest(folder).current.model, form.task, None, {})
        settings = form.model_dump(exclude={"table", "paths", "task", *_OF_ANY_CHANGE, *OPTIONS})
        learner.learn(lesson_in(upload, form), options=options, **settings)

    return _started(scheduler, job, form, learn, task=form.task, options=options)


@router.get("/jobs/{key}")
async def status(key: str, scheduler: WithScheduler) -> Status:
    """How far a job is, with its findings, and in the end its result or error."""
    return scheduler.job(key).status


@router.delete("/jobs/{key}")
async def cancel(key: str, scheduler: WithScheduler) -> Status:
    """Stops a job, or drops a checked change. One that is being saved is past stopping."""
    (job := scheduler.job(key)).cancel()
    if job.status.state == "checked":
        scheduler.served.discard(key)
        job.status.state = "cancelled"
    return job.status


@router.post("/jobs/{key}/commit")
async def commit(key: str, scheduler: WithScheduler) -> Response:
    """Saves a change that was checked. If the reply is lost, it is safe to ask again."""
    checked = scheduler.job(key).status

    def work() -> Any:
        if checked.state != "done":
            scheduler.served.commit(key)
            checked.state = "done"
        return checked.result

    return await scheduler.answer(scheduler.changes.admit(), work)


@router.post("/undo", openapi_extra=described(forms.Change))
async def undo(request: Request, scheduler: WithScheduler) -> Response:
    """Takes back the last change, unless it was a withdrawal."""
    return await _edit(scheduler, await json_of(request, forms.Change), Learner.undo)


@router.post("/forget", openapi_extra=described(Forgetting))
async def forget(request: Request, scheduler: WithScheduler) -> Response:
    """Withdraws a lesson, subjects, samples or a class, for good."""
    fields = await json_of(request, Forgetting)
    what = fields.model_dump(exclude=_OF_ANY_CHANGE)
    return await _edit(scheduler, fields, partial(Learner.forget, **what))


@router.post("/correct", openapi_extra=described(Correcting))
async def correct(request: Request, scheduler: WithScheduler) -> Response:
    """Changes the scores or labels of samples by their ids."""
    fields = await json_of(request, Correcting)
    where = fields.model_dump(exclude={"targets", *_OF_ANY_CHANGE})
    return await _edit(scheduler, fields, partial(Learner.correct, table=fields.targets, **where))


@router.post("/rename", openapi_extra=described(Renaming))
async def rename(request: Request, scheduler: WithScheduler) -> Response:
    """Renames a class, or joins it to another."""
    fields = await json_of(request, Renaming)
    return await _edit(scheduler, fields, partial(Learner.rename, old=fields.old, new=fields.new))


@router.post("/set", openapi_extra=described(Setting))
async def set_options(request: Request, scheduler: WithScheduler) -> Response:
    """Changes the scale, the priors, or when the model asks a person."""
    fields = await json_of(request, Setting)
    options = fields.model_dump(exclude=_OF_ANY_CHANGE, exclude_unset=True)
    return await _edit(scheduler, fields, partial(Learner.set, **options))


@router.post("/merge", openapi_extra=described(Merging))
async def merge(request: Request, scheduler: WithScheduler) -> Response:
    """Takes on the lessons of another site's model, from the files of its folder."""
    job, upload, form = await scheduler.received(scheduler.changes, request, Merging)

    def take_on(learner: Learner) -> None:
        folders = [path.parent for path in upload.files if path.name == MANIFEST]
        if not folders:
            raise EverlearnError(f"the upload is no everlearn model: it has no {MANIFEST}.")
        if folders[1:]:
            names = listed([*map(str, folders)])
            raise EverlearnError(f"the upload holds several models: {names}. Choose one.")
        # With this model's encoder, never with one that the upload names.
        other = Learner.load(folders[0], encoder=learner.info()["encoder"], device="cpu")
        learner.merge(other, repeat=form.repeat, accept=form.accept)

    return await _edit(scheduler, form, take_on, job)


async def _edit(
    scheduler: Scheduler, fields: forms.Change, change: Change, job: Job | None = None
) -> Response:
    def edit(learner: Learner) -> None:
        scheduler.served.taught()
        change(learner)

    job = job or scheduler.changes.admit()
    if fields.check:
        return _started(scheduler, job, fields, edit)
    return await scheduler.answer(
        job, lambda: change_in_words(*scheduler.served.change(edit, fields.state))
    )


def _started(
    scheduler: Scheduler, job: Job, fields: forms.Change, change: Change, **if_new: Any
) -> Response:
    served = scheduler.served
    make = partial(served.draft, job.status.id) if fields.check else served.change
    started = scheduler.start(
        job,
        lambda: change_in_words(*make(change, fields.state, **if_new)),
        "checked" if fields.check else "done",
    )
    return JSONResponse(started.model_dump(mode="json"), 202)
