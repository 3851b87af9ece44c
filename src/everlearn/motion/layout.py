"""Which of a plain table's columns is its clock, which are measured, and which say of what."""

import re
from dataclasses import dataclass
from itertools import pairwise

from everlearn.data.tables.features import NEVER_FEATURES, is_numeric
from everlearn.errors import listed
from everlearn.findings import note
from everlearn.motion.cells import is_moment, time_of_day
from everlearn.motion.channels import channel_name, coordinates_in
from everlearn.motion.columns import FRAME, JOINT, OTHER, PERSON, TIME, Table

_SUFFIX = r"_?(id|idx|index|no|num|number|name|label|type|side)"
_ROLES = {
    "time": re.compile(rf"{TIME.pattern}|(tiempo|temps|ts|timestamps|micros)(_[mun]?s)?"),
    "frame": re.compile(rf"{FRAME.pattern}|counter|seq|sequence(_?(no|num|number))?|fnum"),
    "person": re.compile(rf"{PERSON.pattern}|(person|track|tracking|instance|animal){_SUFFIX}"),
    "hand": re.compile(rf"handedness({_SUFFIX})?|hand{_SUFFIX}"),
    "joint": re.compile(rf"{JOINT.pattern}|(landmark|lm|kp|node|point){_SUFFIX}"),
    "part": re.compile(rf"(sensor|device|camera|cam|imu){_SUFFIX}"),
    "other": OTHER,
}
# With numbers in them, these may just as well be measurements.
_ROLES_IF_NAMES = {
    "person": re.compile("instance|animal|subject"),
    "hand": re.compile("hand"),
    "joint": re.compile("node|point|lm|kp"),
    "part": re.compile("side|sensor|device|camera|cam|imu|type|source"),
}
_ABOUT_A_POSE = re.compile(r"(.*_)?(score|conf|prob|probability|error|ncams|residual)|b?box_.*")
_NEVER_CHANNELS = NEVER_FEATURES | {"conf", "prob", "probability"}
_DECIMAL = re.compile(r"-?\d+([.,]\d*)?")
_MOST_NUMBERED_PARTS = 150


@dataclass(frozen=True)
class Layout:
    names: list[str]
    """Of all the columns, as `channel_name` spells them."""
    time: int | None
    frame: int | None
    channels: list[int]
    tags: dict[int, str]
    """The role of each column that may tell apart the rows of one moment."""
    has_joints: bool

    @property
    def clocks(self) -> list[int]:
        return [place for place in (self.time, self.frame) if place is not None]


def layout_of(table: Table) -> Layout:
    time, frame = _clocks(table)
    is_tied = any(
        i is not None and len({*table.cells[i]}) < len(table.cells[i]) for i in (time, frame)
    )
    roles = [_role(key, own, is_tied) for key, own in zip(table.keys, table.cells, strict=True)]
    names = [re.sub("_prob(ability)?$", "_conf", channel_name(title)) for title in table.titles]
    points = {name.removesuffix("x") for name in names if name == "x" or name.endswith("_x")}
    has_joints = any(not point or coordinates_in([f"{point}x", f"{point}y"]) for point in points)

    def is_channel(place: int) -> bool:
        if re.sub("(score|conf)$", "", names[place]) in points:
            return True  # a joint's own confidence, which is needed to mark its gaps
        key = table.keys[place]
        return key not in _NEVER_CHANNELS and not (has_joints and _ABOUT_A_POSE.fullmatch(key))

    channels = [place for place in table.measured if not roles[place] and is_channel(place)]
    texts = sorted({place for place, role in enumerate(roles) if not role} - {*table.measured})
    unread = [i for i in texts if not is_tied and re.match(r"\W*\d", table.cells[i][0])]
    unread += [i for i, role in enumerate(roles) if role == "time" and time is None]
    unread += [i for i, key in enumerate(table.keys) if not key and i > 1]
    if titles := [table.titles[i] or f"column {i + 1}" for i in unread if table.cells[i]]:
        note("columns-left-out", f"not understood, so left out: {listed(titles)}")
    tags = {place: role for place, role in enumerate(roles) if role not in ("", "time", "frame")}
    return Layout(names, time, frame, channels, tags | dict.fromkeys(texts, "other"), has_joints)


def _clocks(table: Table) -> tuple[int | None, int | None]:
    """The finest column of times, and that of frames. Other counters serve only without both."""
    keys, cells = table.keys, table.cells
    roles = [_role(key, [], False) if key or i < 2 else "" for i, key in enumerate(keys)]
    times = [i for i, role in enumerate(roles) if role == "time" and _holds_times(cells[i])]
    frames = [i for i, role in enumerate(roles) if role == "frame" and is_numeric(cells[i])]
    time = max(times, key=lambda i: _fineness(cells[i]), default=None)
    named = [i for i in frames if keys[i].startswith("frame")]
    return time, next(iter(named or (frames if time is None else ())), None)


def _role(key: str, cells: list[str], is_tied: bool) -> str:
    are_numbered = is_tied and all(
        c.isdecimal() and int(c[:9]) < _MOST_NUMBERED_PARTS for c in cells
    )
    are_names = bool(cells) and (are_numbered or not is_numeric(cells))
    patterns = [*_ROLES.items(), *(_ROLES_IF_NAMES.items() if are_names else ())]
    return next((role for role, pattern in patterns if pattern.fullmatch(key)), "")


def _holds_times(cells: list[str]) -> bool:
    if not cells:
        return False
    return is_numeric(cells) or is_moment(cells[0]) or time_of_day(cells[0]) is not None


def _fineness(cells: list[str]) -> tuple[bool, int]:
    """A column such as "stance_time" goes up and down, and a time of day may lack its fractions."""
    numbers = [
        float(found[0].replace(",", ".")) for found in map(_DECIMAL.fullmatch, cells) if found
    ]
    return sum(later < earlier for earlier, later in pairwise(numbers)) <= 1, len({*cells})
