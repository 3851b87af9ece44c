"""A fixed-length description of a movement sequence of any length."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

STATISTICS_PER_CHANNEL = 5


@dataclass(frozen=True)
class Padded:
    """Sequences of different lengths. Each is filled up by repeating its last step."""

    steps: Tensor
    """(n, steps, channels)"""
    real: Tensor
    """(n, steps, 1): one for a sequence's own steps, and zero for the filling."""

    @classmethod
    def whole(cls, steps: Tensor) -> Self:
        return cls(steps, torch.ones_like(steps[:, :, :1]))

    @property
    def count(self) -> Tensor:
        """(n, 1, 1). It is a sum, so that an exported graph takes any length."""
        return self.real.sum(1, keepdim=True)

    def mean(self, values: Tensor) -> Tensor:
        """Over time, from (n, steps, k) to (n, 1, k)."""
        return (values * self.real).sum(1, keepdim=True) / self.count

    def resampled(self, values: Tensor, size: int) -> Tensor:
        """By linear interpolation, from (n, steps, k) to (n, size, k) in float32."""
        middles = (torch.arange(size, device=values.device)[:, None] + 0.5) / size
        places = (middles * self.count - 0.5).clamp(min=0)
        before = places.floor()
        after = torch.minimum(before + 1, self.count - 1)
        earlier, later = (
            values.gather(1, each.long().expand(-1, -1, values.shape[2]))
            for each in (before, after)
        )
        return (earlier + (places - before) * (later - earlier)).float()


def neighbours(steps: Tensor) -> tuple[Tensor, Tensor]:
    """The step before each, and the step after it."""
    return torch.cat([steps[:, :1], steps[:, :-1]], 1), torch.cat([steps[:, 1:], steps[:, -1:]], 1)


def smoothed(steps: Tensor) -> Tensor:
    before, after = neighbours(steps)
    return (before + 2 * steps + after) / 4


def movement_statistics(batch: Padded) -> Tensor:
    """Per channel: the mean and spread of position and of speed, and the trend over time."""
    steps, real, count = batch.steps, batch.real, batch.count
    gaps = (count - 1).clamp(min=1)
    changes, mean = steps[:, 1:] - steps[:, :-1], batch.mean(steps)
    departures = (steps - mean) * real
    unevenness = (changes - changes.sum(1, keepdim=True) / gaps) * real[:, 1:]
    # Without the trend, sitting down would look the same as standing up.
    clock = 2 * (real.cumsum(1) - 1) / gaps - 1
    statistics = [
        mean[:, 0],
        (departures.square() / count).sum(1).sqrt(),
        (changes.abs() / gaps).sum(1),
        (unevenness.square() / gaps).sum(1).sqrt(),
        (clock * departures / count).sum(1),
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
