"""Ridge regression of a score on the features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from everlearn.methods.keep.fitting import Fit, Fitter, LinearModel
from everlearn.methods.keep.penalties import Targets, maximise_evidence, others
from everlearn.methods.keep.ridge import Design, squares_about
from everlearn.stats.moments import Moments

_LEAST_EXPLAINED = 0.25
# Choosing the penalties lowers the held-out error about as two more fitted weights would.
_CHOICES = 2
_FEWEST_FOR_EVIDENCE = 10


@dataclass(frozen=True)
class ScoreFitter(Fitter):
    stretch: float

    def fit(self, folds: Sequence[Moments], subjects: float) -> Fit:
        design = self.design(folds)
        mean = (
            torch.stack([fold.counts @ fold.means[:, -1:] for fold in folds]).sum(0) / design.count
        )
        targets = _targets(design, folds, mean)
        squares, everything = float(targets.squares.sum()), range(len(folds))

        def fitted(chosen: Sequence[int], factor: float = 1.0) -> LinearModel:
            weights, intercept = targets.fitted(design, chosen, design.solver(chosen, penalties))
            bias = mean + intercept - (factor - 1) * design.mean(chosen) @ weights
            return LinearModel.on(design, factor * weights, bias)

        guess = LinearModel(design.centre, torch.zeros_like(design.centre)[:, None], mean)
        if design.tested:
            penalties, error, helps = self.penalties(design, targets, subjects)
            to_all = design.count / float(design.counts[design.tested].sum())
            factor = self._stretching(error * to_all, squares)[0]
            without = {folds[i].fold: fitted(others(design, i), factor) for i in design.tested}
            outputs = (without[folds[i].fold].outputs(folds[i]) for i in design.tested)
            error = to_all * sum(each.count * _mean_square(each) for each in outputs)
            error *= 1 + 2 * _CHOICES / subjects
        else:
            evidence, without, helps = maximise_evidence(design, targets), {}, None
            penalties, error = evidence.penalties, evidence.held_out_squares
            factor, explained = self._stretching(error, squares)
            error += (factor - 1) ** 2 * explained * squares
            if self.held_out and design.count < _FEWEST_FOR_EVIDENCE:
                error = max(error, squares * (design.count + 1) / max(design.count - 1, 1))
        return Fit(fitted(everything, factor), guess, without, error / design.count, helps)

    def errors(self, outputs: Moments) -> Tensor:
        misses = _misses(outputs)
        means, deviation = (
            misses.means[:, 0],
            (misses.within_squares / misses.count).clamp(min=1e-300).sqrt(),
        )
        standard = means / deviation / math.sqrt(2)  # the mean of a folded normal distribution
        return (
            deviation * math.sqrt(2 / math.pi) * (-standard.square()).exp() + means * standard.erf()
        )

    def training_fit(self, outputs: Moments) -> float:
        return math.sqrt(_mean_square(outputs))

    def sensitivities(self, fit: Fit) -> Tensor:
        return fit.model.weights[:, 0] / max(math.sqrt(fit.mean_square), 1e-100)

    def _stretching(self, error: float, squares: float) -> tuple[float, float]:
        """Least squares answers with the mean plus the explained share of a score's departure."""
        explained = max(1 - error / max(squares, 1e-30), 0.0)
        return max(explained, _LEAST_EXPLAINED) ** -self.stretch, explained


def _targets(design: Design, folds: Sequence[Moments], mean: Tensor) -> Targets:
    last = torch.zeros(folds[0].columns, 1, dtype=torch.float64)
    last[-1] = 1
    cross, sums = [], torch.stack([fold.counts @ (fold.means[:, -1:] - mean) for fold in folds])
    for fold, centred, total in zip(folds, design.folds, sums, strict=True):
        within = fold.scatter_times(last)[: len(design.scale)]
        cross.append(design.scale[:, None] * (within + centred.means.T * total))
    squares = torch.stack([squares_about(fold, mean)[-1] for fold in folds])
    return Targets(torch.stack(cross), sums, squares)


def _misses(outputs: Moments) -> Moments:
    return outputs.mapped(lambda rows: rows[:, :1] - rows[:, 1:])


def _mean_square(outputs: Moments) -> float:
    return max(float(squares_about(_misses(outputs), torch.zeros(1))) / outputs.count, 0.0)
