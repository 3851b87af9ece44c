"""Going on with a folder whose missing files will never arrive."""

import shutil
from itertools import count
from pathlib import Path

from everlearn.errors import EverlearnError
from everlearn.store import arrival
from everlearn.store.access import prepare_new
from everlearn.store.folder import commit, read_state
from everlearn.store.journal import Journal
from everlearn.store.lock import LOCK, locked
from everlearn.store.manifest import MANIFEST, SPARE, Manifest, parse_manifest
from everlearn.store.records import Snapshot


def repair(folder: Path) -> Path | None:
    """Makes the latest state that can be read the model.

    Returns a copy of the folder as it was, or None if nothing was wrong.
    """
    if not _manifests(folder):
        raise EverlearnError(
            f"{folder} has no manifest that can be read. Restore it from a backup."
        )
    with locked(folder):
        manifests = _manifests(folder)
        latest = manifests[0]
        current, previous = _latest_readable(folder, manifests)
        strangers = arrival.unnamed_states(folder, latest.files)
        is_readable = all(read_state(folder, s) for s in (latest.current, latest.previous) if s)
        if is_readable and manifests == [latest, latest] and not strangers:
            return None
        backup = _copied(folder)
        for path in strangers:
            path.unlink()
        Journal(folder).open([name for each in manifests for name in each.files])
        commit(folder, latest, current, previous)
    return backup


def _manifests(folder: Path) -> list[Manifest]:
    """The latest first."""
    found = filter(None, (parse_manifest(folder / name) for name in (MANIFEST, SPARE)))
    return sorted(found, key=lambda manifest: -manifest.saves)


def _latest_readable(folder: Path, manifests: list[Manifest]) -> tuple[Snapshot, Snapshot | None]:
    for manifest in manifests:
        previous = read_state(folder, manifest.previous)
        if current := read_state(folder, manifest.current):
            return current, previous
        if previous:
            return previous, None
    raise EverlearnError(f"{folder} has no state that can be read. Restore it from a backup.")


def _copied(folder: Path) -> Path:
    whole = folder.resolve()
    names = (whole.with_name(f"{whole.name}-before-repair-{number}") for number in count(1))
    backup = next(path for path in names if not path.exists())
    prepare_new(backup)
    shutil.copytree(folder, backup, ignore=shutil.ignore_patterns(LOCK), dirs_exist_ok=True)
    return backup
