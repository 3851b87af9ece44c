"""How far each recording or video of a batch moves, in steps that an exported graph can follow."""

import torch
from torch import Tensor
from torch.nn import functional

from everlearn.motion.stillness import LEAST_CHANGE_OF_A_PIXEL

_LEAST_OF_A_BODY = 0.1
"""Someone who stands still sways by less than this share of the body's radius, some 5 cm."""
_SMOOTHING_STEPS, _THUMBNAIL_SIDE = 5, 32


def reach_of_steps(steps: Tensor, coordinates: int) -> Tensor:
    """How far each of (n, steps, channels) gets from its median posture.

    For a skeleton that is in body radii, and zero where it only sways or jitters. Other channels
    have no known scale, so there it is in their own unit.
    """
    squares = _smoothed(steps - _median(steps)).square()
    if not coordinates:
        return squares.sum(2).amax(1).sqrt()
    radius = _median(body_radii(steps.unflatten(2, (-1, coordinates))[..., :3]))[:, 0, 0]
    per_joint = squares.unflatten(2, (-1, coordinates))[..., :3].sum(3)
    # Among the joints that move most, so that a waving hand is not lost in a standing body.
    furthest = per_joint.topk(max(per_joint.shape[2] // 4, 1)).values
    reach = furthest.mean(2).amax(1).sqrt() / torch.where(radius > 0, radius, 1)
    return torch.where(reach > _LEAST_OF_A_BODY, reach, 0)


def reach_of_frames(videos: Tensor) -> Tensor:
    """For (n, frames, 3, height, width), the largest change of a pixel, or zero for mere noise."""
    small = thumbnails(videos.flatten(0, 1)).unflatten(0, videos.shape[:2]).flatten(2)
    change = (small.amax(1) - small.amin(1)).amax(1)
    return torch.where(change > LEAST_CHANGE_OF_A_PIXEL, change, 0)


def thumbnails(frames: Tensor) -> Tensor:
    """With values from 0 to 1."""
    cell = max(min(frames.shape[2:]) // _THUMBNAIL_SIDE, 1)
    return functional.avg_pool2d(frames.float(), cell) / 255


def body_radii(places: Tensor) -> Tensor:
    """(n, steps, 1) how far the joints of (n, steps, joints, coordinates) are from their centre."""
    return (places - places.mean(2, keepdim=True)).square().sum(3).mean(2, keepdim=True).sqrt()


def _median(steps: Tensor) -> Tensor:
    """Over time. ONNX has no such operator."""
    numbers, count = _numbered(steps)
    is_middle = ((2 * numbers + 1 - count).abs() <= 1).to(steps.dtype)
    middles = steps.sort(dim=1).values * is_middle
    return middles.sum(1, keepdim=True) / is_middle.sum(1, keepdim=True)


def _smoothed(steps: Tensor) -> Tensor:
    """The mean of the window that ends at each step, or zero where no whole window does."""
    numbers, count = _numbered(steps)
    width = (count / _SMOOTHING_STEPS).floor().clamp(1, _SMOOTHING_STEPS)
    total = earlier = steps
    for lag in range(1, _SMOOTHING_STEPS):
        earlier = torch.cat([earlier[:, :1], earlier[:, :-1]], 1)
        total = total + earlier * (lag < width)
    return total * (numbers + 1 >= width) / width


def _numbered(steps: Tensor) -> tuple[Tensor, Tensor]:
    """Each step's number, and their count. Both are sums, so that a graph takes any length."""
    ones = torch.ones_like(steps[:, :, :1])
    return ones.cumsum(1) - 1, ones.sum(1, keepdim=True)
