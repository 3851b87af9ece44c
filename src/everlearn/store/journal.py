"""What a save may delete: only files that it noted beforehand, in this very folder.

Any other state that the manifest does not name may be a lesson whose manifest has yet to arrive
from another computer.
"""

import re
from collections.abc import Collection
from pathlib import Path

from everlearn.runtime.files import patiently, replacing
from everlearn.store.access import follow_folder

STATE_FILE = re.compile(r"state-[0-9a-f]{16}\.safetensors")
_TEMPORARY = re.compile(r"\.*(state-|manifest\.|saving-).*\.partial")


def is_temporary(path: Path) -> bool:
    """No saved model rests on such a file."""
    return bool(_TEMPORARY.fullmatch(path.name))


def write_file(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.touch(0o600)
        follow_folder(partial)
        partial.write_bytes(content)


class Journal:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # The lock shows that a writer here is dead, but not one in a copy of the folder.
        self._path = folder / f".saving-{folder.stat().st_ino}.partial"

    @property
    def is_open(self) -> bool:
        """Whether a save began in this folder, and has not yet tidied up."""
        return self._path.is_file()

    @property
    def files(self) -> set[str]:
        names = self._path.read_text("ascii", "replace").split() if self.is_open else []
        return set(filter(STATE_FILE.fullmatch, names))

    def open(self, files: Collection[str]) -> None:
        """Notes the states that a save is about to write or to supersede."""
        write_file(self._path, "\n".join(self.files.union(files)).encode())

    def close(self, needed: Collection[str]) -> dict[Path, OSError]:
        """Deletes the noted states that are not needed. It stays open if any resists."""
        unwanted = [self._folder / name for name in self.files.difference(needed)]
        unwanted += [p for p in self._folder.iterdir() if is_temporary(p) and p != self._path]
        failures = {}
        for path in unwanted:
            try:
                delete(path)
            except OSError as error:
                failures[path] = error
        if not failures:
            delete(self._path)
        return failures


def delete(path: Path) -> None:
    patiently(lambda: path.unlink(missing_ok=True))
