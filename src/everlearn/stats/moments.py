"""Sufficient statistics of groups of samples, in as little room as loses nothing.

They add, which is all that merging, forgetting and cross-validation take.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from everlearn.stats.sufficient import SufficientStatistics

Linear = Callable[[Tensor], Tensor]
"""A linear map from rows (n, columns) to rows (n, outputs)."""


@dataclass(frozen=True)
class Moments:
    """In float64. The columns are the features, then any scores. Scored samples are one class."""

    classes: Tensor
    """(present,) the class of each mean. One may come twice until the group is `joined`."""
    counts: Tensor
    """(present,)"""
    means: Tensor
    """(present, columns)"""
    scatter: Tensor
    """The within-class scatter (columns, columns) if `dense`. Otherwise rows (rank, columns)
    whose Gram matrix it is, which are smaller while samples are few."""
    dense: bool = False
    fold: int = 0
    missing: int = 0
    """Its samples lack the scores whose bits are set here, and have zeros in their place."""

    @classmethod
    def of(cls, rows: Tensor, classes: Tensor, fold: int = 0, missing: int = 0) -> "Moments":
        return cls(*_by_class(classes, rows.new_ones(len(rows)), rows), fold=fold, missing=missing)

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

    def scatter_times(self, matrix: Tensor) -> Tensor:
        return self.scatter @ matrix if self.dense else self.scatter.T @ (self.scatter @ matrix)

    def mapped(self, linear: Linear, offset: Tensor | float = 0.0) -> "Moments":
        """The statistics that the same samples have after an affine map."""
        scatter = linear(linear(self.scatter).T) if self.dense else linear(self.scatter)
        return replace(self, means=linear(self.means) + offset, scatter=scatter)

    def widened(self, columns: int) -> "Moments":
        """With further columns that are zero in every sample."""
        added = columns - self.columns
        return self.mapped(lambda rows: functional.pad(rows, (0, added))) if added else self

    def narrowed(self, columns: Tensor, offset: Tensor | float = 0.0) -> "Moments":
        """With these columns alone, none of which may be a missing score."""
        return replace(self.mapped(lambda rows: rows[:, columns], offset), missing=0)

    def densified(self) -> "Moments":
        if self.dense:
            return self
        return replace(self, scatter=self.scatter.T @ self.scatter, dense=True)

    def compacted(self) -> "Moments":
        """As it is stored: in the smaller form, which tells no more than the scatter does."""
        if self.dense or 2 * len(self.scatter) > self.columns:
            return self.densified()
        principal_axes = torch.linalg.eigh(self.scatter @ self.scatter.T).eigenvectors
        return replace(self, scatter=principal_axes.T @ self.scatter)

    def factored(self) -> "Moments":
        """With its scatter as rows, which tell no more than the scatter does."""
        if not (small := self.compacted()).dense:
            return small
        norms = small.within_squares.sqrt().clamp(min=1e-150)
        values, axes = torch.linalg.eigh(small.scatter / norms / norms[:, None])
        rank = self.columns if self.dense else min(len(self.scatter), self.columns)
        rows = (axes * values.clamp(min=0).sqrt()).T[-rank:] * norms
        return replace(self, scatter=rows, dense=False)

    def summed(self) -> SufficientStatistics:
        """With a row for every class up to the highest."""
        counts = self.classes.bincount(self.counts)
        means = counts.new_zeros(len(counts), self.columns).index_add(0, self.classes, self.means)
        return SufficientStatistics(counts, means, self.densified().scatter)


def joined(groups: Sequence[Moments]) -> Moments:
    """The statistics of all their samples together."""
    if len(groups) == 1 and len(groups[0].classes.unique()) == len(groups[0].classes):
        return groups[0]
    cells = zip(*((group.classes, group.counts, group.means) for group in groups), strict=True)
    classes, counts, means, between = _by_class(*map(torch.cat, cells))
    rows = torch.cat([between, *(group.scatter for group in groups if not group.dense)])
    together = replace(
        groups[0], classes=classes, counts=counts, means=means, scatter=rows, dense=False
    )
    if len(rows) > together.columns or any(group.dense for group in groups):
        together = together.densified()
        for group in filter(lambda group: group.dense, groups):
            together.scatter.add_(group.scatter)
    return together


def by_fold(groups: Iterable[Moments]) -> list[Moments]:
    """One group for each fold that has samples, in order, and for each set of missing scores."""
    folds: dict[tuple[int, int], list[Moments]] = {}
    for group in groups:
        folds.setdefault((group.fold, group.missing), []).append(group)
    return [joined(folds[fold]) for fold in sorted(folds)]


def _by_class(
    classes: Tensor, counts: Tensor, means: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Unites the cells of each class. Also gives rows whose Gram matrix is the scatter of cells.

    A class's departures from its mean are linearly dependent. A Householder reflection shares
    the first one out among the others, so that no row is spent on it.
    """
    present, positions = classes.unique(return_inverse=True)
    all_counts = positions.bincount(counts)
    shares = (counts / all_counts[positions])[:, None]
    all_means = means.new_zeros(len(present), means.shape[1])
    all_means.index_add_(0, positions, shares * means)
    departures = counts.sqrt()[:, None] * (means - all_means[positions])
    cells = torch.arange(len(classes))
    firsts = present.scatter_reduce(0, positions, cells, "amin", include_self=False)[positions]
    reflected = departures - departures[firsts] * shares.sqrt() / (1 + shares[firsts].sqrt())
    return present, all_counts, all_means, reflected[firsts != cells]
