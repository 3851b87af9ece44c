"""The requests that change nothing."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response

from everlearn.errors import EverlearnError
from everlearn.methods import plugins
from everlearn.serve import uploads
from everlearn.serve.forms import Visits, described, json_of
from everlearn.serve.scheduler import Scheduler, WithScheduler
from everlearn.serve.words import in_words, over_time
from everlearn.store.manifest import read_manifest

router = APIRouter(prefix="/api")


@router.get("/model")
def model(scheduler: WithScheduler) -> dict[str, Any]:
    """What `Learner.info` gives."""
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


@router.post("/progress", openapi_extra=described(Visits))
async def progress(request: Request, scheduler: WithScheduler) -> Response:
    """From answers with their people and dates, the report's sections on who has changed."""
    visits = await json_of(request, Visits)
    return await scheduler.answer(scheduler.chores.admit(), lambda: over_time(visits.answers))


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


async def _download(scheduler: Scheduler, name: str, write: Callable[[Path], None]) -> Response:
    def work() -> bytes:
        with TemporaryDirectory() as folder:
            write(path := Path(folder, name))
            return path.read_bytes()

    content = (await scheduler.result(scheduler.chores.admit(), work)).result
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=headers, media_type="application/octet-stream")
