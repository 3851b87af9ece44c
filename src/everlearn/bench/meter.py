"""The peak memory of a stretch of work."""

import threading
from typing import Self

import psutil

_SECONDS_BETWEEN_LOOKS = 0.05


class PeakMemory:
    """Of the whole process. Its own high-water mark is no use here, as it cannot be reset."""

    def __init__(self) -> None:
        self._process, self._done = psutil.Process(), threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self.bytes = 0

    def __enter__(self) -> Self:
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._watcher.join()
        self._look()

    def _watch(self) -> None:
        while not self._done.wait(_SECONDS_BETWEEN_LOOKS):
            self._look()

    def _look(self) -> None:
        self.bytes = max(self.bytes, self._process.memory_info().rss)
