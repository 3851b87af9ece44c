"""Telling a whole folder from one whose files are still arriving from another computer."""

from collections.abc import Collection
from pathlib import Path

from everlearn.errors import EverlearnError
from everlearn.store.journal import STATE_FILE, is_temporary
from everlearn.store.manifest import SPARE, Manifest, read_spare, unfinished


def require_whole(folder: Path, manifest: Manifest | None, noted: Collection[str]) -> None:
    """A change to half a folder would collide with the rest. `noted` are this folder's own."""
    files = manifest.files if manifest else {}
    for name, size in files.items():
        if not has_arrived(folder / name, size):
            raise not_arrived(folder / name)
    if strangers := unnamed_states(folder, {*files, *noted}):
        raise unfinished(folder, f"{strangers[0]} is a state that no manifest here names")
    if manifest and spare_is_ahead(folder, manifest):
        raise unfinished(folder, f"{folder / SPARE} is from a later save than the manifest")


def has_arrived(path: Path, size: int | None) -> bool:
    """`size` is unknown for the earlier formats."""
    return path.is_file() and path.stat().st_size >= (size or 1)


def not_arrived(path: Path) -> EverlearnError:
    return unfinished(path.parent, f"{path} is missing or damaged")


def unnamed_states(folder: Path, named: Collection[str]) -> list[Path]:
    """Also under the names that tools give a file while they copy it."""
    others = sorted(path for path in folder.iterdir() if path.name not in named)
    found = {path: STATE_FILE.search(path.name) for path in others}
    return [
        path
        for path, state in found.items()
        if state and state[0] not in named and not is_temporary(path)
    ]


def spare_is_ahead(folder: Path, manifest: Manifest) -> bool:
    spare = read_spare(folder)
    return spare is not None and spare != manifest and spare.saves >= manifest.saves
