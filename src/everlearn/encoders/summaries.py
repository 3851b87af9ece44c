"""Summaries of a network's inner maps, each (inputs, height, width, channels).

Saved models rest on these values: a change to them is a new `descriptor_version`, beside the old.
"""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from everlearn.encoders.random_features import Fixed, RandomFeatures, Sketch, gaussian

Maps = Mapping[int, Tensor]
"""By the number of their stage."""
TINY_SIZE = 112
"""Up to this many pixels, a picture has a shape but too few patches for a texture."""


class Summary(nn.Module):
    """Gives parts of a description, each (inputs, width)."""

    depths: ClassVar[Sequence[float]]
    """How far through the network it looks."""

    def __init__(self, stages: Mapping[float, int], probe: Maps, feature: int, size: int) -> None:
        """`stages` has those of `depths` that give a map. `feature` is the network's width."""
        super().__init__()
        self._stages = stages

    def at(self, *depths: float) -> list[int]:
        return sorted({self._stages[depth] for depth in depths if depth in self._stages})

    def shape(self, maps: Maps) -> list[Tensor]:
        """What `adapt` averages over views. It needs only the first half of the network."""
        return []

    def rest(self, maps: Maps, feature: Tensor) -> list[Tensor]:
        return []

    def wide_shape(self, maps: Maps) -> list[Tensor]:
        """Like `shape`, for the extension, which follows the network's feature."""
        return []

    def wide_rest(self, maps: Maps) -> list[Tensor]:
        return []


class FirstOfImages(Summary):
    # Middle blocks keep the shapes and strokes that the last has learnt to ignore.
    depths = 1 / 3, 1 / 2

    def shape(self, maps: Maps) -> list[Tensor]:
        return [narrowed(_cells(maps[stage], 2), 384).flatten(1) for stage in self.at(*self.depths)]


class FirstOfFrames(Summary):
    depths = 1 / 6, 3 / 4

    def rest(self, maps: Maps, feature: Tensor) -> list[Tensor]:
        return [narrowed(each, 384) for s in self.at(*self.depths) for each in _anywhere(maps[s])]


class SecondOfImages(Summary):
    """Layout, texture, the extremes that a small defect makes, and the feature's looks."""

    depths = 1 / 6, 1 / 3, 1 / 2, 2 / 3, 5 / 6

    def __init__(self, stages: Mapping[float, int], probe: Maps, feature: int, size: int) -> None:
        super().__init__(stages, probe, feature, size)
        is_tiny, self._laid_out = size <= TINY_SIZE, self.at(1 / 3, 1 / 2)
        self._cell_count = cells = sum(_cells(probe[s], 4)[0].numel() for s in self._laid_out)
        self.layout = (
            Sketch(0, cells, min(1984 if is_tiny else 512, 8 * feature)) if cells else None
        )
        self.texture = _Texture(probe, self.at(1 / 6, 1 / 3, 1 / 2, 5 / 6), 128 if is_tiny else 216)
        self._extreme = [] if is_tiny else self.at(1 / 6, 2 / 3, 5 / 6)
        self.looks = None if is_tiny else RandomFeatures(feature, min(feature, 352))

    def shape(self, maps: Maps) -> list[Tensor]:
        return [self.layout(self._grid(maps))] if self.layout else []

    def rest(self, maps: Maps, feature: Tensor) -> list[Tensor]:
        channels = [maps[stage][..., :128].flatten(1, 2) for stage in self._extreme]
        extremes = [end for each in channels for end in (each.amax(1), each.amin(1))]
        parts = [torch.cat(part, dim=1) for part in (self.texture(maps), extremes) if part]
        return [*parts, self.looks(feature)] if self.looks else parts

    def _grid(self, maps: Maps) -> Tensor:
        return torch.cat([_cells(maps[stage], 4).flatten(1) for stage in self._laid_out], dim=1)


class SecondOfFrames(Summary):
    depths = 1 / 6, 1 / 3, 3 / 4

    def __init__(self, stages: Mapping[float, int], probe: Maps, feature: int, size: int) -> None:
        super().__init__(stages, probe, feature, size)
        self.texture = _Texture(probe, self.at(*self.depths), 192)

    def rest(self, maps: Maps, feature: Tensor) -> list[Tensor]:
        parts = [each for s in self.at(1 / 6, 3 / 4) for each in _anywhere(maps[s][..., :192])]
        return [*parts, torch.cat(self.texture(maps), dim=1)] if parts else []


