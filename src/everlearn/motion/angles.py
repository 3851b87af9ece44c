"""Angles and quaternions, which jump where the movement does not."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from everlearn.errors import listed
from everlearn.findings import note
from everlearn.motion.cells import Numbers

_ANGLE = re.compile(
    r"euler|yaw|(?<![a-z])roll(?![a-z])|heading|azimuth|bearing|(?<!tri)(?<!rect)angle|_deg(rees)?$"
)
_NO_ANGLE = re.compile(r"rate|vel|speed|acc(?!u)|gyr|moment|torque|force|power|raw|count|weight|/")
_COMPONENT = re.compile(r"(.*)([wxyz0-4])")
_TURNS = {"degrees": 360.0, "radians": 2 * math.pi}
# Any range of one turn ends somewhere. At -135° and 225° it is furthest from the right angles at
# which sensors are worn, and clear of a straight limb's 180°.
_LOWEST = -3 / 8
# For the same reason, this direction chooses between q and -q: it is square to no usual posture.
_FACING = np.array([1, 0.62, 0.23, 0.09])


def unwrap_angles(
    values: Numbers, names: Sequence[str], units: Sequence[str], is_skeleton: bool
) -> None:
    """Makes each angle continuous, and takes whole turns off it. Gaps stay."""
    unnamed = []
    for channel, name, unit in zip(values.T, names, units, strict=True):
        angle = channel[known := ~np.isnan(channel)]
        if not known.any() or _NO_ANGLE.search(name) or (is_skeleton and "rot" not in name):
            continue
        turns = [_TURNS[unit]] if unit in _TURNS else [] if unit else [*_TURNS.values()]
        if turn := next((each for each in turns if _wraps(angle, each)), None):
            unnamed += [name] * (unit not in _TURNS and not _ANGLE.search(name))
        elif turns and _ANGLE.search(name):
            turn = turns[0]
        else:
            continue
        channel[known] = _continuous(angle, turn)
    if unnamed:
        note("read-as", f"taken for angles, as they jump by a whole turn: {listed(unnamed)}")
    for places in _quaternions(names):
        values[:, places] = _one_sided(values[:, places])


def _wraps(angle: Numbers, turn: float) -> bool:
    """Whether it fills one turn, and moves by little or else from one end to the other."""
    low, high, steps = angle.min() / turn, angle.max() / turn, np.abs(np.diff(angle)) / turn
    is_bounded = (low >= -0.501 and high <= 0.501) or (low >= 0 and high <= 1.001)
    is_switch = (angle == 0).mean() > 0.2
    jumps = steps[steps > 0.2]
    return bool(is_bounded and not is_switch and 0 < len(jumps) < len(steps) and min(jumps) > 0.8)


def _continuous(angle: Numbers, turn: float) -> Numbers:
    angle = np.unwrap(angle, discont=0.75 * turn, period=turn)
    anchor = np.median(angle) if np.ptp(angle) < turn / 2 else angle[0]  # a spin's is its start
    return angle - turn * math.floor(anchor / turn - _LOWEST)


def _quaternions(names: Sequence[str]) -> list[list[int]]:
    groups = defaultdict[str, dict[str, int]](dict)
    for place, name in enumerate(names):
        if found := _COMPONENT.fullmatch(name):
            groups[found[1]][found[2]] = place
    return [
        [places[component] for component in sorted(places)]
        for places in groups.values()
        if "".join(sorted(places)) in ("wxyz", "0123", "1234")
    ]


def _one_sided(parts: Numbers) -> Numbers:
    """A quaternion and its negative are the same rotation."""
    rotations = parts[known := ~np.isnan(parts).any(1)]
    if known.any() and np.allclose(np.linalg.norm(rotations, axis=1), 1, atol=0.05):
        flips = (rotations[1:] * rotations[:-1]).sum(1) < 0
        rotations *= (-1) ** np.r_[0, flips.cumsum()][:, None]
        parts[known] = rotations if rotations.mean(0) @ _FACING >= 0 else -rotations
    return parts
