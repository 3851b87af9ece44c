"""Writing a result whole or not at all, and never over something that the user needs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from everlearn.errors import EverlearnError, reason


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
