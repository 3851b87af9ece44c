"""Choosing each block's prior variance, whose inverse is its ridge penalty."""

import math

import numpy as np
import torch
from torch import Tensor

from everlearn.methods.keep.fit.observations import Samples
from everlearn.methods.keep.fit.ridge import Design, Solution, kernels_of
from everlearn.methods.keep.fit.search import Point, minimise

# The best prior variance hardly depends on the number of samples, so some stand for all.
_MOST_SEARCHED, _MOST_CLASSES_SEARCHED, _MOST_TRIALS = 600, 30, 12
_LEAST, _MOST, _MOST_IN_FLOAT32, _NEARLY_FREE = 1e-5, 1e8, 1e3, 1e3
# How far, in natural logarithms, all variances together, a group of them and each within its
# group may be expected to lie from their starts. This steadies the choice while subjects are few.
_SHARED_SPREAD, _GROUP_SPREAD, _OWN_SPREAD = 4.0, 2.0, 0.5
_EVIDENCE_ROUNDS, _EVIDENCE_ROUNDS_WHEN_WIDE, _WIDE = 8, 3, 2000
_WEIGHT_OF_THE_START = 0.1  # in degrees of freedom


def by_held_out_error(design: Design, samples: Samples, subjects_per_row: float) -> Tensor:
    """(blocks,) the variances under which these samples' buckets best predict each other.

    Their held-out errors count as those of so many independent subjects, against a log-normal
    prior. The samples must be in an order that has nothing to do with their values.
    """
    layout, start = design.layout, _start(design)
    usable = (samples.buckets >= 0) & (samples.classes < _MOST_CLASSES_SEARCHED)
    samples = samples[usable.nonzero()[:_MOST_SEARCHED, 0]]
    if len(samples.buckets.unique()) < 2:
        return start
    rows = design.standardised(samples.terms).to(samples.terms.dtype)
    kernels, together = kernels_of(rows, layout), samples.buckets[:, None] == samples.buckets
    targets = (design.targets_of(samples) - design.mean_target) * _balance(design)
    targets = targets[:, :_MOST_CLASSES_SEARCHED]
    groups = torch.tensor(layout.penalty_groups)
    covariance = _SHARED_SPREAD**2 + (_GROUP_SPREAD**2 - _OWN_SPREAD**2) * (
        groups[:, None] == groups
    )
    precision = (covariance + _OWN_SPREAD**2 * torch.eye(len(start))).double().inverse()
    subjects = min(subjects_per_row * design.count, len(samples))
    floor = 1e-12 * float(targets.square().sum()) + 1e-300

    def objective(point: Point) -> tuple[float, Point]:
        moves = torch.from_numpy(point)
        error, gradient = _held_out_error(kernels, start * moves.exp(), targets, together)
        value = math.log(error + floor) + moves @ precision @ moves / subjects
        return float(value), (gradient / (error + floor) + 2 * precision @ moves / subjects).numpy()

    first = np.zeros(len(start))
    # High powers help only once nearly free, and no slope leads there from a strong penalty.
    if layout.expansion.products and 3 * layout.terms < len(samples):
        first = min(first, (_NEARLY_FREE / start).log().numpy(), key=lambda at: objective(at)[0])
    bounds = torch.stack([_LEAST / start, _most(design) / start], dim=1).log().tolist()
    return start * torch.from_numpy(minimise(objective, first, bounds, _MOST_TRIALS, 1e-4)[0]).exp()


def for_the_main_feature(design: Design) -> Tensor:
    """With one picture of each class, nothing shows what the other blocks are worth."""
    assert design.layout.main
    start = _start(design)
    is_main = torch.arange(len(start)) == design.block_of[design.layout.main.start]
    return torch.where(is_main, start, _LEAST)


def by_evidence(design: Design, limits: Tensor | float = math.inf) -> Solution:
    """By MacKay's (1992) updates, which need only sums but take the rows to be independent."""
    start, balance = _start(design), _balance(design).square()
    solution = design.solve(start.clamp(max=limits))
    is_wide = min(design.count, design.layout.terms) > _WIDE
    for _ in range(_EVIDENCE_ROUNDS_WHEN_WIDE if is_wide else _EVIDENCE_ROUNDS):
        used = solution.degrees_of_freedom.clamp(min=0)
        spare = max(design.count - 1 - float(used.sum()), 1e-9)
        noise = max(float(solution.residual_squares @ balance) / spare, 1e-300)
        norms = design.block_of.bincount(solution.weights.square() @ balance)
        variances = (norms / noise + _WEIGHT_OF_THE_START * start) / (used + _WEIGHT_OF_THE_START)
        solution = design.solve(variances.clamp(_LEAST, _most(design)).clamp(max=limits))
    return solution


def _held_out_error(
    kernels: Tensor, variances: Tensor, targets: Tensor, together: Tensor
) -> tuple[float, Tensor]:
    """The sum of squared held-out residuals, and its gradient by the variances' logarithms."""
    kernel = torch.tensordot(variances, kernels, 1)
    kernel.diagonal().add_(1)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel))
    sums = inverse.sum(1)
    inverse -= sums.outer(sums) / sums.sum()  # which leaves the intercept unpenalised
    duals, blocks = inverse @ targets, torch.linalg.cholesky(inverse * together)
    residuals = torch.cholesky_solve(duals, blocks)
    adjoint = torch.cholesky_solve(residuals, blocks)
    by_kernel = inverse @ ((adjoint @ residuals.T * together) @ inverse - adjoint @ duals.T)
    gradient = 2 * variances * (kernels.flatten(1) @ by_kernel.flatten())
    return float(residuals.square().sum()), gradient


def _start(design: Design) -> Tensor:
    return torch.tensor(design.layout.prior_variances, dtype=torch.float64)


def _most(design: Design) -> float:
    return _MOST_IN_FLOAT32 if design.layout.is_descriptor else _MOST


def _balance(design: Design) -> Tensor:
    """(targets,) gives every class's indicator the same sum of squares."""
    return design.mean_target.rsqrt() if design.classes else torch.ones_like(design.mean_target)
