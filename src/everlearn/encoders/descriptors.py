"""Fixed descriptions of an input, from several depths, places and spans of time.

Nothing here is fitted or drawn at random, so any two models describe an input alike.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from everlearn.encoders.backbone import Backbone

# Middle blocks keep the shapes and strokes that the last has learnt to ignore.
_DEPTHS = (1 / 3, 1 / 2)
_GRID = 2
_MOST_CHANNELS = 384


class _Tapped(nn.Module):
    """An image network's feature, behind a coarse map from each of some inner stages."""

    def __init__(self, stages: list[nn.Module], channel_axes: dict[int, int]) -> None:
        super().__init__()
        self.stages, self.channel_axes = nn.ModuleList(stages), channel_axes

    def parts(self, hidden: Tensor) -> list[Tensor]:
        maps = []
        for number, stage in enumerate(self.stages):
            hidden = stage(hidden)
            if number in self.channel_axes and hidden.ndim > 2:
                maps.append(_coarse_map(hidden.float().movedim(self.channel_axes[number], -1)))
        return [*maps, hidden.float()]

    def forward(self, pixels: Tensor) -> Tensor:
        return torch.cat(self.parts(pixels), dim=1)


def with_inner_maps(backbone: Backbone, size: int) -> tuple[Backbone, list[int]]:
    """Also gives the width of each part of the new output."""
    blocks = [backbone.blocks[math.ceil(depth * len(backbone.blocks)) - 1] for depth in _DEPTHS]
    tapped = _Tapped(backbone.stages, {block.stage: block.channel_axis for block in blocks})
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
