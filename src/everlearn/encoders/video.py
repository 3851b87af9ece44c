"""Video from an image network run on each frame, and from networks that see frames together."""

from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from everlearn.encoders.backbone import Backbone, Block, Call, EveryFrame, Pixels
from everlearn.encoders.vit import ClassToken, layers_of, transformer


def frame_by_frame(backbone: Backbone) -> Backbone:
    stages: list[nn.Module] = [EveryFrame(stage) for stage in backbone.stages]
    return replace(backbone, stages=stages, reads_video=True, gives_frames=True)


class _IntegrateClips(nn.Module):
    """X-CLIP's transformer over time, run on each consecutive clip of its own length."""

    def __init__(self, integration: nn.Module, clip_length: int) -> None:
        super().__init__()
        self.integration, self.clip_length = integration, clip_length

    def forward(self, frames: Tensor) -> Tensor:
        clips = frames.reshape(-1, self.clip_length, frames.shape[-1])
        return self.integration(clips)[0].reshape(frames.shape)


def xclip(model: Any, pixels: Pixels) -> Backbone:
    vision, clip_length = model.vision_model, model.config.vision_config.num_frames
    per_frame = frame_by_frame(
        transformer(
            nn.Sequential(
                Call(vision.embeddings, interpolate_pos_encoding=True), vision.pre_layernorm
            ),
            [
                (Call(layer, attention_mask=None), layer.self_attn)
                for layer in vision.encoder.layers
            ],
            nn.Sequential(
                ClassToken(vision.post_layernorm, vision.encoder.layers[-1]),
                model.visual_projection,
            ),
            vision.config.hidden_size,
            pixels,
        )
    )
    integration = _IntegrateClips(model.mit, clip_length)
    width = model.config.projection_dim
    return replace(
        per_frame,
        stages=[*per_frame.stages, integration],
        blocks=[*per_frame.blocks, Block(len(per_frame.stages), integration, width)],
        width=width,
        frame_multiple=clip_length,
        defaults={"frames": max(16 // clip_length, 1) * clip_length},
    )


class _TubeletMeans(nn.Module):
    """From (videos, clips, tokens, width) to a row for each moment, which spans a few frames."""

    def __init__(self, moments_per_clip: int) -> None:
        super().__init__()
        self.moments_per_clip = moments_per_clip

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(2, (self.moments_per_clip, -1)).mean(3).flatten(1, 2)


def videomae(model: Any, pixels: Pixels) -> Backbone:
    config = model.config
    per_clip = frame_by_frame(
        transformer(
            Call(model.embeddings, bool_masked_pos=None),
            [(Call(layer), layer.attention) for layer in layers_of(model)],
            model.layernorm or nn.Identity(),
            config.hidden_size,
            replace(pixels, size=config.image_size),
        )
    )
    first, *others = per_clip.stages
    return replace(
        per_clip,
        stages=[
            nn.Sequential(nn.Unflatten(1, (-1, config.num_frames)), first),
            *others,
            _TubeletMeans(config.num_frames // config.tubelet_size),
        ],
        frame_multiple=config.num_frames,
        defaults={"frames": config.num_frames},
    )
