"""A fixed-length description of a movement sequence of any length."""

import numpy as np
from numpy.typing import NDArray

STATISTICS_PER_CHANNEL = 5


def describe_movement(steps: NDArray[np.float64]) -> NDArray[np.float64]:
    """Per channel: the mean and spread of position and of speed, and the trend over time."""
    changes = np.diff(steps, axis=0) if len(steps) > 1 else np.zeros_like(steps)
    # Without the trend, sitting down would look the same as standing up.
    clock = np.linspace(-1, 1, len(steps))
    trend = clock @ (steps - steps.mean(0)) / len(steps)
    return np.concatenate(
        [steps.mean(0), steps.std(0), np.abs(changes).mean(0), changes.std(0), trend]
    )
