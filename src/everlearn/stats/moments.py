"""Counts, means and scatter: all that ridge regression or LDA needs to know of some samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from everlearn.stats.sufficient import SufficientStatistics

Linear = Callable[[Tensor], Tensor]
"""A linear map from rows (n, columns) to rows (n, outputs)."""


@dataclass(frozen=True)
class Moments:
    """In float64. The columns are the features, then any scores. Scored samples are one class."""

    classes: Tensor
    """(present,) the class of each mean. One may come twice until the moments are `joined`."""
    counts: Tensor
    """(present,)"""
    means: Tensor
    """(present, columns)"""
    scatter: Tensor
    """The within-class scatter (columns, columns) if `dense`. Otherwise rows (rank, columns)
    whose Gram matrix it is, which are smaller while samples are few."""
    dense: bool = False

    @classmethod
    def of(cls, rows: Tensor, classes: Tensor) -> "Moments":
        return cls(*_by_class(classes, rows.new_ones(len(rows)), rows))

    @property
    def count(self) -> float:
        return float(self.counts.sum())

    @property
    def columns(self) -> int:
        return self.means.shape[1]

    @property
    def centre(self) -> Tensor:
        return self.counts @ self.means / self.count

    @property
    def within_squares(self) -> Tensor:
        """(columns,) the diagonal of the scatter."""
        return self.scatter.diagonal() if self.dense else self.scatter.square().sum(0)

    @property
    def squares(self) -> Tensor:
        """(columns,) each one's sum of squared departures from the centre."""
        return self.within_squares + self.counts @ (self.means - self.centre).square()

    def scatter_times(self, matrix: Tensor) -> Tensor:
        scatter = self.scatter.double()
        return scatter @ matrix if self.dense else scatter.T @ (scatter @ matrix)

    def mapped(self, linear: Linear, offset: Tensor | float = 0.0) -> "Moments":
        """The moments that the same samples have after an affine map."""
        scatter = linear(linear(self.scatter).T) if self.dense else linear(self.scatter)
        return replace(self, means=linear(self.means) + offset, scatter=scatter)

    def narrowed(self, columns: Tensor | slice, offset: Tensor | float = 0.0) -> "Moments":
        return self.mapped(lambda rows: rows[:, columns], offset)

    def densified(self) -> "Moments":
        return self if self.dense else replace(self, scatter=gram(self.scatter.T), dense=True)

    def compacted(self) -> "Moments":
        """In the smaller form. Rows are turned onto their principal axes, and so are no samples."""
        if self.dense or 2 * len(self.scatter) > self.columns:
            return self.densified()
        principal_axes = torch.linalg.eigh(gram(self.scatter)).eigenvectors
        return replace(self, scatter=principal_axes.T @ self.scatter)

    def summed(self) -> SufficientStatistics:
        """With a row for every class up to the highest."""
        counts = self.classes.bincount(self.counts)
        means = counts.new_zeros(len(counts), self.columns).index_add(0, self.classes, self.means)
        return SufficientStatistics(counts, means, self.densified().scatter.double())


def gram(rows: Tensor) -> Tensor:
    """`rows @ rows.T`. NumPy works out only half of it, where torch would do all."""
    array = rows.numpy()
    return torch.from_numpy(array @ array.T)


def joined(parts: Sequence[Moments]) -> Moments:
    """The moments of all their samples together."""
    cells = zip(*((part.classes, part.counts, part.means) for part in parts), strict=True)
    classes, counts, means, between = _by_class(*map(torch.cat, cells))
    rows = torch.cat([between, *(part.scatter for part in parts if not part.dense)])
    together = Moments(classes, counts, means, rows)
    matrices = [part.scatter for part in parts if part.dense]
    if matrices or len(rows) > together.columns:
        together = together.densified()
        for matrix in matrices:
            together.scatter.add_(matrix)
    return together


def subtracted(whole: Moments, part: Moments) -> tuple[Moments, float]:
    """The moments of the other samples. `part` is in rows, and has none but the whole's classes.

    Also gives the most negative variance that this left, as a share of the whole's. It is zero,
    but for rounding, if the part's samples really were among the whole's.
    """
    places = (part.classes[:, None] == whole.classes).nonzero()[:, 1]
    counts = whole.counts.index_add(0, places, -part.counts)
    steps = whole.means[places] - part.means
    ratios = (part.counts / counts[places].clamp(min=1))[:, None]
    means = whole.means.index_add(0, places, ratios * steps)
    between = (ratios * whole.counts[places, None]).sqrt() * steps
    norms = whole.squares.double().sqrt().clamp(min=1e-150)
    removed = torch.cat([part.scatter, between]) / norms
    scatter, basis = whole.scatter.double() / norms, None
    if whole.dense:
        scatter = scatter / norms[:, None]
    else:
        basis = torch.linalg.qr(torch.cat([scatter, removed]).T).Q
        scatter, removed = gram((scatter @ basis).T), removed @ basis
    variances, axes = torch.linalg.eigh(scatter - gram(removed.T))
    left = counts > 0
    # The axes beyond this rank have no variance, and would point at the samples that are gone.
    rank = min(int(counts[left].sum() - left.sum()), len(variances))
    rows = (axes * variances.clamp(min=0).sqrt()).T[len(variances) - rank :]
    rows = rows if basis is None else rows @ basis.T
    rest = Moments(whole.classes[left], counts[left], means[left], rows * norms)
    return rest.compacted(), max(-float(variances.min()), float(-counts.min()), 0.0)


def _by_class(
    classes: Tensor, counts: Tensor, means: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Unites the means of each class. Also gives rows whose Gram matrix is their scatter.

    A class's departures from its mean are linearly dependent. A Householder reflection shares
    the first one out among the others, so that no row is spent on it.
    """
    present, positions = classes.unique(return_inverse=True)
    all_counts = positions.bincount(counts)
    shares = (counts / all_counts[positions])[:, None]
    all_means = means.new_zeros(len(present), means.shape[1])
    all_means.index_add_(0, positions, shares * means)
    departures = counts.sqrt()[:, None] * (means - all_means[positions])
    rows = torch.arange(len(classes))
    firsts = present.scatter_reduce(0, positions, rows, "amin", include_self=False)[positions]
    reflected = departures - departures[firsts] * shares.sqrt() / (1 + shares[firsts].sqrt())
    return present, all_counts, all_means, reflected[firsts != rows]
