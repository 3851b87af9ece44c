"""Where the arithmetic runs, and random draws that leave the caller's own untouched."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from everlearn.errors import EverlearnError, reason
from everlearn.extras import require_extra

SEVERAL = "accelerate"
"""The device that stands for one in each process that `accelerate launch` started."""


def choose_device(name: str) -> torch.device:
    if name == SEVERAL:
        return processes().device
    if name == "auto":
        has_mps = torch.backends.mps.is_available()
        name = "cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu"
    try:
        return torch.zeros(1, device=name).add(1).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise EverlearnError(f'device "{name}" cannot be used: {reason(error)}.') from error


def processes() -> Any:
    require_extra("scale", "accelerate")
    from accelerate import PartialState

    return PartialState(cpu=not torch.cuda.is_available())


@contextmanager
def seeded(*numbers: int) -> Iterator[None]:
    """Draws are made on the CPU, so one seed gives one stream whatever the device."""
    with torch.random.fork_rng(devices=[]):
        seed = int(np.random.SeedSequence(numbers).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        yield
