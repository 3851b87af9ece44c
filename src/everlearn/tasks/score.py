"""Predicting a score: its range, its intervals and its metrics."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import stdtrit
from torch import Tensor

from everlearn.checks import targets as target_checks
from everlearn.checks.features import Numbers, copies_of_a_score, wild_cells
from everlearn.data.sample import Sample, Target
from everlearn.lessons.lesson import Lesson
from everlearn.predictions import ScorePrediction
from everlearn.runtime.options import scale_ends
from everlearn.tasks.base import Head, Task
from everlearn.tasks.regressor import Regressor
from everlearn.tasks.verdicts import Estimate, judged

# Beyond this, an interval grows with the input's distance from those that were taught.
USUAL_NOVELTY = 0.5
_ROWS_FOR_FIRST_ERRORS = 1000
_FEWEST_TO_COMPARE = 6


class ScoreTask(Task):
    score_range: tuple[float, float] | None = None
    error_count: int = 0
    error_squares: float = 0.0
    """Summed over samples that the model had not been trained on, per unit of difficulty."""
    origin: float = 0.0
    """Subtracted before training by gradients, where float32 would lose the scores' differences."""
    error_dof: float | None = None
    """The degrees of freedom behind the errors. A model without them has intervals of one width."""
    scale: str | None = None

    @staticmethod
    def build_head(width: int, options: Any) -> Regressor:
        return Regressor(width, options.standardise)

    @property
    def score_count(self) -> int:
        return 1

    def validate_target(self, sample: Sample) -> str | None:
        (lowest, highest), score = self._ends, sample.target
        if isinstance(score, float) and not lowest <= score <= highest:
            return f"score {score:g} lies outside the model's scale, {self.scale}"
        return None

    def doubts(self, targets: Sequence[Target], places: Sequence[str]) -> Iterator[str]:
        for row in np.flatnonzero(wild_cells(np.array(targets)[:, None])).tolist():
            yield (
                f"{places[row]}: the score {targets[row]:g} lies far from the other scores. "
                "Correct it, or remove the row"
            )

    def mismatch(
        self, targets: Sequence[Target], count: int, taught: int, place: str
    ) -> Iterator[str]:
        scores = np.array(targets)
        scores = scores[~wild_cells(scores[:, None])[:, 0]]
        new, old = (scores.min(), scores.max()), self.score_range
        if (
            old
            and taught >= _FEWEST_TO_COMPARE
            and target_checks.on_another_scale(old, new, count < _FEWEST_TO_COMPARE)
        ):
            yield (
                f"{place}: the scores run from {new[0]:g} to {new[1]:g}, and the earlier ones "
                f"from {old[0]:g} to {old[1]:g}. If they are on another scale, convert them first"
            )

    def copies_of_the_target(self, table: Numbers, samples: Sequence[Sample]) -> list[int]:
        return copies_of_a_score(table, np.array([sample.target for sample in samples]))

    def likely_label_errors(
        self, samples: Sequence[Sample], unseen: Tensor, before: Self
    ) -> Iterator[str]:
        scores, difficulty = np.array([(s.target, s.difficulty or 1.0) for s in samples]).T
        expected, named = unseen.numpy() * difficulty, wild_cells(scores[:, None])[:, 0]
        deviation = max(math.sqrt(self.error_squares / self.error_count), 0.01 * scores.std())
        if named.any():  # a wild score bends the other folds' models, and sound rows look wrong
            return
        for row in target_checks.misscored((scores - expected) / difficulty, deviation):
            yield (
                f"{samples[row].place}: the score is {scores[row]:g}, but the other samples "
                f"suggest about {expected[row]:.3g}. The score or the input may be a slip"
            )

    def extended(self, targets: Sequence[Target]) -> Self:
        scores = np.array([*targets, *(self.score_range or ())], float).tolist()
        return self.model_copy(update={"score_range": (min(scores), max(scores))})

    def encode(self, targets: Sequence[Target]) -> tuple[Tensor, Tensor, Tensor]:
        scores = torch.tensor(targets, dtype=torch.float64)
        return scores.float(), torch.zeros(len(scores), dtype=torch.long), scores[:, None]

    def lesson_facts(self, targets: Sequence[Target]) -> dict[str, Any]:
        likely = None if self.scale else target_checks.likely_scale(np.array(targets))
        facts: dict[str, Any] = {"score_range": ScoreTask().extended(targets).score_range}
        return facts | ({"likely_scale": likely} if likely else {})

    @torch.no_grad()
    def before_training(self, lesson: Lesson, head: Head) -> tuple[Self, Lesson]:
        origin = _origin_of(lesson.scores) if lesson.first else self.origin
        if origin:
            scores = lesson.scores - origin
            targets = scores[:, 0].float().to(lesson.targets.device) * lesson.difficulty
            lesson = replace(lesson, targets=targets, scores=scores)
        features, wanted = lesson.features(), lesson.scores[:, 0]
        if lesson.first:
            squares = len(lesson) * _left_out_error(features.cpu(), wanted, lesson.buckets)
        else:
            squares = float((head(features).cpu() - wanted).square().sum())
        count, squares = self.error_count + len(lesson), self.error_squares + squares
        update = {"origin": origin, "error_count": count, "error_squares": squares}
        if lesson.first or self.error_dof:
            subjects = len(lesson.buckets.unique())
            update["error_dof"] = max((self.error_dof or -1) + subjects, 1)
        return self.model_copy(update=update), lesson

    def with_errors(self, errors: Sequence[tuple[float, float | None]]) -> Self:
        mean_square, subjects = errors[0]
        # The errors of folds that taught each other are far from independent.
        dof = None if subjects is None else max((round(subjects) - 1) / 2, 1)
        return self.model_copy(
            update={"error_count": 1, "error_squares": mean_square, "error_dof": dof}
        )

    def held_out(self, estimates: Sequence[Estimate | None]) -> dict[str, Any] | None:
        if not (estimate := estimates[0]):
            return None
        # Where the features tell nothing, the share that a model explains by chance is about 1/n.
        noise = 2 * estimate.guess_error / estimate.subjects
        return judged(estimate, {"mae": estimate.error, "guess_mae": estimate.guess_error}, noise)

    @property
    def margin(self) -> float:
        """Half of a 90% interval for a usual input, per unit of difficulty."""
        deviation = math.sqrt(self.error_squares / max(self.error_count, 1))
        if self.error_dof and self.score_range and self.score_range[0] == self.score_range[1]:
            # Scores that were all alike give no unit but their own size.
            deviation = max(abs(self.score_range[0]), 1.0) / self.error_dof
        return float(stdtrit(self.error_dof or 1e12, 0.95)) * deviation

    def prediction(self, sample: Sample, output: Tensor, novelty: float) -> ScorePrediction:
        score, margin = self.origin + float(output), self.margin
        if self.error_dof:
            margin *= math.sqrt(max(novelty / USUAL_NOVELTY, 1))
        lowest, highest = self._ends
        difficulty = sample.difficulty or 1.0
        score = min(max(difficulty * score, lowest), highest)
        low, high = (
            max(score - difficulty * margin, lowest),
            min(score + difficulty * margin, highest),
        )
        return ScorePrediction(sample.name, score, low, high, novelty > 1)

    def doubt(self, output: Tensor, novelty: float) -> float:
        """Intervals widen with it."""
        return novelty

    def answer_for(self, output: Tensor) -> Callable[[Sample, Tensor], float]:
        return lambda sample, other: float(other) * (sample.difficulty or 1.0)

    def blank(self, name: str) -> ScorePrediction:
        return ScorePrediction(name, None, None, None, None)

    def exported(
        self, outputs: Tensor, novelty: Tensor, difficulty: Tensor | float
    ) -> dict[str, Tensor]:
        ends = [torch.tensor(end, dtype=torch.float64) for end in self._ends]
        scores = outputs.double() + torch.tensor(self.origin, dtype=torch.float64)
        scores = (difficulty * scores).clamp(*ends)
        widening = (novelty / USUAL_NOVELTY).clamp(min=1).sqrt() if self.error_dof else 1.0
        margins = difficulty * self.margin * widening
        dtype = torch.float64 if _origin_of(np.array(self.score_range)) else torch.float32
        named = {"score": scores, "low": scores - margins, "high": scores + margins}
        return {name: values.clamp(*ends).to(dtype) for name, values in named.items()}

    @property
    def _ends(self) -> tuple[float, float]:
        return scale_ends(self.scale) if self.scale else (-math.inf, math.inf)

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

    if not (np.ptp(np.asarray(predicted)) and np.ptp(np.asarray(true))):
        return None
    return float(spearmanr(predicted, true).statistic)


