"""Convolutional networks from timm and transformers. The feature is the pooled last map."""

from typing import Any

import torch
from torch import nn

from everlearn.encoders.backbone import Backbone, Block, Pixels, has_weights, stage_outputs

CONVNET_TYPES = frozenset({"resnet", "regnet", "convnext", "convnextv2"})


def transformers_convnet(model: Any, pixels: Pixels) -> Backbone:
    stem = model.embedder if hasattr(model, "embedder") else model.embeddings
    ending = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), getattr(model, "layernorm", nn.Identity())]
    return _convnet([stem, *model.encoder.stages, nn.Sequential(*ending)], pixels)


def timm_convnet(model: nn.Module, pixels: Pixels) -> Backbone:
    """Cut at its children if they run one after another, as in most; else kept as one block."""
    stages = [
        stage
        for child in model.children()
        for stage in (child if type(child) is nn.Sequential else [child])
    ]
    probe = _probe(pixels)
    try:
        cut, whole = stage_outputs(stages, probe)[-1], stage_outputs([model], probe)[-1]
    except (RuntimeError, TypeError, ValueError, AssertionError):
        return _convnet([model], pixels)
    same = cut.shape == whole.shape and torch.allclose(cut, whole, atol=1e-5)
    return _convnet(stages if same else [model], pixels)


def _probe(pixels: Pixels) -> torch.Tensor:
    return torch.linspace(-1, 1, 3 * pixels.size**2).reshape(1, 3, pixels.size, pixels.size)


def _convnet(stages: list[nn.Module], pixels: Pixels) -> Backbone:
    outputs = stage_outputs(stages, _probe(pixels))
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
