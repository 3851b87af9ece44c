"""Changing a library's setting for the whole process, but only while our own work needs it."""

import threading
from typing import Any


class Override:
    """A context in which `owner.name` is `value`. The last thread to leave restores it."""

    def __init__(self, owner: object, name: str, value: Any) -> None:
        self._owner, self._name, self._value = owner, name, value
        self._lock = threading.Lock()
        self._users = 0
        self._original: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._original = getattr(self._owner, self._name)
                setattr(self._owner, self._name, self._value)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                setattr(self._owner, self._name, self._original)
