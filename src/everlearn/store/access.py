"""Who may open a model. Its folder's mode decides, and each file follows the folder."""

import os
import stat
from contextlib import suppress
from pathlib import Path

_OWNER_ONLY = 0o700
_READ_AND_WRITE = 0o666


def prepare_new(folder: Path) -> None:
    """Makes a new or empty folder its owner's alone, unless it was set up for a group."""
    if folder.exists():
        mode = folder.stat().st_mode
        is_shared = mode & (stat.S_ISGID | stat.S_IWGRP)
        if not is_shared:
            _set(folder, _OWNER_ONLY)
        elif not mode & stat.S_IWOTH:
            _set(folder, stat.S_IMODE(mode) & ~stat.S_IRWXO)
        return
    folder.mkdir(_OWNER_ONLY, parents=True, exist_ok=True)
    parent = folder.resolve().parent.stat()
    if _belongs_to_a_group(parent):
        _set(folder, stat.S_ISGID | _OWNER_ONLY | parent.st_mode & stat.S_IRWXG, parent.st_gid)


def follow_folder(file: Path) -> None:
    """Lets whoever may read or write the folder do the same with this file."""
    folder = file.parent.stat()
    _set(file, folder.st_mode & _READ_AND_WRITE, folder.st_gid)


def _belongs_to_a_group(folder: os.stat_result) -> bool:
    """Not /tmp, and not a folder that is open to its owner's own group by the umask alone."""
    if folder.st_mode & stat.S_ISGID:
        return True
    is_writable = folder.st_mode & stat.S_IWGRP and not folder.st_mode & stat.S_ISVTX
    return bool(is_writable) and hasattr(os, "getegid") and folder.st_gid != os.getegid()


def _set(path: Path, mode: int, group: int | None = None) -> None:
    """Only the owner may do so, and some file systems have no modes."""
    if group is not None and hasattr(os, "chown"):
        try:
            os.chown(path, -1, group)
        except OSError:  # the rights would go to the wrong group, so it gets those of anyone
            mode = mode & ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with suppress(OSError):
        path.chmod(mode)
