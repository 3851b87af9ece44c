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

    Later lessons may lie far outside the first, so large values are compressed. A column that has
    been constant gets its unit from the first lesson in which it varies. A gap counts as the mean.
    """

    centre: Tensor = buffer("centre")
    scale: Tensor = buffer("scale")
    constant: Tensor = buffer("constant")

    def __init__(self, width: int) -> None:
        super().__init__()
        self.centre, self.scale = torch.zeros(width), torch.ones(width)
        self.constant = torch.zeros(width, dtype=torch.bool)

    def fit(self, batches: Iterable[Tensor]) -> None:
        mean, spread = _moments(batches)
        varies = spread > 1e-5 * mean.abs() + 1e-30
        typical = spread[varies].median() if varies.any() else torch.ones(())
        magnitude = mean.abs().log2().ceil().exp2().maximum(typical).nan_to_num(float(typical))
        # The mean of a single input would be that input, so only its order of magnitude is kept.
        self.centre.copy_((mean * varies.any()).float())
        self.scale.copy_(torch.where(varies, spread, magnitude).float())
        self.constant.copy_(~varies & varies.any())

    def settle_constants(self, batches: Iterable[Tensor]) -> None:
        """Their centres stay, so the features of earlier samples do not change."""
        if not self.constant.any():
            return
        mean, spread = _moments(batches)
        centre = self.centre.cpu().double()
        reach = (spread.square() + (mean - centre).square()).sqrt()
        settled = self.constant.cpu() & (spread > 1e-5 * mean.abs() + 1e-30)
        had_only_gaps = settled & centre.isnan()
        self.centre.copy_(mean.where(had_only_gaps, centre).float())
        scale = spread.where(had_only_gaps, reach).float()
        self.scale.copy_(scale.where(settled, self.scale.cpu()))
        self.constant.copy_(self.constant.cpu() & ~settled)

    def forward(self, values: Tensor) -> Tensor:
        standard = (values - self.centre) / self.scale / _LINEAR_RANGE
        return _LINEAR_RANGE * torch.asinh(torch.where(standard != standard, 0, standard))


def _moments(batches: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
    """Each column's mean and standard deviation, which are NaN where it has only gaps."""
    counts = totals = squares = origin = torch.zeros(1, dtype=torch.float64)
    for batch in batches:
        values = batch.cpu().double()
        origin = torch.where(counts > 0, origin, values.nanmean(0))  # so that no digits are lost
        counts = counts + (~values.isnan()).sum(0)
        totals, squares = (
            totals + (values - origin).nansum(0),
            squares + (values - origin).square().nansum(0),
        )
    return origin + totals / counts, (squares / counts - (totals / counts).square()).clamp(
        min=0
    ).sqrt()


class Residual(Stored):
    change: nn.Sequential = stored("change")

    def __init__(self, width: int) -> None:
        super().__init__()
        self.change = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.change(features)


def small_network(inputs: int, width: int) -> list[nn.Module]:
    return [Standardise(inputs), nn.Linear(inputs, width), Residual(width)]
