"""Telling inputs unlike any that were taught. Each measure passes one at its limit."""

from collections.abc import Sequence

import torch
from torch import Tensor

from everlearn.methods.keep.ridge import squares_about
from everlearn.methods.statistics.groups import Group
from everlearn.store.tensors import Stored, buffer
from everlearn.tasks.score import USUAL_NOVELTY

_MOST_DEVIATIONS, _FAR_LIMITS = 10.0, 3.0
_CHANGED_CONSTANT = 8.0
# The tangent of the angle to a class's mean may be this many times that of a usual new sample.
_WIDEST_TANGENT = 2.2
# The cosine between two pictures of a class, until some have been seen, and the weight of that
# assumption and of the other classes, in samples.
_USUAL_COSINE, _WEIGHT_OF_OTHERS = 0.5, 3.0


class Ranges(Stored):
    """One wild column among many hardly moves a distance, so each is watched by itself."""

    limits: Tensor = buffer("limits", 0, dtype=torch.float64)
    """(width,) how far each may lie from its mean. Negative for one that has never varied."""
    gap_costs: Tensor = buffer("gap_costs", 0, dtype=torch.float64)
    """(width,) what a gap in each adds to the variance of an answer, as a multiple of the usual."""

    def fit(self, folds: Sequence[Group], origin: Tensor, sensitivities: Tensor) -> None:
        """The first columns of the folds are the features, less their mean `origin`."""
        count = sum(fold.count for fold in folds)
        squares = torch.stack([squares_about(fold, torch.zeros(1)) for fold in folds]).sum(0)
        deviations = (squares[: len(origin)] / max(count - 1, 1)).sqrt()
        limits = _MOST_DEVIATIONS * (1 + 3 / count) * deviations
        self.limits = torch.where(deviations > 0, limits, -1e-4 * origin.abs() - 1e-30)
        self.gap_costs = (sensitivities[: len(origin)] * deviations).square()

    def far_cells(self, centred: Tensor) -> Tensor:
        return (self.limits > 0) & (centred.abs() > _FAR_LIMITS * self.limits)

    def forward(self, centred: Tensor, gaps: Tensor) -> Tensor:
        """From features (n, width) less their mean, and whether each was missing, to (n,)."""
        excess = (centred / self.limits).square()
        worst = torch.where(self.limits > 0, excess, (excess > 1) * _CHANGED_CONSTANT).amax(1)
        costs = gaps.double() @ self.gap_costs
        return worst.maximum((costs > 0) * USUAL_NOVELTY * (1 + costs))


class Cones(Stored):
    """Around each class's mean direction in the encoder's feature, as wide as the class is varied.

    A new camera turns a picture's feature a little. Another object turns it nearly at right angles.
    """

    axes: Tensor = buffer("axes", 0, dtype=torch.float64)
    """(classes, width) of unit length."""
    tangents: Tensor = buffer("tangents", 0, dtype=torch.float64)
    """(classes,) of each cone's half-angle."""

    def fit(self, folds: Sequence[Group], columns: slice, origin: Tensor) -> None:
        """Those columns, plus `origin`, are of unit length in every sample."""
        classes = max(int(fold.classes.max()) for fold in folds) + 1
        counts = torch.stack([fold.classes.bincount(fold.counts, classes) for fold in folds])
        sums = origin.new_zeros(len(folds), classes, len(origin[columns]))
        for total, fold in zip(sums, folds, strict=True):
            total[fold.classes] = fold.counts[:, None] * (fold.means[:, columns] + origin[columns])
        sizes, lengths = counts.sum(0), sums.sum(0).norm(dim=1).clamp(min=1e-30)
        # Near twins share a fold, so pairs from different folds show how alike new samples are.
        pairs = sizes.square() - counts.square().sum(0)
        products = lengths.square() - sums.square().sum((0, 2))
        weights, cosines = pairs / sizes, products / pairs.clamp(min=1)
        if not pairs.any():
            weights = 1 - 1 / sizes
            cosines = (lengths.square() - sizes) / (sizes * (sizes - 1)).clamp(min=1)
        usual = _averaged(
            weights @ cosines.logit(1e-6), weights.sum(), torch.tensor(_USUAL_COSINE).logit(), 0.25
        )
        cosines = _averaged(
            weights * cosines.logit(1e-6), weights, usual, _WEIGHT_OF_OTHERS
        ).sigmoid()
        # With this cosine between independent samples, that between a new one and their mean.
        to_mean = cosines / torch.maximum(lengths / sizes, cosines.sqrt())
        self.axes = sums.sum(0) / lengths[:, None]
        self.tangents = _WIDEST_TANGENT * (to_mean**-2 - 1).sqrt()

    def forward(self, units: Tensor) -> Tensor:
        """From features (n, width) of unit length, to (n,)."""
        cosines = (units @ self.axes.T).clamp(min=0.01)
        return ((cosines**-2 - 1) / self.tangents.square()).amin(1)


def _averaged(total: Tensor, weight: Tensor, prior: Tensor, prior_weight: float) -> Tensor:
    return (total + prior_weight * prior) / (weight + prior_weight)
