"""The server, put together."""

import logging
import mimetypes
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from everlearn.errors import EverlearnError
from everlearn.serve import file_routes, read_routes, write_routes
from everlearn.serve.guard import Guard
from everlearn.serve.model_cache import ModelCache
from everlearn.serve.scheduler import Scheduler
from everlearn.serve.uploads import delete_leftovers

# Windows's registry may call a script plain text, which a browser then refuses to run.
mimetypes.add_type("text/javascript", ".js")


def create_app(
    served: ModelCache, token: str, names: Collection[str] = (), ticket: str | None = None
) -> FastAPI:
    # FastAPI's own pages of documentation would load scripts from elsewhere.
    app = FastAPI(
        title="everlearn",
        version=version("everlearn"),
        docs_url=None,
        redoc_url=None,
        lifespan=_running,
    )
    app.state.scheduler = Scheduler(served)
    app.include_router(read_routes.router)
    app.include_router(file_routes.router)
    app.include_router(write_routes.router)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    for kind in (EverlearnError, ClientDisconnect):
        app.add_exception_handler(kind, _refused)
    app.add_middleware(Guard, names=[name.lower() for name in names], token=token, ticket=ticket)
    return app


@asynccontextmanager
async def _running(app: FastAPI) -> AsyncIterator[None]:
    logger = logging.getLogger("everlearn")
    before = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [logging.NullHandler()], False  # it may name a file
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # it may quote an upload
    delete_leftovers()
    try:
        yield
    finally:
        await run_in_threadpool(app.state.scheduler.close)
        logger.handlers, logger.propagate = before


async def _refused(_: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": getattr(error, "message", "the request was cut off.")}, 400)
