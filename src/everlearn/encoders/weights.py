"""Running a network with other weights than its own, such as a teacher's or a moving average."""

from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode


def unflattened(vector: Tensor, weights: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
    """Each weight, with its own stretch of a vector that holds them all end to end."""
    parts = vector.split([weight.numel() for weight in weights]) if weights else ()
    return [(weight, part.view_as(weight)) for weight, part in zip(weights, parts, strict=True)]


class SubstitutedWeights(TorchFunctionMode):
    """Hands this thread's operations a substitute for each weight.

    `torch.func.functional_call` would put them into the module, where other threads meet them.
    """

    def __init__(self, pairs: Iterable[tuple[Tensor, Tensor]]) -> None:
        super().__init__()
        self._substitutes = {id(weight): substitute for weight, substitute in pairs}

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        named = {name: self._swapped(value) for name, value in (kwargs or {}).items()}
        return function(*self._swapped(args), **named)

    def _swapped(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._swapped, value))
        return self._substitutes.get(id(value), value)
