"""Where the arithmetic runs.

Apple's GPUs have no float64, and casting to it while leaving one fails. So float64 tensors live on
the CPU, and a tensor moves there first and is cast second: `tensor.cpu().double()`.
"""

from functools import cache
from typing import Any

import torch

from everlearn.errors import EverlearnError, reason
from everlearn.findings import note
from everlearn.runtime.extras import require_extra

SEVERAL = "accelerate"
"""The device that stands for one in each process that `accelerate launch` started."""


def choose_device(name: str) -> torch.device:
    if name == SEVERAL:
        return processes().device
    if name == "auto":
        return _best_device()
    try:
        # A device may be available and still have no kernels, as old NVIDIA cards do.
        return torch.zeros(1, device=name).add(1).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise EverlearnError(f'device "{name}" cannot be used: {reason(error)}.') from error


def _best_device() -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    try:
        return choose_device(str(accelerator or "cpu"))
    except EverlearnError as error:
        _warn_once(f"{error} The CPU is used instead")
        return torch.device("cpu")


@cache
def _warn_once(message: str) -> None:
    note("device", message)


def processes() -> Any:
    require_extra("scale", "accelerate")
    from accelerate import PartialState

    return PartialState(cpu=not torch.cuda.is_available())


def batch_multiple(device: torch.device) -> int:
    """How many times a CPU's batch to encode at once: one for each 2 GB of an accelerator."""
    if device.type == "cuda":
        return max(torch.cuda.get_device_properties(device).total_memory >> 31, 1)
    return max(torch.mps.recommended_max_memory() >> 31, 1) if device.type == "mps" else 1
