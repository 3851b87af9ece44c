"""Keeping the paths in somebody else's tables and arrays inside one folder."""

import os
from contextlib import AbstractContextManager
from contextvars import ContextVar
from pathlib import Path

from everlearn.runtime.workers import assigned

_DEEPEST = 40
_bounds = ContextVar[tuple[Path, dict[Path, Path]] | None]("bounds", default=None)


def confined_to(root: Path) -> AbstractContextManager[None]:
    """`root` must hold no links, and no hidden files."""
    return assigned(_bounds, (root, {}))


def confined(path: Path) -> Path:
    """A path from another machine means the file here whose path it ends with.

    Two paths never mean one file. Nothing outside the folder is so much as looked for.
    """
    if (bounds := _bounds.get()) is None:
        return path
    (root, meant_by), path = bounds, Path(os.path.normpath(path))
    parts = [part for part in path.parts[-_DEEPEST:] if part not in (path.anchor, "..")]
    endings = (root.joinpath(*parts[first:]) for first in range(len(parts)))
    found = next(filter(os.path.exists, (e for e in endings if e.is_relative_to(root))), None)
    return found if found and meant_by.setdefault(found, path) == path else root / ".absent"
