"""Frames of a video file, evenly spaced in time. Only those frames are converted."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from functools import lru_cache, partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream
from PIL import Image

from everlearn.data import limits
from everlearn.data.display import as_shown, turned
from everlearn.errors import BadSampleError, reason
from everlearn.findings import note

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".gif"}
    | {".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".wmv", ".flv", ".ogv"}
)
# Playlist formats are left out: they would make FFmpeg open other files and addresses.
_OPEN_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,gif,mpeg,mpegts,asf,flv,ogg",
    "protocol_whitelist": "file",
}
_DECODER_OPTIONS = {"max_pixels": str(limits.FRAME_PIXELS.most)}
# Cameras write their tags in any encoding. PyAV 18, the last for Python 3.11, fails on that.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__[:3] == "18." else {}
_SECONDS_SHORT_TOLERATED = 0.5
_FRAMES_WORTH_A_SEEK = 60
_EVEN_ENOUGH = 0.2  # stamps are rounded, often to milliseconds
_HOURS = ". A spreadsheet takes 1:23 for hours and minutes, so write seconds, as in 83"


class _Index(NamedTuple):
    stamps: list[int]
    """One per frame, in order."""
    keys: list[int]
    """The numbers of the frames that a seek can reach."""
    tick: Fraction
    shown: int
    """The first frame that can be decoded. A stream may be cut between key frames."""
    is_timed: bool
    """Whether a decoded frame's own stamp says which it is. AVI has only the order of decoding."""


def spread_positions(available: int, wanted: int) -> list[int]:
    """The middle frame of each of `wanted` equal spans. A short video repeats frames."""
    return [(2 * span + 1) * available // (2 * wanted) for span in range(wanted)]


def read_frames(
    path: Path, count: int, start: float | None, end: float | None, side: int, version: int
) -> Iterator[Image.Image]:
    """`version` is the model's `reader_version`."""
    with _as_a_video():
        index = _present_index(path)
        index = index if version > 1 else index._replace(shown=0, is_timed=False)
        show = partial(as_shown, side=side) if version > 1 else turned
        for run in _runs(_wanted(index, count, start or 0, end, version > 1), index.keys):
            with closing(_numbered_frames(path, index, run[0])) as frames:
                yield from map(show, _pick(frames, run))


def seconds_of(path: Path) -> float:
    with _as_a_video():
        index = _present_index(path)
    return float(index.stamps[-1] + _usual_gap(index) - index.stamps[0]) * index.tick


def timed_frames(path: Path, start: float, end: float) -> Iterator[tuple[float, av.VideoFrame]]:
    """Every frame from `start` until `end`, unconverted, after the second at which it is shown."""
    with _as_a_video():
        index = _present_index(path)
        first = bisect_left(index.stamps, index.stamps[0] + round(start / index.tick))
        with closing(_numbered_frames(path, index, min(first, len(index.stamps) - 1))) as frames:
            for number, frame in frames:
                stamp = index.stamps[min(number, len(index.stamps) - 1)]
                if (second := float((stamp - index.stamps[0]) * index.tick)) >= end:
                    return
                if number >= first:
                    yield second, frame


@contextmanager
def _as_a_video() -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise BadSampleError(f"it is not a readable video: {reason(error)}") from error


def _present_index(path: Path) -> _Index:
    status = path.stat()
    return _index(path.absolute(), (status.st_mtime_ns, status.st_size))


def _usual_gap(index: _Index) -> float:
    gaps = np.diff(index.stamps[index.shown :] or [0])
    return float(np.median(gaps)) if len(gaps) else 0.0


def _wanted(index: _Index, count: int, start: float, end: float | None, by_time: bool) -> list[int]:
    """The numbers of the frames that a player shows in the middle of equal spans of the clip."""
    stamps, gaps = index.stamps, np.diff(index.stamps[index.shown :] or [0])
    usual = _usual_gap(index)
    seconds = float(stamps[-1] + usual - stamps[0]) * index.tick
    begins = max(stamps[0] + round(start / index.tick), stamps[index.shown])
    ends = math.inf if end is None else stamps[0] + round(end / index.tick)
    first, stop = bisect_left(stamps, begins), bisect_left(stamps, ends)
    is_even = not by_time or bool((np.abs(gaps - usual) <= _EVEN_ENOUGH * usual).all())
    ends = min(ends, stamps[-1] + usual)
    if first >= stop if is_even else begins >= ends:
        raise BadSampleError(
            f"no frame lies between start and end; it lasts {seconds:.1f} "
            f"s{_HOURS * (start > 0 and start % 60 == 0)}"
        )
    if end and end > seconds + 1:
        note("input-mended", f"its end lies beyond that of the video{_HOURS * (end % 60 == 0)}")
    if is_even:
        return [first + position for position in spread_positions(stop - first, count)]
    moments = (begins + (span + 0.5) * (ends - begins) / count for span in range(count))
    return [bisect_right(stamps, moment) - 1 for moment in moments]


def _runs(wanted: list[int], keys: list[int]) -> Iterator[list[int]]:
    """Cut wherever a jump to a key frame saves decoding many frames."""
    first = 0
    for i, (earlier, later) in enumerate(pairwise(wanted), 1):
        if bisect_left(keys, earlier + _FRAMES_WORTH_A_SEEK) < bisect_right(keys, later):
            yield wanted[first:i]
            first = i
    yield wanted[first:]


def _open(path: Path) -> InputContainer:
    return av.open(
        f"file:{path.absolute()}",
        container_options=_OPEN_OPTIONS,
        options=_DECODER_OPTIONS,
        **_ANY_TAGS,
    )


def _main_stream(container: InputContainer) -> VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, VideoStream):
        raise BadSampleError("it has no video track")
    decoder = stream.codec_context
    if decoder is None:
        raise BadSampleError("its video track is in an unknown format")
    if not decoder.width:  # as FFmpeg also reports a size past `max_pixels`
        raise BadSampleError(f"it has no size of frame, or {limits.FRAME_PIXELS.refusal()}")
    limits.FRAME_PIXELS.check(decoder.width * decoder.height)
    decoder.options = dict(_DECODER_OPTIONS)
    return stream


