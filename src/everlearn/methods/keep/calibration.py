"""Turning discriminants into probabilities that hold for new subjects.

A discriminant is too sure of itself on the samples that made it, and unfair to small classes. So
each fold's statistics are passed through the discriminant of the other folds, and a multinomial
logistic regression with a few parameters is fitted to draws from the result.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from everlearn.methods.keep.draws import Spread
from everlearn.methods.keep.ridge import Solver
from everlearn.methods.keep.search import lowest
from everlearn.stats.moments import Moments

_MOST_LOGITS_IN_A_FOLD = 250_000
_NEVER = -1e6
# A calibration on few subjects is itself in doubt. Chosen on held-out training rows.
_SUBJECTS_FOR_HALF_BELIEF = 6
_MIXING = 3  # parameters before the classes' offsets


@dataclass(frozen=True)
class Discriminant:
    """Two linear models on the same projections, `(features - mean) @ directions`."""

    mean: Tensor
    directions: Tensor
    """(features, classes) those of a ridge regression on the classes' indicators."""
    to_lda: Tensor
    """(classes, classes) from the projections to the linear part of LDA's logits."""
    self_terms: Tensor
    """(classes,) LDA's intercepts: minus half of each class mean's squared Mahalanobis length."""
    counts: Tensor

    @classmethod
    def of(cls, solver: Solver, counts: Tensor, means: Tensor, mean: Tensor) -> "Discriminant":
        """The within-class scatter is the total less that between classes, so Woodbury applies."""
        between = (means - mean).T * counts.sqrt()
        solved, roots = solver(between), counts.clamp(min=1).sqrt()
        fitted = between.T @ solved
        explained, axes = torch.linalg.eigh(fitted)
        # Where the classes are fitted almost exactly, rounding must not turn a direction round.
        to_lda = counts.sum() * axes / (1 - explained).abs().clamp(min=1e-14) @ axes.T / roots
        self_terms = -(fitted @ to_lda).diagonal() / roots / 2
        return cls(mean, solved * roots, to_lda / roots[:, None], self_terms, counts)

    @property
    def weights(self) -> Tensor:
        return self.directions @ self.to_lda

    def terms(self, projections: Tensor) -> Tensor:
        """(3, n, classes) LDA's logits, their intercepts alone, and the regression's outputs."""
        intercepts = self.self_terms.expand_as(projections)
        return torch.stack([projections @ self.to_lda + intercepts, intercepts, projections])


@dataclass(frozen=True)
class _Draws:
    """Stand-ins for held-out samples."""

    terms: Tensor
    """(3, n, classes)"""
    log_priors: Tensor
    """(n, classes)"""
    classes: Tensor
    weights: Tensor


class Calibrated(NamedTuple):
    models: list[tuple[Tensor, Tensor]]
    """The weights and intercepts of the whole discriminant, and then of each partial one."""
    loss: float
    """The negative log-likelihood of the held-out subjects' labels."""


