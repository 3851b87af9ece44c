"""Telling which tool wrote a recording, by how the file starts."""

from itertools import islice
from pathlib import Path

from everlearn.data.options import ReadingOptions
from everlearn.errors import BadSampleError, reason
from everlearn.motion import headed
from everlearn.motion.cells import HEAD, lines_of
from everlearn.motion.openpose import holds_poses, read_openpose
from everlearn.motion.plain import read_plain
from everlearn.motion.recording import Recording

RECORDING_SUFFIXES = frozenset({".csv", ".tsv", ".trc", ".mot", ".sto"})
_LEAST_CONFIDENCE, _LEAST_OF_OPENPOSE = 0.5, 0.1
_BY_FIRST_CELL = {
    "scorer": headed.read_deeplabcut,
    "pathfiletype": headed.read_trc,
    **dict.fromkeys(headed.VICON_SECTIONS, headed.read_vicon),
}


def is_recording(path: Path) -> bool:
    try:
        if path.is_dir():
            return holds_poses([*path.iterdir()])
    except OSError as error:
        raise BadSampleError(f"it cannot be read: {reason(error)}") from error
    return path.suffix.lower() in {*RECORDING_SUFFIXES, ".txt"}


def read_recording(path: Path, reading: ReadingOptions) -> Recording:
    least = reading.least_confidence
    try:
        if path.is_dir():
            return read_openpose(path, _LEAST_OF_OPENPOSE if least is None else least)
        head = [*islice(lines := lines_of(path), HEAD)]
        least = _LEAST_CONFIDENCE if least is None else least
        for place, start in enumerate(map(headed.first_cell, head)):
            if start == "endheader":
                return headed.read_opensim(head, lines, least)
            is_titled = start in headed.VICON_SECTIONS and "frame" not in map(
                headed.first_cell, head[place + 3 : place + 4]
            )
            if start in _BY_FIRST_CELL and not is_titled:
                return _BY_FIRST_CELL[start](head[place:], lines, least)
        if any(row.count("likelihood") > 1 for _, row in head[:4]):  # its first column has moved
            return headed.read_deeplabcut(head, lines, least)
        return read_plain(head, lines, least)
    except OSError as error:
        raise BadSampleError(f"it cannot be read: {reason(error)}") from error
