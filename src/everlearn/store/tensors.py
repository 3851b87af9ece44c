"""The keys that tensors are saved under. They are part of the format; attribute names are not.

A module declares each key beside its attribute, so renaming the attribute breaks no saved model.
Changing a key, or what its tensor means, takes a new format and a step in `migrations`.
"""

from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn


class _Declaration(NamedTuple):
    key: str
    initial: Tensor | None


def stored(key: str) -> Any:
    """Declares the key of a parameter, buffer or submodule that `__init__` creates."""
    return _Declaration(key, None)


def buffer(key: str, *shape: int, dtype: torch.dtype = torch.float32, fill: float = 0) -> Any:
    """Declares a buffer and its key. Later values may have any shape."""
    return _Declaration(key, torch.full(shape, fill, dtype=dtype))


class Stored(nn.Module):
    """A module whose class body declares its keys with `stored` and `buffer`."""

    declarations: ClassVar[dict[str, _Declaration]] = {}

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        own = {name: each for name, each in vars(cls).items() if isinstance(each, _Declaration)}
        cls.declarations = cls.declarations | own
        for name in own:  # as class attributes they would hide the tensors from torch
            delattr(cls, name)

    def __init__(self) -> None:
        super().__init__()
        for name, (_, initial) in self.declarations.items():
            if initial is not None:
                self.register_buffer(name, initial.clone())


def key_of(module: nn.Module, path: str) -> str:
    """The key of an attribute path. torch's layers and users' methods keep their own names."""
    keys = []
    for name in path.split("."):
        declared = module.declarations.get(name) if isinstance(module, Stored) else None
        keys.append(declared.key if declared else name)
        module = getattr(module, name)
    return ".".join(keys)
