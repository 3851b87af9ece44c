"""The quickest arithmetic that a processor has for pretrained layers."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from operator import attrgetter
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from everlearn.runtime.overrides import Override

Arithmetic = Literal["bfloat16", "float32 by oneDNN", "float32"]


in_lesson = ContextVar("in_lesson", default=False)
# TF32, which is cuDNN's default and may be the calling program's choice, would move features by
# 1e-3 and make merging inexact.
_FULL_FLOAT32 = [
    Override(attrgetter(operation)(torch.backends), "fp32_precision", "ieee")
    for operation in ("cuda.matmul", "cudnn.conv", "mkldnn.matmul", "mkldnn.conv")
]


def run_pretrained(
    stages: Sequence[nn.Module], hidden: Tensor, bfloat16: str | None, trains: bool
) -> Tensor:
    """`bfloat16` is that option's value, or None for plain float32 always."""
    training = trains and in_lesson.get()
    arithmetic = choose_arithmetic(hidden.device, bfloat16, training, torch.is_grad_enabled())
    # With so few digits, a row's rounding could depend on how many came with it.
    alone = arithmetic == "bfloat16" and hidden.is_cpu and not training
    with computing_in(arithmetic, hidden.device):
        return torch.cat([*map(nn.Sequential(*stages), hidden.split(1) if alone else [hidden])])


def choose_arithmetic(
    device: torch.device, bfloat16: str | None, training: bool, with_gradients: bool
) -> Arithmetic:
    if bfloat16 is None or torch.compiler.is_exporting():
        return "float32"
    is_wanted = bfloat16 == "always" or (bfloat16 == "training" and training)
    if is_wanted and _has_bfloat16(device):
        return "bfloat16"
    mkl_is_slow = device.type == "cpu" and _mkl_ignores_avx512()
    return "float32 by oneDNN" if mkl_is_slow and not with_gradients else "float32"


@contextmanager
def computing_in(arithmetic: Arithmetic, device: torch.device) -> Iterator[None]:
    with ExitStack() as modes:
        if arithmetic == "bfloat16":
            modes.enter_context(torch.autocast(device.type, torch.bfloat16))
            if device.type == "cpu":
                modes.enter_context(_PlainAttention())
        elif not torch.compiler.is_exporting():
            for setting in _FULL_FLOAT32:
                modes.enter_context(setting)
            if arithmetic == "float32 by oneDNN":
                modes.enter_context(_OneDnnProducts())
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
    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is functional.linear and not kwargs and args[0].dtype == torch.float32:
            return function(args[0].to_mkldnn(), *args[1:]).to_dense()
        return function(*args, **(kwargs or {}))


class _PlainAttention(TorchFunctionMode):
    """On a CPU, the fused kernel's bfloat16 gradient takes as long as all the rest of a step."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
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
