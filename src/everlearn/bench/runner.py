"""Doing an experiment's runs, here or on workers, and picking up where an earlier call stopped."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from everlearn.bench.collection import Collection
from everlearn.bench.experiment import Experiment, Failure, Job, RunOutcome
from everlearn.bench.results import RunFolder
from everlearn.bench.shared_inputs import InputStore
from everlearn.data.sample import portable
from everlearn.errors import UnusableDataError, counted
from everlearn.findings import note
from everlearn.methods import plugins
from everlearn.methods.registry import METHODS
from everlearn.runtime.progress import Progress, silent, titled
from everlearn.runtime.workers import Workers

_input_stores: dict[str, InputStore] = {}
"""A worker's own, by the digest of its data, kept from one run to the next."""
_ONE_RUN_AT_A_TIME = threading.Lock()


class Finished(NamedTuple):
    runs: dict[str, list[str]]
    """The keys of each variant's runs that came to an end."""
    failures: list[dict[str, Any]]
    reused: list[dict[str, Any]]
    """Those that an earlier call had done."""


@dataclass(frozen=True)
class Runner:
    """For experiments on one data set, which then share its prepared inputs."""

    inputs: InputStore
    cache: Path | None
    device: str
    workers: Workers | None
    progress: Progress

    def finish(self, experiment: Experiment, folder: RunFolder, word: str = "run") -> Finished:
        jobs, failed = experiment.jobs(), {}
        waiting = {
            key: job for key, job in jobs.values() if not folder.has(key, experiment.keeps_models)
        }
        reused = [
            {"method": name, "seed": seed}
            for (name, seed), (key, _) in jobs.items()
            if key not in waiting
        ]
        _warn_of_reused_plugins([job for key, job in jobs.values() if key not in waiting], word)
        shown = set[str]()
        for key, outcome in self._outcomes(experiment, waiting, word):
            if isinstance(outcome, Failure):
                failed[key] = {"error": outcome.reason} | folder.store_failure(key, outcome)
                _warn_of(outcome, waiting[key], word, shown)
            else:
                folder.store(key, outcome)
        finished = Finished({variant.name: [] for variant in experiment.variants}, [], reused)
        for (name, seed), (key, _) in jobs.items():
            if key in failed:
                finished.failures.append({"method": name, "seed": seed} | failed[key])
            else:
                finished.runs[name].append(key)
        return finished

    def _outcomes(
        self, experiment: Experiment, jobs: Mapping[str, Job], word: str
    ) -> Iterator[tuple[str, RunOutcome]]:
        if self.workers:
            yield from self._on_workers(self.workers, experiment, jobs)
            return
        for number, (key, job) in enumerate(jobs.items(), 1):
            report = titled(self.progress, f"{word} {number}/{len(jobs)}, {job[0].name}")
            yield key, experiment.attempt(job, self.device, self.inputs, report)

    def _on_workers(
        self, workers: Workers, experiment: Experiment, jobs: Mapping[str, Job]
    ) -> Iterator[tuple[str, RunOutcome]]:
        data = replace(experiment.data, samples=[*map(portable, experiment.data.samples)])
        methods = plugins.packed(variant.method for variant in experiment.variants)
        work = partial(_attempt, replace(experiment, data=data), methods, self.cache, self.device)
        keys = {workers.executor.submit(work, job): key for key, job in jobs.items()}
        self.progress("Running", 0, len(keys))
        for number, future in enumerate(as_completed(keys), 1):
            error = future.exception()
            if isinstance(error, UnusableDataError):
                raise error
            # Dask gives up on a task that has taken several workers down with it.
            yield keys[future], Failure.of(error) if error else future.result()
            self.progress("Running", number, len(keys))


def _warn_of(failure: Failure, job: Job, word: str, shown: set[str]) -> None:
    """At once, as the other runs may take hours. No traceback is shown twice."""
    variant, seed = job
    what = f"{variant.name} failed with seed"
    what = what if word == "run" else f"the {word} {variant.name} failed on fold"
    details = "" if failure.traceback in shown else f"\n{failure.traceback}".rstrip()
    shown.add(failure.traceback)
    note("benchmark", f"{what} {seed}: {failure.reason}{details}")


def _warn_of_reused_plugins(reused: Sequence[Job], word: str) -> None:
    for method, count in Counter(variant.method for variant, _ in reused).items():
        if not isinstance(METHODS[method].location, str):
            note(
                "benchmark",
                f"reused {counted(count, f'finished {word}')} of {method}, whose code is "
                f"unchanged. If a file that it reads has changed, delete runs/{method}-seed* in "
                "the run folder",
            )


def _attempt(
    experiment: Experiment, methods: bytes, cache: Path | None, device: str, job: Job
) -> RunOutcome:
    with _ONE_RUN_AT_A_TIME:
        plugins.unpack(methods)
        return experiment.attempt(job, device, _inputs_on_worker(experiment.data, cache), silent)


def _inputs_on_worker(data: Collection, cache: Path | None) -> InputStore:
    if data.inputs_digest not in _input_stores:
        while _input_stores:
            _input_stores.popitem()[1].close()
        _input_stores[data.inputs_digest] = InputStore(data, cache, silent)
    return _input_stores[data.inputs_digest]
