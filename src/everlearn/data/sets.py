"""A whole set as the finder of repetitions reads it: every step, each with its time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import median_filter

from everlearn.data import limits
from everlearn.data.content import (
    KIND_NAMES,
    opened,
    read_numbers,
    read_pictures,
    shelved_recording,
    span_of_video,
)
from everlearn.data.options import ReadingOptions
from everlearn.data.sample import Sample
from everlearn.data.videos import timed_frames
from everlearn.errors import BadSampleError
from everlearn.findings import Finding, listening, tell
from everlearn.motion.body import Body, coordinates_of, joints_named_by, recognise
from everlearn.motion.repetitions import signals
from everlearn.motion.repetitions.signals import Numbers, Signal
from everlearn.motion.sequences import with_time_first

_THUMBNAIL_SIDE, _MOST_FRAMES_A_SECOND, _GLITCH_STEPS = 24, 20, 3


@dataclass(frozen=True)
class WholeSet:
    values: NDArray[Any]
    """(steps, channels), (steps, joints, coordinates), or a video's (frames, side, side) bytes."""
    clock: Numbers
    """(steps,) in the unit of a table's `start` and `end`."""
    in_seconds: bool = False
    channels: Sequence[str] = ()

    @property
    def is_video(self) -> bool:
        return self.values.dtype == np.uint8

    @cached_property
    def interval(self) -> float:
        return float(np.median(np.diff(self.clock))) if len(self.clock) > 1 else 1.0

    @cached_property
    def body(self) -> Body | None:
        if self.is_video or self.values.ndim < 3:
            return None
        return recognise(self.values, joints_named_by(self.channels, self.values.shape[2]))

    def signal(self, example: "WholeSet | None" = None) -> Signal:
        """The steps of any example follow its own, so that both have the same features."""
        values = (
            np.concatenate([self.values, example.laid_out_as(self)]) if example else self.values
        )
        if self.is_video:
            return signals.of_thumbnails(values)
        if values.ndim == 3:
            return signals.of_a_skeleton(values, self.body)
        return signals.of_channels(values)

    def laid_out_as(self, other: "WholeSet") -> NDArray[Any]:
        if self.is_video != other.is_video or self.values.shape[1:] != other.values.shape[1:]:
            raise BadSampleError("it is of another kind than the example, or has other channels")
        if not (self.channels and other.channels):
            return self.values
        if missing := [name for name in other.channels if name not in self.channels]:
            raise BadSampleError(f'it has a channel "{missing[0]}", which the example lacks')
        order = list(map(self.channels.index, other.channels))
        return self.values.reshape(len(self.values), -1)[:, order].reshape(self.values.shape)

    def times(self, first: int, stop: int) -> tuple[float, float]:
        """The `start` and `end` that cut out these steps."""
        start, last = self.clock[first], self.clock[stop - 1]
        is_followed = stop < len(self.clock) and self.clock[stop] - last < 2 * self.interval
        end = self.clock[stop] if is_followed else last + self.interval
        # Rounded down, so that the step at `start` stays inside.
        return float(np.floor(start * 1e3 + 1e-6) / 1e3), float(np.floor(end * 1e3 + 1e-6) / 1e3)

    def ranges(self, first: int, stop: int) -> dict[str, float]:
        """How many degrees each main joint moves through in these steps."""
        return {name: float(np.ptp(each[first:stop])) for name, each in self._angles.items()}

    @cached_property
    def _angles(self) -> dict[str, Numbers]:
        angles = self.body.angles(self.values) if self.body else {}
        return {
            name: median_filter(each, _GLITCH_STEPS, mode="nearest")
            for name, each in angles.items()
        }


def read_set(sample: Sample, reading: ReadingOptions) -> WholeSet:
    content, kind = opened(sample, reading)
    if kind == "video":
        is_file = isinstance(content, Path) and not content.is_dir()
        return _of_a_video(sample, content) if is_file else _of_frames(sample, reading)  # type: ignore[arg-type]
    if kind != "sequence":
        raise BadSampleError(f"it is {KIND_NAMES[kind]}, in which nothing can repeat")
    if isinstance(content, Path):
        return _of_a_recording(sample, content, reading)
    numbers = read_numbers(sample, kind, reading)
    coordinates = coordinates_of(with_time_first(np.asarray(content), reading.time_axis).shape[1:])
    clock = round(sample.start or 0) + np.arange(len(numbers), dtype=np.float64)
    return WholeSet(numbers.reshape(len(clock), -1, coordinates) if coordinates else numbers, clock)


def _of_a_recording(sample: Sample, path: Path, reading: ReadingOptions) -> WholeSet:
    recording = shelved_recording(path, reading)
    with listening((remarks := list[Finding]()).append):
        values, names, clock = recording.timed_steps(reading, sample.start, sample.end)
    for remark in remarks:
        if remark.code != "by-position":  # the finder takes the channels in any order
            tell(remark)
    if not coordinates_of(values.shape[1:]):
        values = values.reshape(len(values), -1)
    return WholeSet(values, clock, recording.in_seconds, names)


def _of_a_video(sample: Sample, path: Path) -> WholeSet:
    thumbnails, clock, shrink = [], list[float](), VideoReformatter().reformat
    for second, frame in timed_frames(path, sample.start or 0, sample.end or np.inf):
        if not clock or second - clock[-1] >= 1 / _MOST_FRAMES_A_SECOND - 1e-6:
            limits.ARRAY_NUMBERS.check(len(clock) * _THUMBNAIL_SIDE**2)
            small = shrink(frame, _THUMBNAIL_SIDE, _THUMBNAIL_SIDE, "gray", interpolation="AREA")
            thumbnails.append(np.rot90(small.to_ndarray(), round(frame.rotation / 90)).copy())
            clock.append(second)
    if not clock:
        raise BadSampleError("no frame lies between start and end")
    return WholeSet(np.stack(thumbnails), np.array(clock), in_seconds=True)


def _of_frames(sample: Sample, reading: ReadingOptions) -> WholeSet:
    start, end, _ = span_of_video(sample, reading)
    size = _THUMBNAIL_SIDE, _THUMBNAIL_SIDE
    pictures = read_pictures(sample, "video", int(end - start), _THUMBNAIL_SIDE, reading)
    thumbnails = [
        np.asarray(each.convert("L").resize(size, Image.Resampling.BOX)) for each in pictures
    ]
    return WholeSet(np.stack(thumbnails), np.arange(start, end, dtype=np.float64))
