"""The small built-in network, which follows features, sequences and pooled frames."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from everlearn.store.tensors import Stored, buffer, stored

# Values within about this many deviations pass unchanged; beyond, they grow logarithmically.
_LINEAR_RANGE = 3.0


class PoolOverTime(nn.Module):
    """The mean of the frames' features, their spread, and their trend over time."""

    STATISTICS = 3

    def forward(self, frames: Tensor) -> Tensor:
        mean = frames.mean(1)
        centred = frames - mean[:, None]
        clock = torch.linspace(-1, 1, frames.shape[1], device=frames.device)[:, None]
        # A still video has no spread, and the square root has infinite slope at zero.
        spread = (centred.square().mean(1) + 1e-8).sqrt()
        return torch.cat([mean, spread, (centred * clock).mean(1)], dim=1)


class Standardise(Stored):
    """Removes the input's units, as measured on the first lesson.

    Later lessons may lie far outside the first, so large values are compressed.
    """

    centre: Tensor = buffer("centre")
    scale: Tensor = buffer("scale")

    def __init__(self, width: int) -> None:
        super().__init__()
        self.centre, self.scale = torch.zeros(width), torch.ones(width)

    def fit(self, batches: Iterable[Tensor]) -> None:
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler()
        for batch in batches:
            scaler.partial_fit(batch.cpu().double().numpy())
        mean, spread = torch.from_numpy(scaler.mean_), torch.from_numpy(scaler.var_).sqrt()
        varies = spread > 1e-5 * mean.abs() + 1e-30
        # A constant's mean would be the input itself, so only its order of magnitude is kept.
        typical = spread[varies].median() if varies.any() else torch.ones(())
        magnitude = mean.abs().log2().ceil().exp2().maximum(typical)
        self.centre.copy_(torch.where(varies, mean, 0).float())
        self.scale.copy_(torch.where(varies, spread, magnitude).float())

    def forward(self, values: Tensor) -> Tensor:
        return _LINEAR_RANGE * torch.asinh((values - self.centre) / self.scale / _LINEAR_RANGE)


class Residual(Stored):
    change: nn.Sequential = stored("change")

    def __init__(self, width: int) -> None:
        super().__init__()
        self.change = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.change(features)


def small_network(inputs: int, width: int) -> list[nn.Module]:
    return [Standardise(inputs), nn.Linear(inputs, width), Residual(width)]
