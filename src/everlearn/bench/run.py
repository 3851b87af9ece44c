"""One run: one variant taught one seed's lessons, and tested after each."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, replace
from statistics import fmean
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from sklearn.decomposition import PCA
from torch import Tensor

from everlearn.bench.collection import Collection
from everlearn.bench.meter import PeakMemory
from everlearn.bench.metrics import MATRIX_METRICS, Figure, pooled_metrics
from everlearn.bench.plan import Variant
from everlearn.bench.scenarios import Stage
from everlearn.bench.shared_inputs import InputStore
from everlearn.bench.versions import versions
from everlearn.data.sample import Sample
from everlearn.lessons.encoding import CachedSamples, Fetch
from everlearn.methods.keep.memory.files import blob_of
from everlearn.methods.memory import Memory
from everlearn.model.model import Model
from everlearn.model.teaching import Occasion, teach
from everlearn.runtime.progress import Progress, titled
from everlearn.tasks.regressor import Regressor
from everlearn.tasks.terms import TERMS

_NEED_THE_WHOLE_MATRIX = (
    "rho_aft",
    "rho_aft_range",
    "rho_aft_peak",
    "forgetting",
    "incremental_accuracy",
)
FEATURE_COMPONENTS, _FEATURES_KEPT = 16, 200

Feature = tuple[float | str, bool, list[float]]
"""A target, whether the method remembers the feature, and its principal components."""
Belief = tuple[float, float, float]
"""A test input's true score, and the mean and deviation that the regressor gives it."""


class RunRecord(BaseModel):
    seed: int
    metrics: dict[str, Figure]
    lessons: list[tuple[str, int, int]]
    """Each one's name, and how many samples it taught and tested."""
    matrix: list[list[Figure]]
    untrained: list[Figure]
    curve: list[Figure]
    """After each lesson, on the test sets so far, pooled."""
    predictions: dict[int, tuple[bool | float | str, ...]]
    """By row, from the final model."""
    features: list[Feature] = []
    """Of some test inputs."""
    snapshots: list[list[Feature]] = []
    """The same after each lesson, on the test sets so far."""
    beliefs: list[list[Belief]] = []
    """After each lesson."""
    losses: list[list[float]] = []
    """By lesson and step."""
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
    model: Model,
    store: InputStore,
    progress: Progress,
) -> RunRecord:
    """Teaches `model`, which must be untaught."""
    record, samples = model.record, data.samples
    inputs = store.for_encoder(model.encoder)
    if not variant.options.get("difficulty"):
        samples = [replace(s, difficulty=None) if s.difficulty else s for s in samples]
    taught = CachedSamples(inputs.fetch, _noisy(samples, variant.scenario.label_noise, record.seed))
    tester, count = _Tester(model, samples, inputs.fetch, progress), len(stages)
    # An untaught class cannot be named, so only scores are tested before their lesson.
    ahead, whole, matrix = not data.classes, variant.scenario.whole_matrix, []
    curve: list[Figure] = []
    losses, snapshots, beliefs = [], [], []
    start_weights = model.encoder.vector().detach()
    seconds_spared = store.share_first_steps(model, taught.subset(stages[0].train).samples)

    with PeakMemory() as memory:
        untrained = tester.test(stages, range(count if ahead else 0))
        for i, stage in enumerate(stages):
            report, started = titled(progress, f"lesson {i + 1}/{count}"), time.perf_counter()
            teach(
                model,
                taught.subset(stage.train),
                Occasion(stage.name, record.seed, report, started),
            )
            first = 0 if whole or i == count - 1 else i
            matrix.append(tester.test(stages, range(first, min(i + 1 + ahead, count))))
            curve.append(None if first else tester.pooled(stages[: i + 1]))
            losses.append(list(model.method.step_losses))
            if variant.scenario.snapshots:
                snapshots.append(tester.features(_test_rows(stages[: i + 1])))
                beliefs.append(tester.beliefs(_test_rows(stages)))

    metrics = pooled_metrics(tester.metrics(tester.predictions))
    metrics |= MATRIX_METRICS[data.task](matrix, untrained)
    if data.classes:  # Rebuffi et al.'s (2017) average incremental accuracy
        metrics["incremental_accuracy"] = fmean(each for each in curve if each is not None)
    if not whole:
        metrics |= {name: None for name in _NEED_THE_WHOLE_MATRIX if name in metrics}
    if variant.scenario.drift:
        metrics["drift"] = tester.drift(start_weights)
    metrics |= {
        "seconds": seconds_spared
        + sum(row.seconds + row.n * inputs.seconds_each for row in model.record.lessons),
        "peak_memory_bytes": memory.bytes,
        "stored_bytes": _bytes_for_learning(model),
        "parameters": sum(each.numel() for each in model.method.parameters()),
        "trained_parameters": sum(p.numel() for p in model.method.parameters() if p.requires_grad),
    }
    return RunRecord(
        seed=record.seed,
        metrics=metrics,
        lessons=[(stage.name, len(stage.train), len(stage.test)) for stage in stages],
        matrix=matrix,
        untrained=untrained,
        curve=curve,
        predictions={row: astuple(p)[1:-1] for row, p in tester.predictions.items()},
        features=tester.features(_test_rows(stages)),
        snapshots=snapshots,
        beliefs=beliefs,
        losses=losses,
        options=model.record.options,
        remembered=model.record.remembered,
        encoder_fingerprint=model.record.fingerprint,
        device=str(model.encoder.device),
        threads=torch.get_num_threads(),
        versions=versions(),
    )


