"""Sufficient statistics of groups of samples, in as little room as loses nothing.

They add, which is all that merging and forgetting take.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import torch
from torch import Tensor

from everlearn.methods.statistics.sufficient import SufficientStatistics, symmetric, upper_half

Linear = Callable[[Tensor], Tensor]
"""A linear map from rows (n, columns) to rows (n, outputs)."""


@dataclass(frozen=True)
class PackedScatter:
    numbers: Tensor
    """(columns * (columns + 1) / 2,) the upper triangle, row by row."""

    def add_to(self, scatter: Tensor) -> None:
        scatter += symmetric(self.numbers, len(scatter))

    def mapped(self, linear: Linear, columns: int) -> Tensor:
        """(outputs, outputs) the scatter of a linear function of the samples."""
        return linear(linear(symmetric(self.numbers, columns)).T)


@dataclass(frozen=True)
class LowRankScatter:
    numbers: Tensor
    """(rank, columns) rows whose Gram matrix is the scatter. Smaller while samples are few."""

    def add_to(self, scatter: Tensor) -> None:
        scatter.addmm_(self.numbers.T, self.numbers)

    def mapped(self, linear: Linear, columns: int) -> Tensor:
        return linear(self.numbers).T @ linear(self.numbers)


@dataclass(frozen=True)
class Pool:
    """The statistics of one lesson, or of several that were added together."""

    lessons: int
    classes: Tensor
    """(present,) the numbers of those that it has samples of."""
    counts: Tensor
    """(present,)"""
    means: Tensor
    """(present, columns)"""
    scatter: PackedScatter | LowRankScatter

    @classmethod
    def of(cls, chunks: Iterable[tuple[Tensor, Tensor]], count: int) -> "Pool":
        """From one lesson of `count` samples, which come as rows and their classes."""
        parts = (cls._of_rows(*chunk) for chunk in chunks)
        first = next(parts)
        if 2 * count > first.means.shape[1]:
            return cls.packing(total(chain([first], parts)), 1)
        pools = [first, *parts]
        joined, gaps = _joined_means(pools)
        rows = torch.cat([gaps, *(pool.scatter.numbers for pool in pools)])
        # Turned to their principal axes, they tell no more of single samples than the scatter.
        turn = torch.linalg.eigh(rows @ rows.T).eigenvectors
        return replace(joined, scatter=LowRankScatter(turn.T @ rows))

    @classmethod
    def _of_rows(cls, rows: Tensor, classes: Tensor) -> "Pool":
        present, positions, counts = classes.unique(return_inverse=True, return_counts=True)
        totals = rows.new_zeros(len(present), rows.shape[1]).index_add(0, positions, rows)
        means = totals / counts[:, None]
        return cls(1, present, counts.double(), means, LowRankScatter(rows - means[positions]))

    @classmethod
    def packing(cls, summed: SufficientStatistics, lessons: int) -> "Pool":
        classes, scatter = summed.counts.nonzero()[:, 0], PackedScatter(upper_half(summed.scatter))
        return cls(lessons, classes, summed.counts[classes], summed.means[classes], scatter)

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return self.classes, self.counts, self.means, self.scatter.numbers

    @property
    def bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.tensors)

    def renumbered(self, numbers: Sequence[int]) -> "Pool":
        return replace(self, classes=torch.tensor(numbers)[self.classes])


def total(pools: Iterable[Pool]) -> SufficientStatistics:
    """With a row for every class up to the highest. It holds one pool at a time."""
    scatter, so_far = torch.zeros(0), list[Pool]()
    for pool in pools:
        if not so_far:
            scatter = pool.means.new_zeros(pool.means.shape[1], pool.means.shape[1])
        joined, gaps = _joined_means([*so_far, pool])
        pool.scatter.add_to(scatter.addmm_(gaps.T, gaps))
        so_far = [joined]
    counts = joined.classes.bincount(joined.counts)
    means = counts.new_zeros(len(counts), len(scatter)).index_add(0, joined.classes, joined.means)
    return SufficientStatistics(counts, means, scatter)


def _joined_means(pools: Sequence[Pool]) -> tuple[Pool, Tensor]:
    """Their counts and means together, and rows whose Gram matrix is the scatter between them."""
    classes, counts, means = (torch.cat([p.tensors[i] for p in pools]) for i in range(3))
    present, positions = classes.unique(return_inverse=True)
    all_counts = positions.bincount(counts)
    shares = counts / all_counts[positions]
    totals = means.new_zeros(len(present), means.shape[1])
    all_means = totals.index_add(0, positions, shares[:, None] * means)
    gaps = (counts.sqrt()[:, None] * (means - all_means[positions]))[shares < 1]
    return Pool(1, present, all_counts, all_means, LowRankScatter(torch.zeros(0))), gaps


def packed(pools: Sequence[Pool]) -> tuple[Tensor, Tensor]:
    """(pools, 3) each one's lessons, classes and rank (-1 if packed), and all their numbers."""
    ranks = [len(p.scatter.numbers) if isinstance(p.scatter, LowRankScatter) else -1 for p in pools]
    sizes = [(p.lessons, len(p.classes), rank) for p, rank in zip(pools, ranks, strict=True)]
    return torch.tensor(sizes), torch.cat([t.double().flatten() for p in pools for t in p.tensors])


def unpacked(sizes: Tensor, numbers: Tensor, width: int) -> list[Pool]:
    pools = []
    for lessons, count, rank in sizes.tolist():
        size = width * (width + 1) // 2 if rank < 0 else rank * width
        ends = [count, 2 * count, count * (2 + width), count * (2 + width) + size]
        classes, counts, means, values, numbers = numbers.tensor_split(ends)
        scatter = PackedScatter(values) if rank < 0 else LowRankScatter(values.view(rank, width))
        pools.append(Pool(lessons, classes.long(), counts, means.view(count, width), scatter))
    return pools
