"""Bottleneck adapters, hooked onto a library's blocks without changing them."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from everlearn.encoders.backbone import Block
from everlearn.store.tensors import Stored, stored


class Adapter(Stored):
    """Adds s * up(gelu(down(u))) to a block's output. It starts as no change at all."""

    down: nn.Linear = stored("down")
    up: nn.Linear = stored("up")
    scale: nn.Parameter = stored("scale")

    def __init__(self, block: Block, bottleneck: int) -> None:
        super().__init__()
        self.down = nn.Linear(block.width, bottleneck)
        self.up = nn.Linear(bottleneck, block.width)
        self.scale = nn.Parameter(torch.ones(1))
        for parameter in (self.down.bias, self.up.weight, self.up.bias):
            nn.init.zeros_(parameter)
        self.beside, self.channel_axis = block.beside, block.channel_axis
        block.site.register_forward_hook(self._join, with_kwargs=True)

    def forward(self, hidden: Tensor) -> Tensor:
        change = self.up(functional.gelu(self.down(hidden.movedim(self.channel_axis, -1))))
        return (self.scale * change).movedim(-1, self.channel_axis)

    def _join(
        self, site: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any
    ) -> Any:
        main = output if isinstance(output, Tensor) else output[0]
        given = args[0] if args else kwargs["hidden_states"]
        joined = main + self(given if self.beside else main)
        return joined if isinstance(output, Tensor) else (joined, *output[1:])
