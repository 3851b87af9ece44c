"""The shape of a stretch of a signal, whatever its pace, and how alike two shapes are."""

import numpy as np

from everlearn.motion.repetitions.signals import Numbers

BINS = 12
TINY = 1e-30


class Shapes:
    """Means over any stretches of a signal, each in constant time."""

    def __init__(self, values: Numbers) -> None:
        self._sums = np.vstack([np.zeros_like(values[:1]), np.cumsum(values, axis=0)])

    def between(self, marks: Numbers) -> Numbers:
        """From (stretches, marks) in steps, to (stretches, BINS * features).

        The time between any two marks gets the same number of bins, however long it is. Each shape
        is about its own mean, so that drift does not count.
        """
        count = marks.shape[1]
        places = np.linspace(0, count - 1, BINS + 1)
        shares = np.stack([np.interp(places, range(count), row) for row in np.eye(count)])
        edges = marks @ shares
        below = edges.astype(int).clip(0, len(self._sums) - 2)  # beyond its ends, it stands still
        beyond = (edges - below)[..., None]
        sums = self._sums[below] * (1 - beyond) + self._sums[below + 1] * beyond
        means = np.diff(sums, axis=1) / np.diff(edges, axis=1).clip(1e-6)[..., None]
        centred = means - means.mean(1, keepdims=True)
        return centred.reshape(len(marks), -1) / np.sqrt(BINS)


def likeness(one: Numbers, other: Numbers) -> Numbers:
    """Lin's concordance along the last axis: 1 for equal shapes, and 0 for unrelated ones."""
    return 2 * (one * other).sum(-1) / ((one**2).sum(-1) + (other**2).sum(-1) + TINY)


def cosine(one: Numbers, other: Numbers) -> Numbers:
    """Like `likeness`, but blind to size."""
    return (one * other).sum(-1) / np.sqrt((one**2).sum(-1) * (other**2).sum(-1) + TINY)
