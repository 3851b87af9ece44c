"""How much a recording or a video moves, and in which of a video's frames."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_LEAST_OF_A_BODY = 0.1
"""Someone who stands still sways by less than this share of the body's radius, some 5 cm."""
_LEAST_OF_A_PICTURE = 10 / 255
"""Noise and compression change no pixel of a thumbnail by this much."""
_SMOOTHING_STEPS = 5
_IDLE_SHARE = 0.15


def movement_of_steps(steps: NDArray[np.float64], coordinates: int) -> float:
    """How far (steps, channels) gets from its median posture.

    For a skeleton that is in body radii, and zero where it only sways or jitters. Other channels
    have no known scale, so there it is in their own unit.
    """
    if not coordinates:
        return float(np.linalg.norm(_departures(steps), axis=1).max())
    joints = steps.reshape(len(steps), -1, coordinates)[..., :3]
    radius = np.median(body_radii(joints))
    # Among the joints that move most, so that a waving hand is not lost in a standing body.
    squares = np.sort(np.square(_departures(joints)).sum(2))[:, -max(joints.shape[1] // 4, 1) :]
    reach = float(np.sqrt(squares.mean(1).max()) / (radius or 1))
    return reach if reach > _LEAST_OF_A_BODY else 0.0


def movement_of_frames(thumbnails: NDArray[Any]) -> float:
    """The largest change of a pixel among (frames, ...) from 0 to 1, or zero for mere noise."""
    change = float(np.ptp(thumbnails, axis=0).max())
    return change if change > _LEAST_OF_A_PICTURE else 0.0


def moving_frames(thumbnails: NDArray[Any]) -> tuple[int, int]:
    """The last frame that still looks like the first, and the first that looks like the last."""
    pixels = thumbnails.reshape(len(thumbnails), -1)
    if not movement_of_frames(pixels):
        return 0, len(pixels) - 1

    def idle_count(frames: NDArray[Any]) -> int:
        changes = np.abs(frames - frames[0]).max(1)
        return int(np.argmax(changes > _IDLE_SHARE * changes.max()))

    return idle_count(pixels) - 1, len(pixels) - idle_count(pixels[::-1])


def body_radii(joints: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each step of (steps, joints, coordinates), how far the joints are from their centre."""
    return np.sqrt(np.square(joints - joints.mean(1, keepdims=True)).sum(2).mean(1))


def _departures(steps: NDArray[np.float64]) -> NDArray[np.float64]:
    width = min(_SMOOTHING_STEPS, max(len(steps) // _SMOOTHING_STEPS, 1))
    departures = steps - np.median(steps, axis=0)
    return np.lib.stride_tricks.sliding_window_view(departures, width, axis=0).mean(-1)
