"""Ordered uniform sampling, which picks the features to store."""

from torch import Tensor


def ordered_uniform_sample(scores: Tensor, keep: int) -> Tensor:
    """Rows at evenly spaced ranks of score, both extremes included; for one row, the median."""
    order, count = scores.argsort(stable=True), len(scores)
    if count <= keep:
        return order
    if keep == 1:
        return order[[count // 2]]
    return order[[(2 * i * (count - 1) + keep - 1) // (2 * (keep - 1)) for i in range(keep)]]
