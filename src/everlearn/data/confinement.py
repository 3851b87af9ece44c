"""Keeping the paths in somebody else's tables and arrays inside one folder."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from everlearn.errors import EverlearnError
from everlearn.runtime.workers import assigned

_DEEPEST = 40


@dataclass(frozen=True)
class Bounds:
    root: Path
    """It must hold no links, and no hidden files."""
    file_named: Callable[[str], Path | None] | None = None
    """Where the sender has said which file each cell of a table means, nothing is guessed."""
    meant_by: dict[Path, Path] = field(default_factory=dict)
    """The files that were asked for so far, each with the path that stood for it."""

    @property
    def absent(self) -> Path:
        return self.root / ".absent"


_bounds = ContextVar[Bounds | None]("bounds", default=None)


def confined_to(bounds: Bounds) -> AbstractContextManager[None]:
    return assigned(_bounds, bounds)


def declared(cell: str) -> Path | None:
    """The file that the sender says a table's cell means, if the sender says such things."""
    if (bounds := _bounds.get()) is None or bounds.file_named is None:
        return None
    return bounds.file_named(cell) or bounds.absent


def confined(path: Path) -> Path:
    """A path from another machine means the file here whose path it ends with.

    Two paths never mean one file. Nothing outside the folder is so much as looked for.
    """
    if (bounds := _bounds.get()) is None:
        return path
    root, path = bounds.root, Path(os.path.normpath(path))
    path = path.relative_to(root) if path.is_relative_to(root) else path
    parts = [part for part in path.parts[-_DEEPEST:] if part not in (path.anchor, "..")]
    endings = (root.joinpath(*parts[first:]) for first in range(len(parts)))
    found = next(filter(os.path.exists, (e for e in endings if e.is_relative_to(root))), None)
    if found and (other := bounds.meant_by.setdefault(found, path)) != path:
        raise EverlearnError(
            f"{found} may be {other} or {path}. Send it under the whole path that names it."
        )
    return found or bounds.absent