@lru_cache(maxsize=2)
def _index(path: Path, version: object) -> _Index:
    """Kept, as a table may cut many clips from one long recording."""
    with _open(path) as container:
        stream = _main_stream(container)
        limits.FRAMES.check(stream.frames)
        stamps, keys, starts_whole = _timestamps(container, stream)
        is_indexed = "mpeg" not in container.format.name
        shown, tick = 0 if starts_whole or not keys else keys[0], stream.time_base or Fraction(1)
        return _Index(
            stamps,
            keys if is_indexed else [],
            Fraction(tick.numerator, tick.denominator),
            shown,
            container.format.name != "avi",
        )


def _timestamps(
    container: InputContainer, stream: VideoStream
) -> tuple[list[int], list[int], bool]:
    """One per frame, the key frames' numbers, and whether it starts with one.

    They come from the packets, as containers misreport counts.
    """
    stamps, keys, reached, starts_whole = [], [], 0.0, None
    for packet in container.demux():
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is None or packet.time_base is None:
            continue
        reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream_index == stream.index and starts_whole is None:
            starts_whole = packet.is_keyframe
        if packet.stream_index == stream.index and not packet.is_discard:
            if packet.is_corrupt:
                raise BadSampleError("the video is damaged or cut off")
            stamps.append(stamp)
            limits.FRAMES.check(len(stamps))
            if packet.is_keyframe:
                keys.append(stamp)
    declared = (container.duration or 0) / av.time_base
    if reached < declared - _SECONDS_SHORT_TOLERATED:
        raise BadSampleError(f"the video is cut off after {reached:.1f} of {declared:.1f} s")
    if not stamps:
        raise BadSampleError("it has no frames")
    stamps.sort()
    return stamps, sorted(bisect_left(stamps, key) for key in keys), bool(starts_whole)


def _numbered_frames(
    path: Path, index: _Index, earliest: int
) -> Generator[tuple[int, av.VideoFrame], None, None]:
    """From frame number `earliest` or some frame before it."""
    stamps = index.stamps

    def numbered(
        frames: Iterable[av.VideoFrame], number: int
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        for frame in frames:
            if index.is_timed and frame.pts is not None:
                number = max(number, bisect_right(stamps, frame.pts) - 1)
            yield number, frame
            number += 1

    if earliest >= _FRAMES_WORTH_A_SEEK:
        with _open(path) as container:
            stream = _main_stream(container)
            # The first packet may name the encoder, whose quirks the decoder has to know.
            with suppress(av.InvalidDataError):  # it may follow a key frame that was cut off
                next(container.demux(stream)).decode()
            container.seek(stamps[earliest], stream=stream)
            frames = container.decode(stream)
            landed = next(frames, None)
            # In formats with no index, such as a camcorder's MPEG-TS, a seek can overshoot.
            if landed and landed.pts is not None and landed.pts <= stamps[earliest]:
                yield from numbered(chain([landed], frames), bisect_left(stamps, landed.pts))
                return
    with _open(path) as container:
        yield from numbered(container.decode(_main_stream(container)), index.shown)


def _pick(
    frames: Iterator[tuple[int, av.VideoFrame]], wanted: list[int]
) -> Iterator[av.VideoFrame]:
    done, frame = 0, None
    for position, frame in frames:
        while wanted[done] <= position:
            yield frame
            done += 1
            if done == len(wanted):
                return
    if frame is None:
        raise BadSampleError("none of its frames can be decoded")
    # Some codecs have packets that show nothing, which leaves the count a little short.
    yield from [frame] * (len(wanted) - done)
