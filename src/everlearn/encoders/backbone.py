"""The one description that every family of pretrained networks is brought to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Block:
    """A stage that counts as a unit of depth, and where an adapter would join it."""

    stage: int
    site: nn.Module
    width: int
    beside: bool = False
    """The adapter reads the site's input; otherwise it reads the site's output."""
    channel_axis: int = -1


@dataclass(frozen=True)
class Pixels:
    """The input that a network was pretrained on."""

    size: int
    mean: Sequence[float]
    deviation: Sequence[float]


@dataclass(frozen=True)
class Backbone:
    """A pretrained network cut into stages that, run in order, give its features."""

    stages: list[nn.Module]
    blocks: list[Block]
    width: int
    pixels: Pixels
    reads_video: bool = False
    gives_frames: bool = False
    """The output has a row for each frame, which is still to be pooled over time."""
    has_known_maps: bool = True
    """The blocks' outputs are laid out as pictures, and can be summarised as such."""
    timed_blocks: Sequence[Block] = ()
    """Those that describe a video, each by maps (videos, clips, channels, time, height, width)."""
    needs_standardising: bool = False
    """Its features differ little beside what they have in common, which stalls a new head."""
    frame_multiple: int = 1
    canvas: tuple[int, int] | None = None
    """Height and width that frames are resized to before cropping, where the network fixes it."""
    defaults: dict[str, Any] = field(default_factory=dict)
    fixed_options: dict[str, Any] = field(default_factory=dict)
    tuned_on: Mapping[str, frozenset[int]] = field(default_factory=dict)
    """Hashes of the inputs and subjects that tuned it, which can never test it."""


class Call(nn.Module):
    """A library's module as a stage: further arguments fixed, and only the first output kept."""

    def __init__(self, module: nn.Module, **arguments: Any) -> None:
        super().__init__()
        self.module, self.arguments = module, arguments

    def forward(self, hidden: Tensor) -> Tensor:
        output = self.module(hidden, **self.arguments)
        return output if isinstance(output, Tensor) else output[0]


class EveryFrame(nn.Module):
    """Runs a stage on each frame or clip, keeping one row per video between stages."""

    def __init__(self, stage: nn.Module) -> None:
        super().__init__()
        self.stage = stage

    def forward(self, videos: Tensor) -> Tensor:
        return self.stage(videos.flatten(0, 1)).unflatten(0, videos.shape[:2])


def has_weights(stage: nn.Module) -> bool:
    return any(parameter.ndim > 1 for parameter in stage.parameters())


@torch.no_grad()
def stage_outputs(stages: Sequence[nn.Module], probe: Tensor) -> list[Tensor]:
    outputs = []
    for stage in stages:
        probe = stage(probe)
        outputs.append(probe)
    return outputs
