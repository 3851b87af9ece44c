"""Qualisys Track Manager's TSV: a row for each fact, perhaps the columns' names, then frames."""

import re
from collections.abc import Sequence
from itertools import chain

import numpy as np

from everlearn.data.options import ReadingOptions
from everlearn.data.values import is_number
from everlearn.errors import BadSampleError
from everlearn.motion.cells import Text, first_cell, numbers_of, rate_in
from everlearn.motion.clocks import rising
from everlearn.motion.markers import of_markers
from everlearn.motion.recording import Recording

_FACT = re.compile(r"[a-z]+(_[a-z]+)+|frequency|description|event|frame")
_TYPES = {"measured", "gap-filled", "gap filled", "virtual", "edited", "mixed", "measured slave"}
_LEADING = ["Frame", "Time", "Timecode"]


def is_qualisys(text: Text) -> bool:
    return {"no_of_frames", "frequency"} <= {*map(first_cell, text.head)}


def read_qualisys(text: Text, reading: ReadingOptions) -> Recording:
    facts, lines = dict[str, Sequence[str]](), text.lines()
    for line in lines:
        if _FACT.fullmatch(first_cell(line)):
            facts.setdefault(first_cell(line), line[1][1:])
        elif not first_cell(line).endswith(" x"):  # the columns' names, with no frame or time
            break
    else:
        raise BadSampleError("it has no rows of numbers")
    markers = [*facts.get("marker_names", ())]
    while markers and not markers[-1]:
        markers.pop()
    if not markers:
        raise BadSampleError("it is a Qualisys file with no MARKER_NAMES. Export its 3D data")
    has_types = any(
        cell.casefold() in _TYPES for _, row in text.head[-20:] if is_number(row[0]) for cell in row
    )
    columns = ("x", "y", "z", "type")[: 3 + has_types]
    every = [f"{marker or '*'}_{axis}" for marker in markers for axis in columns]
    leading = _leading(line[1], len(every))
    used = [place for place, title in enumerate(every) if not title.endswith("_type")]
    places = [*range(len(leading[:2])), *(len(leading) + place for place in used)]
    rows, numbers = numbers_of(chain([line], lines), [*leading, *every], places)
    points = numbers[:, len(leading[:2]) :].reshape(len(rows), -1, 3)
    points[(points == 0).all(2)] = np.nan  # unless told otherwise, it writes zeros for a gap
    clock = rising(numbers[:, 0], rows, "Frame") if leading else np.arange(len(rows), dtype=float)
    if has_rate := is_number(rate := next(iter(facts.get("frequency", ())), "")):
        clock = clock / rate_in(rate)
    elif leading:  # the frames were triggered from outside
        clock = rising(numbers[:, 1], rows, "Time")
    titles, values = [every[place] for place in used], points.reshape(len(rows), -1)
    in_seconds = has_rate or bool(leading)
    return of_markers(titles, values, ["mm"] * len(used), clock, reading, in_seconds)


def _leading(row: Sequence[str], width: int) -> list[str]:
    """The columns before the markers'. A frame's number is whole, and a coordinate never is."""
    count = 0
    if row[0].isdigit() and len(row) >= width + 2:
        count = 3 if len(row) > 2 and ":" in row[2] else 2
    if len(row) < count + width or any(row[count + width :]):
        raise BadSampleError(
            f"it is a Qualisys file whose rows have {len(row)} cells, which does not fit its "
            "MARKER_NAMES"
        )
    return _LEADING[:count]
