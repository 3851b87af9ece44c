"""What the names of a recording's columns say: joints, their axes, and how sure the tool was."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from everlearn.data.options import ReadingOptions
from everlearn.data.tables.sheets import column_name
from everlearn.motion.cells import Numbers

_SURE = r"v|c|p|vis|conf|score|visibility|likelihood|confidence|presence"
_AFTER = re.compile(rf"(.+?)[_.:]([xyz]|{_SURE})")
_CAPITAL = re.compile(r"(.*[a-z0-9])([XYZ])")
_BEFORE = re.compile(rf"([xyz]|{_SURE})(?:[_.:](.+)|(\d+))")
_SENSOR = re.compile(
    r"acc|gyr|magn|mag(_|\d|$)|force|moment|torque|quat|euler|grav|rotat|orient|veloc|angle"
)
_ALWAYS_SURE = re.compile(r"(.*_)?(visibility|likelihood|confidence|presence)(_.*)?")
_LEAST_CONFIDENCE = 0.5


class Measurements(NamedTuple):
    names: list[str]
    values: Numbers
    units: list[str]


def is_current(reading: ReadingOptions) -> bool:
    """Otherwise the model was taught by an earlier edition of the readers, and keeps its scale."""
    return reading.reader_version >= 3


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


def worth_keeping(names: Sequence[str], is_empty: Sequence[np.bool_]) -> list[str]:
    """Without empty columns, but for a skeleton's hidden joints, which others may show."""
    filled = [name for name, empty in zip(names, is_empty, strict=True) if not empty]
    axes = tuple(f"_{axis}" for axis in "xyz"[: coordinates_in(filled)])
    skeleton = [name for name in names if name.endswith(axes)]
    return skeleton if axes and coordinates_in(skeleton) else filled


def measurements(
    titles: Sequence[str],
    values: Numbers,
    reading: ReadingOptions,
    units: Sequence[str] = (),
    usual_threshold: float = _LEAST_CONFIDENCE,
) -> Measurements:
    """The channels, joint by joint, with gaps where a column of confidences says so."""
    names = _distinct_names(titles)
    parts = [name.rpartition("_")[::2] for name in names]
    joints = {joint: place for place, (joint, axis) in reversed([*enumerate(parts)]) if axis == "x"}
    sure, kept = dict[str, int](), []
    for place, (name, (joint, axis)) in enumerate(zip(names, parts, strict=True)):
        is_own = joint in joints and re.fullmatch(_SURE, axis)
        if is_own or _ALWAYS_SURE.fullmatch(name):
            sure.setdefault(joint if is_own else "", place)
        else:
            kept.append(place)
    if not (values[:, [*sure.values()]] > 0).any():  # MediaPipe's hands always have visibility 0
        sure.clear()
    kept.sort(
        key=lambda place: (
            joints.get(parts[place][0], place) if parts[place][1] in ("x", "y", "z") else place,
            parts[place][1],
        )
    )
    least = usual_threshold if reading.least_confidence is None else reading.least_confidence
    chosen, places = values[:, kept], {name: place for place, name in enumerate(names)}
    for column, place in enumerate(kept):
        joint = parts[place][0]
        if (own := sure.get(joint, sure.get(""))) is None:
            continue
        lost = values[:, own] <= least
        if not (values[:, own] > least).any():  # then the tool's guesses are the best there is
            point = [places.get(f"{joint}_{axis}".lstrip("_"), place) for axis in "xy"]
            at_zero = (values[:, point] == 0).all(1) & is_current(reading)
            lost = (values[:, own] <= 0) | (lost & at_zero)
        chosen[lost, column] = np.nan
    return Measurements([names[i] for i in kept], chosen, [units[i] for i in kept if units])


def _distinct_names(titles: Sequence[str]) -> list[str]:
    names, seen = [], Counter[str]()
    for name in map(channel_name, titles):
        seen[name] += 1
        joint, _, axis = name.rpartition("_")
        names.append(name if seen[name] == 1 else f"{joint}({seen[name]})_{axis}")
    return names
