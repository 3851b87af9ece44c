"""Counts of held-out answers, from which each domain and class gets its verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from everlearn.lessons.roster import Columns, Floats, Integers

Names = NDArray[np.object_]
Own = TypeVar("Own", bound=Columns)
_STEP_IN_LOG_ODDS = 0.1


def _no_names() -> Names:
    return np.zeros(0, object)


def _no_numbers() -> Floats:
    return np.zeros(0)


@dataclass(frozen=True, eq=False)
class DomainErrors(Columns):
    """Each row sums over some samples of one domain."""

    domain: Names = field(default_factory=_no_names)
    target: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    count: Floats = field(default_factory=_no_numbers)
    subjects: Floats = field(default_factory=_no_numbers)
    error: Floats = field(default_factory=_no_numbers)
    guess_error: Floats = field(default_factory=_no_numbers)

    def gathered(self) -> Self:
        return _gathered(self, ("domain", "target"))


@dataclass(frozen=True, eq=False)
class Answers(Columns):
    """How many samples of a class were given an answer with a confidence."""

    label: Names = field(default_factory=_no_names)
    answer: Names = field(default_factory=_no_names)
    confidence: Floats = field(default_factory=_no_numbers)
    basis: Names = field(default_factory=_no_names)
    """The kind of model that gave them, since a further class or other priors outdate them. It is
    empty for answers that were only foreseen from sums."""
    count: Floats = field(default_factory=_no_numbers)

    def gathered(self) -> Self:
        """With confidences rounded up to coarse steps, which tell little of any one row."""
        steps = np.ceil(logit(self.confidence.clip(1e-9, 1 - 1e-9)) / _STEP_IN_LOG_ODDS - 1e-6)
        rounded = replace(self, confidence=expit(steps * _STEP_IN_LOG_ODDS))
        return _gathered(rounded, ("label", "answer", "confidence", "basis"))

    def relabelled(self, names: Mapping[str, str]) -> Self:
        label, answer = (
            np.array([names.get(name, name) for name in own], object)
            for own in (self.label, self.answer)
        )
        return replace(self, label=label, answer=answer)


def _gathered(rows: Own, keys: tuple[str, ...]) -> Own:
    """One row for each distinct key, in their order, with the other columns summed."""
    if not len(rows):
        return rows
    numbers = [np.unique(vars(rows)[key], return_inverse=True)[1] for key in keys]
    _, firsts, places = np.unique(numbers, axis=1, return_index=True, return_inverse=True)
    sums = {k: np.bincount(places.ravel(), v) for k, v in vars(rows).items() if k not in keys}
    return replace(rows[firsts], **sums)
