"""Sufficient statistics: all that ridge regression or LDA needs to know of some samples."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class SufficientStatistics:
    """In float64. The columns are the features, then any scores. Scored samples are one class."""

    counts: Tensor
    """(classes,) how many samples each has."""
    means: Tensor
    """(classes, columns), zero where a class has no samples."""
    scatter: Tensor
    """(columns, columns) the within-class scatter, a Gram matrix of departures from class means.
    Raw products would lose the digits of a feature such as a year, which varies little."""

    @classmethod
    def of(cls, rows: Tensor, classes: Tensor, class_count: int) -> "SufficientStatistics":
        counts = classes.bincount(minlength=class_count).double()
        totals = rows.new_zeros(class_count, rows.shape[1]).index_add(0, classes, rows)
        means = totals / counts.clamp(min=1)[:, None]
        departures = rows - means[classes]
        return cls(counts, means, departures.T @ departures)

    def beside(self, other: "SufficientStatistics") -> "SufficientStatistics":
        """With the other's classes as further ones."""
        counts, means = torch.cat([self.counts, other.counts]), torch.cat([self.means, other.means])
        return SufficientStatistics(counts, means, self.scatter + other.scatter)

    def pooled_with(self, other: "SufficientStatistics") -> "SufficientStatistics":
        """With the other's samples as well. Its classes are the first of these."""
        missing = len(self.counts) - len(other.counts)
        counts = self.counts + functional.pad(other.counts, (0, missing))
        steps = functional.pad(other.means, (0, 0, 0, missing)) - self.means
        shares = (1 - self.counts / counts.clamp(min=1))[:, None]
        between = (self.counts[:, None] * shares * steps).T @ steps
        means = self.means + shares * steps
        return SufficientStatistics(counts, means, self.scatter + other.scatter + between)

    @property
    def count(self) -> float:
        return float(self.counts.sum())

    @property
    def centre(self) -> Tensor:
        return self.counts @ self.means / self.count

    @property
    def squares(self) -> Tensor:
        """(columns,) each one's sum of squared departures from the centre."""
        return self.scatter.diagonal() + self.counts @ (self.means - self.centre).square()

    @property
    def inverse_norms(self) -> Tensor:
        """(columns,) scales each one's squares to one, or to zero if only rounding varies."""
        squares, rounding = self.squares, self.count * (3e-7 * self.centre).square()
        return torch.where(squares > rounding, squares.rsqrt(), 0)

    def packed(self) -> Tensor:
        return torch.cat([self.counts, self.means.flatten(), upper_half(self.scatter)])

    @classmethod
    def unpacked(cls, vector: Tensor, width: int) -> "SufficientStatistics":
        triangle = width * (width + 1) // 2
        classes = (len(vector) - triangle) // (width + 1)
        counts, means, half = vector.split([classes, classes * width, triangle])
        return cls(counts, means.view(classes, width), symmetric(half, width))


def upper_half(matrix: Tensor) -> Tensor:
    return torch.cat([row[i:] for i, row in enumerate(matrix)])


def symmetric(half: Tensor, width: int) -> Tensor:
    upper = torch.ones(width, width, dtype=torch.bool).triu()
    matrix = half.new_zeros(width, width).masked_scatter_(upper, half)
    return torch.where(upper, matrix, matrix.T)
