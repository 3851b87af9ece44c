"""Evenly spaced frames of a video file, upright. Only those frames are converted."""

from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterator
from contextlib import closing
from fractions import Fraction
from functools import lru_cache
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer
from av.video.stream import VideoStream
from PIL import Image

from everlearn.data import limits
from everlearn.errors import BadSampleError, reason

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
_SECONDS_SHORT_TOLERATED = 0.5
_FRAMES_WORTH_A_SEEK = 60


class _Index(NamedTuple):
    stamps: list[int]
    """One per frame, in order."""
    keys: list[int]
    """The numbers of the frames that a seek can reach."""
    tick: Fraction


def spread_positions(available: int, wanted: int) -> list[int]:
    """The middle frame of each of `wanted` equal spans. A short video repeats frames."""
    return [(2 * span + 1) * available // (2 * wanted) for span in range(wanted)]


def read_frames(
    path: Path, count: int, start: float | None, end: float | None
) -> Iterator[Image.Image]:
    try:
        status = path.stat()
        stamps, keys, tick = _index(path.absolute(), (status.st_mtime_ns, status.st_size))
        first = bisect_left(stamps, stamps[0] + round((start or 0) / tick))
        stop = len(stamps) if end is None else bisect_left(stamps, stamps[0] + round(end / tick))
        if first >= stop:
            length = float((stamps[-1] - stamps[0]) * tick)
            raise BadSampleError(f"no frame lies between start and end; it lasts {length:.1f} s")
        wanted = [first + position for position in spread_positions(stop - first, count)]
        for run in _runs(wanted, keys):
            with closing(_numbered_frames(path, stamps, run[0])) as frames:
                yield from _pick(frames, run)
    except (av.FFmpegError, OSError) as error:
        raise BadSampleError(f"it is not a readable video: {reason(error)}") from error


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
        metadata_errors="ignore",
    )


def _main_stream(container: InputContainer) -> VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, VideoStream):
        raise BadSampleError("it has no video track")
    if stream.codec_context is None:
        raise BadSampleError("its video track is in an unknown format")
    if not stream.width:  # as FFmpeg also reports a size past `max_pixels`
        raise BadSampleError(f"it has no size of frame, or {limits.FRAME_PIXELS.refusal()}")
    limits.FRAME_PIXELS.check(stream.width * stream.height)
    stream.codec_context.options = dict(_DECODER_OPTIONS)
    return stream


@lru_cache(maxsize=2)
def _index(path: Path, version: object) -> _Index:
    """Kept, as a table may cut many clips from one long recording."""
    with _open(path) as container:
        stream = _main_stream(container)
        limits.FRAMES.check(stream.frames)
        stamps, keys = _timestamps(container, stream)
        is_indexed = "mpeg" not in container.format.name
        return _Index(stamps, keys if is_indexed else [], stream.time_base or Fraction(1))


def _timestamps(container: InputContainer, stream: VideoStream) -> tuple[list[int], list[int]]:
    """One per frame, and the key frames' numbers. From the packets: containers misreport counts."""
    stamps, keys, reached = [], [], 0.0
    for packet in container.demux():
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is None or packet.time_base is None:
            continue
        reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index == stream.index and not packet.is_discard:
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
    return stamps, sorted(bisect_left(stamps, key) for key in keys)


def _numbered_frames(
    path: Path, stamps: list[int], earliest: int
) -> Generator[tuple[int, av.VideoFrame], None, None]:
    """From frame number `earliest` or some frame before it."""
    if earliest >= _FRAMES_WORTH_A_SEEK:
        with _open(path) as container:
            stream = _main_stream(container)
            # The first packet may name the encoder, whose quirks the decoder has to know.
            next(container.demux(stream)).decode()
            container.seek(stamps[earliest], stream=stream)
            frames = container.decode(stream)
            landed = next(frames, None)
            # In formats with no index, such as a camcorder's MPEG-TS, a seek can overshoot.
            if landed and landed.pts is not None and landed.pts <= stamps[earliest]:
                yield from enumerate(chain([landed], frames), bisect_left(stamps, landed.pts))
                return
    with _open(path) as container:
        yield from enumerate(container.decode(_main_stream(container)))


def _pick(frames: Iterator[tuple[int, av.VideoFrame]], wanted: list[int]) -> Iterator[Image.Image]:
    done, frame = 0, None
    for position, frame in frames:
        while wanted[done] <= position:
            yield _upright(frame)
            done += 1
            if done == len(wanted):
                return
    if frame is None:
        raise BadSampleError("none of its frames can be decoded")
    # Some codecs have packets that show nothing, which leaves the count a little short.
    yield from [_upright(frame)] * (len(wanted) - done)


def _upright(frame: av.VideoFrame) -> Image.Image:
    return frame.to_image().rotate(frame.rotation, expand=True)
