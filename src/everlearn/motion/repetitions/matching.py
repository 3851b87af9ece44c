"""Finding the stretches of a signal that look like one example, at any pace."""

import numpy as np

from everlearn.motion.repetitions.shapes import BINS, Shapes, likeness
from everlearn.motion.repetitions.signals import Numbers

_PACES = 2.0 ** np.linspace(-1.5, 1.5, 19)
_OVERHANG = 0.15
"""The share of a repetition that may lie beyond the recording, or within its neighbour."""
_LEAST_LIKENESS, _SHARE_OF_THE_BEST = 0.35, 0.4
_WINDOWS_AT_ONCE = 2048


def match(values: Numbers, example: Numbers, usual_length: float) -> Numbers:
    """The spans (count, 2) in `values` of movements like `example`. Both are (steps, features).

    `usual_length` is the example's length in the steps of `values`.
    """
    shapes, windows = Shapes(values), _windows(len(values), usual_length)
    wanted = Shapes(example).between(np.array([[0.0, len(example)]]))[0]
    spans = _best_apart(windows, _likenesses(shapes, windows, wanted))
    if len(spans):
        # The example may be of someone else. What it finds shows how this person moves.
        own = shapes.between(spans).mean(0)
        spans = _best_apart(windows, _likenesses(shapes, windows, own))
    shared = np.flatnonzero(spans[:-1, 1] > spans[1:, 0])
    spans[shared, 1] = spans[shared + 1, 0] = (spans[shared, 1] + spans[shared + 1, 0]) / 2
    return spans.clip(0, len(values))


def _windows(steps: int, usual_length: float) -> Numbers:
    windows = [np.zeros((0, 2))]
    for length in usual_length * _PACES:
        if length >= BINS / 2:
            first, last = -_OVERHANG * length, steps - (1 - _OVERHANG) * length
            starts = np.arange(first, last, length / (2 * BINS))
            windows.append(np.column_stack([starts, starts + length]))
    return np.concatenate(windows)


def _likenesses(shapes: Shapes, windows: Numbers, wanted: Numbers) -> Numbers:
    alike = np.zeros(len(windows))
    for first in range(0, len(windows), _WINDOWS_AT_ONCE):
        some = slice(first, first + _WINDOWS_AT_ONCE)
        # By its worst third, or half of a repetition beside idle time would pass for a whole one.
        thirds = shapes.between(windows[some]).reshape(-1, 3, len(wanted) // 3)
        alike[some] = likeness(thirds, wanted.reshape(3, -1)).min(1)
    return alike


def _best_apart(windows: Numbers, alike: Numbers) -> Numbers:
    """The windows, in order, that hardly overlap and together are most alike.

    This is weighted interval scheduling, by dynamic programming.
    """
    gains = alike - max(_LEAST_LIKENESS, _SHARE_OF_THE_BEST * alike.max(initial=0))
    windows, gains = windows[gains > 0], gains[gains > 0]
    cores = windows + _OVERHANG * np.diff(windows) * [1, -1]
    order = np.argsort(cores[:, 1], kind="stable")
    ended_before = np.searchsorted(cores[order, 1], cores[order, 0]).tolist()
    totals = [0.0]
    for gain, earlier in zip(gains[order].tolist(), ended_before, strict=True):
        totals.append(max(totals[-1], totals[earlier] + gain))
    chosen, count = [], len(order)
    while count:
        if totals[count] > totals[count - 1]:
            chosen.append(order[count - 1])
            count = ended_before[count - 1]
        else:
            count -= 1
    return windows[np.array(chosen[::-1], int)]
