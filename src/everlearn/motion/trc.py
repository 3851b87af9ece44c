"""TRC: a row of keys and one of their values, the markers' names and their axes, then frames."""

from itertools import dropwhile

import numpy as np

from everlearn.data.options import ReadingOptions
from everlearn.errors import BadSampleError
from everlearn.motion.cells import Line, Text, first_cell, numbers_of, rate_in
from everlearn.motion.clocks import rising
from everlearn.motion.markers import of_markers
from everlearn.motion.recording import Recording


def is_trc(text: Text) -> bool:
    has_start = any(first_cell(line).startswith("pathfiletype") for line in text.head)
    return has_start or text.path.suffix.lower() == ".trc"


def read_trc(text: Text, reading: ReadingOptions) -> Recording:
    head = [*dropwhile(lambda line: "datarate" not in _words(line), text.head)]
    if len(head) < 4 or not first_cell(head[2]).startswith("frame"):
        raise BadSampleError(
            'it is no whole TRC file, in which a row with "DataRate" and one of its values stand '
            'above a row that starts with "Frame#"'
        )
    keys, stated = _words(head[0]), _words(head[1])
    facts = dict(zip(keys, stated if len(stated) >= len(keys) else head[1][1], strict=False))
    titles = [f"{marker}_{axis}" for marker in head[2][1][2:] if marker for axis in "xyz"]
    has_axes = any(cell[:1] in ("x", "X") for cell in head[3][1][:3])
    body = text.aligned(text.lines(head[3 if has_axes else 2][0]))
    rows, numbers = numbers_of(body, ["Frame#", "Time", *titles], range(len(titles) + 2))
    times, frames = numbers[:, 1], numbers[:, 0]
    clock = (frames - frames[0]) / rate_in(facts.get("datarate", ""))  # times are often rounded
    is_apart = np.abs(clock - (times - times[0])) > 0.01 * (1 + np.abs(times - times[0]))
    if np.isnan(clock).any() or (is_apart.any() and (times != times[0]).any()):
        clock = times
    units = [facts.get("units", "")] * len(titles)
    return of_markers(titles, numbers[:, 2:], units, rising(clock, rows, "Time"), reading)


def _words(line: Line) -> list[str]:
    """Some writers put spaces between the cells of the first rows, and tabs between the others."""
    return " ".join(line[1]).casefold().split()
