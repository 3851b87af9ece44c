"""Convolutional networks from timm and transformers. The feature is the pooled last map."""

from typing import Any

import torch
from torch import Tensor, nn

from everlearn.encoders.backbone import Backbone, Block, Pixels, has_weights, stage_outputs

CONVNET_TYPES = frozenset({"resnet", "regnet", "convnext", "convnextv2"})


def transformers_convnet(model: Any, pixels: Pixels) -> Backbone:
    stem = model.embedder if hasattr(model, "embedder") else model.embeddings
    ending = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), getattr(model, "layernorm", nn.Identity())]
    stages = [stem, *model.encoder.stages, nn.Sequential(*ending)]
    return from_stages(stages, pixels, _probe(pixels))


def timm_convnet(model: nn.Module, pixels: Pixels) -> Backbone:
    probe = _probe(pixels)
    return from_stages(cut_into_stages(model, probe), pixels, probe)


def cut_into_stages(model: nn.Module, probe: Tensor) -> list[nn.Module]:
    """Its children if they run one after another, as in most networks; else the whole."""
    stages = [
        stage
        for child in model.children()
        for stage in (child if type(child) is nn.Sequential else [child])
    ]
    try:
        cut, whole = stage_outputs(stages, probe)[-1], stage_outputs([model], probe)[-1]
        same = cut.shape == whole.shape and torch.allclose(cut, whole, atol=1e-5)
    except Exception:  # children that are called out of turn fail in any way
        return [model]
    # Weights that no child holds would be lost, even where they made no difference yet.
    is_whole = set(model.parameters()) == set(nn.ModuleList(stages).parameters())
    return stages if same and is_whole else [model]


def _probe(pixels: Pixels) -> Tensor:
    return torch.linspace(-1, 1, 3 * pixels.size**2).reshape(1, 3, pixels.size, pixels.size)


def from_stages(stages: list[nn.Module], pixels: Pixels, probe: Tensor) -> Backbone:
    outputs = stage_outputs(stages, probe)
    # Some timm networks, Swin among them, keep their channels last.
    channels_last = [
        out.ndim == 3 or (out.ndim == 4 and out.shape[2] != out.shape[3]) for out in outputs
    ]
    axes = [-1 if last else 1 for last in channels_last]
    blocks = [
        Block(index, stage, outputs[index].shape[axes[index]], channel_axis=axes[index])
        for index, stage in enumerate(stages)
        if has_weights(stage)
    ]
    return Backbone(stages, blocks, outputs[-1].shape[1], pixels)
