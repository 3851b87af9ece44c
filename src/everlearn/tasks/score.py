"""Predicting a score: its range, its intervals and its metrics."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from everlearn.data.sample import Sample, Target
from everlearn.lessons.lesson import Lesson
from everlearn.predictions import ScorePrediction
from everlearn.tasks.base import Head, Task
from everlearn.tasks.regressor import Regressor

_DEVIATIONS_FOR_90_PERCENT = NormalDist().inv_cdf(0.95)
_ROWS_FOR_FIRST_ERRORS = 1000


class ScoreTask(Task):
    score_range: tuple[float, float] | None = None
    error_count: int = 0
    error_squares: float = 0.0
    """Summed over samples that the model had not been trained on, per unit of difficulty."""
    origin: float = 0.0
    """Subtracted before training by gradients, where float32 would lose the scores' differences."""
    score_count: ClassVar[int] = 1

    @staticmethod
    def build_head(width: int, options: Any) -> Regressor:
        return Regressor(width, options.standardise)

    def extended(self, targets: Sequence[Target]) -> Self:
        scores = [*map(float, targets), *(self.score_range or ())]
        return self.model_copy(update={"score_range": (min(scores), max(scores))})

    def encode(self, targets: Sequence[Target]) -> tuple[Tensor, Tensor, Tensor]:
        scores = torch.tensor(targets, dtype=torch.float64)
        return scores.float(), torch.zeros(len(scores), dtype=torch.long), scores[:, None]

    def lesson_facts(self, targets: Sequence[Target]) -> dict[str, Any]:
        return {"score_range": [min(targets), max(targets)]}

    @torch.no_grad()
    def before_training(self, lesson: Lesson, head: Head) -> tuple[Self, Lesson]:
        origin = _origin_of(lesson.scores) if lesson.first else self.origin
        if origin:
            scores = lesson.scores - origin
            targets = scores[:, 0].float().to(lesson.targets.device) * lesson.difficulty
            lesson = replace(lesson, targets=targets, scores=scores)
        features, wanted = lesson.features(), lesson.scores[:, 0]
        if lesson.first:
            squares = len(lesson) * _left_out_error(features.cpu(), wanted)
        else:
            squares = float((head(features).cpu() - wanted).square().sum())
        count, squares = self.error_count + len(lesson), self.error_squares + squares
        update = {"origin": origin, "error_count": count, "error_squares": squares}
        return self.model_copy(update=update), lesson

    def with_error(self, mean_square: float) -> Self:
        return self.model_copy(update={"error_count": 1, "error_squares": mean_square})

    @property
    def margin(self) -> float:
        """Half of a 90% interval, per unit of difficulty."""
        return _DEVIATIONS_FOR_90_PERCENT * math.sqrt(self.error_squares / max(self.error_count, 1))

    def prediction(self, sample: Sample, output: Tensor, unfamiliar: bool) -> ScorePrediction:
        difficulty = sample.difficulty or 1.0
        score = difficulty * (self.origin + float(output))
        margin = difficulty * self.margin
        return ScorePrediction(sample.name, score, score - margin, score + margin, unfamiliar)

    def blank(self, name: str) -> ScorePrediction:
        return ScorePrediction(name, None, None, None, None)

    def exported(self, outputs: Tensor, difficulty: Tensor | float) -> dict[str, Tensor]:
        scores = outputs.double() + torch.tensor(self.origin, dtype=torch.float64)
        dtype = torch.float64 if _origin_of(np.array(self.score_range)) else torch.float32
        gaps = {"score": 0, "low": -self.margin, "high": self.margin}
        return {name: (difficulty * (scores + gap)).to(dtype) for name, gap in gaps.items()}

    def metrics(self, samples: Sequence[Sample], predictions: Sequence[Any]) -> dict[str, Any]:
        true = np.array([sample.target for sample in samples])
        scores, low, high = np.array([(p.score, p.low, p.high) for p in predictions]).T
        mean_square, extent = float(np.mean((scores - true) ** 2)), float(np.ptp(true))
        return {
            "n": len(true),
            "spearman": spearman(scores, true),
            "mae": float(np.abs(scores - true).mean()),
            "rmse": math.sqrt(mean_square),
            "relative_l2": 100 * mean_square / extent**2 if extent else None,
            "coverage": float(np.mean((low <= true) & (true <= high))),
        }


def spearman(predicted: ArrayLike, true: ArrayLike) -> float | None:
    """None where either side is constant, which leaves it undefined."""
    from scipy.stats import spearmanr

    if not (np.ptp(predicted) and np.ptp(true)):
        return None
    return float(spearmanr(predicted, true).statistic)


def _origin_of(scores: Any) -> float:
    """Zero, unless the scores lie so far from it that float32 would blur them."""
    low, spread = float(scores.min()), float(scores.max() - scores.min())
    return low if abs(low) > 1e3 * (spread or 10) else 0.0


def _left_out_error(features: Tensor, scores: Tensor) -> float:
    """Before the first lesson there is no model to test, so a ridge regression stands in.

    Its leave-one-out errors come in closed form and cost no training data.
    """
    from sklearn.linear_model import RidgeCV

    rows = torch.randperm(len(scores))[:_ROWS_FOR_FIRST_ERRORS]
    inputs, wanted = features[rows].double().numpy(), scores[rows].double().numpy()
    total_variance = inputs.var(axis=0).sum()
    if len(rows) < 3 or not total_variance > 0:
        return float(wanted.var() or np.square(wanted).mean())
    ridge = RidgeCV(alphas=total_variance * np.logspace(-3, 3, 13)).fit(inputs, wanted)
    return float(-ridge.best_score_)
