"""One lesson on several devices, under `accelerate launch`.

Every process holds the whole model and takes the same steps on the same batches. Only the encoder's
work is divided, so losses that relate a batch's samples to each other stay as they are.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, distributed

from everlearn.runtime.workers import assigned

_processes = ContextVar("processes", default=1)
process_count = _processes.get


def shared_between(processes: int) -> AbstractContextManager[None]:
    """Meanwhile, this many processes make the same calls, and each does a share of the rows."""
    return assigned(_processes, processes)


def divided(work: Callable[[Tensor], Tensor], batch: Tensor) -> Tensor:
    """`work(batch)`, of which each process does some rows."""
    if process_count() == 1:
        return work(batch)
    share = -(-len(batch) // distributed.get_world_size())
    rows = torch.arange(share) + share * distributed.get_rank()
    # All shares must be of one size. The repeats that fill the last are cut off again.
    return _Gathered.apply(work(batch[rows.clamp(max=len(batch) - 1)]))[: len(batch)]


class _Gathered(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, own: Tensor) -> Tensor:
        own = own.contiguous()
        shares = [torch.empty_like(own) for _ in range(distributed.get_world_size())]
        distributed.all_gather(shares, own)
        return torch.cat(shares)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return gradients[0].chunk(distributed.get_world_size())[distributed.get_rank()]


class SummedGradient(torch.autograd.Function):
    """Leaves weights as they are, and adds up the gradients that the processes find for them."""

    @staticmethod
    def forward(context: Any, weights: Tensor) -> Tensor:
        return weights.clone()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        total = gradients[0].clone()
        distributed.all_reduce(total)
        return total
