"""Ridge regression, solved in the smaller of two spaces, with exact held-out answers.

With X the standardised terms and V a diagonal of prior variances, the weights W solve
(X'X + V⁻¹) W = X'Y. If H is the hat matrix and R the residuals, then the rows g of one subject have
the residuals (I - H[g,g])⁻¹ R[g] under the model of all the other rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import torch
from scipy.linalg import lapack
from torch import Tensor
from torch.nn import functional

from everlearn.errors import EverlearnError
from everlearn.methods.keep.fit.observations import Samples
from everlearn.methods.keep.layout import Layout
from everlearn.stats.moments import Moments, gram

_ROWS_AT_ONCE = 4096


class Design:
    """Centred rows that have the Gram matrix of all the data. The samples come first.

    Each block of terms is scaled to a total variance of one. The targets are the score, or the
    indicators of the classes.
    """

    def __init__(
        self, layout: Layout, samples: Samples, sums: Moments | None, classes: int
    ) -> None:
        self.layout, self.samples, self.classes = layout, samples, classes
        self.block_of = torch.repeat_interleave(torch.tensor(layout.feature_blocks))
        terms, rows = layout.terms, samples.terms
        targets, intercept = self.targets_of(samples), torch.ones(len(samples), dtype=torch.float64)
        self.scatter: Tensor | None = None
        """What dense sums add to the Gram matrix of the terms and any score. It is not scaled."""
        if sums:
            roots, within = sums.counts.sqrt(), sums.means[:0] if sums.dense else sums.scatter
            summed = torch.cat([roots[:, None] * sums.means, within])
            added = summed[:, terms:]
            if classes:
                indicators = roots[:, None] * functional.one_hot(sums.classes, classes)
                added = functional.pad(indicators, (0, 0, 0, len(within)))
            rows = torch.cat([rows, summed[:, :terms].to(rows.dtype)])
            targets = torch.cat([targets, added])
            intercept = torch.cat([intercept, roots, roots.new_zeros(len(within))])
            self.scatter = sums.scatter.double() if sums.dense else None
        self.count, self.intercept = round(float(intercept @ intercept)), intercept
        self.mean_target = intercept @ targets / self.count
        self.targets = targets - intercept[:, None] * self.mean_target
        self.centre = (intercept.to(rows.dtype) @ rows).double() / self.count
        self.rows = rows.addr(intercept.to(rows.dtype), self.centre.to(rows.dtype), alpha=-1)
        self.scale = self._scale()
        self.rows *= self.scale.to(rows.dtype)

    @cached_property
    def target_squares(self) -> Tensor:
        """(targets, targets) Y'Y"""
        squares = self.targets.T @ self.targets
        has_dense_score = self.scatter is not None and not self.classes
        return squares + self.scatter[-1, -1] if has_dense_score else squares  # type: ignore[index]

    @cached_property
    def normal_equations(self) -> tuple[Tensor, Tensor]:
        """X'X and X'Y."""
        terms = len(self.scale)
        matrix = torch.zeros(terms, terms, dtype=torch.float64)
        cross = matrix.new_zeros(terms, self.targets.shape[1])
        chunks = self.rows.split(_ROWS_AT_ONCE), self.targets.split(_ROWS_AT_ONCE)
        for rows, targets in zip(*chunks, strict=True):
            matrix += gram(rows.T)
            cross += rows.T @ targets.to(rows.dtype)
        if self.scatter is not None:
            matrix += self.scale[:, None] * self.scatter[:terms, :terms] * self.scale
            if not self.classes:
                cross += self.scale[:, None] * self.scatter[:terms, terms:]
        return matrix, cross

    @cached_property
    def kernels(self) -> Tensor:
        """(blocks, rows, rows)"""
        return kernels_of(self.rows, self.layout)

    def targets_of(self, samples: Samples) -> Tensor:
        if self.classes:
            return functional.one_hot(samples.classes, self.classes).double()
        return samples.scores

    def standardised(self, terms: Tensor) -> Tensor:
        return (terms.double() - self.centre) * self.scale

    def solve(self, variances: Tensor) -> "Solution":
        """`variances` (blocks,) are those of the weights, as multiples of the noise."""
        is_dual = self.scatter is None and len(self.rows) <= self.rows.shape[1]
        return (_Dual if is_dual else _Primal)(self, variances)

    def _scale(self) -> Tensor:
        chunks = self.rows.split(_ROWS_AT_ONCE // 16)
        squares = torch.stack([chunk.square().sum(0) for chunk in chunks]).double().sum(0)
        if self.scatter is not None:
            squares += self.scatter.diagonal()[: len(squares)]
        # Scaling would blow up a term in which nothing varies but rounding error.
        varies = squares > self.count * (3e-7 * self.centre).square() + 1e-280
        if self.layout.main:  # a network's channels share one unit
            totals = self.block_of.bincount(squares)[self.block_of]
        else:
            totals = squares * self.block_of.bincount()[self.block_of]
        return torch.where(varies, (self.count / totals).sqrt(), 0)


class Solution(ABC):
    weights: Tensor
    """(terms, targets) for the standardised terms."""
    penalised_squares: Tensor
    """(targets, targets) Y'(Y - XW)"""

    def __init__(self, design: Design, variances: Tensor) -> None:
        self.design, self.variances = design, variances
        self._roots = variances.sqrt()[design.block_of]

    @property
    @abstractmethod
    def degrees_of_freedom(self) -> Tensor:
        """(blocks,) each one's share of the trace of the hat matrix."""

    @property
    def residual_squares(self) -> Tensor:
        """(targets,)"""
        penalty = (self.weights / self._roots[:, None]).square().sum(0)
        return (self.penalised_squares.diagonal() - penalty).clamp(min=0)

    def outputs(self, standardised: Tensor) -> Tensor:
        return standardised.double() @ self.weights + self.design.mean_target

    def held_out(self, samples: Samples) -> Tensor:
        """(n, targets) each from the model without its bucket. They must be among the data."""
        rows, targets = self.design.standardised(samples.terms), self.design.targets_of(samples)
        return targets - self._held_out_residuals(
            rows, targets - self.outputs(rows), samples.buckets
        )

    def held_out_of_own(self, rows: Tensor) -> Tensor:
        """Likewise, for these of the design's own samples."""
        return self.held_out(self.design.samples[rows])

    @abstractmethod
    def _held_out_residuals(self, rows: Tensor, residuals: Tensor, buckets: Tensor) -> Tensor: ...


class _Primal(Solution):
    def __init__(self, design: Design, variances: Tensor) -> None:
        super().__init__(design, variances)
        matrix, cross = design.normal_equations
        self._factor = _cholesky(self._roots[:, None] * matrix * self._roots)
        halfway = self._whitened(cross)
        solved = torch.linalg.solve_triangular(self._factor.T, halfway, upper=True)
        self.weights = self._roots[:, None] * solved
        self.penalised_squares = design.target_squares - halfway.T @ halfway

    @cached_property
    def degrees_of_freedom(self) -> Tensor:
        return self.design.block_of.bincount(1 - _inverse_from(self._factor).diagonal())

    def _held_out_residuals(self, rows: Tensor, residuals: Tensor, buckets: Tensor) -> Tensor:
        # The hat matrix is the Gram matrix of these.
        roots = functional.pad(self._whitened(rows.T).T, (0, 1), value=self.design.count**-0.5)
        result = torch.empty_like(residuals)
        for own in _groups(buckets):
            root, fitted = roots[own], residuals[own]
            if len(own) <= root.shape[1]:
                result[own] = _solve_complement(root @ root.T, fitted)
            else:  # by the Woodbury identity
                result[own] = fitted + root @ _solve_complement(root.T @ root, root.T @ fitted)
        return result

    def _whitened(self, columns: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(
            self._factor, self._roots[:, None] * columns, upper=False
        )


class _Dual(Solution):
    def __init__(self, design: Design, variances: Tensor) -> None:
        super().__init__(design, variances)
        rows = design.rows
        kernel = rows.new_zeros(len(rows), len(rows))
        blocks = rows.split(list(design.layout.feature_blocks), dim=1)
        for block, variance in zip(blocks, variances.tolist(), strict=True):
            kernel.add_(gram(block), alpha=variance)
        self._factor = _cholesky(kernel.double())
        self._residuals = _solved(self._factor, design.targets)
        projected = (rows.T @ self._residuals.to(rows.dtype)).double()
        self.weights = self._roots[:, None].square() * projected
        self.penalised_squares = design.targets.T @ self._residuals

    @cached_property
    def degrees_of_freedom(self) -> Tensor:
        return self.variances * (self.design.kernels * self._inverse).sum((1, 2))

    def held_out_of_own(self, rows: Tensor) -> Tensor:
        samples, result = self.design.samples, self._residuals[rows]
        for own in _groups(samples.buckets[rows]):
            complement = self._inverse[rows[own, None], rows[own]] - 1 / self.design.count
            result[own] = torch.linalg.solve(complement, result[own])
        return self.design.targets[rows] + self.design.mean_target - result

    def _held_out_residuals(self, rows: Tensor, residuals: Tensor, buckets: Tensor) -> Tensor:
        weighted = rows * self._roots.square()
        cross = self.design.rows.double() @ weighted.T
        known = torch.linalg.solve_triangular(self._factor, cross, upper=False).T
        result = torch.empty_like(residuals)
        for own in _groups(buckets):
            hat = weighted[own] @ rows[own].T - known[own] @ known[own].T + 1 / self.design.count
            result[own] = _solve_complement(hat, residuals[own])
        return result

    @cached_property
    def _inverse(self) -> Tensor:
        return _inverse_from(self._factor)


def kernels_of(rows: Tensor, layout: Layout) -> Tensor:
    blocks = rows.split(list(layout.feature_blocks), dim=1)
    return torch.stack([gram(block) for block in blocks]).double()


def _groups(buckets: Tensor) -> Iterator[Tensor]:
    yield from buckets.argsort(stable=True).split(buckets.unique(return_counts=True)[1].tolist())


def _solve_complement(hat: Tensor, right: Tensor) -> Tensor:
    return torch.linalg.solve((1 + 1e-12) * torch.eye(len(hat), dtype=hat.dtype) - hat, right)


# These three call LAPACK on transposed views, which spares torch's copies and half its time.
def _cholesky(matrix: Tensor) -> Tensor:
    """The lower factor of the matrix plus the identity. It overwrites the matrix."""
    matrix.diagonal().add_(1)
    upper, failed = lapack.dpotrf(matrix.numpy().T, overwrite_a=True)
    factor = torch.from_numpy(upper.T)
    if failed or not factor.diagonal().isfinite().all():
        raise EverlearnError("no model fits this data. Check it for extreme values.")
    return factor


def _solved(factor: Tensor, right: Tensor) -> Tensor:
    return torch.from_numpy(lapack.dpotrs(factor.numpy().T, right.numpy())[0]).contiguous()


def _inverse_from(factor: Tensor) -> Tensor:
    lower = torch.from_numpy(lapack.dpotri(factor.numpy().T)[0].T)
    inverse = lower + lower.T
    inverse.diagonal().div_(2)
    return inverse
