"""Telling a row of features that is unlike those taught, by its columns one at a time."""

import torch
from torch import Tensor

from everlearn.store.tensors import Stored, buffer
from everlearn.tasks.score import USUAL_NOVELTY

_MOST_DEVIATIONS = 10.0
_CHANGED_CONSTANT = 8.0


class PerFeatureNovelty(Stored):
    """One wild column among many hardly moves a distance, so each is watched by itself."""

    limits: Tensor = buffer("limits", 0, dtype=torch.float64)
    """(width,) how far each may lie from its mean. Negative for one that has never varied."""
    gap_costs: Tensor = buffer("gap_costs", 0, dtype=torch.float64)
    """(width,) what a gap in each adds to the variance of an answer, as a multiple of the usual."""

    def fit(self, origin: Tensor, deviations: Tensor, count: float, sensitivities: Tensor) -> None:
        """Each tensor is (width,). A sensitivity is how far a unit moves the answers, in doubts."""
        limits = _reach(count) * deviations
        self.limits = torch.where(deviations > 0, limits, -1e-4 * origin.abs() - 1e-30)
        self.gap_costs = (sensitivities * deviations).square()

    def deviations(self, count: float) -> Tensor:
        return self.limits.clamp(min=0) / _reach(count)

    def forward(self, centred: Tensor, gaps: Tensor) -> Tensor:
        """From features (n, width) less their mean, and whether each was missing, to (n,)."""
        excess = (centred / self.limits).square()
        worst = torch.where(self.limits > 0, excess, (excess > 1) * _CHANGED_CONSTANT).amax(1)
        costs = gaps.double() @ self.gap_costs
        return worst.maximum((costs > 0) * USUAL_NOVELTY * (1 + costs))


def _reach(count: float) -> float:
    return _MOST_DEVIATIONS * (1 + 3 / count)
