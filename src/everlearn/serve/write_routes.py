"""The requests that teach or edit the model. Each gives the model in words, as it then is."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response

from everlearn.errors import EverlearnError
from everlearn.learner import Learner
from everlearn.methods.validation import refuse_contradictions
from everlearn.report import wording
from everlearn.serve import forms
from everlearn.serve.contents import lesson_in
from everlearn.serve.forms import (
    Correcting,
    Forgetting,
    Lesson,
    Merging,
    Renaming,
    Setting,
    described,
    json_of,
)
from everlearn.serve.jobs import Job, Status
from everlearn.serve.model_cache import Change, state_of
from everlearn.serve.read_routes import in_words
from everlearn.serve.scheduler import Scheduler, WithScheduler
from everlearn.store.manifest import MANIFEST, holds_model, read_manifest

router = APIRouter(prefix="/api")
_OF_A_NEW_MODEL = {"separate", "scale"}


@router.post("/lessons", status_code=202, openapi_extra=described(Lesson))
async def teach(request: Request, scheduler: WithScheduler) -> Status:
    """Starts a lesson, from a table with its files, an .npz file, or files named `class/file`."""
    job, upload, form = await scheduler.received(scheduler.changes, request, Lesson)
    served, options = scheduler.served, form.model_dump(include=_OF_A_NEW_MODEL, exclude_none=True)

    def learn(learner: Learner) -> None:
        if holds_model(served.folder):
            refuse_contradictions(read_manifest(served.folder).current.model, form.task, None, {})
        settings = form.model_dump(exclude={"table", "check", "task", "state", *_OF_A_NEW_MODEL})
        learner.learn(lesson_in(upload, form.table, form.path_column), options=options, **settings)

    def work() -> dict[str, Any]:
        make = partial(served.draft, job.status.id) if form.check else served.change
        return in_words(make(learn, form.state, task=form.task, options=options))

    scheduler.changes.start(job, work, "checked" if form.check else "done")
    return scheduler.keep(job)


@router.get("/jobs/{key}")
async def status(key: str, scheduler: WithScheduler) -> Status:
    """How far a lesson or a review is, with its warnings, and in the end its result or error."""
    return scheduler.job(key).status


@router.delete("/jobs/{key}")
async def cancel(key: str, scheduler: WithScheduler) -> Status:
    """Stops a job, or drops a checked lesson. One that is being saved is past stopping."""
    (job := scheduler.job(key)).cancel()
    if job.status.state == "checked":
        scheduler.served.discard(key)
        job.status.state = "cancelled"
    return job.status


@router.post("/jobs/{key}/commit")
async def commit(key: str, scheduler: WithScheduler) -> Response:
    """Saves a lesson that was checked."""
    job = scheduler.job(key)
    answer = await scheduler.answer(
        scheduler.changes, lambda: in_words(scheduler.served.commit(key))
    )
    job.status.state = "done"
    return answer


@router.post("/undo", openapi_extra=described(forms.Change))
async def undo(request: Request, scheduler: WithScheduler) -> Response:
    """Takes back the last change, unless it was a withdrawal."""
    fields = await json_of(request, forms.Change)
    return await scheduler.answer(
        scheduler.changes, lambda: in_words(scheduler.served.undo(fields.state))
    )


@router.post("/forget", openapi_extra=described(Forgetting))
async def forget(request: Request, scheduler: WithScheduler) -> Response:
    """Withdraws a lesson, subjects, samples or a class, for good."""
    fields = await json_of(request, Forgetting)
    what = fields.model_dump(exclude={"state"})
    return await _edit(scheduler, fields.state, lambda learner: learner.forget(**what))


@router.post("/correct", openapi_extra=described(Correcting))
async def correct(request: Request, scheduler: WithScheduler) -> Response:
    """Changes the scores or labels of samples by their ids."""
    fields = await json_of(request, Correcting)
    return await _edit(
        scheduler,
        fields.state,
        lambda it: it.correct(fields.targets, **fields.model_dump(exclude={"state", "targets"})),
    )


@router.post("/rename", openapi_extra=described(Renaming))
async def rename(request: Request, scheduler: WithScheduler) -> Response:
    """Renames a class, or joins it to another."""
    fields = await json_of(request, Renaming)
    return await _edit(
        scheduler, fields.state, lambda learner: learner.rename(fields.old, fields.new)
    )


@router.post("/set", openapi_extra=described(Setting))
async def set_options(request: Request, scheduler: WithScheduler) -> Response:
    """Changes the scale, the priors, or when the model asks a person."""
    fields = await json_of(request, Setting)
    options = fields.model_dump(exclude={"state"}, exclude_unset=True)
    return await _edit(scheduler, fields.state, lambda learner: learner.set(**options))


@router.post("/merge", openapi_extra=described(Merging))
async def merge(request: Request, scheduler: WithScheduler) -> Response:
    """Takes on the lessons of another site's model, from the files of its folder."""
    job, upload, form = await scheduler.received(scheduler.changes, request, Merging)

    def others(learner: Learner) -> list[Learner]:
        if not (folders := [path.parent for path in upload.files if path.name == MANIFEST]):
            raise EverlearnError(f"the upload is no everlearn model: it has no {MANIFEST}.")
        # With this model's encoder, never with one that the upload names.
        encoder = learner.info()["encoder"]
        return [Learner.load(folder, encoder=encoder, device="cpu") for folder in folders]

    def preview() -> dict[str, Any]:
        scheduler.served.require_state(form.state)
        learner = scheduler.served.taught()
        plan = learner.check_merge(*others(learner), repeat=form.repeat)
        return plan | {"words": wording.merge(plan), "state": state_of(learner)}

    if form.check:
        return await scheduler.answer(scheduler.changes, preview, job)
    return await _edit(
        scheduler,
        form.state,
        lambda it: it.merge(*others(it), repeat=form.repeat, accept=form.accept),
        job,
    )


async def _edit(
    scheduler: Scheduler, state: str | None, change: Change, job: Job | None = None
) -> Response:
    def work() -> dict[str, Any]:
        scheduler.served.taught()
        return in_words(scheduler.served.change(change, state))

    return await scheduler.answer(scheduler.changes, work, job)
