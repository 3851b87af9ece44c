"""Telling pictures of untaught things, by their angle to each class in the encoder's feature."""

from collections.abc import Sequence

import torch
from torch import Tensor

from everlearn.stats.moments import Moments, joined
from everlearn.store.tensors import Stored, buffer

# The tangent of the angle to a class's mean may be this many times that of a usual new sample.
_WIDEST_TANGENT = 2.4
# The cosine between two pictures of a class, until some have been seen, and the weight of that
# assumption and of the other classes, in samples.
_USUAL_COSINE, _WEIGHT_OF_ASSUMPTION, _WEIGHT_OF_OTHERS = 0.5, 0.25, 3.0
_MOST_DAMPED = 64


class AngularNovelty(Stored):
    """Around each class's mean direction, as wide as the class is varied.

    A new camera turns a picture's feature a little. Another object turns it nearly at right angles.
    Directions in which the classes vary most, such as from photograph to sketch, are damped first.
    """

    damping: Tensor = buffer("damping", 0, dtype=torch.float64)
    """(width, rank) D, where a feature x becomes x - D D'x."""
    axes: Tensor = buffer("axes", 0, dtype=torch.float64)
    """(classes, width) of unit length."""
    tangents: Tensor = buffer("tangents", 0, dtype=torch.float64)
    """(classes,) of each cone's half-angle."""

    def fit(self, folds: Sequence[Moments]) -> None:
        """From statistics of features that are of unit length."""
        whole, widening = joined(folds), _widening(folds)
        self.damping = _damping(whole) * bool(widening)
        self.axes = _unit(_damped(whole.means[whole.classes.argsort()], self.damping))
        self.tangents = _WIDEST_TANGENT * (widening or 1) * _tangent(_usual_cosines(folds))

    def forward(self, units: Tensor) -> Tensor:
        """From features (n, width) of unit length to (n,), above one outside every cone."""
        cosines = (_unit(_damped(units, self.damping)) @ self.axes.T).clamp(0.01, 1)
        return (_tangent(cosines) / self.tangents).square().amin(1)


def _usual_cosines(folds: Sequence[Moments]) -> Tensor:
    """(classes,) between a new sample and its class's mean, without damping."""
    classes = max(int(fold.classes.max()) for fold in folds) + 1
    counts = torch.stack([fold.classes.bincount(fold.counts, classes) for fold in folds])
    sums = counts.new_zeros(len(folds), classes, folds[0].columns)
    for total, fold in zip(sums, folds, strict=True):
        total[fold.classes] = fold.counts[:, None] * fold.means
    sizes, lengths = counts.sum(0), sums.sum(0).norm(dim=1).clamp(min=1e-30)
    # Near twins share a fold, so pairs from different folds show how alike new samples are.
    pairs = sizes.square() - counts.square().sum(0)
    weights, cosines = (
        pairs / sizes,
        (lengths.square() - sums.square().sum((0, 2))) / pairs.clamp(min=1),
    )
    if not pairs.any():
        weights = 1 - 1 / sizes
        cosines = (lengths.square() - sizes) / (sizes * (sizes - 1)).clamp(min=1)
    # Two pictures with nothing in common would otherwise make a cone of the whole space.
    logits, assumed = cosines.clamp(0.1, 1 - 1e-6).logit(), torch.tensor(_USUAL_COSINE).logit()
    usual = (weights @ logits + _WEIGHT_OF_ASSUMPTION * assumed) / (
        weights.sum() + _WEIGHT_OF_ASSUMPTION
    )
    cosines = (
        (weights * logits + _WEIGHT_OF_OTHERS * usual) / (weights + _WEIGHT_OF_OTHERS)
    ).sigmoid()
    return cosines / torch.maximum(lengths / sizes, cosines.sqrt())


def _widening(folds: Sequence[Moments]) -> float:
    """The factor by which damping changes the tangent of a held-out sample to its class.

    It is zero where that cannot be told, and then nothing is damped.
    """
    sums = torch.zeros(2, 3, dtype=torch.float64)
    for fold in folds if len(folds) > 1 else ():
        others = joined([other for other in folds if other is not fold])
        cells, known = (fold.classes[:, None] == others.classes).nonzero().T
        counts, learnt = fold.counts[cells], _damping(others)
        for row, damping in zip(sums, (learnt[:, :0], learnt), strict=True):
            axes, means = _unit(_damped(others.means[known], damping)), _damped(fold.means, damping)
            along = fold.scatter_times(damping).T @ damping
            within = (
                fold.within_squares.sum()
                - 2 * along.trace()
                + (along * (damping.T @ damping)).sum()
            )
            squares = (within + fold.counts @ means.square().sum(1)) * counts.sum() / fold.count
            row += torch.stack([counts @ (means[cells] * axes).sum(1), counts.sum(), squares])
    plain, damped = _tangent(sums[:, 0] / (sums[:, 1] * sums[:, 2]).sqrt())
    return float((damped / plain).nan_to_num(0, 0))


def _damping(group: Moments) -> Tensor:
    """Whitens the leading axes of the within-class scatter, shrunk more when samples are few."""
    if group.dense:
        squares, axes = torch.linalg.eigh(group.scatter)
        squares, axes = squares.flip(0).clamp(min=0), axes.flip(1)
    else:
        _, roots, rows = torch.linalg.svd(group.scatter, full_matrices=False)
        squares, axes = roots.square(), rows.T
    shrinkage = squares.sum() * (1 / group.columns + 1 / group.count) + 1e-9
    excess = squares[:_MOST_DAMPED] - squares[_MOST_DAMPED : _MOST_DAMPED + 1].sum()
    return axes[:, :_MOST_DAMPED] * (1 - (1 + excess / shrinkage).rsqrt()).sqrt()


def _damped(rows: Tensor, damping: Tensor) -> Tensor:
    return rows - rows @ damping @ damping.T


def _unit(rows: Tensor) -> Tensor:
    return rows / rows.norm(dim=1, keepdim=True).clamp(min=1e-30)


def _tangent(cosines: Tensor) -> Tensor:
    return (cosines**-2 - 1).sqrt()
