"""Writing a result whole or not at all, and never over something that the user needs."""

import os
import platform
import shutil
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
def replacing(path: Path) -> Iterator[Path]:
    """Gives a temporary file's name. Once that is written and flushed, it takes `path`'s place."""
    # Threads and machines may share a folder, so the name is this call's own.
    partial = path.with_name(f".{path.name[:40]}.{uuid4().hex}.partial")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        patiently(lambda: partial.replace(path))
    finally:
        with suppress(OSError):
            partial.unlink()
    # So that a power cut cannot keep a later rename and lose this one. Windows has no such call.
    with suppress(OSError):
        directory = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)


@contextmanager
def atomic_output(path: Path) -> Iterator[Path]:
    """Like `replacing`, for a file that the user named. It keeps its mode, and a link its place."""
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout
            yield path
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path.resolve()) as partial:
            if path.exists():
                partial.touch()
                shutil.copymode(path, partial)
            yield partial
    except OSError as error:
        raise EverlearnError(f"{path} cannot be written: {reason(error)}.") from error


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
