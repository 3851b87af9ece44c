"""Vision transformers from transformers and timm. The feature is each one's own summary."""

import math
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
        model.blocks, model.norm, model.fc_norm = nn.Sequential(), nn.Identity(), nn.Identity()
        model.attn_pool = None
        self.model = model

    def forward(self, pixels: Tensor) -> Tensor:
        return self.model.forward_features(pixels)


class _TimmPool(nn.Module):
    """A timm model's own way of pooling its tokens, with only the parts that this needs."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self._pool = type(model).pool
        for name in ("attn_pool", "global_pool", "num_prefix_tokens", "pool_include_prefix"):
            setattr(self, name, getattr(model, name, None))

    def forward(self, tokens: Tensor) -> Tensor:
        return self._pool(self, tokens)


class _Rotary(nn.Module):
    """A layer with rotary position embeddings (RoPE), which follow from the number of patches."""

    def __init__(self, layer: nn.Module, rope: Any, prefix_tokens: int) -> None:
        super().__init__()
        self.layer, self.rope, self._prefix_tokens = layer, rope, prefix_tokens

    def forward(self, tokens: Tensor) -> Tensor:
        side = math.isqrt(tokens.shape[1] - self._prefix_tokens)
        if hasattr(self.rope, "get_embed"):  # timm's
            return self.layer(tokens, rope=self.rope.get_embed(shape=(side, side)))
        blank = tokens.new_empty(1, 1, *[side * self.rope.config.patch_size] * 2).float()
        return self.layer(tokens, position_embeddings=self.rope(blank))


def siglip(model: Any, pixels: Pixels) -> Backbone:
    """It has no class token, and pools by attention."""
    model = getattr(model, "vision_model", model)
    return transformer(
        Call(model.embeddings, interpolate_pos_encoding=True),
        [(Call(layer, attention_mask=None), layer.self_attn) for layer in model.encoder.layers],
        nn.Sequential(model.post_layernorm, model.head),
        model.config.hidden_size,
        pixels,
    )


def dinov3(model: Any, pixels: Pixels) -> Backbone:
    layers, prefix = layers_of(model), 1 + model.config.num_register_tokens
    return transformer(
        Call(model.embeddings),
        [(_Rotary(layer, model.rotary_emb, prefix), layer.attention) for layer in layers],
        # Wrapped, so that prompts are refused: they would be counted as patches.
        nn.Sequential(ClassToken(model.norm, layers[-1])),
        model.config.hidden_size,
        pixels,
    )


def layers_of(model: nn.Module) -> Any:
    return next(module for module in model.modules() if isinstance(module, nn.ModuleList))


def transformers_vit(model: Any, pixels: Pixels) -> Backbone:
    model = getattr(model, "vision_model", model)
    width, layers = model.config.hidden_size, layers_of(model)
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
    rope, prefix = getattr(model, "rope", None), model.num_prefix_tokens
    layers = [(_Rotary(each, rope, prefix) if rope else each, each.attn) for each in model.blocks]
    ending: nn.Module
    if model.global_pool == "token" and not hasattr(model, "rope"):
        ending = ClassToken(nn.Sequential(model.norm, model.fc_norm), model.blocks[-1])
    else:
        ending = nn.Sequential(model.norm, _TimmPool(model), model.fc_norm)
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
