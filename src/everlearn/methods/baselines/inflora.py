"""InfLoRA (Liang and Li, 2024): each lesson's LoRA reads only what earlier inputs left unused."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from everlearn.encoders.data_parallel import shared_between
from everlearn.encoders.encoder import Encoder
from everlearn.errors import EverlearnError
from everlearn.lessons.lesson import Lesson
from everlearn.methods.baselines.options import InfLoraOptions
from everlearn.methods.realignment import Realigning
from everlearn.store.tensors import buffer

# The authors' rows are as long as those that torch draws for a new linear layer.
_ROW_LENGTH = 3**-0.5


def unused_directions(moments: Tensor, used: Tensor) -> tuple[Tensor, Tensor]:
    """The energies (width,) and directions (width, width) outside a projector, largest first.

    As in the authors' code, an energy is a squared singular value of the moments themselves.
    """
    directions, sizes, _ = torch.linalg.svd(moments - used @ moments)
    # Directions without energy are arbitrary, and may point into the projector's range.
    is_real = sizes > 1e-6 * moments.norm()
    return sizes.square() * is_real, (directions * is_real).T


def widened(used: Tensor, moments: Tensor, share: float) -> Tensor:
    """With the fewest further directions that make it hold this share of the energy."""
    energies, directions = unused_directions(moments, used)
    left_without = energies.flip(0).cumsum(0).flip(0)
    added = directions[left_without > (1 - share) * moments.square().sum()]
    return used + added.T @ added


class InfLora(Realigning[InfLoraOptions]):
    used: Tensor = buffer("used")
    """(blocks, width, width), the projectors onto what earlier lessons' inputs spanned."""

    def __init__(self, encoder: Encoder, options: InfLoraOptions) -> None:
        super().__init__(encoder, options)
        if encoder.options.depth != "lora":
            raise EverlearnError(f"option depth={encoder.options.depth}: inflora needs depth=lora.")
        self.used = torch.zeros(len(encoder.adapters), encoder.width, encoder.width)

    def begin_lesson(self, lesson: Lesson) -> None:
        super().begin_lesson(lesson)
        branch: Any
        for branch, moments, used in zip(
            self.encoder.adapters, self._moments(lesson), self.used.cpu().double(), strict=True
        ):
            leading = unused_directions(moments, used)[1][: len(branch.down)]
            branch.fold(_ROW_LENGTH * leading.float())

    def end_lesson(self, lesson: Lesson) -> None:
        super().end_lesson(lesson)
        pairs = zip(self.used.cpu().double(), self._moments(lesson), strict=True)
        wider = [widened(*pair, self.options.guarded_energy) for pair in pairs]
        self.used = torch.stack(wider).float().to(self.used.device)

    def remembered(self) -> dict[str, int]:
        return {"guarded_directions": round(float(self.used.diagonal(0, 1, 2).sum()))}

    @torch.no_grad()
    def _moments(self, lesson: Lesson) -> Tensor:
        """(blocks, width, width), the sums of products of the tokens that enter each attention."""
        sums = torch.zeros(self.used.shape, dtype=torch.float64)

        def add(total: Tensor, _: Any, args: tuple[Tensor, ...], kwargs: dict[str, Any]) -> None:
            tokens = (args[0] if args else kwargs["hidden_states"]).flatten(0, 1).cpu().double()
            total += tokens.T @ tokens

        # Each process must see every input, or they would open different directions.
        with ExitStack() as hooks, shared_between(1):
            for block, total in zip(self.encoder.trained_blocks, sums, strict=False):
                hook = block.site.register_forward_pre_hook(partial(add, total), with_kwargs=True)
                hooks.enter_context(hook)
            for inputs in lesson.all_inputs():
                self.encoder(inputs, self.encoder.trained_blocks[len(sums) - 1].stage + 1)
        return sums
