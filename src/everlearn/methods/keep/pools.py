"""The sums of a lesson, or of several added together, in as little room as loses nothing."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import torch
from torch import Tensor

from everlearn.methods.sums import Sums, symmetric, upper_half


@dataclass(frozen=True)
class Pool:
    lessons: int
    classes: Tensor
    """Those that it has samples of."""
    counts: Tensor
    means: Tensor
    spread: Tensor
    """Half of the scatter as a vector or, where that is smaller, its principal axes as rows."""

    @classmethod
    def of(cls, chunks: Iterable[tuple[Tensor, Tensor]], count: int) -> "Pool":
        """Of one lesson of `count` samples, which come as rows and their classes."""
        parts = (cls._of_rows(*chunk) for chunk in chunks)
        first = next(parts)
        if 2 * count > first.means.shape[1]:
            return cls.packing(total(chain([first], parts)), 1)
        pools = [first, *parts]
        counts, means, gaps = _joined_means(pools)
        rows = torch.cat([gaps, *(pool.spread for pool in pools)])
        classes = counts.nonzero()[:, 0]
        # Turned to their axes, the rows tell no more of single samples than the scatter does.
        turn = torch.linalg.eigh(rows @ rows.T).eigenvectors
        return cls(1, classes, counts[classes], means[classes], turn.T @ rows)

    @classmethod
    def _of_rows(cls, rows: Tensor, classes: Tensor) -> "Pool":
        present, positions, counts = classes.unique(return_inverse=True, return_counts=True)
        totals = rows.new_zeros(len(present), rows.shape[1]).index_add(0, positions, rows)
        means = totals / counts[:, None]
        return cls(1, present, counts.double(), means, rows - means[positions])

    @classmethod
    def packing(cls, sums: Sums, lessons: int) -> "Pool":
        classes = sums.counts.nonzero()[:, 0]
        spread = upper_half(sums.scatter)
        return cls(lessons, classes, sums.counts[classes], sums.means[classes], spread)

    @property
    def bytes(self) -> int:
        return sum(part.nbytes for part in (self.classes, self.counts, self.means, self.spread))

    def renumbered(self, numbers: Sequence[int]) -> "Pool":
        return replace(self, classes=torch.tensor(numbers)[self.classes])

    def scatter_of(self, linear: Callable[[Tensor], Tensor]) -> Tensor:
        """The scatter of a linear function of the samples."""
        if self.spread.ndim == 1:
            return linear(linear(symmetric(self.spread, self.means.shape[1])).T)
        return linear(self.spread).T @ linear(self.spread)


def total(pools: Iterable[Pool]) -> Sums:
    """With a row for every class up to the highest. It holds one pool at a time."""
    scatter, so_far = torch.zeros(0), list[Pool]()
    for pool in pools:
        counts, means, rows = _joined_means([*so_far, pool])
        if not so_far:
            scatter = means.new_zeros(means.shape[1], means.shape[1])
        if pool.spread.ndim == 1:
            scatter += symmetric(pool.spread, len(scatter))
        else:
            rows = torch.cat([rows, pool.spread])
        scatter.addmm_(rows.T, rows)
        # Even small leftovers of each pool would keep the allocator from reusing its memory.
        classes = counts.nonzero()[:, 0]
        so_far = [Pool(0, classes, counts[classes], means[classes], torch.zeros(0))]
    return Sums(counts, means, scatter)


def _joined_means(pools: Sequence[Pool]) -> tuple[Tensor, Tensor, Tensor]:
    """The counts, the means, and rows whose scatter is that between the pools' own means."""
    classes, counts, means = (
        torch.cat([getattr(pool, part) for pool in pools])
        for part in ("classes", "counts", "means")
    )
    all_counts = classes.bincount(counts)
    totals = means.new_zeros(len(all_counts), means.shape[1])
    all_means = totals.index_add(0, classes, (counts / all_counts[classes])[:, None] * means)
    shared = counts < all_counts[classes]
    return all_counts, all_means, (counts.sqrt()[:, None] * (means - all_means[classes]))[shared]


def packed(pools: Sequence[Pool]) -> tuple[Tensor, Tensor]:
    """A row per pool of its lessons, classes and axes (-1 for none), and all their numbers."""
    sizes = [
        (pool.lessons, len(pool.classes), -1 if pool.spread.ndim == 1 else len(pool.spread))
        for pool in pools
    ]
    parts = ((p.classes.double(), p.counts, p.means.flatten(), p.spread.flatten()) for p in pools)
    return torch.tensor(sizes), torch.cat([*chain.from_iterable(parts)])


def unpacked(sizes: Tensor, numbers: Tensor, width: int) -> list[Pool]:
    pools = []
    for lessons, count, axes in sizes.tolist():
        lengths = [
            count,
            count,
            count * width,
            width * (width + 1) // 2 if axes < 0 else axes * width,
        ]
        classes, counts, means, spread, numbers = numbers.split(
            [*lengths, len(numbers) - sum(lengths)]
        )
        spread = spread if axes < 0 else spread.view(axes, width)
        pools.append(Pool(lessons, classes.long(), counts, means.view(count, width), spread))
    return pools
