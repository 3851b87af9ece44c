"""A fixed-length description of a movement sequence of any length."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

STATISTICS_PER_CHANNEL = 5


def describe_movement(steps: NDArray[np.float64]) -> NDArray[np.float64]:
    """Per channel: the mean and spread of position and of speed, and the trend over time."""
    changes = np.diff(steps, axis=0) if len(steps) > 1 else np.zeros_like(steps)
    # Without the trend, sitting down would look the same as standing up.
    clock = np.linspace(-1, 1, len(steps))
    trend = clock @ (steps - steps.mean(0)) / len(steps)
    return np.concatenate(
        [steps.mean(0), steps.std(0), np.abs(changes).mean(0), changes.std(0), trend]
    )


class WithRoots(nn.Module):
    """Adds the fourth roots of range and speed. Like logarithms, they tell small movements apart,
    but they need no floor, and so no unit."""

    ADDED = 2

    def forward(self, statistics: Tensor) -> Tensor:
        _, spread, speed, _, _ = statistics.chunk(STATISTICS_PER_CHANNEL, dim=1)
        return torch.cat([statistics, spread**0.25, speed**0.25], dim=1)
