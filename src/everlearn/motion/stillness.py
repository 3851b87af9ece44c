"""In which of a video's frames something moves."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LEAST_CHANGE_OF_A_PIXEL = 10 / 255
"""Noise and compression change no pixel of a thumbnail by this much."""
_IDLE_SHARE = 0.15


def moving_frames(thumbnails: NDArray[Any]) -> tuple[int, int]:
    """The last frame that still looks like the first, and the first that looks like the last."""
    pixels = thumbnails.reshape(len(thumbnails), -1)
    if np.ptp(pixels, axis=0).max() <= LEAST_CHANGE_OF_A_PIXEL:
        return 0, len(pixels) - 1

    def idle_count(frames: NDArray[Any]) -> int:
        changes = np.abs(frames - frames[0]).max(1)
        return int(np.argmax(changes > _IDLE_SHARE * changes.max()))

    return idle_count(pixels) - 1, len(pixels) - idle_count(pixels[::-1])
