"""Vision transformers from transformers and timm. The feature is the final class token."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from everlearn.encoders.backbone import Backbone, Block, Call, Pixels

VIT_TYPES = frozenset({"vit", "dinov2", "dinov2_with_registers", "clip", "clip_vision_model"})


class ClassToken(nn.Module):
    """Also spares the last layer's MLP the other tokens, until `shortcut` is removed."""

    def __init__(self, norm: nn.Module, last_layer: Any) -> None:
        super().__init__()
        self.norm = norm
        self.shortcut = last_layer.mlp.register_forward_pre_hook(_first_token)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(tokens[:, 0])


def _first_token(mlp: nn.Module, args: tuple[Tensor]) -> tuple[Tensor]:
    return (args[0][:, :1],)


class _TimmEmbedding(nn.Module):
    """timm has no module for these steps, so the model is kept with its other parts taken out."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        model.blocks, model.norm, model.fc_norm = nn.Identity(), nn.Identity(), nn.Identity()
        self.model = model

    def forward(self, pixels: Tensor) -> Tensor:
        return self.model.forward_features(pixels)


def transformers_vit(model: Any, pixels: Pixels) -> Backbone:
    model = getattr(model, "vision_model", model)
    width = model.config.hidden_size
    layers: Any = next(module for module in model.modules() if isinstance(module, nn.ModuleList))
    if model.config.model_type == "clip_vision_model":
        embed = Call(model.embeddings, interpolate_pos_encoding=True)
        return transformer(
            nn.Sequential(embed, model.pre_layrnorm),
            [(Call(layer, attention_mask=None), layer.self_attn) for layer in layers],
            ClassToken(model.post_layernorm, layers[-1]),
            width,
            pixels,
        )
    # DINOv2 always fits its position embeddings to the picture; the original ViT must be asked.
    arguments = {"interpolate_pos_encoding": True} if model.config.model_type == "vit" else {}
    return transformer(
        Call(model.embeddings, **arguments),
        [(Call(layer), layer.attention) for layer in layers],
        ClassToken(model.layernorm, layers[-1]),
        width,
        pixels,
    )


def timm_vit(model: Any, pixels: Pixels) -> Backbone:
    layers = [(block, block.attn) for block in model.blocks]
    ending = ClassToken(nn.Sequential(model.norm, model.fc_norm), model.blocks[-1])
    return transformer(_TimmEmbedding(model), layers, ending, model.num_features, pixels)


def transformer(
    embedding: nn.Module,
    layers_and_attentions: Sequence[tuple[nn.Module, nn.Module]],
    ending: nn.Module,
    width: int,
    pixels: Pixels,
) -> Backbone:
    stages = [embedding, *(layer for layer, _ in layers_and_attentions), ending]
    blocks = [
        Block(stage, attention, width, beside=True)
        for stage, (_, attention) in enumerate(layers_and_attentions, 1)
    ]
    return Backbone(stages, blocks, width, pixels)
