"""Independent pieces of work, spread over threads, or over processes and machines through Dask."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from everlearn.errors import EverlearnError, reason
from everlearn.runtime.extras import require_extra

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_TO_CONNECT = 10


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: int

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """In order, and only a little ahead of the reader, so that memory stays bounded."""
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(self.executor.submit(work, item))
            if len(pending) > 2 * self.count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def assigned(variable: ContextVar[Item], value: Item) -> Iterator[None]:
    """Sets a variable for the length of a block, and for this thread alone."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def cluster(jobs: int, scheduler: str | None) -> Iterator[Workers | None]:
    """`jobs` local processes, or a running Dask cluster. None where this process is to work."""
    if jobs < 1 or (jobs > 1 and scheduler):
        raise EverlearnError("give either a number of jobs from 1 up, or a scheduler.")
    if jobs == 1 and not scheduler:
        yield None
        return
    require_extra("scale", "distributed")
    from distributed import Client, LocalCluster

    with ExitStack() as stack:
        if not scheduler:
            stack.enter_context(_threads_for_workers(max((os.cpu_count() or 1) // jobs, 1)))
        address = scheduler or stack.enter_context(
            LocalCluster(
                n_workers=jobs,
                threads_per_worker=1,
                memory_limit=None,
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.ERROR,
            )
        )
        try:
            client = stack.enter_context(
                Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
            )
        except (OSError, ValueError) as error:
            raise EverlearnError(f"no Dask scheduler at {scheduler}: {reason(error)}.") from error
        yield Workers(client.get_executor(pure=False), max(len(client.nthreads()), 1))


@contextmanager
def _threads_for_workers(threads: int) -> Iterator[None]:
    """Libraries read these as a worker starts, so Dask sets them in this process beforehand."""
    import dask

    key = "distributed.nanny.pre-spawn-environ"
    variables = {f"{library}_NUM_THREADS": threads for library in ("OMP", "MKL", "OPENBLAS")}
    variables = dask.config.get(key) | variables
    original = {name: os.environ[name] for name in variables if name in os.environ}
    try:
        with dask.config.set({key: variables}):
            yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(original)
