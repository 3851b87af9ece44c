"""The quickest arithmetic that a processor has for pretrained layers."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, Literal

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

Arithmetic = Literal["bfloat16", "float32 by oneDNN", "float32"]


def choose_arithmetic(device: torch.device, reduced: bool, with_gradients: bool) -> Arithmetic:
    if torch.compiler.is_exporting():
        return "float32"
    if reduced and _has_bfloat16(device):
        return "bfloat16"
    is_slighted = device.type == "cpu" and _mkl_ignores_avx512()
    return "float32 by oneDNN" if is_slighted and not with_gradients else "float32"


def computing_in(arithmetic: Arithmetic, device: torch.device) -> AbstractContextManager[Any]:
    if arithmetic == "bfloat16":
        return _reduced_precision(device)
    return nullcontext() if arithmetic == "float32" else _OneDnnProducts()


@contextmanager
def _reduced_precision(device: torch.device) -> Iterator[None]:
    attention = _PlainAttention() if device.type == "cpu" else nullcontext()
    with torch.autocast(device.type, torch.bfloat16), attention:
        yield


@cache
def _has_bfloat16(device: torch.device) -> bool:
    """In hardware, that is: emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@cache
def _mkl_ignores_avx512() -> bool:
    """torch multiplies matrices with Intel's MKL, which runs at half speed on AMD's newer chips."""
    processor = torch.cpu.get_capabilities()
    is_amd = "AMD" in processor.get("cpu_name", "") or processor.get("sse4a")
    return bool(is_amd and processor.get("avx512_f") and torch.backends.mkldnn.is_available())


class _OneDnnProducts(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if function is functional.linear and not kwargs and args[0].dtype == torch.float32:
            return function(args[0].to_mkldnn(), *args[1:]).to_dense()
        return function(*args, **(kwargs or {}))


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
