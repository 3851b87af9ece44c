"""The products of pairs of features: a non-linear expansion that needs no scale set beforehand."""

import numpy as np
import torch
from torch import Tensor

from everlearn.methods.statistics.sufficient import SufficientStatistics


def with_products(features: Tensor) -> Tensor:
    first, second = map(torch.tensor, np.triu_indices(features.shape[1]))  # ONNX lacks torch's
    return torch.cat([features, features[:, first] * features[:, second]], dim=1)


def moved(rows: Tensor, origin: Tensor) -> Tensor:
    """The linear part of what a move of the origin does to features and their products."""
    width, rows = len(origin), rows.clone()
    first, second = torch.triu_indices(width, width)
    rows[:, width : width + len(first)] -= (
        rows[:, first] * origin[second] + rows[:, second] * origin[first]
    )
    return rows


def recentred(summed: SufficientStatistics, width: int) -> SufficientStatistics:
    """What the statistics would be, had each feature's mean been taken off before multiplying.

    Raw products of features far from zero would do little but repeat the features themselves.
    """
    origin, (first, second) = summed.centre[:width], torch.triu_indices(width, width)
    pairs = slice(width, width + len(first))

    means = moved(summed.means, origin)
    means[:, :width] -= origin
    means[:, pairs] += origin[first] * origin[second]
    result = SufficientStatistics(
        summed.counts, means, moved(moved(summed.scatter, origin).T, origin)
    )

    # Where rounding error is all that is left of a product, standardising would blow it up.
    raw, kept = summed.squares, summed.inverse_norms > 0
    noise = 1e-12 * (raw[pairs] + raw[first] * raw[second] / summed.count)
    kept[pairs] = kept[first] & kept[second] & (result.squares[pairs] > noise)
    kept[pairs.stop :] = True
    return SufficientStatistics(
        summed.counts, kept * result.means, kept[:, None] * result.scatter * kept
    )