def _test_rows(stages: Iterable[Stage]) -> list[int]:
    return sorted({row for stage in stages for row in stage.test})


def _bytes_for_learning(model: Model) -> int:
    """Without what every model keeps only to qualify its answers."""
    state = model.method.state().items()
    doubt = "summary.", "novelty.", "predictor.angular.", "predictor.mahalanobis.", "predictor.per_"
    ledger = sum(len(blob_of(entry).content) for entry in model.ledger.entries)
    return ledger + sum(tensor.nbytes for name, tensor in state if not name.startswith(doubt))


def _noisy(samples: Sequence[Sample], noise: float, seed: int) -> Sequence[Sample]:
    if not noise:
        return samples
    scores = np.random.default_rng(seed).normal(np.array([s.target for s in samples]), noise)
    return [replace(s, target=score) for s, score in zip(samples, scores.tolist(), strict=True)]


class _Tester:
    """Hands the model test inputs, and keeps their targets and domains to itself."""

    def __init__(
        self, model: Model, samples: Sequence[Sample], fetch: Fetch, progress: Progress
    ) -> None:
        self._model, self._samples, self._fetch, self._progress = model, samples, fetch, progress
        self.predictions: dict[int, Any] = {}
        """By row, from the last test."""

    def test(self, stages: Sequence[Stage], wanted: range) -> list[Figure]:
        """A row that several test sets share is predicted once."""
        rows, task = _test_rows(stages[t] for t in wanted), self._model.task
        answers = (answer for batch in self._inputs(rows) for answer in self._model.answers(batch))
        pairs = zip(rows, answers, strict=True)
        self.predictions = {row: task.prediction(self._samples[row], *each) for row, each in pairs}
        metric = TERMS[self._model.record.task].metric
        return [
            self.metrics(stage.test)[metric] if t in wanted and stage.test else None
            for t, stage in enumerate(stages)
        ]

    def pooled(self, stages: Sequence[Stage]) -> Figure:
        """Of stages that the last test covered."""
        rows = _test_rows(stages)
        return self.metrics(rows)[TERMS[self._model.record.task].metric] if rows else None

    def metrics(self, rows: Iterable[int]) -> dict[str, Any]:
        samples, predictions = [self._samples[r] for r in rows], [self.predictions[r] for r in rows]
        return self._model.task.metrics(samples, predictions)

    @torch.no_grad()
    def drift(self, start_weights: Tensor) -> float:
        encoder = self._model.encoder
        squares = (
            (encoder(inputs) - encoder.forward_with(start_weights, inputs)).square().mean(1)
            for inputs in self._inputs(list(self.predictions))
        )
        return float(torch.cat(list(squares)).mean())

    @torch.no_grad()
    def beliefs(self, rows: Sequence[int]) -> list[Belief]:
        """For the inputs with a low, the middle and a high score, where the head is MAGR's."""
        method = self._model.method
        if not isinstance(head := getattr(method, "head", None), Regressor):
            return []
        ranked = sorted(rows, key=lambda row: self._samples[row].target or 0)
        chosen = [ranked[len(ranked) * sixths // 6] for sixths in (1, 3, 5)]
        features = torch.cat([method.extract_features(each) for each in self._inputs(chosen)])
        samples: list[Any] = [self._samples[row] for row in chosen]
        found = zip(
            samples, head(features).tolist(), head.deviation(features).tolist(), strict=True
        )
        return [(s.target, m * (s.difficulty or 1), d * (s.difficulty or 1)) for s, m, d in found]

    @torch.no_grad()
    def features(self, rows: Sequence[int]) -> list[Feature]:
        if not rows:
            return []
        method, rows = self._model.method, rows[:: -(-len(rows) // _FEATURES_KEPT)]
        features = [method.extract_features(inputs) for inputs in self._inputs(rows)]
        targets: list[Any] = [self._samples[row].target for row in rows]
        memory = getattr(method, "memory", None)
        if isinstance(memory, Memory) and self._model.record.stores == "features":
            features.append(memory.items)
            targets += memory.targets.tolist()
        values = torch.cat(features).cpu().numpy()
        with np.errstate(all="ignore"):  # shares of no variance at all, which go unused
            found = PCA(min(FEATURE_COMPONENTS, *values.shape), svd_solver="full").fit_transform(
                values
            )
        components = np.pad(found, ((0, 0), (0, FEATURE_COMPONENTS - found.shape[1])))
        return [(targets[i], i >= len(rows), row) for i, row in enumerate(components.tolist())]

    def _inputs(self, rows: Sequence[int]) -> Iterator[Tensor]:
        encoder = self._model.encoder
        for start in range(0, len(rows), encoder.batch_size):
            self._progress("Testing", start, len(rows))
            chunk = torch.tensor(rows[start : start + encoder.batch_size])
            yield encoder.resume(self._fetch(chunk))
