"""Remedies and findings in the terms of the command line."""

import logging
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from everlearn.cli.terminal import tell
from everlearn.findings import Finding
from everlearn.remedies import Remedy

_OTHER_NAMES = {"ignore_columns": "ignore-column", "label": "class", "options": "set"}
_POSITIONAL = ("old", "new")


def as_flags(remedy: Remedy) -> str:
    words = [word for pair in remedy.arguments.items() for word in _words(*pair)]
    if remedy.call:
        return f"run `{' '.join(['everlearn', remedy.call, 'MODEL', *words])}`"
    return f"pass {' '.join(words)}"


class Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_finding = isinstance(record.msg, Finding)
        tell(f"warning: {record.msg.worded(as_flags) if is_finding else record.getMessage()}")  # type: ignore[union-attr]


def _words(keyword: str, value: Any) -> Iterator[str]:
    flag = f"--{_OTHER_NAMES.get(keyword, keyword.replace('_', '-'))}"
    if keyword in _POSITIONAL:
        yield _quoted(value)
    elif value is True or value is ...:
        yield flag
    elif isinstance(value, Mapping):
        yield from (f"{flag} {key}={_quoted(own)}" for key, own in value.items())
    else:
        yield from (f"{flag} {_quoted(own)}" for own in _each(value))


def _each(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _quoted(value: Any) -> str:
    """A column's name must stay text when the advice is pasted into a shell."""
    return "..." if value is ... else shlex.quote(str(value))
