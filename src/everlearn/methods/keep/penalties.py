"""Choosing a ridge penalty for each part of the features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from everlearn.methods.keep.ridge import Design, Solver
from everlearn.methods.keep.search import lowest
from everlearn.stats.moments import Linear

# The range of a penalty, in units of a standardised feature's own sum of squares.
_WEAKEST, STRONGEST = 1e-7, 1e7
_NEARLY_FREE, _SAMPLES_TO_FREE_A_FEATURE = 1e-4, 3
_EVIDENCE_ROUNDS, _MOST_TRIALS = 6, 12
# How far, in natural logarithms, all penalties together, a family of them and each within its
# family may be expected to lie from their starts. This steadies the choice while subjects are few.
_SHARED_SPREAD, _FAMILY_SPREAD, _OWN_SPREAD = 4.0, 2.0, 0.5


@dataclass(frozen=True)
class Targets:
    """What a regression needs to know of Y, fold by fold. X is as its `Design` has it."""

    cross: Tensor
    """(folds, features, targets) X'Y"""
    sums: Tensor
    """(folds, targets)"""
    squares: Tensor
    """(folds,) the trace of Y'Y."""

    def mapped(self, linear: Linear) -> "Targets":
        """For features that went through this map."""
        return replace(self, cross=torch.stack([linear(fold.T).T for fold in self.cross]))

    def fitted(
        self, design: Design, chosen: Sequence[int], solver: Solver
    ) -> tuple[Tensor, Tensor]:
        """The weights (features, targets) and the intercepts (targets,) from the chosen folds."""
        sums, mean = self.sums[[*chosen]].sum(0), design.mean(chosen)
        weights = solver(self.cross[[*chosen]].sum(0) - torch.outer(mean, sums))
        return weights, sums / design.counts[[*chosen]].sum() - mean @ weights


@dataclass(frozen=True)
class Evidence:
    penalties: Tensor
    """(parts,)"""
    fitted_squares: float
    """The sum of squared errors with the penalty's own term, over the samples that were fitted."""
    held_out_squares: float
    """The sum of squared errors that generalised cross-validation foresees."""


def others(design: Design, fold: int) -> list[int]:
    """Those that follow it first, and then those before it."""
    return [(fold + step) % len(design.folds) for step in range(1, len(design.folds))]


def starting_penalties(design: Design, shares: Sequence[float]) -> Tensor:
    """Each part is expected to explain its share of as much as noise does."""
    widths = torch.tensor(design.parts, dtype=torch.float64)
    return (widths / widths.new_tensor(shares) / design.count).clamp(_WEAKEST, STRONGEST)


def minimise_held_out_error(
    design: Design, targets: Targets, start: Tensor, families: Sequence[int], subjects: float
) -> tuple[Tensor, float]:
    """The penalties (parts,) under which the folds best predict each other, and their error.

    The held-out errors count as those of `subjects` independent samples, against a log-normal
    prior around `start`. The search is by L-BFGS.
    """
    parts = len(start)
    related = (torch.tensor(families)[:, None] == torch.tensor(families)).double()
    own = _OWN_SPREAD**2 * torch.eye(parts, dtype=torch.float64)
    covariance = _SHARED_SPREAD**2 + (_FAMILY_SPREAD**2 - _OWN_SPREAD**2) * related + own
    precision, floor = covariance.inverse() * 2 / subjects, 1e-12 * targets.squares.sum() + 1e-300

    def surprise(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        moves = torch.from_numpy(point)
        error, slopes = held_out_error(design, targets, start * moves.exp())
        value = (error.clamp(min=0) + floor).log() + moves @ precision @ moves / 2
        return float(value), (slopes / (error.clamp(min=0) + floor) + precision @ moves).numpy()

    bounds = torch.stack([_WEAKEST / start, STRONGEST / start], dim=1).log().tolist()
    first = np.zeros(parts)
    # High powers help only once nearly free, and no slope leads there from a strong penalty.
    if _SAMPLES_TO_FREE_A_FEATURE * sum(design.parts) < design.count:
        first = min(first, (_NEARLY_FREE / start).log().numpy(), key=lambda at: surprise(at)[0])
    best, least = lowest(surprise, first, bounds, _MOST_TRIALS, 1e-4)
    moves = torch.from_numpy(best)
    return start * moves.exp(), float((least - moves @ precision @ moves / 2).exp())


def held_out_error(
    design: Design, targets: Targets, penalties: Tensor, most: int | None = None
) -> tuple[Tensor, Tensor]:
    """The sum of squared errors of each fold under the model of the others, or of `most` of them.

    Also gives its slopes (parts,) by the penalties' logarithms, from one more solve per fold.
    """
    error, slopes = penalties.new_zeros(()), torch.zeros_like(penalties)
    for fold in design.tested:
        count, sums, chosen = design.counts[fold], design.sums[fold], others(design, fold)[:most]
        solver = design.solver(chosen, penalties)
        weights, intercepts = targets.fitted(design, chosen, solver)
        # With R the fold's residuals, these are X'R and the sums of R.
        cross = (
            design.gram_times(fold, weights) + torch.outer(sums, intercepts) - targets.cross[fold]
        )
        residuals = sums @ weights + count * intercepts - targets.sums[fold]
        error += (weights * (cross - targets.cross[fold])).sum() + targets.squares[fold]
        error += intercepts @ (residuals - targets.sums[fold])
        adjoint = solver(2 * (cross - torch.outer(design.mean(chosen), residuals)))
        slopes -= penalties * design.part_of.bincount((adjoint * weights).sum(1))
    return error, slopes


def maximise_evidence(design: Design, targets: Targets) -> Evidence:
    """By MacKay's (1992) updates, which hold nothing out and take the samples to be independent."""
    count, parts, everything = design.count, len(design.parts), range(len(design.folds))
    cross = targets.cross.sum(0)
    squares = float(targets.squares.sum() - targets.sums.sum(0).square().sum() / count)
    updated = starting_penalties(design, [1 / parts] * parts)
    for _ in range(_EVIDENCE_ROUNDS):
        penalties = updated.clamp(_WEAKEST, STRONGEST)
        solver = design.solver(everything, penalties)
        weights, effective_dof = solver(cross), solver.effective_dof().clamp(min=0)
        norms = design.part_of.bincount(weights.square().sum(1))
        fitted_squares = squares - float((weights * cross).sum())
        residual = max(fitted_squares - float(penalties @ norms), 0.0)
        residual_dof = max(count - 1 - float(effective_dof.sum()), 1e-9)
        updated = (effective_dof * residual / residual_dof / norms).nan_to_num(STRONGEST)
    return Evidence(penalties, fitted_squares, residual * (count / residual_dof) ** 2)
