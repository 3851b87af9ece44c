"""Prompts for a library's vision transformer, attached by hooks for the length of one pass."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from everlearn.encoders.encoder import Encoder
from everlearn.encoders.vit import ClassToken
from everlearn.errors import EverlearnError


class Prompting:
    """Every prompt has a row per image, so no image's prompt depends on its batch."""

    def __init__(self, encoder: Encoder) -> None:
        ending = encoder.backbone[-1] if encoder.backbone else None
        if not isinstance(ending, ClassToken) or encoder.trainable():
            raise EverlearnError(
                "prompt methods need images and a vision transformer with depth=frozen."
            )
        self._encoder, self._ending = encoder, ending
        ending.shortcut.remove()  # L2P reads its prompts' tokens
        self._attentions = [block.site for block in encoder.blocks]
        encoder.split = encoder.blocks[0].stage

    @property
    def block_count(self) -> int:
        return len(self._attentions)

    def with_tokens(self, tokens: Tensor, prompts: Tensor, read_prompts: bool = False) -> Tensor:
        """Puts prompts behind the class token. The feature is that token or the prompts' mean."""

        def mean_of_prompts(ending: Any, args: tuple[Tensor], output: Tensor) -> Tensor:
            return ending.norm(args[0][:, 1 : 1 + prompts.shape[1]]).mean(1)

        with ExitStack() as hooks:
            if read_prompts:
                hooks.enter_context(self._ending.register_forward_hook(mean_of_prompts))
            return self._encoder(torch.cat([tokens[:, :1], prompts, tokens[:, 1:]], dim=1))

    def with_prefixes(self, tokens: Tensor, prefixes: Mapping[int, Tensor]) -> Tensor:
        """By block, (images, rows, width): half the rows go before the keys, half the values."""
        with ExitStack() as hooks:
            for block, prefix in prefixes.items():
                hooks.enter_context(_prefixed(self._attentions[block], *prefix.chunk(2, dim=1)))
            return self._encoder(tokens)


@contextmanager
def _prefixed(attention: Any, keys: Tensor, values: Tensor) -> Iterator[None]:
    """Blank tokens make room, take on the prefix once projected, and are dropped afterwards."""
    length = keys.shape[1]

    def make_room(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        hidden = args[0] if args else kwargs.pop("hidden_states")
        return (nn.functional.pad(hidden, (0, 0, length, 0)), *args[1:]), kwargs

    def drop(_: nn.Module, args: Any, output: Any) -> Any:
        is_bare = isinstance(output, Tensor)
        return output[:, length:] if is_bare else (output[0][:, length:], *output[1:])

    def writing(rows: Tensor) -> Any:
        return lambda _, args, output: torch.cat([rows.to(output), output[:, length:]], dim=1)

    if hasattr(attention, "qkv"):  # timm projects all three at once
        projections = {attention.qkv: torch.cat([torch.zeros_like(keys), keys, values], dim=2)}
    else:
        projections = {attention.k_proj: keys, attention.v_proj: values}
    with ExitStack() as hooks:
        hooks.enter_context(attention.register_forward_pre_hook(make_room, with_kwargs=True))
        hooks.enter_context(attention.register_forward_hook(drop))
        for projection, rows in projections.items():
            hooks.enter_context(projection.register_forward_hook(writing(rows)))
        yield
