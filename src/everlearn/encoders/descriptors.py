"""Fixed descriptions of an input, from several depths and places, and over time.

Nothing here is fitted, and what is random is fixed, so any two models describe an input alike.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from everlearn.encoders.backbone import Backbone
from everlearn.encoders.neck import PoolOverTime
from everlearn.encoders.options import EncoderOptions
from everlearn.encoders.random_features import RandomFeatures
from everlearn.encoders.summaries import EDITIONS, Summary, narrowed

_MOST_FRAME_FEATURES = 768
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
    """An image network's feature, behind a summary of some inner stages."""

    def __init__(self, backbone: Backbone, edition: type[Summary], adapt: bool) -> None:
        super().__init__()
        self.stages, self.pixels = nn.ModuleList(backbone.stages), backbone.pixels
        depths, blocks = edition.depths if backbone.has_known_maps else (), backbone.blocks
        tapped = {depth: blocks[math.ceil(depth * len(blocks)) - 1] for depth in depths}
        self.channel_axes = {block.stage: block.channel_axis for block in tapped.values()}
        self.halfway = 1 + max((tapped[d].stage for d in depths if d <= 1 / 2), default=0)
        size, self.views = backbone.pixels.size, _FURTHER_VIEWS if adapt else ()
        with torch.no_grad():
            maps, feature = self._run(torch.zeros(1, 3, size, size), len(self.stages))
            stages = {depth: block.stage for depth, block in tapped.items() if block.stage in maps}
            self.summary = edition(stages, maps, feature.shape[1], size)
            parts = *self.summary.shape(maps), *self.summary.rest(maps, feature), feature
            extension = *self.summary.wide_shape(maps), *self.summary.wide_rest(maps)
        self.parts, self.extension = ([part.shape[1] for part in own] for own in (parts, extension))

    def forward(self, pixels: Tensor) -> Tensor:
        """The feature comes from the plain view alone, and so still tells colours apart."""
        summary = self.summary
        maps, feature = self._run(pixels, len(self.stages))
        views = [
            maps,
            *(self._run(self._view(pixels, *view), self.halfway)[0] for view in self.views),
        ]
        shape, wide_shape = (
            [torch.stack(each).mean(0) for each in zip(*map(describe, views), strict=True)]
            for describe in (summary.shape, summary.wide_shape)
        )
        leading = *shape, *summary.rest(maps, feature), feature
        return torch.cat([*leading, *wide_shape, *summary.wide_rest(maps)], dim=1)

    def _run(self, hidden: Tensor, stages: int) -> tuple[dict[int, Tensor], Tensor]:
        maps = {}
        for number, stage in enumerate(self.stages[:stages]):
            hidden = stage(hidden)
            if number in self.channel_axes and hidden.ndim > 2:
                maps[number] = _as_map(hidden.float().movedim(self.channel_axes[number], -1))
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
    backbone: Backbone, size: int, of_frames: bool, options: EncoderOptions
) -> tuple[Backbone, list[int], list[int]]:
    """Also gives the widths of the leading parts, the feature last, and of the extension."""
    sized = replace(backbone, pixels=replace(backbone.pixels, size=size))
    tapped = _Tapped(sized, EDITIONS[options.descriptor_version, of_frames], options.adapt)
    width = sum(tapped.parts) + sum(tapped.extension)
    return (
        replace(backbone, stages=[tapped], blocks=[], width=width),
        tapped.parts,
        tapped.extension,
    )


def _as_map(places: Tensor) -> Tensor:
    if places.ndim == 3:  # a transformer's class and register tokens come before its patches
        side = math.isqrt(places.shape[1])
        places = places[:, -side * side :].unflatten(1, (side, side))
    return functional.layer_norm(places, places.shape[-1:])


class OverTime(nn.Module):
    """The mean of each part of the frames' descriptions, and the feature's spread and trend."""

    def __init__(self, frame_parts: Sequence[int]) -> None:
        super().__init__()
        *inner, feature = frame_parts
        self.edges, self.pool = [sum(inner), sum(frame_parts)], PoolOverTime()
        self.parts = [*inner, *[min(feature, _MOST_FRAME_FEATURES)] * PoolOverTime.STATISTICS]

    def forward(self, frames: Tensor) -> Tensor:
        inner, features, extension = frames.tensor_split(self.edges, dim=2)
        pooled = self.pool(narrowed(features, _MOST_FRAME_FEATURES))
        return torch.cat([inner.mean(1), pooled, extension.mean(1)], dim=1)


class WithRandomFeatures(nn.Module):
    """A wide table's columns, and then their looks, in which a gap counts as zero."""

    ADDED = 256

    def __init__(self, width: int) -> None:
        super().__init__()
        self.looks = RandomFeatures(width, self.ADDED)

    def forward(self, rows: Tensor) -> Tensor:
        return torch.cat([rows, self.looks(torch.where(rows != rows, 0, rows))], dim=1)
