"""One run: one variant taught one seed's lessons, and tested after each."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, replace
from statistics import fmean
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor
from torch.nn import functional

from everlearn.bench.collection import Collection
from everlearn.bench.meter import PeakMemory
from everlearn.bench.metrics import Figure, label_metrics, score_metrics
from everlearn.bench.plan import Variant
from everlearn.bench.prepared import Prepared, Preparer
from everlearn.bench.scenarios import Stage
from everlearn.bench.versions import versions
from everlearn.data.sample import Sample
from everlearn.examples import Examples
from everlearn.methods.memory import Memory
from everlearn.model import Model
from everlearn.progress import Progress, titled
from everlearn.store.records import ModelRecord
from everlearn.tasks.score import spearman

_NEED_THE_WHOLE_MATRIX = ("rho_aft", "rho_aft_range", "rho_aft_peak", "forgetting")
FEATURE_COMPONENTS, _FEATURES_KEPT = 16, 200

Feature = tuple[float | str, bool, list[float]]
"""A target, whether the method remembers the feature, and its principal components."""


class RunRecord(BaseModel):
    seed: int
    metrics: dict[str, Figure]
    lessons: list[tuple[str, int, int]]
    """Each one's name, and how many samples it taught and tested."""
    matrix: list[list[Figure]]
    untrained: list[Figure]
    predictions: dict[int, tuple[bool | float | str, ...]]
    """By row, from the final model."""
    features: list[Feature] = []
    """Of some test inputs, with the first seed alone."""
    options: dict[str, Any]
    remembered: dict[str, int]
    encoder_fingerprint: str | None
    device: str
    threads: int
    versions: dict[str, str]


def run(
    data: Collection,
    stages: Sequence[Stage],
    variant: Variant,
    record: ModelRecord,
    device: torch.device,
    preparer: Preparer,
    progress: Progress,
) -> RunRecord:
    # `joint` starts afresh at every lesson, so only its last counts: fine-tuning on everything.
    is_joint = variant.method == "joint"
    model = Model(record.model_copy(update={"method": "finetune"}) if is_joint else record, device)
    prepared = preparer.for_encoder(model.encoder)
    samples = data.samples
    if not variant.options.get("difficulty"):
        samples = [replace(s, difficulty=None) if s.difficulty else s for s in samples]
    examples = _examples(samples, prepared, variant.scenario.label_noise, record.seed)
    tester = _Tester(model, samples, prepared, progress)
    count, everything = len(stages), [row for stage in stages for row in stage.train]
    lessons = {count - 1: everything} if is_joint else dict(enumerate(s.train for s in stages))
    matrix: list[list[Figure]] = [[None] * count for _ in stages]
    is_score, whole = data.task == "score", variant.scenario.whole_matrix
    start_weights = model.encoder.vector().detach()

    with PeakMemory() as memory:
        untrained = tester.test(stages, range(count) if is_score and not is_joint else ())
        for i, rows in lessons.items():
            report, started = titled(progress, f"lesson {i + 1}/{count}"), time.perf_counter()
            model.teach(examples.subset(rows), stages[i].name, record.seed, report, started)
            first = 0 if whole or i == count - 1 else i
            matrix[i] = tester.test(stages, range(first, min(i + 1 + is_score, count)))

    metrics = tester.final_metrics()
    metrics |= score_metrics(matrix, untrained) if is_score else label_metrics(matrix)
    if is_joint or not whole:
        metrics |= {name: None for name in _NEED_THE_WHOLE_MATRIX if name in metrics}
    if variant.scenario.drift:
        metrics["drift"] = tester.drift(start_weights)
    teaching = sum(lesson.seconds for lesson in model.record.lessons)
    inputs_kept = len(everything) * prepared.fetch(torch.tensor([0])).nbytes if is_joint else 0
    metrics |= {
        "seconds": teaching + len(everything) * prepared.seconds_each,
        "peak_memory_bytes": memory.bytes,
        "stored_bytes": _bytes_for_learning(model) + inputs_kept,
    }
    return RunRecord(
        seed=record.seed,
        metrics=metrics,
        lessons=[(stage.name, len(stage.train), len(stage.test)) for stage in stages],
        matrix=matrix,
        untrained=untrained,
        predictions={row: astuple(p)[1:] for row, p in tester.predictions().items()},
        features=tester.features() if record.seed == 0 else [],
        options=model.record.options,
        remembered=model.record.remembered,
        encoder_fingerprint=model.record.fingerprint,
        device=str(device),
        threads=torch.get_num_threads(),
        versions=versions(),
    )


