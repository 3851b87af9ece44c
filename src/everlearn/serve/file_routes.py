"""The requests that ask something about files, and change nothing."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, Request, Response

from everlearn.counting import repetitions
from everlearn.data.sample import Source
from everlearn.serve.contents import Sorter
from everlearn.serve.forms import Columns, Inputs, Predicting, Sorting, described
from everlearn.serve.inputs import answers, inputs_in
from everlearn.serve.jobs import Status, report_progress
from everlearn.serve.previews import previews_of
from everlearn.serve.scheduler import Scheduler, WithScheduler
from everlearn.serve.uploads import Upload

router = APIRouter(prefix="/api")


@router.post("/predict", openapi_extra=described(Predicting))
async def predict(request: Request, scheduler: WithScheduler) -> Response:
    """A row for each input, with the fields of `Learner.predict_rows`, or with its `error`.

    Any warnings are a JSON list in the header Everlearn-Warnings.
    """
    job, upload, form = await scheduler.received(scheduler.predictions, request, Predicting)

    def work() -> list[dict[str, Any]]:
        learner, source = scheduler.served.taught(), _source(scheduler, upload, form)
        return [row for _, row in answers(learner, source, repetitions=form.repetitions)]

    return await scheduler.answer(job, work)


@router.post("/predictions", status_code=202, openapi_extra=described(Predicting))
async def predictions(request: Request, scheduler: WithScheduler) -> Status:
    """Starts a job whose result is the same rows, each with any `table_row` that it answers."""
    job, upload, form = await scheduler.received(scheduler.predictions, request, Predicting)
    return scheduler.start(job, _answering(scheduler, upload, form, review=False))


@router.post("/reviews", status_code=202, openapi_extra=described(Predicting))
async def review(request: Request, scheduler: WithScheduler) -> Status:
    """Likewise, with the inputs that are most worth labelling first."""
    job, upload, form = await scheduler.received(scheduler.chores, request, Predicting)
    return scheduler.start(job, _answering(scheduler, upload, form, review=True))


@router.post("/explain", openapi_extra=described(Inputs))
async def explain(request: Request, scheduler: WithScheduler) -> Response:
    """What `Learner.explain` gives."""
    job, upload, form = await scheduler.received(scheduler.chores, request, Inputs)

    def work() -> list[dict[str, Any]]:
        source = _source(scheduler, upload, form)
        return scheduler.served.taught().explain(source, skip_bad=form.skip_bad)

    return await scheduler.answer(job, work)


@router.post("/repetitions", status_code=202, openapi_extra=described(Inputs))
async def find_repetitions(request: Request, scheduler: WithScheduler) -> Status:
    """Starts a job whose result is the repetitions in whole sets. It needs no model."""
    job, upload, form = await scheduler.received(scheduler.chores, request, Inputs)

    def work() -> list[dict[str, Any]]:
        source, model = _source(scheduler, upload, form), scheduler.served.current()
        found = repetitions(source, model=model, skip_bad=form.skip_bad, progress=report_progress)
        return list(map(asdict, found))

    return scheduler.start(job, work)


@router.post("/contents", openapi_extra=described(Sorting))
async def contents(request: Request, scheduler: WithScheduler) -> Response:
    """Sorts files into `inputs`, `tables` and `left_out`, by their numbers in the order sent."""
    job, upload, form = await scheduler.received(scheduler.predictions, request, Sorting)

    def work() -> dict[str, Any]:
        asked = scheduler.served.request(form, form.with_targets)
        return Sorter(upload, asked, form.csv_as).contents()

    return await scheduler.answer(job, work)


@router.post("/previews", openapi_extra=described(Inputs))
async def previews(request: Request, scheduler: WithScheduler) -> Response:
    """What a page needs to draw each input: a picture, some frames, a skeleton or traces."""
    job, upload, form = await scheduler.received(scheduler.previews, request, Inputs)
    return await scheduler.answer(
        job, lambda: previews_of(_source(scheduler, upload, form), scheduler.served.reading())
    )


def _source(scheduler: Scheduler, upload: Upload, form: Inputs) -> Source:
    columns = Columns(path_column=form.path_column, encoding=form.encoding)
    return inputs_in(upload, form, scheduler.served.request(columns, with_targets=False))


def _answering(
    scheduler: Scheduler, upload: Upload, form: Predicting, review: bool
) -> Callable[[], list[dict[str, Any]]]:
    def work() -> list[dict[str, Any]]:
        learner, source = scheduler.served.taught(), _source(scheduler, upload, form)
        found = answers(learner, source, review=review, repetitions=form.repetitions)
        return [row | {"table_row": entry.row} for entry, row in found]

    return work
