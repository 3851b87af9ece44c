"""What a check has found, the one table of what is done about it, and who hears of it."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from everlearn.remedies import Remedy, Speller, in_python, with_remedies

Action = Literal["stopped", "mended", "noted"]

ACTIONS: dict[str, Action] = {
    # These would spoil the model, so the lesson stops unless they are accepted.
    "missing-code": "stopped",
    "wild-score": "stopped",
    "wild-value": "stopped",
    "wild-channel": "stopped",
    "other-scale": "stopped",
    "other-unit": "stopped",
    "total-row": "stopped",
    "look-alike-labels": "stopped",
    "target-column": "stopped",
    "date-column": "stopped",
    "record-number": "stopped",
    "unclear-subject": "stopped",
    # These are put right, and the user is told how.
    "subject-found": "mended",
    "read-as": "mended",
    "input-mended": "mended",
    "gap": "mended",
    "rows-left-out": "mended",
    "columns-left-out": "mended",
    "files-left-out": "mended",
    "bad-inputs": "mended",
    "already-taught": "mended",
    "withdrawn": "mended",
    "corrected": "mended",
    "stored-as-sums": "mended",
    "rare-values": "mended",
    "device": "mended",
    # These change nothing.
    "doubtful-input": "noted",
    "doubtful-column": "noted",
    "doubtful-target": "noted",
    "doubtful-id": "noted",
    "by-position": "noted",
    "taught-again": "noted",
    "tested-on-taught": "noted",
    "untaught-class": "noted",
    "one-class": "noted",
    "no-movement": "noted",
    "no-repetitions": "noted",
    "whole-set": "noted",
    "rows-remain": "noted",
    "models-disagree": "noted",
    "raw-inputs": "noted",
    "folder": "noted",
    "benchmark": "noted",
}
STOPPING = tuple(code for code, action in ACTIONS.items() if action == "stopped")


@dataclass(frozen=True)
class Finding:
    """Something about the data or the model that its user should know.

    `Learner.check` returns findings. Other calls log them as warnings, to the logger "everlearn".

    Attributes:
        code: What kind it is, such as "wild-score". `Learner.learn` takes codes as `accept`.
        action: What is done about it: "stopped" unless it is accepted, "mended" or "noted".
        place: The file, and the row if there is just one. It is empty for the model as a whole.
        cause: What was found, in words.
        remedies: The ways on, which `str(finding)` spells out.
        rows: The rows concerned, as a spreadsheet numbers them. Those of arrays and DataFrames
            count from 0.
        columns: The columns concerned.
        parts: Where it sums up several findings, each of those.

    Example:
        >>> (finding,) = Learner().check(x, [-999.0, *scores[1:]])["stopped_by"]
        >>> finding.code, finding.action, finding.rows
        ('missing-code', 'stopped', (0,))
    """

    code: str
    place: str
    cause: str
    remedies: tuple[Remedy, ...] = ()
    rows: tuple[int, ...] = ()
    columns: tuple[str, ...] = ()
    parts: tuple["Finding", ...] = ()

    @property
    def action(self) -> Action:
        """What is done about it, unless it is accepted."""
        return ACTIONS[self.code]

    @property
    def stated(self) -> str:
        """Without its remedies. One that stops a lesson ends in the code that accepts it."""
        text = f"{self.place}: {self.cause}" if self.place else self.cause
        return f"{text} [{self.code}]" if self.action == "stopped" else text

    def worded(self, spell: Speller) -> str:
        return with_remedies(self.stated, self.remedies, spell)

    def __str__(self) -> str:
        return self.worded(in_python)


Listener = Callable[[Finding], None]
_listener = ContextVar[Listener]("listener", default=logging.getLogger("everlearn").warning)


def tell(finding: Finding) -> None:
    """Passes it to whoever is listening, or else to the `everlearn` logger."""
    assert finding.code in ACTIONS
    _listener.get()(finding)


def report(
    code: str,
    place: object,
    cause: str,
    *remedies: Remedy,
    rows: Iterable[int] = (),
    columns: Iterable[str] = (),
) -> None:
    tell(Finding(code, str(place), cause, remedies, tuple(rows), tuple(columns)))


def note(code: str, cause: str, *remedies: Remedy) -> None:
    """Reports on the model, or on the input that is being read, whose place is added later."""
    report(code, "", cause, *remedies)


def tell_some(findings: Iterable[Finding], what: str, most: int = 10) -> None:
    """The first few, and then one that stands for the others."""
    findings = iter(findings)
    for finding in islice(findings, most):
        tell(finding)
    if others := list(findings):
        rows = [row for finding in others for row in finding.rows]
        cause = f"there are {len(others):,} more {what}"
        tell(Finding(others[0].code, "", cause, rows=tuple(rows), parts=tuple(others)))


@contextmanager
def listening(listener: Listener, passes_on: bool = False) -> Iterator[None]:
    """For the length of a block, and for this thread alone."""
    outer = _listener.get()

    def both(finding: Finding) -> None:
        listener(finding)
        outer(finding)

    token = _listener.set(both if passes_on else listener)
    try:
        yield
    finally:
        _listener.reset(token)
