"""A table with a row for each time step, as MediaPipe scripts and inertial sensors write them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, takewhile

import numpy as np

from everlearn.data import limits
from everlearn.data.tables.features import NEVER_FEATURES, is_numeric
from everlearn.data.tables.sheets import column_name
from everlearn.data.values import is_gap, is_number
from everlearn.errors import BadSampleError
from everlearn.findings import note
from everlearn.motion.cells import Line, is_moment, numbers_of
from everlearn.motion.channels import measurements
from everlearn.motion.recording import Numbers, Recording

_UNITS = {
    "s": 1.0,
    "sec": 1.0,
    "secs": 1.0,
    "seconds": 1.0,
    "ms": 1e-3,
    "msec": 1e-3,
    "millis": 1e-3,
    "milliseconds": 1e-3,
    "us": 1e-6,
    "μs": 1e-6,
    "ns": 1e-9,
}
_TIME = re.compile(
    r"(\w+_)?(time|time_?stamp|datetime|elapsed|epoch|zeit)(_\w+)?|(t|sampletime\w*)(_[mun]?s)?"
    r"|seconds|secs?|ms|millis|milliseconds"
)
_FRAME = re.compile(
    r"(frame|sample|packet|step)s?_?(no|nr|id|idx|index|num|number|count|counter)?|index|unnamed_0|"
)
_PERSON = re.compile(r"(person|track|individual|pose|body)_?(id|idx|index|number)?")
_JOINT = re.compile(r"(landmark|joint|keypoint|body_?part|marker)_?(id|idx|index|name)?|name")
_OTHER = re.compile(r"(.*_)?(id|class|label|activity|date|fps)")
_SECONDS_BY_STEP = ((2e5, 1e-9), (900, 1e-6), (0.9, 1e-3), (0, 1.0))


def read_plain(
    head: list[Line], rest: Iterator[Line], least: float, unit: str | None = None
) -> Recording:
    above = [row for _, row in takewhile(lambda line: not _is_data(line[1], head[-1][1]), head)]
    if not (body := head[len(above) :]):
        raise BadSampleError("it has no rows of numbers")
    width = max(map(_filled_width, (row for _, row in body)))
    # Of a title, names and units, the names are the first row that is as wide as the numbers.
    titles = next(
        (row for row in above if _filled_width(row) >= width),
        max(above, key=_filled_width, default=None),
    )
    titles = (
        [*titles][: _filled_width(titles)] if titles else [f"channel {i}" for i in range(width)]
    )
    keys = ["_".join(re.findall(r"[^\W_]+", column_name(title))) for title in titles]
    cells = [
        [row[i] for _, row in body if i < len(row) and not is_gap(row[i])] for i in range(len(keys))
    ]

    def places(pattern: re.Pattern[str]) -> list[int]:
        return [i for i, key in enumerate(keys) if pattern.fullmatch(key) and cells[i]]

    times = [i for i in places(_TIME) if is_numeric(cells[i]) or is_moment(cells[i][0])]
    frames, people, joints = (
        [i for i in places(_FRAME) if is_numeric(cells[i])],
        places(_PERSON),
        places(_JOINT),
    )
    spent = {*places(_TIME), *places(_FRAME), *people, *joints, *places(_OTHER)}
    used = [
        i
        for i, key in enumerate(keys)
        if i not in spent
        and key
        and key not in NEVER_FEATURES
        and (is_numeric(cells[i]) or not cells[i])
    ]
    clocks, tags = times[:1] or frames[:1], list[tuple[str, ...]]()

    def lines() -> Iterator[Line]:
        for line in chain(body, rest):
            tags.append(
                tuple(
                    line[1][own[0]] if own and own[0] < len(line[1]) else ""
                    for own in (people, joints)
                )
            )
            yield line

    numbers = numbers_of(lines(), titles, [*clocks, *used])
    clock, values = (
        numbers[:, 0] if clocks else np.arange(len(numbers), dtype=float),
        numbers[:, len(clocks) :],
    )
    if np.isnan(clock).any():
        raise BadSampleError(f'its column "{titles[clocks[0]]}" has an empty cell')
    who, parts = map(np.array, zip(*tags, strict=True))
    if len({*who}) > 1 and len({*clock}) < len(clock):
        note("read-as", "it has several people, and the one who is seen most is followed")
        own = who == Counter(who.tolist()).most_common(1)[0][0]
        clock, values, parts = clock[own], values[own], parts[own]
    names = [titles[i] for i in used]
    if len({*parts}) > 1 and len({*clock}) < len(clock):
        names, clock, values = _widened(names, clock, values, parts.tolist())
    scale = _seconds_in(keys[times[0]], cells[times[0]][0], clock) if times else None
    if scale:
        clock = _without_ties(scale * (clock - clock[0]))
    return Recording(*measurements(names, values, least), clock, bool(scale), unit)


def _filled_width(row: Sequence[str]) -> int:
    return max((place + 1 for place, cell in enumerate(row) if cell), default=0)


def _is_data(row: Sequence[str], last: Sequence[str]) -> bool:
    """A line such as "Rate, 100" above the header is narrower than the rows, and has a word."""
    cells = [is_number(cell) or is_moment(cell) for cell in row if not is_gap(cell)]
    words = sum(not (is_number(cell) or is_moment(cell) or is_gap(cell)) for cell in last)
    return any(cells) and cells.count(False) <= words + (len(cells) >= max(_filled_width(last), 3))


def _widened(
    names: Sequence[str], clock: Numbers, values: Numbers, joints: Sequence[str]
) -> tuple[list[str], Numbers, Numbers]:
    """From a row for each joint in each frame to a row for each frame."""
    places, (moments, steps) = (
        {joint: i for i, joint in enumerate(dict.fromkeys(joints))},
        np.unique(clock, return_inverse=True),
    )
    limits.RECORDING_NUMBERS.check(len(moments) * len(places) * len(names))
    wide = np.full((len(moments), len(places), len(names)), np.nan)
    wide[steps, [places[joint] for joint in joints]] = values
    return (
        [f"{joint}_{name}" for joint in places for name in names],
        moments,
        wide.reshape(len(moments), -1),
    )


def _seconds_in(key: str, first: str, clock: Numbers) -> float | None:
    """Where the name gives no unit, the rate is taken to lie between 1 and 1,000 steps a second."""
    if is_moment(first):
        return 1.0
    if named := [_UNITS[word] for word in key.split("_") if word in _UNITS]:
        return named[-1]
    if (np.diff(clock) == 1).all():
        return None  # it counts frames
    step = abs(clock[-1] - clock[0]) / max(len(clock) - 1, 1)
    return next(scale for least, scale in _SECONDS_BY_STEP if step >= least)


def _without_ties(clock: Numbers) -> Numbers:
    """A sensor's clock may be coarser than its rate. Rows that share a time are spread out."""
    starts = np.flatnonzero(np.diff(clock, prepend=-np.inf))
    if len(starts) in (1, len(clock)) or (np.diff(clock) < 0).any():
        return clock
    rows, step = np.arange(len(clock)), (clock[-1] - clock[0]) / starts[-1]
    return np.interp(rows, starts, clock[starts]) + step * (rows - starts[-1]).clip(0)
