"""Running pretrained layers in bfloat16, on processors built for it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode


@contextmanager
def reduced_precision(device: torch.device) -> Iterator[None]:
    if not _has_bfloat16(device):
        yield
        return
    attention = _PlainAttention() if device.type == "cpu" else nullcontext()
    with torch.autocast(device.type, torch.bfloat16), attention:
        yield


def _has_bfloat16(device: torch.device) -> bool:
    """In hardware, that is: emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class _PlainAttention(TorchFunctionMode):
    """On a CPU, the fused kernel's bfloat16 gradient takes as long as all the rest of a step."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if (
            function is functional.scaled_dot_product_attention
            and len(args) == 3
            and kwargs.get("attn_mask") is None
            and not any(map(kwargs.get, ("dropout_p", "is_causal", "enable_gqa")))
        ):
            query, key, value = args
            scale = kwargs.get("scale") or query.shape[-1] ** -0.5
            return (scale * query @ key.mT).softmax(-1) @ value
        return function(*args, **kwargs)
