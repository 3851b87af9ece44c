"""Video from an image network run on each frame, and from X-CLIP, which sees frames together."""

from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from everlearn.encoders.backbone import Backbone, Block, Call, EveryFrame, Pixels
from everlearn.encoders.vit import ClassToken, transformer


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
