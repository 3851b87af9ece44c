"""Running every variant with every seed, and picking up where an earlier call stopped."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from everlearn.bench.collection import Collection, UnusableDataError, decode_all, digest_of
from everlearn.bench.files import versions
from everlearn.bench.plan import Variant
from everlearn.bench.prepared import Preparer
from everlearn.bench.results import RunFolder
from everlearn.bench.run import run
from everlearn.bench.scenarios import Stage, make_stages
from everlearn.errors import EverlearnError, counted, reason
from everlearn.model import Model
from everlearn.progress import Progress, titled
from everlearn.store.records import ModelRecord

logger = logging.getLogger(__name__)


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
        self, out: Path, cache: Path | None, device: torch.device, progress: Progress
    ) -> dict[str, Any]:
        self._checked_stages()
        encoder_key = self._encoder_fingerprint()
        folder, failures = RunFolder(out), []
        done: dict[str, list[str]] = {variant.name: [] for variant in self.variants}
        # Seeds go outside, so that a benchmark that is cut short has compared everything once.
        jobs = [(variant, seed) for seed in range(self.seeds) for variant in self.variants]
        with closing(Preparer(self.data, cache, progress)) as preparer:
            for number, (variant, seed) in enumerate(jobs, 1):
                key = self._key(variant, seed, encoder_key)
                report = titled(progress, f"run {number}/{len(jobs)}, {variant.name}")
                try:
                    if not folder.has(key):
                        stages, record = self._stages(variant, seed), self._record(variant, seed)
                        outcome = run(self.data, stages, variant, record, device, preparer, report)
                        folder.store(key, outcome)
                    done[variant.name].append(key)
                except UnusableDataError:
                    raise
                except Exception as error:  # whatever one method does, the others must go on
                    failures.append({"method": variant.name, "seed": seed, "error": reason(error)})
        if len(failures) == len(jobs):
            first = failures[0]
            raise EverlearnError(f"every run failed. {first['method']}: {first['error']}.")
        for failure in failures:
            logger.warning("%(method)s failed with seed %(seed)s: %(error)s", failure)
        return folder.summarise(self.data, self.variants, done, self._heading(), failures)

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
        return ModelRecord(
            task=self.data.task,
            method=variant.method,
            encoder=self.encoder,
            seed=seed,
            options=variant.options,
            kind=self.data.kind,
            input_width=self.data.input_width,
            columns=(),
        )

    def _encoder_fingerprint(self) -> str | None:
        """Also stops the benchmark at once if the encoder cannot be loaded."""
        plain = Variant("", "finetune", {}, self.variants[0].scenario)
        return Model(self._record(plain, 0), torch.device("cpu")).encoder.fingerprint

    def _key(self, variant: Variant, seed: int, encoder_key: str | None) -> str:
        """All that decides a run's outcome, and not its name: equal variants share their runs."""
        difficulties = variant.options.get("difficulty") and [
            sample.difficulty for sample in self.data.samples
        ]
        setting = [self.scenario, variant.scenario.model_dump(), sorted(variant.options.items())]
        outcome = [setting, self.data.digest, difficulties, encoder_key, versions()["everlearn"]]
        return f"{variant.method}-seed{seed}-{digest_of(outcome)}"
