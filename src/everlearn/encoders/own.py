"""A user's own `torch.nn.Module` as the encoder."""

from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor, nn

from everlearn.encoders.backbone import Backbone, Call, Pixels, stage_outputs
from everlearn.encoders.convnet import cut_into_stages, from_stages
from everlearn.errors import EverlearnError, reason


class _Pooled(nn.Module):
    """One row per input: the mean of a map's places, or of tokens or steps."""

    def forward(self, output: Tensor) -> Tensor:
        if output.ndim > 3:
            return output.flatten(2).mean(2)
        return output.mean(1) if output.ndim == 3 else output.reshape(output.shape[0], -1)


def own_backbone(module: nn.Module, shape: tuple[int, ...], pixels: Pixels) -> Backbone:
    """`shape` is that of one input. A copy is taught, so the user's module never changes."""
    probe = torch.linspace(-1, 1, 2 * torch.Size(shape).numel()).reshape(2, *shape)
    try:
        module = deepcopy(module).cpu().float().eval()
        first = stage_outputs([module], probe)[0]
        stages = cut_into_stages(module, probe) if isinstance(first, Tensor) else [Call(module)]
        backbone = from_stages([*stages, _Pooled()], pixels, probe)
    except Exception as error:  # the user's own code may fail in any way
        raise EverlearnError(
            f"the encoder {type(module).__name__} must turn a tensor of shape "
            f"(batch, {', '.join(map(str, shape))}) into features, but: {reason(error)}."
        ) from error
    return replace(backbone, has_known_maps=False)
