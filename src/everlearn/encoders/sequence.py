"""A fixed-length description of a movement sequence of any length."""

import torch
from torch import Tensor, nn

STATISTICS_PER_CHANNEL = 5


def movement_statistics(steps: Tensor) -> Tensor:
    """Per channel: the mean and spread of position and of speed, and the trend over time.

    The steps are counted by adding ones, so that an exported graph takes any length.
    """
    ones = torch.ones_like(steps[:, :, :1])
    count = ones.sum(1, keepdim=True)
    gaps = (count - 1).clamp(min=1)
    changes, mean = steps[:, 1:] - steps[:, :-1], steps.sum(1, keepdim=True) / count
    unevenness = changes - changes.sum(1, keepdim=True) / gaps
    # Without the trend, sitting down would look the same as standing up.
    clock = 2 * (ones.cumsum(1) - 1) / gaps - 1
    statistics = [
        mean[:, 0],
        ((steps - mean).square() / count).sum(1).sqrt(),
        (changes.abs() / gaps).sum(1),
        (unevenness.square() / gaps).sum(1).sqrt(),
        (clock * (steps - mean) / count).sum(1),
    ]
    return torch.cat(statistics, dim=1)


class WithRoots(nn.Module):
    """Adds the fourth roots of range and speed. Like logarithms, they tell small movements apart,
    but they need no floor, and so no unit."""

    ADDED = 2

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.width = STATISTICS_PER_CHANNEL * channels

    def forward(self, read: Tensor) -> Tensor:
        statistics, rest = read[:, : self.width], read[:, self.width :]
        _, spread, speed, _, _ = statistics.chunk(STATISTICS_PER_CHANNEL, dim=1)
        return torch.cat([statistics, spread**0.25, speed**0.25, rest], dim=1)
