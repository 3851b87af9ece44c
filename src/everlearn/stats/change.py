"""Whether two visits' scores differ by more than a person's repetitions do."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from scipy.special import stdtrit

Scores = Sequence[float]
_CONFIDENCE = 0.95
_DRIFT = 0.2
"""The share of the variance between repetitions that no number of them averages away, as a person
warms up or tires. Without it, the two halves of one set often pass for a change."""


class Change(NamedTuple):
    difference: float
    """Between the two visits' means."""
    smallest: float | None
    """The minimal detectable change, or None unless both visits have several repetitions."""

    @property
    def is_real(self) -> bool | None:
        return None if self.smallest is None else abs(self.difference) > self.smallest


def change_between(before: Scores, after: Scores, visits: Sequence[Scores]) -> Change:
    """Student's test, with the variance within visits pooled over all of the person's `visits`."""
    difference = fmean(after) - fmean(before)
    if min(len(before), len(after)) < 2:
        return Change(difference, None)
    degrees = sum(len(visit) - 1 for visit in visits)
    means = map(fmean, visits)
    squares = sum((x - mean) ** 2 for visit, mean in zip(visits, means, strict=True) for x in visit)
    if not squares:  # copies of one recording, or answers at an end of the scale
        return Change(difference, None)
    variance = squares / degrees * (1 / len(before) + 1 / len(after) + 2 * _DRIFT)
    return Change(difference, float(stdtrit(degrees, (1 + _CONFIDENCE) / 2)) * math.sqrt(variance))
