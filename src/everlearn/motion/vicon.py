"""Vicon's CSV: sections, each with its title, rate, names, axes and units."""

from itertools import islice, takewhile

import numpy as np

from everlearn.data.options import ReadingOptions
from everlearn.data.values import is_number
from everlearn.errors import BadSampleError
from everlearn.motion.cells import (
    Line,
    Text,
    carried_right,
    filled_width,
    first_cell,
    numbers_of,
    rate_in,
)
from everlearn.motion.clocks import rising
from everlearn.motion.markers import of_markers
from everlearn.motion.recording import Recording

_SECTIONS = ("trajectories", "model outputs", "joints", "segments", "devices")
_OTHERS = ("events", "gait cycle parameters")


def is_vicon(text: Text) -> bool:
    """A plain table may have such a title too, but no rate alone in the row below it."""
    return any(
        _is_title(line) and filled_width(row) == 1 and is_number(row[0])
        for line, (_, row) in zip(text.head, text.head[1:], strict=False)
    )


def read_vicon(text: Text, reading: ReadingOptions) -> Recording:
    """The trajectories, or else the first section of measurements."""
    title = 0
    for line in text.lines():
        if first_cell(line) == _SECTIONS[0]:
            title = line[0]
            break
        title = title or line[0] * (first_cell(line) in _SECTIONS)
    lines = takewhile(lambda line: not _is_title(line), text.lines(title))
    header = [row for _, row in islice(lines, 4)]
    if not title or len(header) < 4 or header[2][0].casefold() != "frame":
        raise BadSampleError('it starts as a Vicon file, but has no row that starts with "Frame"')
    rate, names, axes, units = header
    owners, units = ([*row, *[""] * len(axes)][2 : len(axes)] for row in (names, units))
    every = [f"{name}_{axis}" for name, axis in zip(carried_right(owners), axes[2:], strict=True)]
    used = [place for place, axis in enumerate(axes[2:]) if axis]
    rows, numbers = numbers_of(
        lines, ["Frame", "Sub Frame", *every], [0, 1, *(place + 2 for place in used)]
    )
    frames, subframes = numbers[:, 0], np.nan_to_num(numbers[:, 1])
    clock = rising(frames * (subframes.max() + 1) + subframes, rows, "Frame") / rate_in(rate[0])
    titles, units = ([row[place] for place in used] for row in (every, units))
    return of_markers(titles, numbers[:, 2:], units, clock, reading)


def _is_title(line: Line) -> bool:
    return first_cell(line) in (*_SECTIONS, *_OTHERS)
