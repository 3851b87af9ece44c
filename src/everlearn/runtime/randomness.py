"""Seeded draws. All are made on the CPU, so one seed gives one stream whatever the device."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

_GLOBAL_GENERATOR = threading.RLock()
_DRAWING = frozenset({"rand", "randn", "randint", "randperm", "uniform_", "normal_"})


@contextmanager
def seeded(*numbers: int) -> Iterator[None]:
    """Seeds torch's global generator, which users' own code draws from, and restores it after.

    There is one such generator in a process, so threads take turns here.
    """
    with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):
        seed = int(np.random.SeedSequence(numbers).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        yield


class PrivateDraws(TorchFunctionMode):
    """Gives this thread's draws a generator of their own, so that they disturb no other thread."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(seed)

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if "generator" in kwargs or getattr(function, "__name__", "") in _DRAWING:
            kwargs["generator"] = kwargs.get("generator") or self._generator
        return function(*args, **kwargs)
