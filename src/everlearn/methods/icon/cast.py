"""CAST: cluster earlier lessons' adapter shifts, and steer away from the unlike ones."""

from dataclasses import dataclass

import torch
from torch import Tensor

from everlearn.methods.clustering import distinct_rows, k_means
from everlearn.methods.icon.options import Similarity


@dataclass(frozen=True)
class ShiftClusters:
    shifts: Tensor
    centroids: Tensor
    membership: Tensor

    def unlike(self, shift: Tensor) -> Tensor:
        """The shifts outside the nearest cluster; with one cluster, all of them."""
        if len(self.centroids) == 1:
            return self.shifts
        nearest = (self.centroids - shift.detach()).norm(dim=1).argmin()
        return self.shifts[self.membership != nearest]


def cluster_shifts(shifts: Tensor, count: int) -> ShiftClusters | None:
    """None until there are more different shifts than clusters."""
    return ShiftClusters(shifts, *k_means(shifts, count)) if distinct_rows(shifts) > count else None


def cast_loss(shift: Tensor, others: Tensor, similarity: Similarity) -> Tensor:
    """L_CAST: similarity of a shift (weights,) to others (k, weights); farther ones weigh more."""
    # A zero shift has no direction, and the cosine's gradient grows as one over its length.
    if not len(others) or not shift.any():
        return shift.new_zeros(())
    distances = (others - shift.detach()).norm(dim=1)
    weights = distances / distances.sum().clamp(min=1e-12)
    if similarity == "inner":
        return (weights @ (others @ shift)).abs()
    cosine = weights @ torch.cosine_similarity(others, shift[None], eps=1e-6)
    return cosine if similarity == "cosine" else cosine.abs()
