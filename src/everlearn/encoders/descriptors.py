"""Fixed descriptions of an input, from several depths and places, and over time.

Nothing here is fitted or drawn at random, so any two models describe an input alike. Saved models
rest on these values: a change to them is a new `descriptor_version`, beside the old.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from everlearn.encoders.backbone import Backbone
from everlearn.encoders.neck import PoolOverTime

# Middle blocks keep the shapes and strokes that the last has learnt to ignore.
_IMAGE_DEPTHS, _FRAME_DEPTHS = (1 / 3, 1 / 2), (1 / 6, 3 / 4)
_GRID = 2
_MOST_CHANNELS, _MOST_FRAME_FEATURES = 384, 768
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


Summary = Callable[[Tensor], list[Tensor]]
"""From a stage's map, of shape (inputs, height, width, channels), to parts of a description."""


class _Tapped(nn.Module):
    """An image network's feature, behind a summary of each of some inner stages."""

    def __init__(
        self, backbone: Backbone, depths: Sequence[float], summary: Summary, adapt: bool
    ) -> None:
        super().__init__()
        self.stages, self.pixels = nn.ModuleList(backbone.stages), backbone.pixels
        depths = depths if backbone.has_known_maps else ()
        blocks = [backbone.blocks[math.ceil(depth * len(backbone.blocks)) - 1] for depth in depths]
        self.channel_axes = {block.stage: block.channel_axis for block in blocks}
        self.summary, self.views = summary, _FURTHER_VIEWS if adapt else ()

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
                maps += self.summary(_as_map(hidden.float().movedim(self.channel_axes[number], -1)))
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
        # Clamping repeats the border, a padding mode that Apple's GPUs have long lacked.
        grids = grid.clamp(1 / side - 1, 1 - 1 / side).expand(pixels.shape[0], -1, -1, -1)
        return functional.grid_sample(pixels, grids, align_corners=False)


def with_inner_maps(
    backbone: Backbone, size: int, of_frames: bool, adapt: bool
) -> tuple[Backbone, list[int]]:
    """Also gives the width of each part of the new output."""
    sized = replace(backbone, pixels=replace(backbone.pixels, size=size))
    depths, summary = (_FRAME_DEPTHS, _anywhere) if of_frames else (_IMAGE_DEPTHS, _coarse_grid)
    tapped = _Tapped(sized, depths, summary, adapt)
    with torch.no_grad():
        widths = [part.shape[1] for part in tapped.parts(torch.zeros(1, 3, size, size))]
    return replace(backbone, stages=[tapped], blocks=[], width=sum(widths)), widths


def _as_map(places: Tensor) -> Tensor:
    if places.ndim == 3:  # a transformer's class and register tokens come before its patches
        side = math.isqrt(places.shape[1])
        places = places[:, -side * side :].unflatten(1, (side, side))
    return functional.layer_norm(places, places.shape[-1:])


def _coarse_grid(places: Tensor) -> list[Tensor]:
    cells = _pooled(_pooled(places.movedim(-1, 1), _GRID).mT, _GRID).mT
    return [_narrowed(cells.flatten(2).mT, _MOST_CHANNELS).flatten(1)]


def _anywhere(places: Tensor) -> list[Tensor]:
    """A moving subject keeps to no cell: each channel's spread, its peak, and its middle's mean."""
    side = places.shape[1]
    middle = slice(side // 4, side - side // 4)
    statistics = (
        places.std((1, 2), correction=0),
        places.amax((1, 2)),
        places[:, middle, middle].mean((1, 2)),
    )
    return [_narrowed(statistic, _MOST_CHANNELS) for statistic in statistics]


def _narrowed(values: Tensor, most: int) -> Tensor:
    return _pooled(values, most) if values.shape[-1] > most else values


def _pooled(values: Tensor, size: int) -> Tensor:
    """Adaptive average pooling of the last axis, which Apple's GPUs do only for even windows."""
    edges = np.arange(size + 1) * int(values.shape[-1]) / size
    starts, stops = np.floor(edges[:-1, None]), np.ceil(edges[1:, None])
    windows = starts + np.arange((stops - starts).max())
    weights = values.new_tensor(np.float32((windows < stops) / (stops - starts)))
    return (values[..., torch.tensor(windows.clip(max=stops - 1)).long()] * weights).sum(-1)


class OverTime(nn.Module):
    """The mean of each part of the frames' descriptions, and the last one's spread and trend."""

    def __init__(self, frame_parts: Sequence[int]) -> None:
        super().__init__()
        *inner, feature = frame_parts
        self.inner, self.pool = sum(inner), PoolOverTime()
        self.parts = [*inner, *[min(feature, _MOST_FRAME_FEATURES)] * PoolOverTime.STATISTICS]

    def forward(self, frames: Tensor) -> Tensor:
        features = _narrowed(frames[..., self.inner :], _MOST_FRAME_FEATURES)
        return torch.cat([frames[..., : self.inner].mean(1), self.pool(features)], dim=1)
