"""One writer at a time. Readers need no lock."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from everlearn.errors import EverlearnError, reason
from everlearn.findings import note
from everlearn.store.access import follow_folder, prepare_new

LOCK = ".lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Waits for any other writer. A folder made here is removed again if nothing was saved."""
    lock = FileLock(folder.resolve() / LOCK, is_singleton=True)
    made, announced = False, False
    while True:
        try:
            # Inside the loop, as a writer whose first lesson failed takes its folder away.
            if not folder.exists():
                prepare_new(folder)
                made = True
            lock.acquire(blocking=False)
            break
        except Timeout:
            if not announced:
                note("folder", f"waiting for another process to finish with {folder}")
            announced = True
            time.sleep(0.2)
        except OSError as error:
            raise EverlearnError(f"{folder} cannot be written: {reason(error)}.") from error
    try:
        follow_folder(folder / LOCK)
        yield
    finally:
        if made and {path.name for path in folder.iterdir()} <= {LOCK}:
            with suppress(OSError):
                (folder / LOCK).unlink()
                folder.rmdir()
        lock.release()
