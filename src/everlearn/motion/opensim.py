"""OpenSim's .mot and .sto: any lines up to "endheader", then a table whose time is in seconds."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from everlearn.data.options import ReadingOptions
from everlearn.errors import BadSampleError
from everlearn.motion.cells import Line, Text, filled_width, first_cell, numbers_of
from everlearn.motion.channels import channel_name, measurements
from everlearn.motion.clocks import rising, spread_out
from everlearn.motion.recording import Recording

_COMPONENTS = {"quaternion": ("qw", "qx", "qy", "qz"), "vec3": ("x", "y", "z")}
_NO_ROTATION = re.compile(r"_[tvp]?[xyz](/\w+)?$|force|moment|torque|activation")


def is_opensim(text: Text) -> bool:
    return "endheader" in map(first_cell, text.head) or text.path.suffix.lower() in (".mot", ".sto")


def read_opensim(text: Text, reading: ReadingOptions) -> Recording:
    if not (end := end_of_header(text)):
        raise BadSampleError('it is no whole OpenSim file, as it has no line "endheader"')
    components = _COMPONENTS.get(_fact(text, "datatype"), ())
    lines = text.lines(end)
    _, names = next(lines, (0, [""]))
    if components or len(names) == 1 or any("\t" in name for name in names):
        lines = replace(text, separator="\t").lines(end)
        _, names = next(lines, (0, [""]))
    lines = text.aligned(_split(lines, r"[\s,]+" if components else r"\s+"))
    if not (first := next(lines, None)):
        raise BadSampleError("it has no rows of numbers")
    names = names[0].split() if len(names) == 1 else names[: filled_width(names)]
    titles = [f"{name}_{part}" for name in names[1:] for part in components] or names[1:]
    if not names or names[0].casefold() != "time":
        raise BadSampleError('it starts as an OpenSim file, but its first column is not "time"')
    rows, numbers = numbers_of(chain([first], lines), ["time", *titles], range(len(titles) + 1))
    unit = "" if components else angle_unit(text)
    units = ["" if _NO_ROTATION.search(channel_name(title)) else unit for title in titles]
    found = measurements(titles, numbers[:, 1:], reading, units)
    clock = spread_out(rising(numbers[:, 0], rows, "time"))
    return Recording(found.names, found.values, clock - clock[0], True, found.units)


def end_of_header(text: Text) -> int:
    return next((line[0] for line in text.head if first_cell(line) == "endheader"), 0)


def angle_unit(text: Text) -> str:
    return {"yes": "degrees", "no": "radians"}.get(_fact(text, "indegrees"), "")


def _fact(text: Text, key: str) -> str:
    end = end_of_header(text)
    header = " ".join(" ".join(row) for number, row in text.head if number < end)
    found = re.search(rf"{key}\s*=\s*(\w+)", header.casefold())
    return found[1] if found else ""


def _split(lines: Iterator[Line], marks: str) -> Iterator[Line]:
    """Older writers mix tabs with spaces, and a cell holds all the components of a vector."""
    split = re.compile(marks).split
    return ((number, [part for cell in row for part in split(cell)]) for number, row in lines)
