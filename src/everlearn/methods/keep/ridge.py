"""Ridge regression on any choice of folds, solved in the smaller of two spaces.

With X the standardised features of some folds, centred on their own mean, and a diagonal of
penalties L, everything rests on solving (X'X + L) W = B. While there are fewer samples than
features, the Woodbury identity turns that into a system with one row per sample.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from functools import cached_property

import torch
from torch import Tensor

from everlearn.errors import EverlearnError
from everlearn.lessons.folds import NEVER_TESTED
from everlearn.stats.moments import Linear, Moments


class Solver(ABC):
    """The inverse of X'X + L, for one choice of folds and of penalties."""

    @abstractmethod
    def __call__(self, right: Tensor) -> Tensor:
        """(features, k) from (features, k)."""

    @abstractmethod
    def effective_dof(self) -> Tensor:
        """(parts,) each one's share of the trace of the hat matrix."""


class Design:
    """The features of the folds, centred on the mean of them all and standardised."""

    def __init__(self, folds: Sequence[Moments], parts: Sequence[int], one_unit: bool) -> None:
        """The features are the first columns, in `parts` of these widths.

        With `one_unit` the features of a part are scaled alike, as a network's channels may be.
        """
        self.parts, width = [*parts], sum(parts)
        self.part_of = torch.arange(len(parts)).repeat_interleave(torch.tensor(parts))
        self.count = sum(fold.count for fold in folds)
        centre = torch.stack([fold.counts @ fold.means for fold in folds]).sum(0) / self.count
        squares = torch.stack([squares_about(fold, centre) for fold in folds]).sum(0)[:width]
        self.centre = centre[:width]
        varies = squares > self.count * (3e-7 * self.centre).square()  # by more than rounding
        if one_unit:
            squares = (self.part_of.bincount(squares) / self.part_of.bincount())[self.part_of]
        self.scale = torch.where(varies, squares.rsqrt(), 0)
        rows = sum(len(fold.means) + len(fold.scatter) for fold in folds)
        self._is_dual = rows < width and not any(fold.dense for fold in folds)
        centred = (fold.mapped(lambda rows: rows[:, :width], -self.centre) for fold in folds)
        self.folds = [fold if self._is_dual else fold.densified() for fold in centred]
        """These alone are not yet scaled, which would copy every scatter."""
        self.sums = self.scale * torch.stack([fold.counts @ fold.means for fold in self.folds])
        self.counts = torch.tensor([fold.count for fold in folds], dtype=torch.float64)
        self.tested = [
            i for i, fold in enumerate(folds) if fold.fold != NEVER_TESTED and len(folds) > 1
        ]
        """The places of the folds that can be held out."""

    def mean(self, chosen: Sequence[int]) -> Tensor:
        """(features,) over the chosen folds."""
        return self.sums[[*chosen]].sum(0) / self.counts[[*chosen]].sum()

    def gram_times(self, fold: int, weights: Tensor) -> Tensor:
        group, weights = self.folds[fold], self.scale[:, None] * weights
        between = group.means.T @ (group.counts[:, None] * (group.means @ weights))
        return self.scale[:, None] * (group.scatter_times(weights) + between)

    def solver(self, chosen: Sequence[int], penalties: Tensor) -> Solver:
        """`penalties` is (parts,)."""
        return (_Dual if self._is_dual else _Primal)(self, chosen, penalties)

    def within_span(self) -> tuple["Design", Linear]:
        """With each part turned onto the few directions that the samples span, and that turn.

        A ridge solution has no others, so every error stays the same and is quicker to find.
        """
        if not self._is_dual or 2 * len(self.rows[0]) > max(self.parts):
            return self, lambda rows: rows
        bases = [torch.linalg.qr(part.T).Q for part in self.rows[0].split(self.parts, dim=1)]

        def turned(rows: Tensor) -> Tensor:
            parts = zip(rows.split(self.parts, dim=1), bases, strict=True)
            return torch.cat([part @ basis for part, basis in parts], dim=1)

        narrow = copy(self)
        narrow.parts = [basis.shape[1] for basis in bases]
        narrow.part_of = torch.arange(len(bases)).repeat_interleave(torch.tensor(narrow.parts))
        narrow.folds = [fold.mapped(lambda rows: turned(rows * self.scale)) for fold in self.folds]
        narrow.sums, narrow.scale = turned(self.sums), self.scale.new_ones(len(narrow.part_of))
        narrow.rows = turned(self.rows[0]), *self.rows[1:]
        return narrow, turned

    @cached_property
    def between(self) -> Tensor:
        """(features, features) what the means of all folds add to their scatter, unscaled."""
        means = torch.cat([fold.means for fold in self.folds])
        return means.T * torch.cat([fold.counts for fold in self.folds]) @ means

    @cached_property
    def rows(self) -> tuple[Tensor, Tensor, Tensor]:
        """Rows with the samples' Gram matrix, their column for the intercept, and their folds."""
        rows, intercepts, folds = [], [], []
        for number, fold in enumerate(self.folds):
            rows += [fold.counts.sqrt()[:, None] * fold.means, fold.scatter]
            intercepts += [fold.counts.sqrt(), fold.counts.new_zeros(len(fold.scatter))]
            folds += [number] * (len(fold.means) + len(fold.scatter))
        return torch.cat(rows).mul_(self.scale), torch.cat(intercepts), torch.tensor(folds)

    @cached_property
    def kernels(self) -> Tensor:
        """(parts, rows, rows)"""
        return torch.stack([part @ part.T for part in self.rows[0].split(self.parts, dim=1)])