class ThirdOfImages(SecondOfImages):
    """The second, and then a far wider texture with its peaks, or a tiny picture's whole layout."""

    def __init__(self, stages: Mapping[float, int], probe: Maps, feature: int, size: int) -> None:
        super().__init__(stages, probe, feature, size)
        self._is_tiny = size <= TINY_SIZE
        cells = self._cell_count
        self.wide_layout = Sketch(20, cells, 16 * feature) if cells and self._is_tiny else None
        self.wide_texture = _WideTexture(
            probe, self.at(*self.depths), 512 if self._is_tiny else 1024
        )

    def wide_shape(self, maps: Maps) -> list[Tensor]:
        return [self.wide_layout(self._grid(maps))] if self.wide_layout else []

    def wide_rest(self, maps: Maps) -> list[Tensor]:
        return self.wide_texture(maps)[: 1 if self._is_tiny else 2]


class ThirdOfFrames(SecondOfFrames):
    def __init__(self, stages: Mapping[float, int], probe: Maps, feature: int, size: int) -> None:
        super().__init__(stages, probe, feature, size)
        self.wide_texture = _WideTexture(probe, self.at(*self.depths), 1024)

    def wide_rest(self, maps: Maps) -> list[Tensor]:
        return self.wide_texture(maps)[:1]


EDITIONS: dict[tuple[int, bool], type[Summary]] = {
    (1, False): FirstOfImages,
    (1, True): FirstOfFrames,
    (2, False): SecondOfImages,
    (2, True): SecondOfFrames,
    (3, False): ThirdOfImages,
    (3, True): ThirdOfFrames,
}
"""By `descriptor_version`, and whether the pictures are frames."""


class _Texture(Fixed):
    """Each patch, less the picture's mean patch, through random ReLU units; their mean power."""

    def __init__(self, probe: Maps, stages: Sequence[int], most: int) -> None:
        super().__init__()
        self._stages = stages
        for stage in stages:
            channels = probe[stage].shape[-1]
            self.constant(f"units{stage}", gaussian(100 + stage, channels, min(channels, most)))

    def forward(self, maps: Maps) -> list[Tensor]:
        outputs = (maps[s].flatten(1, 2) @ self.get_buffer(f"units{s}") for s in self._stages)
        units = ((each - each.mean(1, keepdim=True)).relu() for each in outputs)
        return [(each.square().mean(1) + 1e-8).sqrt() for each in units]


class _WideTexture(Fixed):
    """Like `_Texture`, with more units than channels. It also gives the peaks of half of them."""

    def __init__(self, probe: Maps, stages: Sequence[int], most: int) -> None:
        super().__init__()
        self._stages = stages
        for stage in stages:
            channels = probe[stage].shape[-1]
            units = gaussian(200 + stage, channels, min(4 * channels, most))
            self.constant(f"units{stage}", units.T.contiguous())

    def forward(self, maps: Maps) -> list[Tensor]:
        powers, peaks = [], []
        for stage in self._stages:
            patches = maps[stage].flatten(1, 2)
            departures = patches - patches.mean(1, keepdim=True)
            units = (
                nn.functional.linear(departures, self.get_buffer(f"units{stage}")).float().relu()
            )
            peaks.append(units[..., : units.shape[2] // 2].amax(1))
            powers.append((units.square().mean(1) + 1e-8).sqrt())
        return [torch.cat(each, dim=1) for each in (powers, peaks) if each]


def _cells(places: Tensor, side: int) -> Tensor:
    """(inputs, side * side, channels) the means over a grid."""
    return _pooled(_pooled(places.movedim(-1, 1), side).mT, side).mT.flatten(2).mT


def _anywhere(places: Tensor) -> list[Tensor]:
    """A moving subject keeps to no cell: each channel's spread, its peak, and its middle's mean."""
    side = places.shape[1]
    middle = slice(side // 4, side - side // 4)
    return [
        places.std((1, 2), correction=0),
        places.amax((1, 2)),
        places[:, middle, middle].mean((1, 2)),
    ]


def narrowed(values: Tensor, most: int) -> Tensor:
    return _pooled(values, most) if values.shape[-1] > most else values


def _pooled(values: Tensor, size: int) -> Tensor:
    """Adaptive average pooling of the last axis, which Apple's GPUs do only for even windows."""
    edges = np.arange(size + 1) * int(values.shape[-1]) / size
    starts, stops = np.floor(edges[:-1, None]), np.ceil(edges[1:, None])
    windows = starts + np.arange((stops - starts).max())
    weights = values.new_tensor(np.float32((windows < stops) / (stops - starts)))
    return (values[..., torch.tensor(windows.clip(max=stops - 1)).long()] * weights).sum(-1)
