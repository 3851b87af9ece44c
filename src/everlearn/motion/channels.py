"""What the names of a recording's columns say: joints, their axes, and how sure the tool was."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from everlearn.data.tables.sheets import column_name

_SURE = r"v|c|p|vis|conf|score|visibility|likelihood|confidence|presence"
_AFTER = re.compile(rf"(.+?)[_.:]([xyz]|{_SURE})")
_CAPITAL = re.compile(r"(.*[a-z0-9])([XYZ])")
_BEFORE = re.compile(rf"([xyz]|{_SURE})(?:[_.:](.+)|(\d+))")
_SENSOR = re.compile(
    r"acc|gyr|magn|mag(_|\d|$)|force|moment|torque|quat|euler|grav|rotat|orient|veloc|angle"
)
_ALWAYS_SURE = re.compile(r"(.*_)?(visibility|likelihood|confidence|presence)(_.*)?")


def channel_name(title: str) -> str:
    """One spelling for "Left Wrist X", "x_left_wrist" and "left_wrist.x"."""
    name = column_name(
        _CAPITAL.sub(r"\1_\2", title) if _CAPITAL.fullmatch(title) else title
    ).replace(",", "_")
    if found := _AFTER.fullmatch(name):
        return f"{found[1]}_{found[2]}"
    if found := _BEFORE.fullmatch(name):
        return f"{found[2] or found[3]}_{found[1]}"
    return name


def coordinates_in(names: Sequence[str]) -> int:
    """How many channels each joint has, or 0 unless they are all the places of joints, in order."""
    for axes in ("xyz", "xy"):
        joints = [name.removesuffix("_x") for name in names[:: len(axes)]]
        if [f"{joint}_{axis}" for joint in joints for axis in axes] == [*names]:
            return 0 if any(map(_SENSOR.search, joints)) else len(axes)
    return 0


def measurements(
    titles: Sequence[str], values: NDArray[np.float64], least_confidence: float
) -> tuple[list[str], NDArray[np.float64]]:
    """The channels, joint by joint, with gaps where a column of confidences says so."""
    names, seen = [], Counter[str]()
    for name in map(channel_name, titles):
        seen[name] += 1
        joint, _, axis = name.rpartition("_")
        names.append(name if seen[name] == 1 else f"{joint}({seen[name]})_{axis}")
    parts = [name.rpartition("_")[::2] for name in names]
    joints = {joint: place for place, (joint, axis) in reversed([*enumerate(parts)]) if axis == "x"}
    sure, kept = dict[str, int](), []
    for place, (name, (joint, axis)) in enumerate(zip(names, parts, strict=True)):
        is_own = joint in joints and re.fullmatch(_SURE, axis)
        if is_own or _ALWAYS_SURE.fullmatch(name):
            sure.setdefault(joint if is_own else "", place)
        else:
            kept.append(place)
    kept.sort(
        key=lambda place: (
            joints.get(parts[place][0], place) if parts[place][1] in ("x", "y", "z") else place,
            parts[place][1],
        )
    )
    chosen = values[:, kept]
    for column, place in enumerate(kept):
        if (own := sure.get(parts[place][0], sure.get(""))) is not None:
            # Where the tool is never sure of a joint, its guesses are the best that there is.
            least = least_confidence if (values[:, own] > least_confidence).any() else 0
            chosen[values[:, own] <= least, column] = np.nan
    return [names[place] for place in kept], chosen
