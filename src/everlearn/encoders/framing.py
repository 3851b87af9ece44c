"""Leaving out what is no part of a movement: idle time, and where the person stands.

For sequences it is written in tensors of fixed shape, so that an exported graph does the same.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from everlearn.data.content import span_of_video
from everlearn.data.options import ReadingOptions
from everlearn.data.sample import Sample
from everlearn.encoders.reach import body_radii, thumbnails
from everlearn.encoders.sequence import Padded, neighbours, smoothed
from everlearn.motion.stillness import moving_frames

# As shares of the movement's usual speed, and of its usual distance from the resting posture.
_SLOW, _NEAR = 0.2, 0.3
_NOISE_WEIGHT = 60  # a channel of mere noise then has a sixth of the say of a clean one
_TINY = 1e-30
_MOST_CUTS, _SHARE_WORTH_CUTTING = 3, 0.1
_FEWEST_SECONDS_LEFT = 0.2  # a briefer change is a flash, and no movement to cut down to


def framed(steps: Tensor, coordinates: int, reading: ReadingOptions) -> Padded:
    """From (n, steps, channels), where each joint of a skeleton has `coordinates` channels."""
    batch = _without_idle_steps(steps, coordinates) if reading.ignores_idle else Padded.whole(steps)
    return _in_its_own_place(batch, coordinates) if coordinates and reading.ignores_place else batch


def moving_part(
    sample: Sample, decode: Callable[[Sample], Tensor], reading: ReadingOptions
) -> tuple[Sample, Tensor]:
    """A video without its idle ends, and what `decode` gives for it: (frames, 3, height, width).

    The frames themselves show where those are, so a video with none is decoded only once.
    """
    frames = decode(sample)
    for cuts in range(_MOST_CUTS):
        first, last = moving_frames(thumbnails(frames).numpy())
        start, end, second = span_of_video(sample, reading)
        spacing = (end - start) / len(frames)
        idle_frames = first, len(frames) - 1 - last
        before, after = ((count + 0.5) * spacing if count else 0 for count in idle_frames)
        # A first cut costs a second decoding. Later ones mend what its coarse frames left.
        least = max(_SHARE_WORTH_CUTTING * (end - start), 0 if cuts else second / 2)
        most = end - start - _FEWEST_SECONDS_LEFT * second
        if not least <= before + after <= most or first >= last:
            break
        sample = replace(sample, start=start + before, end=end - after)
        frames = decode(sample)
    return sample, frames


def _without_idle_steps(steps: Tensor, coordinates: int) -> Padded:
    """A step is idle if it is slow, and in the posture in which the sequence begins or ends.

    A position that is held on the way is part of the movement, and stays.
    """
    postures = smoothed(smoothed(_comparable(steps, coordinates)))
    before, after = neighbours(postures)
    speeds = _lengths(neighbours(after)[1] - neighbours(before)[0])

    def usual(values: Tensor) -> Tensor:
        """Weighted by speed, so that it is the same with any amount of idle time."""
        return (values * speeds).sum(1, keepdim=True) / (speeds.sum(1, keepdim=True) + _TINY)

    distances = (_lengths(postures - end) for end in (postures[:, :1], postures[:, -1:]))
    near_first, near_last = (each < _NEAR * usual(each) for each in distances)
    is_idle = (speeds < _SLOW * usual(speeds)) & (near_first | near_last)
    return _gathered(steps, ~is_idle)


def _in_its_own_place(batch: Padded, coordinates: int) -> Padded:
    """A skeleton about its mean centre, at a radius of one."""
    joints = batch.steps.unflatten(2, (-1, coordinates))
    places, others = joints[..., :3], joints[..., 3:]
    centres = places.mean(2, keepdim=True)
    moved = places - batch.mean(centres[:, :, 0])[:, :, None]
    # By way of roots, so that a tracker's wild value hardly changes the size, and still stands out.
    radius = batch.mean(body_radii(places).sqrt().sqrt())[..., None] ** 4
    scaled = moved / torch.where(radius > 0, radius, 1)
    return Padded(torch.cat([scaled, others], dim=3).flatten(2), batch.real)


def _comparable(steps: Tensor, coordinates: int) -> Tensor:
    """Joints share a unit. Other channels are measured by their own ranges."""
    if coordinates:
        return steps.unflatten(2, (-1, coordinates))[..., :3].flatten(2)
    ranges = steps.amax(1, keepdim=True) - steps.amin(1, keepdim=True)
    noise = (steps - smoothed(steps)).abs().mean(1, keepdim=True)
    # The last terms are against rounding in a channel that stands still.
    return steps / (
        ranges + _NOISE_WEIGHT * noise + 1e-6 * steps.abs().amax(1, keepdim=True) + _TINY
    )


def _lengths(vectors: Tensor) -> Tensor:
    return vectors.square().sum(2, keepdim=True).sqrt()


def _gathered(steps: Tensor, is_kept: Tensor) -> Padded:
    """The kept steps, moved to the front. The fastest step is never idle, so there is one."""
    numbers = torch.ones_like(steps[:, :, :1]).cumsum(1) - 1
    last = torch.where(is_kept, numbers, 0).amax(1, keepdim=True)
    chosen = torch.where(is_kept, numbers, last).sort(dim=1).values
    real = numbers < is_kept.to(steps.dtype).sum(1, keepdim=True)
    gathered = steps.gather(1, chosen.long().expand(-1, -1, steps.shape[2]))
    return Padded(gathered, real.to(steps.dtype))
