"""From sufficient statistics to a linear model. They decide all, so order does not matter."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from scipy.linalg import lapack
from torch import Tensor

from everlearn.errors import EverlearnError
from everlearn.methods.statistics.sufficient import SufficientStatistics

_ROUNDS = 6
# The range of a ridge penalty, in units of a standardised feature's own sum of squares.
_WEAKEST, _STRONGEST = 1e-7, 1e7
_LEAST_EXPLAINED = 0.25


@dataclass(frozen=True)
class LinearModel:
    """Outputs are (features - centre) @ weights + bias: the scores, or a logit per class."""

    centre: Tensor
    weights: Tensor
    bias: Tensor
    error: float = 0.0
    """The mean squared error to expect on new samples."""


@dataclass(frozen=True)
class Ridge:
    weights: Tensor
    """(features, targets)"""
    penalties: Tensor
    """(features,) the lambda of each."""
    held_out_squares: float
    """The sum of squared errors that generalised cross-validation foresees."""


def fit_ridge(summed: SufficientStatistics, parts: Sequence[int], stretch: float) -> LinearModel:
    """Ridge regression of the score columns on the features, whose parts have these widths."""
    width, scatter = sum(parts), summed.scatter
    scale, squares = summed.inverse_norms[:width], float(scatter[width:, width:].trace())
    gram, cross = (scale[:, None] * scatter[:width]).tensor_split([width], dim=1)
    ridge = maximise_evidence(gram * scale, cross, squares, summed.count, parts)
    # Least squares answers with the mean plus only the explained share of a score's departure.
    explained = max(1 - ridge.held_out_squares / max(squares, 1e-30), 0.0)
    factor = max(explained, _LEAST_EXPLAINED) ** -stretch
    error = (ridge.held_out_squares + (factor - 1) ** 2 * explained * squares) / summed.count
    weights = factor * scale[:, None] * ridge.weights
    return LinearModel(summed.centre[:width], weights, summed.centre[width:], error)


def fit_lda(summed: SufficientStatistics, parts: Sequence[int]) -> LinearModel:
    """Regularised linear discriminant analysis (LDA) with equal priors, however rare a class."""
    count, classes, scale = summed.count, len(summed.counts), summed.inverse_norms
    within = scale[:, None] * summed.scatter * scale
    departures = (summed.means - summed.centre) * scale
    # The penalties are those that suit a regression on the classes' indicators, each scaled to
    # the same sum of squares.
    cross = departures.T * summed.counts.sqrt()
    ridge = maximise_evidence(within.addmm(cross, cross.T), cross, classes - 1, count, parts)
    root = _inverse_root(within, ridge.penalties)
    weights = root @ (root.T @ (count * departures.T))
    # Classes look further apart in the samples that were fitted than they will in new ones.
    fitted_squares = classes - 1 - float((ridge.weights * cross).sum())
    weights *= fitted_squares / ridge.held_out_squares if ridge.held_out_squares > 0 else 1.0
    bias = -(departures.T * weights).sum(0) / 2
    return LinearModel(summed.centre, scale[:, None] * weights, bias)


def expected_accuracy(means: Tensor, covariance: Tensor, classes: Tensor) -> Tensor:
    """(rows,) the chance that logits drawn around each row of `means` favour its class.

    The logits are taken to be Gaussian, and a class's leads over its rivals to be independent.
    """
    variances, own = covariance.diagonal(), classes[:, None]
    spreads = (variances[own] + variances - 2 * covariance[classes]).clamp(min=1e-30).sqrt()
    chances = torch.special.ndtr((means.gather(1, own) - means) / spreads)
    return chances.scatter(1, own, 1.0).prod(1)


def maximise_evidence(
    gram: Tensor, cross: Tensor, squares: float, count: float, parts: Sequence[int]
) -> Ridge:
    """A ridge penalty for each part of the features, by MacKay's (1992) evidence updates.

    `gram` is X'X (features, features) with a diagonal of ones or zeros, `cross` is X'Y
    (features, targets), and `squares` is the trace of Y'Y, over `count` centred samples.
    """
    sizes = torch.tensor(parts)
    part_of = torch.arange(len(parts)).repeat_interleave(sizes)
    # At first, each part is expected to explain as much as any other, and all as much as noise.
    lambdas = sizes.double() * len(parts) / count
    for _ in range(_ROUNDS):
        penalties = lambdas.clamp(_WEAKEST, _STRONGEST)[part_of]
        root = _inverse_root(gram, penalties)
        weights = root @ (root.T @ cross)
        effective_dof = part_of.bincount(1 - penalties * root.norm(dim=1).square()).clamp(min=0)
        weight_norms = weights.square().sum(1)
        residual = max(squares - float((weights * cross).sum() + penalties @ weight_norms), 0.0)
        residual_dof = max(count - 1 - float(effective_dof.sum()), 1e-9)
        lambdas = effective_dof * residual / residual_dof / part_of.bincount(weight_norms)
        lambdas = lambdas.nan_to_num(_STRONGEST)
    return Ridge(weights, penalties, residual * (count / residual_dof) ** 2)


def _inverse_root(gram: Tensor, penalties: Tensor) -> Tensor:
    """R, such that R @ R.T is the penalised matrix's inverse, at half the cost of that inverse."""
    penalised = gram.diagonal_scatter(gram.diagonal() + penalties)
    factor, failed = lapack.dpotrf(penalised.numpy().T, overwrite_a=True)
    if failed or not penalised.diagonal().isfinite().all():
        raise EverlearnError("no model fits this data. Check it for extreme values.")
    return torch.from_numpy(lapack.dtrtri(factor, overwrite_c=True)[0])