def _bytes_for_learning(model: Model) -> int:
    """Without what every model keeps only to qualify its answers."""
    state = model.method.state().items()
    return sum(t.nbytes for name, t in state if not name.startswith(("summary.", "novelty.")))


def _examples(samples: Sequence[Sample], prepared: Prepared, noise: float, seed: int) -> Examples:
    targets: list[Any] = [sample.target for sample in samples]
    if noise:
        targets = np.random.default_rng(seed).normal(targets, noise).tolist()
    return Examples(prepared.fetch, targets, [sample.difficulty or 1.0 for sample in samples])


class _Tester:
    """Hands the model test inputs, and keeps their targets and domains to itself."""

    def __init__(
        self, model: Model, samples: Sequence[Sample], prepared: Prepared, progress: Progress
    ) -> None:
        self._model, self._samples, self._fetch = model, samples, prepared.fetch
        self._progress = progress
        self._outputs: dict[int, tuple[Tensor, bool]] = {}

    @torch.no_grad()
    def test(self, stages: Sequence[Stage], wanted: range | tuple[()]) -> list[Figure]:
        """A row that several test sets share is predicted once."""
        rows = sorted({row for t in wanted for row in stages[t].test})
        outputs = (out for inputs in self._inputs(rows) for out in self._model.answers(inputs))
        self._outputs = dict(zip(rows, outputs, strict=True))
        return [self._figure(stage.test) if t in wanted else None for t, stage in enumerate(stages)]

    def predictions(self) -> dict[int, Any]:
        task = self._model.task
        return {
            row: task.prediction(self._samples[row], *out) for row, out in self._outputs.items()
        }

    def final_metrics(self) -> dict[str, Figure]:
        predictions = self.predictions()
        samples = [self._samples[row] for row in predictions]
        pooled = self._model.task.metrics(samples, list(predictions.values()))
        if self._model.record.task == "label":
            return {
                "accuracy": None,
                "pooled_accuracy": pooled["accuracy"],
                "calibration_error": pooled["calibration_error"],
            }
        errors = {name: pooled[name] for name in ("mae", "rmse", "relative_l2", "coverage")}
        return {"rho_avg": pooled["spearman"], "mse": pooled["rmse"] ** 2, **errors}

    @torch.no_grad()
    def drift(self, start_weights: Tensor) -> float:
        encoder = self._model.encoder
        squares = (
            (encoder(inputs) - encoder.as_of(start_weights, inputs)).square().mean(1)
            for inputs in self._inputs(list(self._outputs))
        )
        return float(torch.cat(list(squares)).mean())

    @torch.no_grad()
    def features(self) -> list[Feature]:
        method, rows = self._model.method, list(self._outputs)
        rows = rows[:: -(-len(rows) // _FEATURES_KEPT)]
        features = [method.describe(inputs) for inputs in self._inputs(rows)]
        targets: list[Any] = [self._samples[row].target for row in rows]
        memory = getattr(method, "memory", None)
        if isinstance(memory, Memory) and self._model.record.stores == "features":
            features.append(memory.items)
            targets += memory.targets.tolist()
        values = torch.cat(features).cpu()
        scores, lengths, _ = torch.linalg.svd(values - values.mean(0), full_matrices=False)
        components = functional.pad(scores * lengths, (0, FEATURE_COMPONENTS - len(lengths)))
        return [(targets[i], i >= len(rows), row) for i, row in enumerate(components.tolist())]

    def _figure(self, rows: Iterable[int]) -> Figure:
        pairs = [(self._samples[row], self._outputs[row]) for row in rows]
        if not pairs:
            return None
        task = self._model.task
        if self._model.record.task == "label":
            return fmean(astuple(task.prediction(s, *out))[1] == s.target for s, out in pairs)
        scores = [float(output) * (sample.difficulty or 1.0) for sample, (output, _) in pairs]
        return spearman(scores, np.array([sample.target for sample, _ in pairs]))

    def _inputs(self, rows: Sequence[int]) -> Iterator[Tensor]:
        encoder = self._model.encoder
        for start in range(0, len(rows), encoder.reader.batch_size):
            self._progress("Testing", start, len(rows))
            chunk = torch.tensor(rows[start : start + encoder.reader.batch_size])
            yield encoder.resume(self._fetch(chunk))
