"""Low-rank adaptation (Hu et al., 2022) of an attention layer's keys and values."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from everlearn.encoders.backbone import Block
from everlearn.store.tensors import Stored, buffer, stored


class LowRank(Stored):
    """Adds up(down(u)) to the keys and values. Only `up` trains, and it starts as zero."""

    down: Tensor = buffer("down")
    """(rank, width), with orthogonal rows."""
    up: nn.Parameter = stored("up")
    """(2 width, rank): for the keys, and then for the values."""
    folded_down: Tensor = buffer("folded_down")
    folded_up: Tensor = buffer("folded_up")

    def __init__(self, block: Block, rank: int) -> None:
        super().__init__()
        self.down = torch.linalg.qr(torch.randn(block.width, rank)).Q.T.contiguous()
        self.up = nn.Parameter(torch.zeros(2 * block.width, len(self.down)))
        self.folded_down, self.folded_up = self.down[:0].clone(), self.up.detach()[:, :0].clone()
        width = block.width
        # timm projects queries, keys and values at once.
        for name, rows in {
            "qkv": slice(None),
            "k_proj": slice(width),
            "v_proj": slice(width, None),
        }.items():
            if projection := getattr(block.site, name, None):
                projection.register_forward_hook(partial(self._join, rows))

    @torch.no_grad()
    def fold(self, down: Tensor) -> None:
        """Makes the present change permanent, and opens a new one that reads these directions."""
        if self.up.any():
            self.folded_down = torch.cat([self.folded_down, self.down])
            self.folded_up = torch.cat([self.folded_up, self.up], dim=1)
        self.down = down.to(self.down)
        self.up.zero_()

    def _join(self, rows: slice, _: nn.Module, args: tuple[Tensor], output: Tensor) -> Tensor:
        down = torch.cat([self.folded_down, self.down])
        up = torch.cat([self.folded_up, self.up], dim=1)[rows]
        change = functional.linear(functional.linear(args[0], down), up)
        return output + functional.pad(change, (output.shape[-1] - len(up), 0))
