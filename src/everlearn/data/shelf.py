"""Recordings that have been parsed, kept while their source is open, as it may cut many clips."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

from numpy.typing import NDArray

from everlearn.data import limits
from everlearn.findings import Finding, listening, tell


class _HasValues(Protocol):
    @property
    def values(self) -> NDArray[Any]: ...


Parsed = TypeVar("Parsed", bound=_HasValues)


class Shelf:
    """It holds as many numbers as one recording may have, and drops what it used longest ago."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[Any, list[Finding]]] = {}
        self._numbers = 0

    def get(self, key: Hashable, parse: Callable[[], Parsed]) -> Parsed:
        """The reader's remarks are made again at each use."""
        if key in self._kept:
            recording, remarks = self._kept.pop(key)
        else:
            with listening((remarks := list[Finding]()).append):
                recording = parse()
            self._numbers += recording.values.size
        while self._kept and self._numbers > limits.RECORDING_NUMBERS.most:
            self._numbers -= self._kept.pop(next(iter(self._kept)))[0].values.size
        self._kept[key] = recording, remarks
        for remark in remarks:
            tell(remark)
        return recording


shelf_in_use = ContextVar[Shelf]("shelf")
