"""Arrays of movement: which axis is time, which zeros are lost joints, and bridging the gaps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from everlearn.data.options import ReadingOptions
from everlearn.errors import BadSampleError
from everlearn.findings import note
from everlearn.remedies import to

_COORDINATES = range(2, 5)
_MOST_JOINTS = 133  # a whole body with its face and hands
_SMOOTHER, _FAR_FROM_ZERO = 3, 5


def with_time_first(array: NDArray[Any], axis: int | None) -> NDArray[Any]:
    """(steps, channels) or (steps, joints, coordinates)."""
    if not axis:
        return array
    if axis >= array.ndim:
        raise BadSampleError(f"an array of shape {array.shape} has no axis {axis} for its time")
    moved = np.moveaxis(array, axis, 0)
    return np.moveaxis(moved, 1, -1) if array.ndim > 2 and len(array) in _COORDINATES else moved


def doubt_the_axes(array: NDArray[Any], is_image: bool) -> None:
    """A movement is smoothest along its time."""
    if is_image:
        if (
            array.dtype.kind == "f"
            and len(array) == 3
            and len({*array.shape[1:]}) == 2
            and min(array.shape[1:]) <= _MOST_JOINTS
        ):
            remedy = to("have a new model read it as (3, frames, joints)", options={"time_axis": 1})
            note("read-as", "it is read as an image", remedy)
        return
    longest = int(np.argmax(array.shape))
    if longest and array.shape[longest] >= 8 and len(array) > 1:
        across, along = (np.nan_to_num(np.abs(np.diff(array, axis=i))).mean() for i in (0, longest))
        if across > _SMOOTHER * along or 4 * len(array) <= min(array.shape[longest], 16):
            note(
                "doubtful-input",
                "its first axis is read as time, but the axes look swapped",
                to("swap them in a new model", options={"time_axis": longest}),
            )


def with_zeros_as_meant(steps: NDArray[np.float64], reading: ReadingOptions) -> NDArray[np.float64]:
    """From (steps, ...) to (steps, channels)."""
    size = steps.shape[-1] if steps.ndim > 2 and steps.shape[-1] in _COORDINATES else 1
    joints = steps.reshape(len(steps), -1, size)
    at_zero = (joints == 0).all(2)
    if reading.zeros == "gaps":
        joints[at_zero & ~at_zero.all(0)] = np.nan
    elif (some := at_zero.any(0) & (at_zero.mean(0) < 0.5)).any():
        rest = np.ma.masked_invalid(np.where(at_zero[:, some, None], np.nan, joints[:, some]))
        is_far = (np.abs(rest.mean(0)) > _FAR_FROM_ZERO * rest.std(0)) & (rest.std(0) > 0)
        if is_far.filled(False).any():
            note(
                "doubtful-input",
                "it jumps to exactly zero and back, as where a tracker loses a joint. Zeros count "
                "as real, so write NaN there",
                to("have a new model take them for gaps", options={"zeros": "gaps"}),
            )
    return joints.reshape(len(steps), -1)


def bridge_gaps(steps: NDArray[np.float64], clock: NDArray[Any], names: Sequence[str] = ()) -> None:
    """A dropped joint moves in a straight line, and stands still before and after it is seen."""
    gaps = np.isnan(steps)
    for channel in np.flatnonzero(gaps.any(0)).tolist():
        missing, known = gaps[:, channel], ~gaps[:, channel]
        if not known.any():
            name = f'"{names[channel]}"' if names else channel
            raise BadSampleError(f"channel {name} is missing at every step")
        steps[missing, channel] = np.interp(clock[missing], clock[known], steps[known, channel])
