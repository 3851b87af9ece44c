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
    spans = _best_apart(windows, _likenesses(shapes, windows, wanted), len(values))
    if len(spans):
        # The example may be of someone else. What it finds shows how this person moves.
        own = shapes.between(spans).mean(0)
        spans = _best_apart(windows, _likenesses(shapes, windows, own), len(values))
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


def _best_apart(windows: Numbers, alike: Numbers, steps: int) -> Numbers:
    """The best window, then the best that hardly overlaps it, and so on. In order of time."""
    bar = max(_LEAST_LIKENESS, _SHARE_OF_THE_BEST * alike.max(initial=0))
    is_taken, chosen = np.zeros(steps + 1, bool), []
    for number in np.argsort(-alike, kind="stable")[: np.count_nonzero(alike >= bar)]:
        start, end = windows[number]
        margin = _OVERHANG * (end - start)
        core = slice(max(round(start + margin), 0), round(end - margin))
        if not is_taken[core].any():
            is_taken[core] = True
            chosen.append(number)
    spans = windows[np.array(chosen, int)]
    return spans[np.argsort(spans[:, 0])]
