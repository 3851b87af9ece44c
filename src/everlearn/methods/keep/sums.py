"""All that a linear fit needs to know of some samples. Sums of disjoint samples add exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Sums:
    """In float64. For scores there is one class, and the score is the last column."""

    counts: Tensor
    """Of each class."""
    means: Tensor
    """A row per class, zero where it has no samples."""
    scatter: Tensor
    """Products of each sample's departure from its class's mean. Raw products would lose the
    digits of a feature such as a year, which varies little for its size."""

    @classmethod
    def of(cls, rows: Tensor, classes: Tensor, class_count: int) -> "Sums":
        counts = classes.bincount(minlength=class_count).double()
        totals = rows.new_zeros(class_count, rows.shape[1]).index_add(0, classes, rows)
        means = totals / counts.clamp(min=1)[:, None]
        departures = rows - means[classes]
        return cls(counts, means, departures.T @ departures)

    def __add__(self, other: "Sums") -> "Sums":
        counts, gaps = self.counts + other.counts, other.means - self.means
        shares = (other.counts / counts.clamp(min=1))[:, None]
        scatter = (self.scatter + other.scatter).addmm_(
            gaps.T, self.counts[:, None] * shares * gaps
        )
        return Sums(counts, self.means + shares * gaps, scatter)

    @property
    def count(self) -> float:
        return float(self.counts.sum())

    @property
    def centre(self) -> Tensor:
        return self.counts @ self.means / self.count

    @property
    def squares(self) -> Tensor:
        """Of each column's departures from the centre."""
        return self.scatter.diagonal() + self.counts @ (self.means - self.centre).square()

    @property
    def inverse_spread(self) -> Tensor:
        """Scales each column's squares to one, or to zero if only float32's rounding varies."""
        squares, rounding = self.squares, self.count * (3e-7 * self.centre).square()
        return torch.where(squares > rounding, squares.rsqrt(), 0)

    @property
    def packed_bytes(self) -> int:
        width = len(self.scatter)
        return 8 * (len(self.counts) * (width + 1) + width * (width + 1) // 2)

    def with_classes(self, sources: Sequence[int]) -> "Sums":
        """Each new class's old number, or -1 for one that these samples lack."""
        rows = torch.tensor(sources)
        counts, means = (
            functional.pad(self.counts, (0, 1)),
            functional.pad(self.means, (0, 0, 0, 1)),
        )
        return replace(self, counts=counts[rows], means=means[rows])

    def packed(self) -> Tensor:
        """As one vector, with half of the symmetric scatter."""
        upper = torch.ones_like(self.scatter, dtype=torch.bool).triu()
        return torch.cat([self.counts, self.means.flatten(), self.scatter[upper]])

    @classmethod
    def unpacked(cls, vector: Tensor, width: int) -> "Sums":
        triangle = width * (width + 1) // 2
        classes = (len(vector) - triangle) // (width + 1)
        counts, means, half = vector.split([classes, classes * width, triangle])
        upper = torch.ones(width, width, dtype=torch.bool).triu()
        scatter = vector.new_zeros(width, width).masked_scatter_(upper, half)
        return cls(counts, means.view(classes, width), torch.where(upper, scatter, scatter.T))
