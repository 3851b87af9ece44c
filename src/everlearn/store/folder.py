"""Reading a model folder, and changing it so that a reader sees the old model or the new one."""

import logging
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from everlearn.errors import EverlearnError, reason
from everlearn.runtime.files import patiently
from everlearn.store.lock import LOCK, locked
from everlearn.store.manifest import MANIFEST, SPARE, Manifest, State, read_manifest
from everlearn.store.records import LessonRecord, Snapshot

logger = logging.getLogger(__name__)

_OWN_FILE = re.compile(r"state-[0-9a-f]{16}\.safetensors(\.partial)?|manifest\.[a-z.]+\.partial")


def holds_model(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() or (folder / SPARE).is_file()


def read(folder: Path) -> tuple[Snapshot, Snapshot | None]:
    """The model, and its state before the last lesson if that is kept."""
    while True:
        manifest = read_manifest(folder)
        current = _read_state(folder, manifest.current)
        previous = _read_state(folder, manifest.previous) if manifest.previous else None
        whole = current and (previous or not manifest.previous)
        if whole or read_manifest(folder) == manifest:  # otherwise a writer came in between
            break
    if current is None:
        way_back = (
            "`everlearn undo` goes back to before the last lesson"
            if previous
            else "No earlier state is kept, so restore the folder from a backup"
        )
        raise EverlearnError(f"{folder / manifest.current.file} is missing or damaged. {way_back}.")
    if manifest.previous and previous is None:
        logger.warning("%s is damaged: undo is not possible", folder / manifest.previous.file)
    return current, previous


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold a model's folder, or a new or empty one. Any other is refused untouched."""
    is_free = not folder.exists() or (folder.is_dir() and all(map(_is_litter, folder.iterdir())))
    # In this order, as another writer may make it a model meanwhile.
    if holds_model(folder):
        read_manifest(folder)
    elif not is_free:
        raise EverlearnError(f"{folder} exists and is not an everlearn model. Choose another name.")
    with locked(folder):
        _tidy(folder)  # after a writer that was killed
        yield


def write(
    folder: Path, current: Snapshot, previous: Snapshot | None, replaces: Collection[str] | None
) -> None:
    """`replaces` lists the revisions that may be overwritten; None allows any."""
    with exclusive(folder):
        held = read_manifest(folder).current.revision if holds_model(folder) else None
        if held and replaces is not None and held not in replaces:
            raise EverlearnError(
                f"{folder} holds lessons that this learner has not had, which saving would lose. "
                "Load it and teach that, save elsewhere, or pass overwrite=True."
            )
        _commit(folder, current, previous)


def undo(folder: Path) -> LessonRecord:
    """Works even when the current state is damaged. Returns the lesson that was taken back."""
    read_manifest(folder)
    with locked(folder):
        _tidy(folder)
        manifest = read_manifest(folder)
        if manifest.previous is None:
            raise nothing_to_undo(len(manifest.current.model.lessons))
        previous = _read_state(folder, manifest.previous)
        if previous is None:
            raise EverlearnError(f"{folder / manifest.previous.file} is missing or damaged.")
        _commit(folder, previous.after_undoing(manifest.current.model), None)
    return manifest.current.model.lessons[-1]


def nothing_to_undo(lessons: int) -> EverlearnError:
    if lessons <= 1:
        return EverlearnError("there is no earlier model to go back to. Start a new one instead.")
    return EverlearnError("only the last lesson can be undone, and no earlier state is kept.")


def _is_litter(path: Path) -> bool:
    """What an interrupted first save or a file manager leaves behind."""
    return path.name in (LOCK, ".DS_Store") or bool(_OWN_FILE.fullmatch(path.name))


def _read_state(folder: Path, state: State) -> Snapshot | None:
    if not (folder / state.file).is_file():
        return None
    try:
        snapshot = Snapshot(state.model, (folder / state.file).read_bytes())
    except FileNotFoundError:
        return None
    except OSError as error:
        raise EverlearnError(f"{folder / state.file} cannot be read: {reason(error)}.") from error
    return snapshot if snapshot.checksum == state.sha256 else None


def _commit(folder: Path, current: Snapshot, previous: Snapshot | None) -> None:
    manifest = Manifest(
        current=State.of(current), previous=State.of(previous) if previous else None
    )
    try:
        for snapshot in filter(None, (current, previous)):
            state = State.of(snapshot)
            if _read_state(folder, state) is None:
                _replace(folder / state.file, snapshot.tensors)
        _replace(folder / MANIFEST, manifest.sealed())
    except OSError as error:
        raise EverlearnError(f"{folder} cannot be written: {reason(error)}.") from error
    finally:
        _tidy(folder)


def _replace(path: Path, content: bytes) -> None:
    partial = path.with_name(f"{path.name}.partial")
    partial.unlink(missing_ok=True)  # a link left here must not be written through
    with partial.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    patiently(lambda: partial.replace(path))
    # So that a power cut cannot keep a later rename and lose this one. Windows has no such call.
    with suppress(OSError):
        directory = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)


def _tidy(folder: Path) -> None:
    """Remove our files that the manifest on disk does not name, and renew the spare manifest."""
    manifest = read_manifest(folder) if holds_model(folder) else None
    states = (manifest.current, manifest.previous) if manifest else ()
    needed = {state.file for state in states if state}
    for path in folder.iterdir():
        if _OWN_FILE.fullmatch(path.name) and path.name not in needed:
            with suppress(OSError):
                path.unlink()
    if manifest:
        content, spare = (folder / MANIFEST).read_bytes(), folder / SPARE
        with suppress(OSError):
            if not spare.is_file() or spare.read_bytes() != content:
                spare.unlink(missing_ok=True)  # it may name a lesson that is to be forgotten
                _replace(spare, content)
