"""What a page needs in order to draw an input that a browser cannot show by itself."""

import io
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from everlearn.data.checks import read_each, screened
from everlearn.data.content import opened, read_numbers, read_pictures, span_of_video
from everlearn.data.options import ReadingOptions
from everlearn.data.sample import Problem, Sample, Source
from everlearn.data.sets import WholeSet, read_set
from everlearn.motion.body import SIDES, Body, places_of
from everlearn.report.page import Picture

_PICTURE_SIDE, _FRAME_SIDE = 640, 320
_MOST_FRAMES, _FRAMES_A_SECOND = 120, 8
_MOST_STEPS, _MOST_TRACES = 6000, 16
_LEVELS = 1000  # drawn coordinates run from 0 to this
_LIMBS = (("shoulder", "elbow", "wrist"), ("shoulder", "hip", "knee", "ankle"))


def previews_of(source: Source, reading: ReadingOptions) -> list[dict[str, Any]]:
    outcomes = screened(source, read_each(source, partial(_preview, reading=reading)), None)
    return [outcome[1] for outcome in outcomes if not isinstance(outcome, Problem)]


def _preview(sample: Sample, reading: ReadingOptions) -> dict[str, Any]:
    """One that moves has a `clock` with the time of each step, and the `end` of the last."""
    kind = opened(sample, reading)[1]
    if kind == "image":
        (picture,) = read_pictures(sample, kind, 1, _PICTURE_SIDE, reading)
        return {"picture": _address(picture, _PICTURE_SIDE)}
    if kind == "video":
        return _of_a_video(sample, reading)
    if kind == "features":
        return {"bars": _spread(np.nan_to_num(read_numbers(sample, kind, reading))).tolist()}
    whole = read_set(sample, reading)
    steps = slice(None, None, len(whole.clock) // _MOST_STEPS + 1)
    return (_skeleton if whole.values.ndim == 3 else _traces)(whole, steps) | {
        "clock": whole.clock[steps].round(3).tolist(),
        "end": whole.times(0, len(whole.clock))[1],
        "in_seconds": whole.in_seconds,
    }


def _of_a_video(sample: Sample, reading: ReadingOptions) -> dict[str, Any]:
    start, end, second = span_of_video(sample, reading)
    count = int(np.clip((end - start) / second * _FRAMES_A_SECOND, 2, _MOST_FRAMES))
    frames = read_pictures(sample, "video", count, _FRAME_SIDE, reading)
    return {
        "frames": [_address(frame, _FRAME_SIDE) for frame in frames],
        "clock": np.linspace(start, end, count, endpoint=False).round(3).tolist(),
        "end": end,
        "in_seconds": second == 1,
    }


def _address(picture: Image.Image, side: int) -> str:
    picture, content = picture.convert("RGB"), io.BytesIO()
    picture.thumbnail((side, side))
    picture.save(content, "JPEG")
    return Picture(content.getvalue(), "image/jpeg").address


def _spread(values: NDArray[Any]) -> NDArray[np.int64]:
    return ((values - values.min()) / (np.ptp(values) or 1) * _LEVELS).round().astype(int)


def _traces(whole: WholeSet, steps: slice) -> dict[str, Any]:
    """Of the channels that move most."""
    channels = np.sort(np.argsort(-whole.values.std(0))[:_MOST_TRACES]).tolist()
    return {
        "traces": [
            {
                "channel": channel,
                "name": whole.channels[channel] if whole.channels else f"channel {channel}",
                "levels": _spread(whole.values[steps, channel]).tolist(),
            }
            for channel in channels
        ]
    }


def _skeleton(whole: WholeSet, steps: slice) -> dict[str, Any]:
    places = places_of(whole.values[steps])
    flat = _seen_upright(places, whole.body)
    centre = (flat.max((0, 1)) + flat.min((0, 1))) / 2
    return {
        "joints": _spread(flat - centre).tolist(),
        "bones": list(_bones(places, whole.body)),
        "coordinates": whole.values.shape[2],
    }


def _seen_upright(places: NDArray[Any], body: Body | None) -> NDArray[Any]:
    """(steps, joints, 2) across and down, from the side on which most of the movement shows."""
    down = np.array([0.0, 1.0 if places.shape[2] == 2 else -1.0, 0.0])[: places.shape[2]]
    if body and (shoulders := body.pair("shoulder")) and (hips := body.pair("hip")):
        trunk = (places[:, hips] - places[:, shoulders]).mean((0, 1))
        if axis := int(np.abs(trunk).argmax()):  # along the first axis, the body is lying down
            down = np.sign(trunk) * (np.arange(len(trunk)) == axis)
    level = places[..., down == 0]
    shape = (level - level.mean(1, keepdims=True)).reshape(-1, level.shape[2])
    across = np.linalg.eigh(shape.T @ shape)[1][:, -1]
    return np.stack([level @ (across * (np.sign(across[0]) or 1)), places @ down], 2)


def _bones(places: NDArray[Any], body: Body | None) -> Iterator[tuple[int, int]]:
    """The limbs of a known body. Each other joint hangs on the one that stays nearest to it."""
    numbers = {name: number for number, name in enumerate(body.names if body else ())}
    chains = [[f"{side} {joint}" for joint in limb] for limb in _LIMBS for side in SIDES]
    chains += [[f"{side} {joint}" for side in SIDES] for joint in ("shoulder", "hip")]
    links = [link for chain in chains for link in pairwise(chain) if {*link} <= numbers.keys()]
    yield from ((numbers[one], numbers[other]) for one, other in links)
    few = places[:: len(places) // 32 + 1]
    is_joined = np.isin(range(places.shape[1]), [numbers[n] for link in links for n in link] or [0])
    reach = np.max([np.linalg.norm(step[:, None] - step, axis=2) for step in few], 0)
    while not is_joined.all():
        open_reach = np.where(is_joined[:, None] & ~is_joined, reach, np.inf)
        one, other = divmod(int(open_reach.argmin()), len(reach))
        is_joined[other] = True
        yield one, other