class _Primal(Solver):
    def __init__(self, design: Design, chosen: Sequence[int], penalties: Tensor) -> None:
        self._part_of, self._penalties = design.part_of, penalties[design.part_of]
        matrix, mean = design.between.clone(), design.mean(chosen)
        for place, fold in enumerate(design.folds):
            if place in chosen:
                matrix += fold.scatter
            else:
                matrix.addmm_(fold.means.T * fold.counts, fold.means, alpha=-1)
        matrix.mul_(design.scale).mul_(design.scale[:, None])
        matrix.addr_(mean, -design.counts[[*chosen]].sum() * mean)
        self._factor = _cholesky(matrix, self._penalties)

    def __call__(self, right: Tensor) -> Tensor:
        return _solved(self._factor, right)

    def effective_dof(self) -> Tensor:
        inverse = torch.cholesky_inverse(self._factor).diagonal()
        return self._part_of.bincount(1 - self._penalties * inverse)


class _Dual(Solver):
    def __init__(self, design: Design, chosen: Sequence[int], penalties: Tensor) -> None:
        self._design, self._penalties = design, penalties
        _, intercepts, folds = design.rows
        self._used = torch.isin(folds, torch.tensor(chosen)).nonzero()[:, 0]
        self._intercept = (intercepts[self._used] / intercepts[self._used].norm())[:, None]
        kernel = self._centred_kernel(torch.tensordot(1 / penalties, design.kernels, 1))
        self._factor = _cholesky(kernel, 1.0)

    def __call__(self, right: Tensor) -> Tensor:
        rows, penalties = self._design.rows[0], self._penalties[self._design.part_of, None]
        seen = rows @ (right / penalties)
        duals = self._centred(_solved(self._factor, self._centred(seen[self._used])))
        return (
            right - rows.T @ torch.zeros_like(seen).index_copy(0, self._used, duals)
        ) / penalties

    def effective_dof(self) -> Tensor:
        inverse = torch.cholesky_inverse(self._factor)
        traces = [(inverse * self._centred_kernel(part)).sum() for part in self._design.kernels]
        return torch.stack(traces) / self._penalties

    def _centred(self, values: Tensor) -> Tensor:
        return values.addmm(self._intercept, self._intercept.T @ values, alpha=-1)

    def _centred_kernel(self, kernel: Tensor) -> Tensor:
        return self._centred(self._centred(kernel[self._used][:, self._used]).T)


def squares_about(group: Moments, centre: Tensor) -> Tensor:
    """(columns,) each one's sum of squared departures from `centre`."""
    return group.within_squares + group.counts @ (group.means - centre).square()


def _cholesky(matrix: Tensor, added: Tensor | float) -> Tensor:
    matrix.diagonal().add_(added)
    factor, failed = torch.linalg.cholesky_ex(matrix)
    if failed or not factor.diagonal().isfinite().all():
        raise EverlearnError("no model fits this data. Check it for extreme values.")
    return factor


def _solved(factor: Tensor, right: Tensor) -> Tensor:
    halfway = torch.linalg.solve_triangular(factor, right, upper=False)
    return torch.linalg.solve_triangular(factor.T, halfway, upper=True)
