"""Reading a model folder, and changing it so that a reader sees the old model or the new one."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from everlearn.errors import EverlearnError, reason
from everlearn.findings import note
from everlearn.store import arrival
from everlearn.store.access import follow_folder, prepare_new
from everlearn.store.journal import STATE_FILE, Journal, delete, is_temporary, write_file
from everlearn.store.lock import LOCK, locked
from everlearn.store.manifest import (
    MANIFEST,
    SPARE,
    File,
    Manifest,
    State,
    holds_model,
    name_of,
    read_manifest,
    read_spare,
)
from everlearn.store.records import Blob, ModelRecord, Snapshot

# What file managers and tools for syncing put into any folder.
_LITTER = re.compile(
    r"desktop\.ini|thumbs\.db|icon\r|@eadir|\._.*|\.(ds_store|directory|dropbox.*|stfolder|gitkeep)",
    re.IGNORECASE,
)
NOTHING_TO_UNDO = (
    "there is no earlier model to go back to. Only the last change can be undone, and a "
    "withdrawal cannot, nor a change to a table's sums."
)


def read(folder: Path) -> tuple[Snapshot, Snapshot | None]:
    """The model, and its state before the last change if that is kept."""
    while True:
        manifest, shared = read_manifest(folder), dict[str, Blob | None]()
        current = read_state(folder, manifest.current, shared)
        previous = read_state(folder, manifest.previous, shared)
        is_whole = current and (previous or not manifest.previous)
        if is_whole or read_manifest(folder) == manifest:  # otherwise a writer came in between
            break
    if current is None:
        raise _unreadable(folder, manifest.current, can_go_back=previous is not None)
    if manifest.previous and previous is None:
        path = _first_unreadable(folder, manifest.previous)[0]
        note("folder", f"{path} is missing or damaged, so undo is not possible")
    return current, previous


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold a whole model's folder, or a new or empty one. Any other is refused untouched."""
    others = [path for path in _entries(folder) if not _is_litter(path)]
    # In this order, as another writer may make it a model meanwhile.
    if holds_model(folder):
        read_manifest(folder)
    elif folder.is_file() or not all(STATE_FILE.search(path.name) for path in others):
        raise EverlearnError(f"{folder} exists and is not an everlearn model. Choose another name.")
    with locked(folder):
        journal = Journal(folder)
        if journal.is_open:  # its writer was killed
            _warn_of(_tidy(folder))
        manifest = _manifest_if_any(folder)
        arrival.require_whole(folder, manifest, journal.files)
        if manifest is None:
            prepare_new(folder)
            follow_folder(folder / LOCK)
        yield


def write(
    folder: Path,
    current: Snapshot | None,
    previous: Snapshot | None,
    replaces: Collection[str] | None,
) -> None:
    """`replaces` lists the revisions that may be overwritten; None allows any."""
    with exclusive(folder):
        held = _manifest_if_any(folder)
        if held and replaces is not None and held.current.revision not in replaces:
            raise EverlearnError(
                f"{folder} holds lessons that this learner has not had, which saving would lose. "
                "Load it and teach that, save elsewhere, or pass overwrite=True."
            )
        is_saved = held and current and held.current.revision == current.revision
        if not (is_saved and held and read_state(folder, held.current)):
            commit(folder, held, current, previous, verifies=bool(is_saved) or replaces is None)


def undo(folder: Path) -> ModelRecord:
    """Works even when the current state is damaged. Returns the state that was taken back."""
    read_manifest(folder)
    with exclusive(folder):
        manifest = read_manifest(folder)
        if not manifest.can_undo:
            raise EverlearnError(NOTHING_TO_UNDO)
        undone, previous = manifest.current.model, read_state(folder, manifest.previous)
        if manifest.previous and previous is None:
            raise _unreadable(folder, manifest.previous, can_go_back=False)
        commit(folder, manifest, previous and previous.after_undoing(undone), None)
    return undone


