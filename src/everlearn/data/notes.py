"""Remarks that a reader makes on an input. Each is given once, however many inputs share it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from everlearn.runtime.workers import assigned

_notes = ContextVar[list[str]]("notes")


def note(remark: str) -> None:
    _notes.get([]).append(remark)


@contextmanager
def taking_notes() -> Iterator[list[str]]:
    with assigned(_notes, notes := list[str]()):
        yield notes
