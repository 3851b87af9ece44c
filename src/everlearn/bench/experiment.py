"""What a benchmark is to run: every variant with every seed, on one data set and scenario."""

from collections.abc import Sequence
from dataclasses import dataclass
from traceback import format_exception
from typing import Any, NamedTuple

from everlearn.bench.collection import Collection, digest_of
from everlearn.bench.plan import Variant
from everlearn.bench.run import RunRecord, run
from everlearn.bench.scenarios import Stage, make_stages
from everlearn.bench.shared_inputs import InputStore
from everlearn.bench.versions import code_digest, software
from everlearn.errors import EverlearnError, UnusableDataError, counted, reason
from everlearn.findings import note
from everlearn.methods.registry import find_method
from everlearn.model.model import Model
from everlearn.remedies import to
from everlearn.runtime.progress import Progress
from everlearn.store.records import ModelRecord, Snapshot, require_hidden_rows

Job = tuple[Variant, int]


class Success(NamedTuple):
    record: RunRecord
    model: Snapshot | None


class Failure(NamedTuple):
    reason: str
    traceback: str
    """Empty for an error of everlearn's own, whose message says all."""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        is_explained = isinstance(error, EverlearnError)
        return cls(reason(error), "" if is_explained else "".join(format_exception(error)))


RunOutcome = Success | Failure


@dataclass(frozen=True)
class Experiment:
    data: Collection
    scenario: str
    encoder: str
    variants: Sequence[Variant]
    seeds: Sequence[int]
    keeps_models: bool = False

    def check(self) -> dict[str, Any]:
        """Also stops the benchmark at once if a variant has no lessons."""
        stages = self._checked_stages()
        lessons = [{"name": s.name, "train": len(s.train), "test": len(s.test)} for s in stages]
        names = [variant.name for variant in self.variants]
        return self.heading() | {"variants": names, "lessons": lessons}

    def jobs(self) -> dict[tuple[str, int], tuple[str, Job]]:
        """By a variant's name and a seed, the run's key and what to run."""
        methods = {variant.method for variant in self.variants}
        shared = self._encoder_fingerprint(), software()
        entries = {method: find_method(method) for method in methods}
        code = {m: code_digest(e.load(), e.options[self.data.task]) for m, e in entries.items()}
        # Seeds go outside, so that a benchmark that is cut short has compared everything once.
        return {
            (v.name, seed): (self._key(v, seed, (shared, code[v.method])), (v, seed))
            for seed in self.seeds
            for v in self.variants
        }

    def attempt(self, job: Job, device: str, inputs: InputStore, progress: Progress) -> RunOutcome:
        stages, record = self._stages(*job), self._record(*job)
        try:
            model = Model(record, device)
            figures = run(self.data, stages, job[0], model, inputs, progress)
            if not self.keeps_models:
                return Success(figures, None)
            require_hidden_rows(model.record.exposure)
            return Success(figures, model.snapshot())
        except UnusableDataError:
            raise
        except Exception as error:  # whatever one method does, the others must go on
            return Failure.of(error)

    def heading(self) -> dict[str, Any]:
        return {
            "task": self.data.task,
            "scenario": self.scenario,
            "encoder": self.encoder,
            "seeds": len(self.seeds),
            "seed_numbers": list(self.seeds),
        }

    def _stages(self, variant: Variant, seed: int) -> list[Stage]:
        return make_stages(self.data, self.scenario, variant.scenario, seed)

    def _checked_stages(self) -> list[Stage]:
        """The first run's lessons, once every variant is known to have some."""
        for variant in {variant.scenario: variant for variant in self.variants}.values():
            if not self.data.test and not variant.scenario.folds:
                raise EverlearnError(
                    "there is no test data.",
                    to("give some", test=...),
                    to("hold out training data instead", options={"folds": 5}),
                )
            self._stages(variant, self.seeds[0])
        stages = self._stages(self.variants[0], self.seeds[0])
        tested = {row for stage in stages for row in stage.test}
        left_out = [row for row in self.data.test if row not in tested]
        if left_out and self.scenario != "cross-domain" and not self.variants[0].scenario.folds:
            note(
                "benchmark",
                f"left out {counted(len(left_out), 'test sample')} with a class or domain that no "
                f"lesson has; the first is {self.data.samples[left_out[0]].place}",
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

    def _key(self, variant: Variant, seed: int, makers: object) -> str:
        """All that decides a run's outcome, and not its name: equal variants share their runs."""
        difficulties = variant.options.get("difficulty") and [
            sample.difficulty for sample in self.data.samples
        ]
        setting = [self.scenario, variant.scenario.model_dump(), sorted(variant.options.items())]
        data = self.data.digest, difficulties, sorted(self.data.reading.items())
        return f"{variant.method}-seed{seed}-{digest_of([setting, data, makers])}"