def calibrate(
    whole: Discriminant,
    partial: Sequence[Discriminant],
    folds: Sequence[Moments],
    scale: Tensor,
    subjects: float,
    spread: Spread,
) -> Calibrated:
    """`partial[i]` has not seen `folds[i]`, and nor does its calibration.

    The discriminants take the folds' features times `scale`.
    """
    sizes = whole.counts
    each = [_drawn(*pair, scale, sizes, spread) for pair in zip(partial, folds, strict=True)]
    terms = torch.cat([draws.terms for draws in each], dim=1)
    spreads = (terms - terms.mean(2, keepdim=True)).square().mean((1, 2)).sqrt()[[0, 0, 2]]
    units = 1 / spreads.clamp(min=1e-9 * float(spreads.max()) + 1e-100)
    log_priors, classes, weights = (
        torch.cat([getattr(d, name) for d in each]) for name in ("log_priors", "classes", "weights")
    )
    draws = _Draws(
        terms * units[:, None, None],
        log_priors,
        classes,
        weights * subjects / sum(fold.count for fold in folds),
    )
    owners = torch.cat([torch.full_like(draws.classes, i) for i, draws in enumerate(each)])
    best, loss = _most_probable(draws, np.zeros(_MIXING + len(sizes)), trials=100)
    settings = [best] + [
        _most_probable(replace(draws, weights=draws.weights * (owners != i)), best, trials=8)[0]
        for i in range(len(folds))
    ]
    models, moderation = [], 1 / (1 + (_SUBJECTS_FOR_HALF_BELIEF / max(subjects - 1, 1)) ** 2)
    for discriminant, setting in zip(
        (whole, *partial), map(torch.from_numpy, settings), strict=True
    ):
        lda, intercept, ridge = _mixing(setting) * units
        linear = lda * discriminant.weights + ridge * discriminant.directions
        bias = (lda + intercept) * discriminant.self_terms - discriminant.mean @ linear
        bias = bias + setting[_MIXING:] + _log_priors(discriminant, sizes)
        models.append((moderation * linear, moderation * bias))
    return Calibrated(models, loss)


def _drawn(
    discriminant: Discriminant, fold: Moments, scale: Tensor, sizes: Tensor, spread: Spread
) -> _Draws:
    """Around each class's mean in the fold. A lone sample stands for itself, exactly."""
    directions, classes = discriminant.directions, len(sizes)
    cells = fold.classes.argsort()
    pairs = max(spread.draws // classes // 2, 1)
    cells = cells[:: 1 + len(cells) * 2 * pairs * classes // _MOST_LOGITS_IN_A_FOLD]
    noise = spread.around(fold, cells, pairs, scale[:, None] * directions)
    noise = noise * (1 - 1 / fold.counts[cells]).sqrt()[:, None, None]
    centres = (fold.means[cells] * scale - discriminant.mean) @ directions
    labels = fold.classes[cells].repeat_interleave(2 * pairs)
    # A class that the other folds lack says nothing of how sure to be.
    weights = (fold.counts[cells] / (2 * pairs)).repeat_interleave(2 * pairs) * (
        discriminant.counts[labels] > 0
    )
    terms = discriminant.terms((centres[:, None] + noise).flatten(0, 1))
    return _Draws(terms, _log_priors(discriminant, sizes).expand(len(labels), -1), labels, weights)


def _log_priors(discriminant: Discriminant, sizes: Tensor) -> Tensor:
    """From all folds: a class's share in the others says how rare it is in the one left out."""
    return torch.where(discriminant.counts > 0, sizes.log(), _NEVER)


def _mixing(setting: Tensor) -> Tensor:
    """(3,) the weight of each term. The first parameter is the log of an inverse temperature."""
    return (1 + setting[0]).exp() * torch.cat([setting.new_ones(1), setting[1:_MIXING]])


def _most_probable(
    draws: _Draws, start: NDArray[np.float64], trials: int
) -> tuple[NDArray[np.float64], float]:
    """The parameters under a standard normal prior, and their negative log-posterior."""
    terms, rows = draws.terms.flatten(1), torch.arange(len(draws.classes))
    total = 1 + float(draws.weights.sum())

    def surprise(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        setting = torch.from_numpy(point)
        mixing = _mixing(setting)
        logits = (mixing @ terms).view_as(draws.log_priors) + draws.log_priors + setting[_MIXING:]
        log_chances = logits.log_softmax(1)
        slopes = log_chances.exp() * draws.weights[:, None]
        slopes[rows, draws.classes] -= draws.weights
        by_term = terms @ slopes.flatten()
        gradient = torch.cat([(mixing @ by_term)[None], mixing[0] * by_term[1:], slopes.sum(0)])
        value = setting @ setting / 2 - draws.weights @ log_chances[rows, draws.classes]
        return float(value) / total, (gradient + setting).numpy() / total

    best, least = lowest(surprise, start, [(-10, 10)] * len(start), trials, 1e-7)
    return best, least * total