def _origin_of(scores: Any) -> float:
    """Zero, unless the scores lie so far from it that float32 would blur them."""
    low, spread = float(scores.min()), float(scores.max() - scores.min())
    return low if abs(low) > 1e3 * (spread or 10) else 0.0


def _left_out_error(features: Tensor, scores: Tensor, buckets: Tensor) -> float:
    """Before the first lesson there is no model to test, so a ridge regression stands in.

    Its errors with each subject left out come in closed form and cost no training data.
    """
    rows = torch.randperm(len(scores))[:_ROWS_FOR_FIRST_ERRORS]
    inputs, wanted, buckets = (
        features[rows].double(),
        scores[rows] - scores[rows].mean(),
        buckets[rows],
    )
    inputs = inputs - inputs.mean(0)
    total_variance = float(inputs.square().mean(0).sum())
    if len(buckets.unique()) < 3 or not total_variance > 0:
        return 2 * float(wanted.square().mean())
    # A large constant in the kernel is an intercept that is hardly penalised.
    eigenvalues, axes = torch.linalg.eigh(inputs @ inputs.T / total_variance + 1e4)
    together, errors = buckets[:, None] == buckets, []
    for penalty in torch.logspace(-3, 3, 7):
        inverse = axes / (eigenvalues + penalty) @ axes.T
        errors.append(torch.linalg.solve(inverse * together, inverse @ wanted).square().mean())
    return float(torch.stack(errors).min())
