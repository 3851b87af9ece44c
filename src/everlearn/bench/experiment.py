"""Running every variant with every seed, and picking up where an earlier call stopped."""

import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import as_completed
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from everlearn.bench.collection import Collection, decode_all, digest_of
from everlearn.bench.plan import Variant
from everlearn.bench.results import RunFolder
from everlearn.bench.run import RunRecord, run
from everlearn.bench.scenarios import Stage, make_stages
from everlearn.bench.shared_inputs import InputStore
from everlearn.bench.versions import code_digest, versions
from everlearn.data.sample import portable
from everlearn.errors import EverlearnError, UnusableDataError, counted, reason
from everlearn.methods.registry import find_method
from everlearn.model.model import Model
from everlearn.runtime.progress import Progress, silent, titled
from everlearn.runtime.workers import Workers
from everlearn.store.records import ModelRecord

logger = logging.getLogger(__name__)

Job = tuple[Variant, int]
RunOutcome = RunRecord | str
"""Text says why the run failed."""
_input_stores: dict[str, InputStore] = {}
"""A worker's own, by the digest of its data, kept from one run to the next."""
_ONE_RUN_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Experiment:
    data: Collection
    scenario: str
    encoder: str
    variants: Sequence[Variant]
    seeds: int

    def check(self, progress: Progress) -> dict[str, Any]:
        stages = self._checked_stages()
        decode_all(self.data, progress)
        lessons = [{"name": s.name, "train": len(s.train), "test": len(s.test)} for s in stages]
        names = [variant.name for variant in self.variants]
        return self._heading() | {"variants": names, "lessons": lessons}

    def run(
        self,
        out: Path,
        cache: Path | None,
        device: str,
        workers: Workers | None,
        progress: Progress,
    ) -> dict[str, Any]:
        self._checked_stages()
        encoder_key, folder, errors = self._encoder_fingerprint(), RunFolder(out), {}
        # Seeds go outside, so that a benchmark that is cut short has compared everything once.
        jobs = [(variant, seed) for seed in range(self.seeds) for variant in self.variants]
        keys = [self._key(*job, encoder_key) for job in jobs]
        waiting = {key: job for key, job in zip(keys, jobs, strict=True) if not folder.has(key)}
        if workers:
            outcomes = self._run_on(workers, waiting, cache, device, progress)
        else:
            outcomes = self._run_here(waiting, cache, device, progress)
        for key, outcome in outcomes:
            if isinstance(outcome, str):
                errors[key] = outcome
            else:
                folder.store(key, outcome)
        done: dict[str, list[str]] = {variant.name: [] for variant in self.variants}
        failures = []
        for key, (variant, seed) in zip(keys, jobs, strict=True):
            if key in errors:
                failures.append({"method": variant.name, "seed": seed, "error": errors[key]})
            else:
                done[variant.name].append(key)
        if len(failures) == len(jobs):
            first = failures[0]
            raise EverlearnError(f"every run failed. {first['method']}: {first['error']}.")
        for failure in failures:
            logger.warning("%(method)s failed with seed %(seed)s: %(error)s", failure)
        return folder.summarise(self.data, self.variants, done, self._heading(), failures)

    def attempt(self, job: Job, device: str, inputs: InputStore, progress: Progress) -> RunOutcome:
        stages, record = self._stages(*job), self._record(*job)
        try:
            return run(self.data, stages, job[0], record, device, inputs, progress)
        except UnusableDataError:
            raise
        except Exception as error:  # whatever one method does, the others must go on
            return reason(error)

    def _run_here(
        self, jobs: Mapping[str, Job], cache: Path | None, device: str, progress: Progress
    ) -> Iterator[tuple[str, RunOutcome]]:
        with closing(InputStore(self.data, cache, progress)) as inputs:
            for number, (key, job) in enumerate(jobs.items(), 1):
                report = titled(progress, f"run {number}/{len(jobs)}, {job[0].name}")
                yield key, self.attempt(job, device, inputs, report)

    def _run_on(
        self,
        workers: Workers,
        jobs: Mapping[str, Job],
        cache: Path | None,
        device: str,
        progress: Progress,
    ) -> Iterator[tuple[str, RunOutcome]]:
        data = replace(self.data, samples=[portable(sample) for sample in self.data.samples])
        work = partial(_attempt_on_worker, replace(self, data=data), cache, device)
        keys = {workers.executor.submit(work, job): key for key, job in jobs.items()}
        progress("Running", 0, len(keys))
        for number, future in enumerate(as_completed(keys), 1):
            error = future.exception()
            if isinstance(error, UnusableDataError):
                raise error
            # Dask gives up on a task that has taken several workers down with it.
            yield keys[future], reason(error) if error else future.result()
            progress("Running", number, len(keys))

    def _heading(self) -> dict[str, Any]:
        task, seeds = self.data.task, self.seeds
        return {"task": task, "scenario": self.scenario, "encoder": self.encoder, "seeds": seeds}

    def _stages(self, variant: Variant, seed: int) -> list[Stage]:
        return make_stages(self.data, self.scenario, variant.scenario, seed)

    def _checked_stages(self) -> list[Stage]:
        """The first run's lessons, once every variant is known to have some."""
        for variant in {variant.scenario: variant for variant in self.variants}.values():
            if not self.data.test and not variant.scenario.folds:
                raise EverlearnError(
                    "there is no test data. Pass --test, or hold out training data with "
                    "--set folds=5."
                )
            self._stages(variant, 0)
        stages = self._stages(self.variants[0], 0)
        tested = {row for stage in stages for row in stage.test}
        left_out = [row for row in self.data.test if row not in tested]
        if left_out and self.scenario != "cross-domain" and not self.variants[0].scenario.folds:
            logger.warning(
                "left out %s with a class or domain that no lesson has; the first is %s",
                counted(len(left_out), "test sample"),
                self.data.samples[left_out[0]].place,
            )
        return stages

    def _record(self, variant: Variant, seed: int) -> ModelRecord:
        # A variant lists every option, with None for those that the data is to settle.
        settled = {k: v for k, v in self.data.reading.items() if variant.options.get(k) is None}
        return ModelRecord(
            task=self.data.task,
            method=variant.method,
            encoder=self.encoder,
            seed=seed,
            options=variant.options | settled,
            kind=self.data.kind,
            input_width=self.data.input_width,
            input_shape=self.data.input_shape,
            columns=(),
        )

    def _encoder_fingerprint(self) -> str | None:
        """Also stops the benchmark at once if the encoder cannot be loaded."""
        plain = Variant("", "finetune", {}, self.variants[0].scenario)
        return Model(self._record(plain, 0), "cpu").encoder.fingerprint

    def _key(self, variant: Variant, seed: int, encoder_key: str | None) -> str:
        """All that decides a run's outcome, and not its name: equal variants share their runs."""
        difficulties = variant.options.get("difficulty") and [
            sample.difficulty for sample in self.data.samples
        ]
        setting = [self.scenario, variant.scenario.model_dump(), sorted(variant.options.items())]
        code = versions()["everlearn"], code_digest(find_method(variant.method).load())
        outcome = [setting, self.data.digest, difficulties, encoder_key, code]
        return f"{variant.method}-seed{seed}-{digest_of(outcome)}"


def _attempt_on_worker(
    experiment: Experiment, cache: Path | None, device: str, job: Job
) -> RunOutcome:
    with _ONE_RUN_AT_A_TIME:
        digest = experiment.data.inputs_digest
        if digest not in _input_stores:
            while _input_stores:
                _input_stores.popitem()[1].close()
            _input_stores[digest] = InputStore(experiment.data, cache, silent)
        return experiment.attempt(job, device, _input_stores[digest], silent)
