"""The excursions of a curve: it rises from rest, and comes back."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.signal import find_peaks

from everlearn.motion.repetitions.signals import Numbers

_REACH = 32
"""In steps to either side of a peak. Slower excursions are found at a coarser scale."""
_FOOT, _MOST_LOPSIDED = 0.1, 1.5


class Excursions(NamedTuple):
    marks: Numbers
    """(count, 4) the steps at which each leaves rest, is half way up, half way down, and back."""
    heights: Numbers

    @property
    def usual_width(self) -> float:
        return float(np.median(self.marks[:, 2] - self.marks[:, 1]))


def excursions_of(curve: Numbers, least: float, share: float) -> Excursions | None:
    """Those that are higher than `least`, and than this `share` of the usual height."""
    with warnings.catch_warnings(action="ignore"):  # of plateaus wider than the reach
        peaks, found = find_peaks(curve, prominence=max(least, 1e-9), wlen=2 * _REACH)
    if not len(peaks):
        return None
    heights = found["prominences"]
    is_high = heights >= share * weighted_median(heights)
    peaks, heights = peaks[is_high], heights[is_high]
    # The curve to either side of each peak, as far as the next.
    steps = np.arange(_REACH + 1)
    before = curve[np.maximum(peaks[:, None] - steps, np.append(0, peaks[:-1])[:, None])]
    after = curve[np.minimum(peaks[:, None] + steps, np.append(peaks[1:], len(curve) - 1)[:, None])]
    rise, fall = (curve[peaks] - side.min(1) for side in (before, after))
    # Getting into position is no part of the first one, nor getting up of the last.
    rise, fall = np.minimum(rise, _MOST_LOPSIDED * fall), np.minimum(fall, _MOST_LOPSIDED * rise)
    marks = [
        peaks - _steps_to_drop(before, (1 - _FOOT) * rise),
        peaks - _steps_to_drop(before, rise / 2),
        peaks + _steps_to_drop(after, fall / 2),
        peaks + _steps_to_drop(after, (1 - _FOOT) * fall),
    ]
    return Excursions(np.column_stack(marks).clip(0, len(curve) - 1), heights)


def weighted_median(sizes: Numbers) -> float:
    """With each size as its own weight, so that any number of tiny ones leave it as it is."""
    ordered = np.sort(sizes)
    totals = np.cumsum(ordered)
    return float(ordered[np.searchsorted(totals, totals[-1] / 2)])


def _steps_to_drop(slopes: Numbers, drops: Numbers) -> Numbers:
    """How far along each row it first lies by its drop below its start, between whole steps."""
    levels, rows = slopes[:, 0] - drops, np.arange(len(slopes))
    first = (slopes <= levels[:, None]).argmax(1).clip(1)
    above, below = slopes[rows, first - 1], slopes[rows, first]
    return first - (levels - below) / np.where(above > below, above - below, 1)
