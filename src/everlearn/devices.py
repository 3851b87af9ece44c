"""Where the arithmetic runs, and random draws that leave the caller's own untouched."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from everlearn.errors import EverlearnError, reason


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).add(1).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise EverlearnError(f'device "{name}" cannot be used: {reason(error)}.') from error


@contextmanager
def seeded(*numbers: int) -> Iterator[None]:
    """Draws are made on the CPU, so one seed gives one stream whatever the device."""
    with torch.random.fork_rng(devices=[]):
        seed = int(np.random.SeedSequence(numbers).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        yield
