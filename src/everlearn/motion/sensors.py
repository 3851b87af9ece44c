"""A phone's folder with a file for each sensor, as Sensor Logger and phyphox export it."""

import re
from collections.abc import Sequence
from pathlib import Path

from everlearn.data.images import IMAGE_SUFFIXES
from everlearn.data.options import ReadingOptions
from everlearn.errors import BadSampleError, listed
from everlearn.findings import note
from everlearn.motion.cells import Text
from everlearn.motion.channels import channel_name
from everlearn.motion.plain import read_plain
from everlearn.motion.recording import Recording
from everlearn.motion.streams import Stream, side_by_side

_OF_MOVEMENT = re.compile(
    r"((linear|total)[ _]?)?(accelerometer|acceleration)|gyroscope|gravity|orientation"
    r"|magnetometer|wristmotion|headphone"
)
_OWN_FOLDER = re.compile(r"meta|camera|images|media|__MACOSX|\..*", re.IGNORECASE)
_NO_SENSORS = {"metadata", "annotation"}
_IN_RADIANS = {"yaw", "pitch", "roll"}


def holds_sensors(children: Sequence[Path]) -> bool:
    """Beside pictures, arrays or folders of the user's, such a file is only one among others."""
    return any(map(_is_of_movement, children)) and not any(
        child.suffix.lower() in {*IMAGE_SUFFIXES, ".npy"}
        or (child.is_dir() and not _OWN_FOLDER.fullmatch(child.name))
        for child in children
    )


def read_sensors(folder: Path, reading: ReadingOptions) -> Recording:
    files = [path for path in sorted(folder.iterdir()) if _is_table(path) and path.stat().st_size]
    if others := [
        path.name
        for path in files
        if not _is_of_movement(path) and path.stem.casefold() not in _NO_SENSORS
    ]:
        note("files-left-out", f"no sensors of movement, so left out: {listed(others)}")
    sensors = {path.stem: _read(path, reading) for path in files if _is_of_movement(path)}
    if not sensors:
        raise BadSampleError("the files of its sensors are empty")
    every, taught = [*sensors.values()], {*(reading.channels or "").split(",")}
    if len(every) == 1 and taught <= {*every[0].names}:
        return every[0]  # the model was taught such files by themselves
    if untimed := [name for name, each in sensors.items() if not each.in_seconds]:
        raise BadSampleError(f"{untimed[0]}.csv has no times, to set it beside the other sensors")
    began = min(each.began for each in every)
    if max(each.began for each in every) > min(each.began + each.clock[-1] for each in every):
        raise BadSampleError("the times of its sensors do not overlap, so it is not one recording")
    streams = [Stream(each.clock + (each.began - began), each.values) for each in every]
    clock, values = side_by_side(streams)
    names = [channel_name(f"{own}_{name}") for own, each in sensors.items() for name in each.names]
    units = [
        unit or "radians" * (name in _IN_RADIANS and _fits_radians(each, name))
        for each in every
        for name, unit in zip(each.names, each.units, strict=True)
    ]
    return Recording(names, values, clock - clock[0], True, units)


def _fits_radians(recording: Recording, name: str) -> bool:
    return not (abs(recording.values[:, recording.names.index(name)]) > 6.3).any()


def _read(path: Path, reading: ReadingOptions) -> Recording:
    try:
        return read_plain(Text.of(path), reading)
    except BadSampleError as error:
        raise BadSampleError(f"{path.name}: {error.message}") from error


def _is_table(path: Path) -> bool:
    return path.suffix.lower() == ".csv" and not path.name.startswith(".") and path.is_file()


def _is_of_movement(path: Path) -> bool:
    return bool(_OF_MOVEMENT.fullmatch(path.stem.casefold())) and _is_table(path)
