"""What a sample holds: its kind, and its pictures or numbers."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from everlearn.data import limits
from everlearn.data.folders import frame_files
from everlearn.data.images import IMAGE_SUFFIXES, image_from_array, is_animated, read_image
from everlearn.data.sample import Content, Sample
from everlearn.data.values import LARGEST_NUMBER
from everlearn.data.videos import VIDEO_SUFFIXES, read_frames, spread_positions
from everlearn.errors import BadSampleError, reason
from everlearn.runtime.options import InputKind

KIND_NAMES = {
    "features": "a row of features",
    "sequence": "a sequence",
    "image": "an image",
    "video": "a video",
}
_PICTURES = ("image", "video")


def kind_of(sample: Sample) -> InputKind:
    return _kind(_opened(sample))


def shape_of(sample: Sample, kind: InputKind) -> tuple[int, ...]:
    """Of an image, where it is small, or of one step of a sequence. Other kinds have none."""
    if kind == "image":
        return next(read_pictures(sample, kind, 1, side=64)).size
    return np.shape(_opened(sample))[1:] if kind == "sequence" else ()  # type: ignore[arg-type]


def read_pictures(sample: Sample, kind: InputKind, frames: int, side: int) -> Iterator[Image.Image]:
    """An image, or `frames` evenly spaced frames of a video, to be shown `side` pixels wide."""
    content = _opened(sample, kind)
    if isinstance(content, tuple):
        yield from (_read_frame(content[i], side) for i in spread_positions(len(content), frames))
    elif kind == "image":
        yield read_image(content, side) if isinstance(content, Path) else image_from_array(content)
    elif isinstance(content, np.ndarray):
        if content.shape[0] == 3 and min(content.shape[1:]) > 4:  # torch's (c, t, h, w)
            content = content.swapaxes(0, 1)
        clip = content[_cut(sample, len(content))]
        yield from (image_from_array(clip[i]) for i in spread_positions(len(clip), frames))
    elif content.is_dir():
        files = frame_files(content)
        if not files:
            raise BadSampleError("it is a folder with no frames in it")
        files = files[_cut(sample, len(files))]
        yield from (_read_frame(files[i], side) for i in spread_positions(len(files), frames))
    else:
        yield from read_frames(content, frames, sample.start, sample.end)


def read_numbers(sample: Sample, kind: InputKind) -> NDArray[np.float64]:
    """Features of shape (d,), or a sequence of shape (t, d) with any further axes flattened.

    A gap in a feature stays NaN. One in a sequence is bridged.
    """
    content = np.asarray(_opened(sample, kind))
    limits.ARRAY_NUMBERS.check(content.size)
    if kind == "sequence":
        content = content.reshape(len(content), -1)[_cut(sample, len(content))]
    limits.FEATURES.check(content.shape[-1])
    content = content.astype(np.float64)
    if kind == "sequence":
        _bridge_gaps(content)
    if np.isinf(content).any():
        raise BadSampleError("it holds an infinite value")
    if np.isnan(content).all():
        raise BadSampleError("all its values are missing")
    if np.nanmax(np.abs(content)) > LARGEST_NUMBER:
        raise BadSampleError(f"it holds a value beyond the limit of {LARGEST_NUMBER:g}")
    return content


def _bridge_gaps(steps: NDArray[np.float64]) -> None:
    """A dropped joint moves in a straight line, and stands still before and after it is seen."""
    gaps = np.isnan(steps)
    for channel in np.flatnonzero(gaps.any(0)):
        missing, known = np.flatnonzero(gaps[:, channel]), np.flatnonzero(~gaps[:, channel])
        if not len(known):
            raise BadSampleError(f"channel {channel} is missing at every step")
        steps[missing, channel] = np.interp(missing, known, steps[known, channel])


def _opened(sample: Sample, kind: InputKind | None = None) -> Content:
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
    if kind and (found := _kind(content)) != kind:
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


def _kind(content: Content) -> InputKind:
    if isinstance(content, tuple):
        return "video"
    if isinstance(content, np.ndarray):
        return _array_kind(content)
    suffix = content.suffix.lower()
    if content.is_dir():
        return "video"
    if suffix == ".gif":
        return "video" if is_animated(content) else "image"
    if suffix in VIDEO_SUFFIXES:
        return "video"
    if suffix in IMAGE_SUFFIXES:
        return "image"
    raise BadSampleError("its extension is not that of an image, a video or a .npy array")


def _array_kind(array: NDArray[Any]) -> InputKind:
    if array.ndim == 1:
        return "features"
    if array.ndim == 4:
        return "video" if array.dtype == np.uint8 or min(array.shape[2:]) > 4 else "sequence"
    channels_first = array.ndim == 3 and array.shape[0] in (1, 3) and min(array.shape[1:]) > 4
    return "image" if array.dtype == np.uint8 or channels_first else "sequence"


def _cut(sample: Sample, length: int) -> slice:
    """Arrays and frame folders have no clock, so there `start` and `end` count frames."""
    first, stop = round(sample.start or 0), length if sample.end is None else round(sample.end)
    if first >= min(stop, length):
        raise BadSampleError(f"no frame lies between start and end; it has {length} frames")
    return slice(first, stop)


def _read_frame(path: Path, side: int) -> Image.Image:
    try:
        return read_image(path, side)
    except BadSampleError as error:
        raise BadSampleError(f"frame {path.name}: {error}") from error
