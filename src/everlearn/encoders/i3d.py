"""Inflated Inception (Carreira and Zisserman, 2017), as DeepMind runs it or as MAGR does.

Modules are named after the keys of `model_rgb.pth` from hassony2/kinetics_i3d_pytorch.
"""

from collections import OrderedDict
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from everlearn.encoders.backbone import (
    IMAGENET_DEVIATION,
    IMAGENET_MEAN,
    Backbone,
    Block,
    EveryFrame,
    Pixels,
    has_weights,
)
from everlearn.encoders.options import I3dRecipe
from everlearn.errors import EverlearnError, reason

Triple = tuple[int, int, int]
CLIP_LENGTH, CLIP_COUNT = 16, 10
_DESCRIBED = ("mixed_3c", "mixed_4c", "mixed_4f", "mixed_5c")
_CLASSIFIER = ("conv3d_0c_1x1.conv3d.weight", "conv3d_0c_1x1.conv3d.bias")


def clip_starts(frames: int) -> list[int]:
    """0, 10, ..., 80 and 87 for the usual 103 frames."""
    last = frames - CLIP_LENGTH
    return [min(clip * (frames // CLIP_COUNT), last) for clip in range(CLIP_COUNT - 1)] + [last]


def _padding(kernel: Triple, stride: Triple) -> tuple[int, ...]:
    """TensorFlow's uneven padding, which the weights were trained with; last axis first."""
    totals = [max(size - step, 0) for size, step in zip(kernel, stride, strict=True)]
    return tuple(side for total in reversed(totals) for side in (total // 2, total - total // 2))


def _channels_last(clips: Tensor) -> Tensor:
    """On a CPU, convolutions and pools are much quicker so."""
    return clips.contiguous(memory_format=torch.channels_last_3d) if clips.is_cpu else clips


class _Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        # Even padding is left to the convolution, which needs no copy for it.
        even = kernel // 2 if stride == 1 else 0
        self.padding = () if stride == 1 else _padding((kernel,) * 3, (stride,) * 3)
        self.conv3d = nn.Conv3d(inputs, outputs, kernel, stride, even, bias=False)
        self.batch3d = nn.BatchNorm3d(outputs)
        self.width = outputs

    def forward(self, clips: Tensor) -> Tensor:
        padded = functional.pad(clips, self.padding) if self.padding else clips
        return self.batch3d(self.conv3d(_channels_last(padded))).relu_()


def _pool(kernel: Triple, stride: Triple) -> nn.Module:
    return nn.Sequential(
        nn.ZeroPad3d(_padding(kernel, stride)),  # type: ignore[arg-type]
        nn.MaxPool3d(kernel, stride, ceil_mode=True),
    )


class _PeakNearby(nn.Module):
    """A 3x3x3 max pool of stride 1."""

    def forward(self, clips: Tensor) -> Tensor:
        if clips.requires_grad:
            return functional.max_pool3d(clips, 3, stride=1, padding=1)
        # With no gradient to route, an axis at a time takes 6 comparisons for 26.
        peaks = functional.pad(clips, (1,) * 6)
        for axis in (2, 3, 4):
            before, here, after = (peaks.narrow(axis, i, clips.shape[axis]) for i in range(3))
            peaks = before.maximum(here).clamp_(min=after)
        return peaks


class _Mixed(nn.Module):
    def __init__(self, inputs: int, widths: tuple[int, int, int, int, int, int]) -> None:
        super().__init__()
        direct, squeeze_1, out_1, squeeze_2, out_2, pooled = widths
        self.branch_0 = _Unit(inputs, direct)
        self.branch_1 = nn.Sequential(_Unit(inputs, squeeze_1), _Unit(squeeze_1, out_1, 3))
        self.branch_2 = nn.Sequential(_Unit(inputs, squeeze_2), _Unit(squeeze_2, out_2, 3))
        self.branch_3 = nn.Sequential(_PeakNearby(), _Unit(inputs, pooled))
        self.width = direct + out_1 + out_2 + pooled

    def forward(self, clips: Tensor) -> Tensor:
        clips = _channels_last(clips)
        return torch.cat([branch(clips) for branch in self.children()], dim=1)


class _CutClips(nn.Module):
    """(videos, frames, 3, h, w) to (videos, clips, 3, 16, h, w)."""

    def forward(self, videos: Tensor) -> Tensor:
        clips = [videos[:, start : start + CLIP_LENGTH] for start in clip_starts(videos.shape[1])]
        return torch.stack(clips, dim=1).transpose(2, 3)


class _OneClip(nn.Module):
    def forward(self, videos: Tensor) -> Tensor:
        return videos[:, None].transpose(2, 3)


class _Recipe(NamedTuple):
    cut: type[nn.Module]
    epsilon: float
    pixels: Pixels
    canvas: tuple[int, int]
    defaults: dict[str, Any]


_RECIPES: dict[I3dRecipe, _Recipe] = {
    # The weights were trained on pixels from -1 to 1, and with Sonnet's batch norm.
    "deepmind": _Recipe(
        _OneClip, 1e-3, Pixels(224, (0.5,) * 3, (0.5,) * 3), (224, 224), {"frames": 64, "size": 160}
    ),
    "magr": _Recipe(
        _CutClips,
        1e-5,
        Pixels(224, IMAGENET_MEAN, IMAGENET_DEVIATION),
        (256, 455),
        {"frames": 103, "smallest_crop": 1.0, "flip": True},
    ),
}


class _Average(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps.mean(dim=(1, 3, 4, 5))


def network() -> nn.Sequential:
    return nn.Sequential(
        OrderedDict(
            conv3d_1a_7x7=_Unit(3, 64, kernel=7, stride=2),
            pool_2a=_pool((1, 3, 3), (1, 2, 2)),
            conv3d_2b_1x1=_Unit(64, 64),
            conv3d_2c_3x3=_Unit(64, 192, kernel=3),
            pool_3a=_pool((1, 3, 3), (1, 2, 2)),
            mixed_3b=_Mixed(192, (64, 96, 128, 16, 32, 32)),
            mixed_3c=_Mixed(256, (128, 128, 192, 32, 96, 64)),
            pool_4a=_pool((3, 3, 3), (2, 2, 2)),
            mixed_4b=_Mixed(480, (192, 96, 208, 16, 48, 64)),
            mixed_4c=_Mixed(512, (160, 112, 224, 24, 64, 64)),
            mixed_4d=_Mixed(512, (128, 128, 256, 24, 64, 64)),
            mixed_4e=_Mixed(512, (112, 144, 288, 32, 64, 64)),
            mixed_4f=_Mixed(528, (256, 160, 320, 32, 128, 128)),
            pool_5a=_pool((2, 2, 2), (2, 2, 2)),
            mixed_5b=_Mixed(832, (256, 160, 320, 32, 128, 128)),
            mixed_5c=_Mixed(832, (384, 192, 384, 48, 128, 128)),
        )
    )


def i3d(checkpoint: Path, recipe_name: I3dRecipe) -> Backbone:
    layers, recipe = network(), _RECIPES[recipe_name]
    _load_strictly(layers, checkpoint)
    for module in layers.modules():
        if isinstance(module, nn.BatchNorm3d):
            module.eps = recipe.epsilon
    stages: list[nn.Module] = [recipe.cut(), *map(EveryFrame, layers), _Average()]
    blocks = [
        Block(stage, layer, layer.width, channel_axis=1)  # type: ignore[arg-type]
        for stage, layer in enumerate(layers, 1)
        if has_weights(layer)
    ]
    return Backbone(
        stages,
        blocks,
        width=blocks[-1].width,
        pixels=recipe.pixels,
        reads_video=True,
        canvas=recipe.canvas,
        defaults=recipe.defaults | {"i3d_recipe": recipe_name},
        needs_standardising=recipe_name == "deepmind",
        timed_blocks=[b for b in blocks if b.site in map(layers.get_submodule, _DESCRIBED)],
    )


def _load_strictly(layers: nn.Module, checkpoint: Path) -> None:
    try:
        if checkpoint.suffix == ".safetensors":
            weights = load_file(checkpoint)
        else:
            weights = dict(torch.load(checkpoint, map_location="cpu", weights_only=True))
    except OSError as error:
        raise EverlearnError(f"{checkpoint} cannot be read: {reason(error)}.") from error
    except Exception as error:  # torch's own message advises an unsafe way of loading
        raise EverlearnError(f"{checkpoint} is not a plain file of named tensors.") from error
    expected = layers.state_dict()
    counters = {key: value for key, value in expected.items() if key.endswith("batches_tracked")}
    weights = counters | {key: value for key, value in weights.items() if key not in _CLASSIFIER}
    faults = [f"{key} is missing" for key in expected if key not in weights]
    faults += [
        f"{key} {'has the wrong shape' if key in expected else 'is unknown'}"
        for key, value in weights.items()
        if key not in expected or getattr(value, "shape", None) != expected[key].shape
    ]
    if faults:
        more = f", and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise EverlearnError(f"{checkpoint} is no I3D checkpoint: {'; '.join(faults[:3])}{more}.")
    layers.load_state_dict(weights)
