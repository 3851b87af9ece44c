"""What a recording did not measure: the codes that stand for it, and what takes its place."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from everlearn.findings import note
from everlearn.motion.cells import Numbers
from everlearn.motion.channels import coordinates_in
from everlearn.motion.sequences import bridge_gaps

_CODES = [sign * (10.0**digits - 1) for digits in range(3, 8) for sign in (-1, 1)]
_LOST_POINTS = (0, -1)
_LONG_GAP_SHARE, _LONG_GAP_STEPS = 1 / 3, 10


def blank_codes(values: Numbers, size: int) -> None:
    """Makes gaps of a code such as -999, and of a joint whose `size` coordinates are 0 or -1."""
    coded = np.isin(values, _CODES)
    for place in np.flatnonzero(coded.any(0)):
        _blank_if_apart(
            values[:, place : place + 1], coded[:, place], "it holds a code such as -999"
        )
    for first in range(0, values.shape[1], size) if size else ():
        joint = values[:, first : first + size]
        for code in _LOST_POINTS:
            if (lost := (joint == code).all(1)).any():
                _blank_if_apart(joint, lost, f"a joint leaps to exactly {code}")


def _blank_if_apart(values: Numbers, suspect: NDArray[np.bool_], cause: str) -> None:
    """A true value lies within a few ordinary steps of some other."""
    others = values[~suspect & ~np.isnan(values).any(1)]
    if len(others) < 2:
        return
    stride = np.quantile(np.abs(np.diff(others, axis=0)).max(1), 0.95)
    for code in np.unique(values[suspect], axis=0):
        if np.abs(others - code).max(1).min() > 3 * stride:
            values[(values == code).all(1)] = np.nan
            note("gap", f"{cause}, which is taken for a gap")


def without_gaps(values: Numbers, clock: Numbers, names: Sequence[str]) -> Numbers:
    size, gaps = coordinates_in(names), np.isnan(values)
    unseen = gaps.all(0)
    stands_in = bool(size) and not unseen.reshape(-1, size).all(0).any()
    bridged = np.where(unseen & stands_in, 0, values)
    bridge_gaps(bridged, clock, names)
    if any(map(_is_long, gaps.T[gaps.any(0) & ~unseen])):
        note("gap", "a channel is missing for over a third of it on end, where it is only guessed")
    if not unseen.any():
        return bridged
    note("gap", "some joints are never seen, so they are put at the centre of the others")
    joints = bridged.reshape(len(clock), -1, size)
    centres = joints.sum(1, keepdims=True) / (~unseen).reshape(-1, size).sum(0)
    return np.where(unseen.reshape(-1, size), centres, joints).reshape(len(clock), -1)


def _is_long(missing: NDArray[np.bool_]) -> bool:
    longest = np.diff(np.flatnonzero(np.r_[True, ~missing, True])).max() - 1
    return bool(longest > max(_LONG_GAP_SHARE * len(missing), _LONG_GAP_STEPS))
