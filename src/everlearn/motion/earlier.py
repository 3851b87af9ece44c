"""How the first two editions of the readers took a plain table, which their models depend on.

They knew fewer formats, and read the others, such as OpenCap's TRC, as plain tables too.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from re import Pattern

import numpy as np

from everlearn.data import limits
from everlearn.data.options import ReadingOptions
from everlearn.data.tables.features import NEVER_FEATURES, is_numeric
from everlearn.errors import BadSampleError
from everlearn.findings import Finding, listening, note, tell
from everlearn.motion import clocks, opensim
from everlearn.motion.cells import Line, Numbers, Text, filled_width, is_moment, numbers_of
from everlearn.motion.channels import channel_name, measurements
from everlearn.motion.columns import FRAME, JOINT, OTHER, PERSON, TIME, Table, key_of
from everlearn.motion.recording import Recording


def as_before(text: Text, reading: ReadingOptions) -> Recording | None:
    """None where those editions would have refused the file for this model."""
    with suppress(BadSampleError):
        with listening((notes := list[Finding]()).append):
            recording = _read(text, reading)
        taught = map(channel_name, reading.channels.split(",") if reading.channels else ())
        if {*taught} <= {*recording.names}:
            for finding in notes:
                tell(finding)
            return recording
    return None


def _read(text: Text, reading: ReadingOptions) -> Recording:
    table = Table.of(text, end := opensim.end_of_header(text))
    titles = table.headers[0][: filled_width(table.headers[0])]
    keys = ["time_s" if end and key == "time" else key for key in map(key_of, titles)]
    cells = [*map(table.cells_of, range(len(keys)))]

    def places(pattern: Pattern[str]) -> list[int]:
        return [i for i, key in enumerate(keys) if pattern.fullmatch(key) and cells[i]]

    times = [i for i in places(TIME) if is_numeric(cells[i]) or is_moment(cells[i][0])]
    own = times[:1] or [i for i in places(FRAME) if is_numeric(cells[i])][:1]
    spent = {i for pattern in (TIME, FRAME, PERSON, JOINT, OTHER) for i in places(pattern)}
    used = [i for i, key in enumerate(keys) if key and key not in NEVER_FEATURES and i not in spent]
    used = [i for i in used if is_numeric(cells[i]) or not cells[i]]
    tagged, tags = [places(PERSON), places(JOINT)], list[list[str]]()

    def lines() -> Iterator[Line]:
        for number, row in text.lines(table.top[0][0] - 1):
            tags.append(["".join(row[i[0] : i[0] + 1]) if i else "" for i in tagged])
            yield number, row

    numbers = numbers_of(lines(), titles, [*own, *used])[1]
    clock = numbers[:, 0] if own else np.arange(len(numbers), dtype=float)
    if np.isnan(clock).any():
        raise BadSampleError("its clock has an empty cell")
    names, values, (who, parts) = (
        [titles[i] for i in used],
        numbers[:, len(own) :],
        np.array(tags).T,
    )
    if len({*who}) > 1 and len({*clock}) < len(clock):
        note("read-as", "it has several people, and the one who is seen most is followed")
        kept = who == Counter(who.tolist()).most_common(1)[0][0]
        clock, values, parts = clock[kept], values[kept], parts[kept]
    if len({*parts}) > 1 and len({*clock}) < len(clock):
        joints = {joint: i for i, joint in enumerate(dict.fromkeys(parts.tolist()))}
        clock, steps = np.unique(clock, return_inverse=True)
        limits.RECORDING_NUMBERS.check(len(clock) * len(joints) * len(names))
        if len(values) > len(clock) * len(joints):
            note(
                "doubtful-input", "of a joint's rows in one frame, a model this old reads the last"
            )
        wide = np.full((len(clock), len(joints), len(names)), np.nan)
        wide[steps, [joints[joint] for joint in parts]] = values
        names, values = (
            [f"{j}_{name}" for j in joints for name in names],
            wide.reshape(len(clock), -1),
        )
    if scale := times and _seconds_in(keys[times[0]], cells[times[0]][0], clock):
        clock = _without_ties(scale * (clock - clock[0]))
    if text.path.suffix.lower() == ".trc":
        note("by-position", "a model this old takes its markers by their order, and not their unit")
    names, values, _ = measurements(names, values, reading)
    return Recording(names, values, clock, bool(scale), [opensim.angle_unit(text)] * len(names))


def _seconds_in(key: str, first: str, clock: Numbers) -> float | None:
    if is_moment(first):
        return 1.0
    if named := [clocks.SECONDS[word] for word in key.split("_") if word in clocks.SECONDS]:
        return named[-1]
    if (np.diff(clock) == 1).all():
        return None
    return clocks.seconds_by_step(abs(clock[-1] - clock[0]) / max(len(clock) - 1, 1))


def _without_ties(clock: Numbers) -> Numbers:
    starts = np.flatnonzero(np.diff(clock, prepend=-np.inf))
    if len(starts) in (1, len(clock)) or (np.diff(clock) < 0).any():
        return clock
    rows, step = np.arange(len(clock)), (clock[-1] - clock[0]) / starts[-1]
    return np.interp(rows, starts, clock[starts]) + step * (rows - starts[-1]).clip(0)
