"""Writing a result whole or not at all, and never over something that the user needs."""

import os
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

from everlearn.errors import EverlearnError, reason

Result = TypeVar("Result")
_TRIES_ON_WINDOWS = 200


@contextmanager
def atomic_output(path: Path) -> Iterator[Path]:
    """Gives a temporary name, this call's own, as threads and machines may share a folder."""
    partial = path.with_name(f".{path.name}.{uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        partial.replace(path)
    except OSError as error:
        raise EverlearnError(f"{path} cannot be written: {reason(error)}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def checked_output(name: str | os.PathLike[str], *suffixes: str) -> Path:
    """The suffix keeps a slip in the order of arguments from replacing data or a model."""
    path = Path(name)
    if path.suffix.lower() not in suffixes:
        raise EverlearnError(f"{path}: the name of this output must end in {suffixes[0]}.")
    if path.is_dir():
        raise EverlearnError(f"{path} cannot be written: it is a folder.")
    return path


def patiently(attempt: Callable[[], Result]) -> Result:
    """Windows will not replace a file that a reader holds, nor open one that is being replaced."""
    for _ in range(_TRIES_ON_WINDOWS * (platform.system() == "Windows")):
        with suppress(PermissionError):
            return attempt()
        time.sleep(0.05)
    return attempt()
