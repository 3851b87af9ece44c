"""The requests that change nothing."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response

from everlearn.errors import EverlearnError
from everlearn.learner import Learner
from everlearn.methods import plugins
from everlearn.report import verdicts, wording
from everlearn.serve import uploads
from everlearn.serve.contents import inputs_in
from everlearn.serve.forms import Inputs, described
from everlearn.serve.jobs import Job, Queue, Status
from everlearn.serve.model_cache import state_of
from everlearn.serve.scheduler import Scheduler, WithScheduler
from everlearn.store.manifest import read_manifest

router = APIRouter(prefix="/api")


@router.get("/model")
def model(scheduler: WithScheduler) -> dict[str, Any]:
    """What `everlearn info --json` gives."""
    if (learner := scheduler.served.current()) is None:
        raise HTTPException(404, "the model has had no lesson yet. Teach it first.")
    return learner.info()


@router.get("/summary")
def summary(scheduler: WithScheduler) -> dict[str, Any]:
    """The model in words, as the page shows it, and the limits on an upload."""
    folder, learner = scheduler.served.folder, scheduler.served.current()
    return {
        "name": folder.resolve().name,
        "limits": {"files": uploads.FILES.most, "bytes": uploads.BYTES.most},
        "can_undo": bool(learner and read_manifest(folder).can_undo),
        **in_words(learner),
    }


@router.post("/predict", openapi_extra=described(Inputs))
async def predict(request: Request, scheduler: WithScheduler) -> Response:
    """An answer for each input, with the fields of `everlearn predict`.

    Any warnings are a JSON list in the header Everlearn-Warnings.
    """
    job, work = await _asked(scheduler, scheduler.predictions, request, Learner.predict_rows)
    return await scheduler.answer(scheduler.predictions, work, job)


@router.post("/explain", openapi_extra=described(Inputs))
async def explain(request: Request, scheduler: WithScheduler) -> Response:
    """What `everlearn explain --json` gives."""
    job, work = await _asked(scheduler, scheduler.chores, request, Learner.explain)
    return await scheduler.answer(scheduler.chores, work, job)


@router.post("/reviews", status_code=202, openapi_extra=described(Inputs))
async def review(request: Request, scheduler: WithScheduler) -> Status:
    """Starts a job whose result is the predictions, with those most worth labelling first."""
    job, work = await _asked(
        scheduler, scheduler.chores, request, partial(Learner.predict_rows, review=True)
    )
    scheduler.chores.start(job, work)
    return scheduler.keep(job)


@router.get("/report", response_class=Response)
async def report(scheduler: WithScheduler) -> Response:
    """The page that `everlearn report` writes."""
    return await _download(
        scheduler, "report.html", lambda path: scheduler.served.taught().report(path)
    )


@router.get("/export", response_class=Response)
async def export(scheduler: WithScheduler) -> Response:
    """The model as an ONNX file."""
    served = scheduler.served

    def write(path: Path) -> None:
        # Tracing alters torch for every thread, so it has a process of its own.
        encoder = [f"--encoder={served.encoder}"] if served.encoder else []
        command: list[str | Path] = [
            sys.executable,
            "-P",
            "-m",
            "everlearn",
            "export",
            served.folder.absolute(),
            path,
            *encoder,
            *(f"--plugin={name}" for name in plugins.loaded),
        ]
        served.taught()
        if (outcome := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise EverlearnError(outcome.stderr.strip().rpartition("\n")[2].removeprefix("error: "))

    return await _download(scheduler, "model.onnx", write)


def in_words(learner: Learner | None) -> dict[str, Any]:
    if learner is None:
        return {"model": None, "state": state_of(None)}
    info = learner.info()
    return {
        "state": info["state"],
        "model": info,
        "knows": wording.knowledge_from_lessons(info),
        "verdict": verdicts.verdict(info),
        "storage": wording.storage(info),
        "effects": wording.effects(info),
        "history": wording.history(info),
        "log": wording.log(info),
    }


async def _asked(
    scheduler: Scheduler, queue: Queue, request: Request, ask: Callable[..., Any]
) -> tuple[Job, Callable[[], Any]]:
    job, upload, form = await scheduler.received(queue, request, Inputs)

    def work() -> Any:
        inputs = inputs_in(upload, form.table, form.path_column)
        return ask(scheduler.served.taught(), inputs, **form.model_dump(exclude={"table"}))

    return job, work


async def _download(scheduler: Scheduler, name: str, write: Callable[[Path], None]) -> Response:
    def work() -> bytes:
        with TemporaryDirectory() as folder:
            write(path := Path(folder, name))
            return path.read_bytes()

    content = (await scheduler.result(scheduler.chores, work)).result
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=headers, media_type="application/octet-stream")
