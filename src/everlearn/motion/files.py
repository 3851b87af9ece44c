"""Telling which tool wrote a recording, by its name and by how it starts."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from everlearn.data.options import ReadingOptions
from everlearn.data.values import is_number
from everlearn.errors import BadSampleError, reason
from everlearn.motion import earlier
from everlearn.motion.cells import Text, first_cell
from everlearn.motion.channels import is_current
from everlearn.motion.deeplabcut import is_deeplabcut, read_deeplabcut
from everlearn.motion.openpose import holds_poses, read_openpose
from everlearn.motion.opensim import is_opensim, read_opensim
from everlearn.motion.plain import read_plain
from everlearn.motion.qualisys import is_qualisys, read_qualisys
from everlearn.motion.recording import Recording
from everlearn.motion.sensors import holds_sensors, read_sensors
from everlearn.motion.trc import is_trc, read_trc
from everlearn.motion.vicon import is_vicon, read_vicon
from everlearn.motion.xsens import is_xsens, read_xsens

RECORDING_SUFFIXES = frozenset({".csv", ".tsv", ".trc", ".mot", ".sto"})
_FORMATS = (
    (is_trc, read_trc),
    (is_opensim, read_opensim),
    (is_deeplabcut, read_deeplabcut),
    (is_vicon, read_vicon),
    (is_qualisys, read_qualisys),
    (is_xsens, read_xsens),
)


def is_recording(path: Path) -> bool:
    try:
        if path.is_dir():
            return is_one_recording([*path.iterdir()])
    except OSError as error:
        raise BadSampleError(f"it cannot be read: {reason(error)}") from error
    return path.suffix.lower() in {*RECORDING_SUFFIXES, ".txt"}


def is_one_recording(children: Sequence[Path]) -> bool:
    """Whether a folder with these in it is one."""
    return holds_poses(children) or holds_sensors(children)


def looks_like_recording(path: Path) -> bool:
    """For a file that nobody has named, and which may be somebody's notes if it is a .txt."""
    if path.suffix.lower() == ".txt" and path.is_file():
        with suppress(BadSampleError, OSError):
            rows = [[*filter(None, row)] for _, row in Text.of(path).head[-3:]]
            return len(rows) > 2 and all(2 * sum(map(is_number, row)) > len(row) for row in rows)
    return path.suffix.lower() in RECORDING_SUFFIXES


def read_recording(path: Path, reading: ReadingOptions) -> Recording:
    try:
        if path.is_dir():
            read_folder = read_openpose if holds_poses([*path.iterdir()]) else read_sensors
            return read_folder(path, reading)
        text = Text.of(path)
        read = next((read for is_its, read in _FORMATS if is_its(text)), read_plain)
        was_known = read in (read_deeplabcut, read_vicon) or "pathfiletype" in map(
            first_cell, text.head
        )
        if not (is_current(reading) or was_known) and (old := earlier.as_before(text, reading)):
            return old
        return read(text, reading)
    except OSError as error:
        raise BadSampleError(f"it cannot be read: {reason(error)}") from error
