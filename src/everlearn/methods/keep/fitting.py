"""From sums to a linear model. Every choice is made from the sums, so none depends on order."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from scipy.linalg import lapack
from torch import Tensor

from everlearn.errors import EverlearnError
from everlearn.methods.sums import Sums

_ROUNDS = 6
# Of a penalty, in units of a standardised feature's own sum of squares.
_WEAKEST, _STRONGEST = 1e-7, 1e7
_LEAST_EXPLAINED = 0.25


@dataclass(frozen=True)
class Fit:
    """Outputs are (features - centre) @ weights + bias: a score, or a logit per class."""

    centre: Tensor
    weights: Tensor
    bias: Tensor
    error: float = 0.0
    """The mean squared error to expect on new samples."""


@dataclass(frozen=True)
class Ridge:
    weights: Tensor
    penalties: Tensor
    """Per feature."""
    held_out_squares: float
    """The sum of squared errors that generalised cross-validation foresees."""


def fit_scores(sums: Sums, parts: Sequence[int], stretch: float) -> Fit:
    count, means, scatter, scale = sums.count, sums.centre, sums.scatter, sums.inverse_spread[:-1]
    gram, cross = scale[:, None] * scatter[:-1, :-1] * scale, scale[:, None] * scatter[:-1, -1:]
    ridge = best_ridge(gram, cross, float(scatter[-1, -1]), count, parts)
    # Least squares answers with the mean plus only the explained share of a score's departure.
    squares = max(float(scatter[-1, -1]), 1e-30)
    explained = max(1 - ridge.held_out_squares / squares, 0.0)
    factor = max(explained, _LEAST_EXPLAINED) ** -stretch
    error = (ridge.held_out_squares + (factor - 1) ** 2 * explained * squares) / count
    return Fit(means[:-1], factor * scale[:, None] * ridge.weights, means[-1:], error)


def fit_labels(sums: Sums, parts: Sequence[int]) -> Fit:
    """Linear discriminant analysis in which every class counts equally, however rare."""
    count, classes, centre, scale = sums.count, len(sums.counts), sums.centre, sums.inverse_spread
    within, departures = scale[:, None] * sums.scatter * scale, (sums.means - centre) * scale
    # The penalties are those that suit a regression on the classes' indicators, each scaled to
    # the same sum of squares.
    cross = departures.T * sums.counts.sqrt()
    ridge = best_ridge(within.addmm(cross, cross.T), cross, classes - 1, count, parts)
    root = _inverse_root(within, ridge.penalties)
    weights = root @ (root.T @ (count * departures.T))
    # Classes look further apart in the samples that were fitted than they will in new ones.
    fitted_squares = classes - 1 - float((ridge.weights * cross).sum())
    weights *= fitted_squares / ridge.held_out_squares if ridge.held_out_squares > 0 else 1.0
    return Fit(centre, scale[:, None] * weights, -(departures.T * weights).sum(0) / 2)


def expected_accuracy(means: Tensor, covariance: Tensor, classes: Tensor) -> Tensor:
    """Of each class, were its logits Gaussian, and its leads over the others independent."""
    variances, own = covariance.diagonal(), classes[:, None]
    spreads = (variances[own] + variances - 2 * covariance[classes]).clamp(min=1e-30).sqrt()
    chances = torch.special.ndtr((means.gather(1, own) - means) / spreads)
    return chances.scatter(1, own, 1.0).prod(1)


def best_ridge(
    gram: Tensor, cross: Tensor, squares: float, count: float, parts: Sequence[int]
) -> Ridge:
    """A penalty for each part of the features, by MacKay's (1992) steps up the evidence.

    Each feature has a sum of squares of one or zero, and the targets together have `squares`.
    """
    sizes = torch.tensor(parts)
    part_of = torch.arange(len(parts)).repeat_interleave(sizes)

    def by_part(values: Tensor) -> Tensor:
        return values.new_zeros(len(parts)).index_add(0, part_of, values)

    # At first, each part is expected to explain as much as any other, and all as much as noise.
    strengths = sizes.double() * len(parts) / count
    for _ in range(_ROUNDS):
        penalties = strengths.clamp(_WEAKEST, _STRONGEST)[part_of]
        root = _inverse_root(gram, penalties)
        weights = root @ (root.T @ cross)
        used = by_part(1 - penalties * torch.linalg.vector_norm(root, dim=1).square()).clamp(min=0)
        lengths = weights.square().sum(1)
        residual = max(squares - float((weights * cross).sum() + penalties @ lengths), 0.0)
        free = max(count - 1 - float(used.sum()), 1e-9)
        strengths = (used * residual / free / by_part(lengths)).nan_to_num(_STRONGEST)
    return Ridge(weights, penalties, residual * (count / free) ** 2)


def _inverse_root(gram: Tensor, penalties: Tensor) -> Tensor:
    """R, such that R @ R.T is the penalised matrix's inverse, at half the cost of that inverse."""
    penalised = gram.diagonal_scatter(gram.diagonal() + penalties)
    factor, failed = lapack.dpotrf(penalised.numpy().T, overwrite_a=True)
    if failed or not penalised.diagonal().isfinite().all():
        raise EverlearnError("the sums cannot be solved. Check the data for extreme values.")
    return torch.from_numpy(lapack.dtrtri(factor, overwrite_c=True)[0])
