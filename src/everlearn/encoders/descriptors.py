"""Fixed descriptions of an input, from several depths, places and spans of time.

Nothing here is fitted or drawn at random, so any two models describe an input alike.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from everlearn.encoders.backbone import Backbone, Block

# Middle blocks keep the shapes and strokes that the last has learnt to ignore.
_DEPTHS = (1 / 3, 1 / 2)
_GRID = 2
_MOST_CHANNELS = 384
# Each one's turn in radians, share of the side kept, shift across and down, and whether negative.
_FURTHER_VIEWS = (
    (0.0, 1.0, 0.0, 0.0, True),
    (0.15, 1.0, 0.125, 0.125, False),
    (-0.15, 1.0, -0.125, -0.125, True),
    (-0.15, 1.0, 0.125, -0.125, False),
    (0.15, 1.0, -0.125, 0.125, True),
    (0.0, 0.8, 0.0, 0.0, False),
    (0.0, 0.8, 0.0, 0.0, True),
)


class _Tapped(nn.Module):
    """An image network's feature, behind a coarse map from each of some inner stages."""

    def __init__(self, backbone: Backbone, blocks: list[Block], adapt: bool) -> None:
        super().__init__()
        self.stages, self.pixels = nn.ModuleList(backbone.stages), backbone.pixels
        self.channel_axes = {block.stage: block.channel_axis for block in blocks}
        self.views = _FURTHER_VIEWS if adapt else ()

    def parts(self, pixels: Tensor) -> list[Tensor]:
        """The feature comes from the plain view alone, and so still tells colours apart."""
        maps, feature = self._run(pixels, len(self.stages))
        for view in self.views:
            further, _ = self._run(self._view(pixels, *view), max(self.channel_axes) + 1)
            maps = [a + b for a, b in zip(maps, further, strict=True)]
        return [*(total / (1 + len(self.views)) for total in maps), feature]

    def forward(self, pixels: Tensor) -> Tensor:
        return torch.cat(self.parts(pixels), dim=1)

    def _run(self, hidden: Tensor, stages: int) -> tuple[list[Tensor], Tensor]:
        maps = []
        for number, stage in enumerate(self.stages[:stages]):
            hidden = stage(hidden)
            if number in self.channel_axes and hidden.ndim > 2:
                maps.append(_coarse_map(hidden.float().movedim(self.channel_axes[number], -1)))
        return maps, hidden.float()

    def _view(
        self, pixels: Tensor, turn: float, share: float, across: float, down: float, negative: bool
    ) -> Tensor:
        if negative:
            mean, deviation = map(pixels.new_tensor, (self.pixels.mean, self.pixels.deviation))
            pixels = ((1 - 2 * mean) / deviation).view(3, 1, 1) - pixels
        side, cos, sin = self.pixels.size, share * math.cos(turn), share * math.sin(turn)
        line = (2 * torch.arange(side, device=pixels.device) + 1) / side - 1
        y, x = torch.meshgrid(line, line, indexing="ij")
        grid = torch.stack([cos * x - sin * y + across, sin * x + cos * y + down], dim=-1)
        grids = grid.expand(pixels.shape[0], -1, -1, -1)
        return functional.grid_sample(pixels, grids, padding_mode="border", align_corners=False)


def with_inner_maps(backbone: Backbone, size: int, adapt: bool) -> tuple[Backbone, list[int]]:
    """Also gives the width of each part of the new output."""
    blocks = [backbone.blocks[math.ceil(depth * len(backbone.blocks)) - 1] for depth in _DEPTHS]
    tapped = _Tapped(replace(backbone, pixels=replace(backbone.pixels, size=size)), blocks, adapt)
    with torch.no_grad():
        widths = [part.shape[1] for part in tapped.parts(torch.zeros(1, 3, size, size))]
    return replace(backbone, stages=[tapped], blocks=[], width=sum(widths)), widths


def _coarse_map(places: Tensor) -> Tensor:
    if places.ndim == 3:  # a transformer's class and register tokens come before its patches
        side = math.isqrt(places.shape[1])
        places = places[:, -side * side :].unflatten(1, (side, side))
    channels = places.shape[-1]
    cells = functional.adaptive_avg_pool2d(
        functional.layer_norm(places, (channels,)).movedim(-1, 1), _GRID
    )
    return functional.adaptive_avg_pool1d(
        cells.flatten(2).mT, min(channels, _MOST_CHANNELS)
    ).flatten(1)


class SpansOfTime(nn.Module):
    """The frames' features: their mean in each quarter, their spread, and how fast they change."""

    SPANS = 4
    PARTS = (SPANS, 1, 1)

    def forward(self, frames: Tensor) -> Tensor:
        spans = functional.adaptive_avg_pool1d(frames.mT, self.SPANS).mT.flatten(1)
        motion = frames.diff(dim=1, prepend=frames[:, :1]).abs().mean(1)
        return torch.cat([spans, frames.std(1, correction=0), motion], dim=1)
