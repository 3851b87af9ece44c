"""Writing a benchmark's files whole or not at all, and saying what software wrote them."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from everlearn.errors import EverlearnError, reason

_PACKAGES = ("everlearn", "torch", "transformers", "timm", "numpy", "scipy", "scikit-learn")
_DECODERS = ("pillow", "av")


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Gives a temporary name, its own to each process, as several may share a run folder."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        partial.replace(path)
    except OSError as error:
        raise EverlearnError(f"{path} cannot be written: {reason(error)}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


@cache
def versions() -> dict[str, str]:
    packages = {name: version(name) for name in (*_PACKAGES, *_DECODERS)}
    return {"python": platform.python_version(), **packages}
