"""What a sample holds: its kind, and its pictures or numbers."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from everlearn.data import limits
from everlearn.data.folders import frame_files
from everlearn.data.images import (
    IMAGE_SUFFIXES,
    DeepPixels,
    image_from_array,
    is_animated,
    peak_of,
    read_image,
)
from everlearn.data.options import ReadingOptions
from everlearn.data.sample import Content, Sample
from everlearn.data.shelf import Shelf, shelf_in_use
from everlearn.data.values import LARGEST_NUMBER
from everlearn.data.videos import VIDEO_SUFFIXES, read_frames, seconds_of, spread_positions
from everlearn.errors import BadSampleError, reason
from everlearn.motion.files import is_recording, read_recording
from everlearn.motion.recording import Recording
from everlearn.motion.sequences import (
    bridge_gaps,
    doubt_the_axes,
    with_time_first,
    with_zeros_as_meant,
)
from everlearn.runtime.options import InputKind

KIND_NAMES = {
    "features": "a row of features",
    "sequence": "a sequence",
    "image": "an image",
    "video": "a video",
}
_PICTURES = ("image", "video")
_USUAL_FRAME_RATE = 30


class Measures(NamedTuple):
    """What one input tells a new model."""

    kind: InputKind
    width: int | None = None
    shape: tuple[int, ...] = ()
    """Of an image, where it is small, or of one step of a sequence."""
    peak: float | None = None
    channels: Sequence[str] = ()
    rate: float | None = None
    frame_step: float | None = None
    unit: str | None = None


def measure(sample: Sample, reading: ReadingOptions) -> Measures:
    content, kind = opened(sample, reading)
    if kind == "video":
        frames = frame_files(content) if isinstance(content, Path) and content.is_dir() else []
        return Measures(kind, peak=peak_of(frames[0]) if frames else None)
    assert not isinstance(content, tuple)
    if kind == "image":
        return Measures(
            kind, None, next(read_pictures(sample, kind, 1, 64, reading)).size, peak_of(content)
        )
    if isinstance(content, Path):
        recording = _recording(sample, content, reading)
        steps, names = recording.steps(reading, sample.start, sample.end)
        return Measures(
            kind, len(names), steps.shape[1:], None, names, *recording.pace, recording.unit
        )
    shape = with_time_first(content, reading.time_axis).shape[1:] if kind == "sequence" else ()
    return Measures(kind, read_numbers(sample, kind, reading).shape[-1], shape)


def read_pictures(
    sample: Sample, kind: InputKind, frames: int, side: int, reading: ReadingOptions
) -> Iterator[Image.Image]:
    """An image, or `frames` evenly spaced frames of a video, to be shown `side` pixels wide."""
    content = _opened(sample, reading, kind)
    if isinstance(content, Path) and content.is_dir():
        if not (files := frame_files(content)):
            raise BadSampleError("it is a folder with no frames in it")
        content = tuple(files[_cut(sample, len(files))])
    if isinstance(content, tuple):
        yield from (
            _read_frame(content[i], side, reading) for i in spread_positions(len(content), frames)
        )
    elif isinstance(content, Path) and kind == "image":
        yield read_image(content, side, reading)
    elif isinstance(content, Path):
        yield from read_frames(
            content, frames, sample.start, sample.end, side, reading.reader_version
        )
    elif kind == "image":
        doubt_the_axes(content, is_image=True)
        yield image_from_array(content, reading)
    else:
        content = _with_frames_first(content)
        clip = content[_cut(sample, len(content))]
        yield from (image_from_array(clip[i], reading) for i in spread_positions(len(clip), frames))


class Span(NamedTuple):
    """Where a sample's clip lies in its video."""

    start: float
    end: float
    second: float
    """How much that is in their unit. Frames without a clock are taken to come at a usual rate."""


def span_of_video(sample: Sample, reading: ReadingOptions) -> Span:
    content = _opened(sample, reading, "video")
    if isinstance(content, Path) and not content.is_dir():
        return Span(sample.start or 0, min(sample.end or math.inf, seconds_of(content)), 1)
    if isinstance(content, tuple):  # which is never cut
        return Span(0, len(content), math.inf)
    frames = frame_files(content) if isinstance(content, Path) else _with_frames_first(content)
    return Span(*_cut(sample, len(frames)).indices(len(frames))[:2], _USUAL_FRAME_RATE)


