"""The errors that a user can put right, and the phrases that messages share."""

import math
from collections.abc import Collection
from itertools import islice

from everlearn.remedies import Remedy, Speller, in_python, with_remedies

_NAMES_LISTED = 12


class EverlearnError(ValueError):
    """Bad input or usage, after which the model is as it was. It is a `ValueError`.

    Attributes:
        message: The place and the cause.
        remedies: The ways on, which `str(error)` spells out after the message.
        findings: Each `Finding` that stopped a change. Only the error of such a stop has these.

    Example:
        >>> try:
        ...     learner.learn("no-such-table.csv")
        ... except EverlearnError as error:
        ...     print(error)
    """

    def __init__(self, message: str, *remedies: Remedy) -> None:
        super().__init__(message, *remedies)
        self.message, self.remedies = message, remedies

    def worded(self, spell: Speller) -> str:
        return with_remedies(self.message, self.remedies, spell)

    def __str__(self) -> str:
        return self.worded(in_python)


class BadSampleError(EverlearnError):
    """One input is unusable. The message is the cause alone: the catcher knows the place."""


class UnusableDataError(EverlearnError):
    """A whole source is refused. It ends a benchmark, where a method's failure ends one run."""


def reason(error: BaseException) -> str:
    """A library's explanation of a failure, cut to one line."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0].rstrip(".")


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"


def listed(names: Collection[str]) -> str:
    more = f" and {len(names) - _NAMES_LISTED:,} more" if len(names) > _NAMES_LISTED else ""
    return ", ".join(islice(names, _NAMES_LISTED)) + more


def spelt(number: float, spread: float, digits: int = 6) -> str:
    """With `digits` digits, and more where numbers differ by a `spread` far below their size."""
    lost = math.log10(abs(number) / spread) if 0 < spread < abs(number) < math.inf else 0
    return f"{number:.{min(digits + int(lost), 15)}g}"
