"""A fixed description of a video from a 3D network: several depths, and spans of time.

Saved models rest on these values: a change to them is a new `descriptor_version`, beside the old.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from everlearn.encoders.backbone import Backbone
from everlearn.encoders.summaries import narrowed

_SPANS = 2  # four did worse on held-out dives


class _Spans(nn.Module):
    """Each depth's mean. Then, for the inner ones, each span's mean and its moments' mean peak."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self._tapped = [block.stage for block in backbone.timed_blocks]
        self.stages = nn.ModuleList(backbone.stages[: self._tapped[-1] + 1])

    def forward(self, hidden: Tensor) -> Tensor:
        means, peaks = [], []
        for number, stage in enumerate(self.stages):
            hidden = stage(hidden)
            if number in self._tapped:
                # (videos, channels, moments, places), with one clip's moments after another's
                maps = hidden.float().transpose(1, 2).flatten(2, 3).flatten(3)
                means.append(maps.mean(3))
                peaks.append(maps.amax(3))
        inner = (each for pair in zip(means[:-1], peaks[:-1], strict=True) for each in pair)
        spans = (span for moments in inner for span in narrowed(moments, _SPANS).unbind(2))
        # The root keeps a few strong channels from drowning the others.
        return torch.cat([*(moments.mean(2) for moments in means), *spans], dim=1).sqrt()


def with_spans(backbone: Backbone) -> tuple[Backbone, list[int], list[int]]:
    """Also gives the widths of the leading parts, the feature last, and of the extension."""
    parts = [block.width for block in backbone.timed_blocks]
    extension = [width for width in parts[:-1] for _ in range(2 * _SPANS)]
    width = sum(parts) + sum(extension)
    return replace(backbone, stages=[_Spans(backbone)], blocks=[], width=width), parts, extension