def read_state(
    folder: Path, state: State | None, shared: dict[str, Blob | None] | None = None
) -> Snapshot | None:
    """None if it is missing or damaged. `shared` has the files that were read for another state."""
    if state is None:
        return None
    shared = {} if shared is None else shared
    shared |= {
        file.sha256: _read(folder, file) for file in state.files if file.sha256 not in shared
    }
    blobs = [blob for file in state.files if (blob := shared[file.sha256])]
    if len(blobs) < len(state.files):
        return None
    return Snapshot(state.model, blobs[0].content, tuple(blobs[1:]))


def commit(
    folder: Path,
    held: Manifest | None,
    current: Snapshot | None,
    previous: Snapshot | None,
    verifies: bool = False,
) -> None:
    """Replaces what the locked folder holds. With no `current`, it then holds no model.

    Files that it has already are written again only if it `verifies` them and they are damaged.
    """
    blobs = {name_of(b.checksum): b for each in (current, previous) if each for b in each.blobs}
    present = held.files if held else {}
    try:
        Journal(folder).open([*blobs, *present])
        for name, blob in blobs.items():
            if name not in present or (
                verifies and _read(folder, File(sha256=blob.checksum)) is None
            ):
                write_file(folder / name, blob.content)
        if current:
            manifest = Manifest(
                saves=held.saves + 1 if held else 1,
                current=State.of(current),
                previous=State.of(previous) if previous else None,
            )
            write_file(folder / MANIFEST, manifest.sealed())
        else:
            delete(folder / SPARE)
            delete(folder / MANIFEST)
    except OSError as error:
        raise EverlearnError(f"{folder} cannot be written: {reason(error)}.") from error
    finally:
        remaining = _tidy(folder)
    if remaining and previous is None:
        path, failure = next(iter(remaining.items()))
        raise EverlearnError(
            f"the model no longer uses what was taken out, but {path} still holds it and cannot "
            f"be deleted: {reason(failure)}. Delete that file to finish."
        )
    _warn_of(remaining)


def _tidy(folder: Path) -> dict[Path, OSError]:
    """Ends a save, whether or not it got to the manifest. Gives the files that would not go."""
    journal = Journal(folder)
    if not journal.is_open:
        return {}
    manifest = _manifest_if_any(folder)
    remaining: dict[Path, OSError] = {}
    try:
        if manifest and read_spare(folder) != manifest:
            remaining |= _renew_spare(folder)
    finally:
        remaining |= journal.close(manifest.files if manifest else ())
    return remaining


def _renew_spare(folder: Path) -> dict[Path, OSError]:
    try:
        delete(folder / SPARE)  # first, as it may name a lesson that is to be forgotten
    except OSError as error:
        return {folder / SPARE: error}
    with suppress(OSError):
        write_file(folder / SPARE, (folder / MANIFEST).read_bytes())
    return {}


def _warn_of(remaining: dict[Path, OSError]) -> None:
    for path, error in remaining.items():
        note("folder", f"{path} is out of date, but cannot be deleted: {reason(error)}")


def _unreadable(folder: Path, state: State, can_go_back: bool) -> EverlearnError:
    path, size = _first_unreadable(folder, state)
    if not arrival.has_arrived(path, size):
        return arrival.not_arrived(path)
    way_back = "`everlearn undo` goes back to before the last change"
    return EverlearnError(
        f"{path} is missing or damaged. If the folder is being synced or copied, wait until that "
        f"has finished. Otherwise {way_back if can_go_back else 'restore it from a backup'}."
    )


def _first_unreadable(folder: Path, state: State) -> tuple[Path, int | None]:
    file = next((file for file in state.files if _read(folder, file) is None), state)
    return folder / file.name, file.size


def _read(folder: Path, file: File) -> Blob | None:
    path = folder / file.name
    try:
        blob = Blob(path.read_bytes()) if path.is_file() else None
    except FileNotFoundError:
        return None
    except OSError as error:
        raise EverlearnError(f"{path} cannot be read: {reason(error)}.") from error
    return blob if blob and blob.checksum == file.sha256 else None


def _manifest_if_any(folder: Path) -> Manifest | None:
    return read_manifest(folder) if holds_model(folder) else None


def _entries(folder: Path) -> list[Path]:
    return list(folder.iterdir()) if folder.is_dir() else []


def _is_litter(path: Path) -> bool:
    return path.name == LOCK or is_temporary(path) or bool(_LITTER.fullmatch(path.name))