def read_numbers(sample: Sample, kind: InputKind, reading: ReadingOptions) -> NDArray[np.float64]:
    """Features of shape (d,), or a sequence of shape (t, d) with any further axes flattened.

    A gap in a feature stays NaN. One in a sequence is bridged.
    """
    content = _opened(sample, reading, kind)
    if isinstance(content, Path):
        recording = _recording(sample, content, reading)
        numbers = recording.steps(reading, sample.start, sample.end)[0]
        return numbers.reshape(len(numbers), -1)
    numbers = np.asarray(content)
    limits.ARRAY_NUMBERS.check(numbers.size)
    if kind == "sequence":
        numbers = with_time_first(numbers, reading.time_axis)
        numbers = numbers[_cut(sample, len(numbers))]
    limits.FEATURES.check(numbers[0].size if kind == "sequence" else numbers.size)
    numbers = numbers.astype(np.float64)
    if np.isinf(numbers).any():
        raise BadSampleError("it holds an infinite value")
    if np.isnan(numbers).all():
        raise BadSampleError("all its values are missing")
    if np.nanmax(np.abs(numbers)) > LARGEST_NUMBER:
        raise BadSampleError(f"it holds a value beyond the limit of {LARGEST_NUMBER:g}")
    if kind == "sequence":
        if reading.time_axis is None:
            doubt_the_axes(numbers, is_image=False)
        numbers = with_zeros_as_meant(numbers, reading)
        bridge_gaps(numbers, np.arange(len(numbers)))
    return numbers


def shelved_recording(path: Path, reading: ReadingOptions) -> Recording:
    """It is parsed once for all the clips that the source cuts from it."""
    return shelf_in_use.get(Shelf()).get((path, reading), partial(read_recording, path, reading))


def _recording(sample: Sample, path: Path, reading: ReadingOptions) -> Recording:
    is_clip = sample.start is not None or sample.end is not None
    return (shelved_recording if is_clip else read_recording)(path, reading)


def opened(sample: Sample, reading: ReadingOptions) -> tuple[Content, InputKind]:
    content = _opened(sample, reading)
    return content, _kind(content, reading)


def _opened(sample: Sample, reading: ReadingOptions, kind: InputKind | None = None) -> Content:
    content = sample.content
    if isinstance(content, Path):
        content = _opened_file(content)
    if isinstance(content, np.ndarray):
        if content.dtype.kind not in "biuf":
            raise BadSampleError("it holds something other than numbers")
        if content.size == 0 or not 1 <= content.ndim <= 4:
            raise BadSampleError(f"an array of shape {content.shape} is no usable input")
        # A video's frames are read one at a time.
        limits.IMAGE_PIXELS.check(math.prod(content.shape[-3:]) // 4)
    elif isinstance(content, Path) and content.suffix.lower() == ".gif" and kind in _PICTURES:
        return content
    if kind and (found := _kind(content, reading)) != kind:
        raise BadSampleError(f"it is {KIND_NAMES[found]}, but the model takes {KIND_NAMES[kind]}")
    return content


def _opened_file(path: Path) -> Path | NDArray[Any]:
    try:
        if not path.exists():
            raise BadSampleError("there is no such file")
        if not path.is_dir() and not path.is_file():
            raise BadSampleError("it is not an ordinary file")
        if path.suffix.lower() == ".npy":
            return np.lib.format.open_memmap(path, mode="r")
    except BadSampleError:
        raise
    except Exception as error:  # a damaged header fails in NumPy's parser in many ways
        raise BadSampleError(f"it cannot be read: {reason(error)}") from error
    return path


def _kind(content: Content, reading: ReadingOptions) -> InputKind:
    if isinstance(content, tuple):
        return "video"
    if isinstance(content, np.ndarray):
        is_named = reading.time_axis is not None and content.ndim > 1
        return "sequence" if is_named else _array_kind(content)
    if is_recording(content):
        return "sequence"
    suffix = content.suffix.lower()
    if content.is_dir():
        return "video"
    if suffix == ".gif":
        return "video" if is_animated(content) else "image"
    if suffix in VIDEO_SUFFIXES:
        return "video"
    if suffix in IMAGE_SUFFIXES:
        return "image"
    raise BadSampleError("its extension is not that of an image, a video, a recording or an array")


def _array_kind(array: NDArray[Any]) -> InputKind:
    if isinstance(array, DeepPixels):
        return "image"
    if array.ndim == 1:
        return "features"
    if array.ndim == 4:
        return "video" if array.dtype == np.uint8 or min(array.shape[2:]) > 4 else "sequence"
    channels_first = array.ndim == 3 and array.shape[0] in (1, 3) and min(array.shape[1:]) > 4
    return "image" if array.dtype == np.uint8 or channels_first else "sequence"


def _with_frames_first(video: NDArray[Any]) -> NDArray[Any]:
    is_torchs = video.shape[0] == 3 and min(video.shape[1:]) > 4  # (c, t, h, w)
    return video.swapaxes(0, 1) if is_torchs else video


def _cut(sample: Sample, length: int) -> slice:
    """Arrays and frame folders have no clock, so there `start` and `end` count frames."""
    first, stop = round(sample.start or 0), length if sample.end is None else round(sample.end)
    if first >= min(stop, length):
        raise BadSampleError(f"no frame lies between start and end; it has {length} frames")
    return slice(first, stop)


def _read_frame(path: Path, side: int, reading: ReadingOptions) -> Image.Image:
    try:
        return read_image(path, side, reading)
    except BadSampleError as error:
        raise BadSampleError(f"frame {path.name}: {error.message}", *error.remedies) from error
