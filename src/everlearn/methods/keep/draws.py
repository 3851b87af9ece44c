"""Stand-ins for the samples behind a fold's statistics, as a linear model would project them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from everlearn.methods.keep.expansion import Expansion
from everlearn.stats.moments import Moments, joined

_TAIL_DOF = 8
_MOST_TERMS_DRAWN = 1_000_000
_POOLED_WEIGHT = 10  # in samples, beside a class's own covariance


class Spread:
    """A Student distribution in the projections, which are sums of many features."""

    draws = 512
    """For all the classes of a fold."""

    def around(self, fold: Moments, cells: Tensor, pairs: int, directions: Tensor) -> Tensor:
        """(cells, 2 * pairs, projections) departures from those cells' means."""
        random, shape = np.random.default_rng(fold.fold), (len(cells), pairs)
        tails = np.sqrt((_TAIL_DOF - 2) / random.chisquare(_TAIL_DOF, (*shape, 1)))
        noise = torch.from_numpy(tails * random.normal(size=(*shape, directions.shape[1])))
        return torch.cat([noise, -noise], dim=1) @ _root(_covariance(fold, directions))


class PolynomialSpread(Spread):
    """Gaussian in a table's columns, and then expanded and scaled to the projections' variance.

    Powers have long tails on one side. Without them, a rare class would seem far apart.
    """

    def __init__(self, expansion: Expansion, folds: Sequence[Moments], scale: Tensor) -> None:
        """`scale` (terms,) standardises the columns of these folds."""
        width, self._expansion = expansion.width, expansion
        whole = joined([fold.mapped(lambda rows: rows[:, :width]) for fold in folds])
        self._means, standard = whole.summed().means, scale[:width]
        covariances = _covariance(whole, standard.diag())[None]
        # The means of a class's products tell its own covariance.
        cells = [replace(fold, scatter=fold.means[:0], dense=False) for fold in folds]
        if (products := expansion.products(joined(cells).means)) is not None:
            own = (products - whole.means[:, :, None] * whole.means[:, None]) * standard.outer(
                standard
            )
            counts = whole.counts[:, None, None]
            covariances = (counts * own + _POOLED_WEIGHT * covariances) / (
                counts - 1 + _POOLED_WEIGHT
            )
        self._roots = _root(covariances) * torch.where(standard > 0, 1 / standard, 0)
        self.draws = min(
            256 + 2 * round(whole.count), 4 * Spread.draws, _MOST_TERMS_DRAWN // expansion.terms
        )

    def around(self, fold: Moments, cells: Tensor, pairs: int, directions: Tensor) -> Tensor:
        random, classes = np.random.default_rng(fold.fold), fold.classes[cells]
        noise = torch.from_numpy(random.normal(size=(len(cells), pairs, self._expansion.width)))
        noise = noise @ self._roots[classes if len(self._roots) > 1 else 0]
        rows = self._means[classes, None] + torch.cat([noise, -noise], dim=1)
        projected = self._expansion(rows.flatten(0, 1)) @ directions
        projected = projected.unflatten(0, rows.shape[:2])
        departures, counts = projected - projected.mean(1, keepdim=True), fold.counts[cells]
        variance = counts @ departures.square().sum(2).mean(1) / counts.sum()
        wanted = _covariance(fold, directions).trace().clamp(min=0)
        return departures * (wanted / variance.clamp(min=1e-200)).sqrt()


def _covariance(group: Moments, directions: Tensor) -> Tensor:
    scatter = directions.T @ group.scatter_times(directions)
    return scatter / max(group.count - len(group.counts), 1)


def _root(covariance: Tensor) -> Tensor:
    """The symmetric one, which does not depend on how the axes happen to be found."""
    variances, axes = torch.linalg.eigh(covariance)
    return (axes * variances[..., None, :].clamp(min=0).sqrt()) @ axes.mT
