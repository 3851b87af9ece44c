"""Annotations that were published as pickles, read without running anything they name."""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from everlearn.bench.datasets.layout import reading
from everlearn.errors import EverlearnError


class _Number:
    """Stands in for a NumPy dtype, whose own unpickling trusts the file with raw memory."""

    def __init__(self, code: str, *_: object) -> None:
        self.dtype = np.dtype(code)
        if self.dtype.kind not in "biufSU":
            raise ValueError(f"it holds an array of type {code}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array(list[Any]):
    """Stands in for a NumPy array, as nested lists."""

    def __init__(self, *_: object) -> None:
        super().__init__()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, number, by_column, content = state
        self.extend(_from_buffer(content, number, shape or (1,), "F" if by_column else "C"))


def _from_buffer(content: bytes | str, number: _Number, shape: Any, order: Any) -> Any:
    # Python 2 wrote bytes as text.
    raw = content.encode("latin1") if isinstance(content, str) else content
    return np.frombuffer(raw, number.dtype).reshape(shape, order=order).tolist()


_STAND_INS: dict[str, Any] = {
    "numpy.dtype": _Number,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda number, content: _from_buffer(content, number, (), "C"),
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": lambda text, _: text.encode("latin1"),
    "collections.OrderedDict": OrderedDict,
}


def read_pickle(path: Path) -> Any:
    class PlainUnpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            key = f"{module}.{name}".replace("numpy._core.", "numpy.core.")
            if key not in _STAND_INS:
                raise EverlearnError(
                    f"{path} asks for {module}.{name}, which is code and is never run. Only plain "
                    "containers and arrays of numbers are read."
                )
            # A new function each time, as a pickle can set attributes on what it is given.
            return lambda *arguments: _STAND_INS[key](*arguments)

    with reading(path), path.open("rb") as file:
        return PlainUnpickler(file, encoding="latin1").load()
