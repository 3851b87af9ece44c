"""Predicting a score: its range, its intervals and its metrics."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import stdtrit
from torch import Tensor

from everlearn.checks import scores as score_checks
from everlearn.checks import targets as target_checks
from everlearn.checks.cells import Mask, Numbers
from everlearn.checks.columns import copies_of_a_score
from everlearn.data.sample import Sample, Target
from everlearn.errors import EverlearnError
from everlearn.findings import Finding
from everlearn.lessons.lesson import Lesson
from everlearn.predictions import ScorePrediction
from everlearn.runtime.options import scale_ends
from everlearn.tasks.base import Expectation, Head, Task
from everlearn.tasks.regressor import Regressor
from everlearn.tasks.terms import Figures
from everlearn.tasks.verdicts import Estimate, with_the_worst_showing

# Beyond this, an interval grows with the input's distance from those that were taught.
USUAL_NOVELTY = 0.5
_ROWS_FOR_FIRST_ERRORS = 1000
# Answers may pass the taught range by this share of it, and by more while samples are few.
_LEEWAY, _SAMPLES_FOR_A_RANGE = 0.2, 30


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
    leeway: float | None = None
    """How far answers may pass the range that was taught. Earlier models had no such limit."""
    mean: float | None = None
    """Of the taught scores, per unit of difficulty."""
    explained: float = 0.0
    """About the share of their variance that it explains on held-out subjects."""

    @staticmethod
    def build_head(width: int, options: Any) -> Regressor:
        return Regressor(width, options.standardise)

    @property
    def score_count(self) -> int:
        return 1

    def validate_target(self, sample: Sample) -> str | None:
        (lowest, highest), score = self._ends, sample.target
        if self.scale and isinstance(score, float) and not lowest <= score <= highest:
            return f"score {score:g} lies outside the model's scale, {self.scale}"
        return None

    def review(
        self,
        samples: Sequence[Sample],
        place: str,
        taught: int,
        expected: Numbers | None = None,
        column: str = "score",
    ) -> Iterator[Finding]:
        difficulty = np.array([sample.difficulty or 1.0 for sample in samples])
        foreseen = difficulty * (np.nan if expected is None else expected)
        earlier = self._taught(taught, float(difficulty.mean()))
        findings = score_checks.findings_on(samples, place, column, earlier, foreseen)
        # A scale that the user gave has the last word on single scores.
        return (each for each in findings if not (self.scale and each.code == "wild-score"))

    def is_familiar(self, samples: Sequence[Sample]) -> Mask:
        low, high = self.score_range or (math.inf, -math.inf)
        scores = np.array([sample.target for sample in samples], float)
        return (low <= scores) & (scores <= high)

    def copies_of_the_target(
        self, table: Numbers, samples: Sequence[Sample], names: Sequence[str]
    ) -> list[int]:
        return copies_of_a_score(table, np.array([sample.target for sample in samples]), names)

    def likely_label_errors(
        self, samples: Sequence[Sample], unseen: Tensor, before: Self
    ) -> Iterator[Finding]:
        scores, difficulty = np.array([(s.target, s.difficulty or 1.0) for s in samples]).T
        expected = unseen.numpy() * difficulty
        deviation = max(math.sqrt(self.error_squares / self.error_count), 0.01 * scores.std())
        if score_checks.wild_scores(scores, None, expected).any():
            return  # a wild score bends the other folds' models, and sound rows look wrong
        for row in target_checks.misscored((scores - expected) / difficulty, deviation):
            yield samples[row].finding(
                "doubtful-target",
                f"the score is {scores[row]:g}, but the other samples suggest about "
                f"{expected[row]:.3g}. The score or the input may be a slip",
            )

    def extended(self, targets: Sequence[Target]) -> Self:
        scores = np.array([*targets, *(self.score_range or ())], float).tolist()
        return self.model_copy(update={"score_range": (min(scores), max(scores))})

    def encode(self, targets: Sequence[Target]) -> tuple[Tensor, Tensor, Tensor]:
        scores = torch.tensor(targets, dtype=torch.float64)
        return scores.float(), torch.zeros(len(scores), dtype=torch.long), scores[:, None]

    def lesson_facts(self, targets: Sequence[Target]) -> dict[str, Any]:
        likely = None if self.scale else score_checks.likely_scale(np.array(targets))
        facts: dict[str, Any] = {"score_range": ScoreTask().extended(targets).score_range}
        return facts | ({"likely_scale": likely} if likely else {})

    @torch.no_grad()
    def before_training(self, lesson: Lesson, head: Head) -> tuple[Self, Lesson]:
        mean, share = float(lesson.scores.mean()), len(lesson) / (self.error_count + len(lesson))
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
        if lesson.first or self.mean is not None:
            update["mean"] = (1 - share) * (self.mean or 0.0) + share * mean
        if lesson.first or self.error_dof:
            subjects = len(lesson.buckets.unique())
            update["error_dof"] = max((self.error_dof or -1) + subjects, 1)
        return self.model_copy(update=update), lesson

    def with_expectations(self, each_score: Sequence[Expectation]) -> Self:
        mean, square_error, subjects = each_score[0]
        # The errors of folds that taught each other are far from independent.
        dof = None if subjects is None else max((round(subjects) - 1) / 2, 1)
        update = {"mean": mean, "error_count": 1, "error_squares": square_error, "error_dof": dof}
        return self.model_copy(update=update)

    def held_out(
        self, estimates: Sequence[Estimate | None], options: Mapping[str, Any]
    ) -> Figures | None:
        if not (whole := estimates[0]) or not whole.is_telling:
            return None
        figures = _judged(whole) | {"more_data_helps": whole.more_data_helps}
        figures["per_domain"] = {
            name: _judged(own) if own.is_telling else None for name, own in whole.domains.items()
        }
        return with_the_worst_showing(figures)

    def settled(self, figures: Figures | None, taught: int, options: Mapping[str, Any]) -> Self:
        assert self.score_range
        low, high = self.score_range
        lowest, highest = scale_ends(scale) if (scale := options.get("scale")) else (low, high)
        if low < lowest or high > highest:
            raise EverlearnError(
                f"the scale {scale} does not hold the scores that were taught, which run from "
                f"{low:g} to {high:g}."
            )
        # Scores that were all alike give no unit but their own size.
        leeway = _LEEWAY * max(_SAMPLES_FOR_A_RANGE / taught, 1) * (high - low or max(abs(low), 1))
        ratio = figures["mae"] / figures["guess_mae"] if figures and figures["guess_mae"] else 1
        update = {"scale": scale, "leeway": leeway, "explained": max(1 - ratio**2, 0)}
        return self.model_copy(update=update)

    @property
    def margin(self) -> float:
        """Half of a 90% interval for a usual input, per unit of difficulty."""
        deviation = math.sqrt(self.error_squares / max(self.error_count, 1))
        if self.error_dof and self.score_range and self.score_range[0] == self.score_range[1]:
            # Scores that were all alike give no unit but their own size.
            deviation = max(abs(self.score_range[0]), 1.0) / self.error_dof
        return float(stdtrit(self.error_dof or 1e12, 0.95)) * deviation

    def prediction(self, sample: Sample, output: Tensor, novelty: float) -> ScorePrediction:
        numbers = float(output), novelty, sample.difficulty or 1.0
        score, low, high, strangeness = map(float, self._answer(np, *numbers))
        return ScorePrediction(sample.name, score, low, high, strangeness > 1, strangeness)

    def for_stillness(self, outputs: Tensor, difficulty: Tensor | float) -> Tensor:
        """The lowest score that was taught."""
        if not self.score_range:
            return outputs.double()
        exact = partial(torch.asarray, dtype=torch.float64)
        return (exact(self.score_range[0]) / difficulty - exact(self.origin)).expand_as(outputs)

    def doubt(self, output: Tensor, novelty: float) -> float:
        """Intervals widen with it."""
        return novelty

    def answer_for(self, output: Tensor) -> Callable[[Sample, Tensor], float]:
        return lambda sample, other: float(other) * (sample.difficulty or 1.0)

    def blank(self, name: str) -> ScorePrediction:
        return ScorePrediction(name)

    def exported(
        self, outputs: Tensor, novelty: Tensor, difficulty: Tensor | float
    ) -> dict[str, Tensor]:
        *answers, strangeness = self._answer(torch, outputs.double(), novelty.double(), difficulty)
        dtype = torch.float64 if _origin_of(np.array(self.score_range)) else torch.float32
        named = dict(zip(("score", "low", "high"), (own.to(dtype) for own in answers), strict=True))
        return named | {"strangeness": strangeness.float()}

    def _answer(self, maths: Any, output: Any, novelty: Any, difficulty: Any) -> tuple[Any, ...]:
        """The score, its interval and the strangeness, for numbers or for an exported graph."""
        exact = partial(maths.asarray, dtype=maths.float64)
        score, margin = difficulty * (exact(self.origin) + output), difficulty * self.margin
        lowest, highest = self._ends
        if self.leeway is not None and self.score_range:
            first, last = map(exact, self.score_range)
            beyond = score - maths.clip(score, first, last)
            if self.scale is None:
                # The second half of the leeway is never used up, so that answers keep their order.
                excess = maths.clip(abs(beyond) - self.leeway / 2, 0, None)
                score = score - maths.sign(beyond) * excess**2 / (excess + self.leeway / 2)
                novelty = maths.maximum(novelty, abs(beyond) / self.leeway)
        if self.error_dof:
            margin = margin * maths.clip(novelty / USUAL_NOVELTY, 1, None) ** 0.5
        ends = exact(lowest), exact(highest)
        score = maths.clip(score, *ends)
        low, high = score - margin, score + margin
        if self.leeway is not None and self.score_range:
            low = maths.where(novelty > 1, maths.minimum(low, first), low)
            high = maths.where(novelty > 1, maths.maximum(high, last), high)
        return score, maths.clip(low, *ends), maths.clip(high, *ends), novelty

    @property
    def _ends(self) -> tuple[float, float]:
        if self.scale:
            return scale_ends(self.scale)
        if self.leeway is None or not self.score_range:
            return -math.inf, math.inf
        return self.score_range[0] - self.leeway, self.score_range[1] + self.leeway

    def _taught(self, count: int, difficulty: float) -> score_checks.Taught | None:
        if not (self.score_range and count):
            return None
        low, high = self.score_range
        mean = (
            (low + high) / 2 if self.mean is None else min(max(difficulty * self.mean, low), high)
        )
        return score_checks.Taught(low, high, mean, count, self.explained)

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


def _judged(estimate: Estimate) -> Figures:
    # Where the features tell nothing, the share that a model explains by chance is about 1/n.
    noise = 2 * estimate.guess_error / estimate.subjects
    return estimate.judged({"mae": estimate.error, "guess_mae": estimate.guess_error}, noise)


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
