"""The parts of each kind of input, and the input with each one removed."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from everlearn.motion.body import Body, joints_named_by, recognise
from everlearn.motion.joints import SKELETONS, part_names

GRID, _MOMENTS = 5, 8
Removal = tuple[dict[str, Any], Tensor]
"""What a reason says of a part, and the input without it."""


def of_an_image(pixels: Tensor) -> Iterator[Removal]:
    """From (3, height, width). A cell is painted over in the median colour of its surroundings."""
    height, width = pixels.shape[1:]
    rows, columns = (
        pairwise(np.linspace(0, side, GRID + 1).round().astype(int)) for side in (height, width)
    )
    margin = max(height // (4 * GRID), 1)
    for (row, (top, bottom)), (column, (left, right)) in product(
        enumerate(rows), enumerate(columns)
    ):
        around = torch.zeros(height, width, dtype=torch.bool)
        around[max(top - margin, 0) : bottom + margin, max(left - margin, 0) : right + margin] = (
            True
        )
        around[top:bottom, left:right] = False
        painted = pixels.clone()
        painted[:, top:bottom, left:right] = pixels[:, around].median(1).values[:, None, None]
        box = [column / GRID, row / GRID, (column + 1) / GRID, (row + 1) / GRID]
        yield {"part": f"row {row + 1}, column {column + 1} of {GRID}", "box": box}, painted


def of_a_video(frames: Tensor, first: float, last: float) -> Iterator[Removal]:
    """From (frames, 3, height, width). A moment gives way to the most ordinary other frame.

    The frames lie between these shares of the clip.
    """
    edges = np.linspace(first, last, len(frames) + 1).tolist()
    numbers = torch.arange(len(frames))
    oddness = (frames.float() - frames.median(0).values).abs().flatten(1).mean(1)
    for moment in numbers.tensor_split(min(_MOMENTS, len(frames))) if len(frames) > 1 else ():
        rest = numbers[~torch.isin(numbers, moment)]
        start, end = edges[moment[0]], edges[moment[-1] + 1]
        shown = numbers.index_fill(0, moment, rest[oddness[rest].argmin()])
        part, middle = f"from {start:.0%} to {end:.0%} of the clip", int(moment[len(moment) // 2])
        yield {"part": part, "span": [start, end], "frame": middle}, frames[shown]


def of_a_sequence(
    steps: Tensor, coordinates: int, names: str | Sequence[str] | None, channels: Sequence[str]
) -> Iterator[Removal]:
    """From (steps, channels). A limb, a joint or else a channel is held still at its mean.

    `names` are the user's, and `channels` those of the model's recordings.
    """
    size, means = coordinates or 1, steps.mean(0)
    for name, members in _parts(steps, coordinates, names, channels).items():
        held = [size * member + axis for member in members for axis in range(size)]
        still = steps.clone()
        still[:, held] = means[held]
        yield {"part": name, "channels": held}, still


def _parts(
    steps: Tensor, coordinates: int, names: str | Sequence[str] | None, channels: Sequence[str]
) -> dict[str, list[int]]:
    """The numbers of the joints or channels in each part."""
    count = steps.shape[1] // (coordinates or 1)
    own = joints_named_by(channels, coordinates) if coordinates else channels
    given = part_names(names or own, count, "joint" if coordinates else "channel")
    body = None
    if coordinates and not names:
        body = recognise(steps.unflatten(1, (count, coordinates)).numpy(), own)
    elif coordinates and given in SKELETONS.values():
        body = Body(given)
    if body:
        return body.main_joints() | body.limbs()
    parts: dict[str, list[int]] = {}
    for number, name in enumerate(given):
        parts.setdefault(name, []).append(number)
    return parts


def of_a_row(row: Tensor, names: str | Sequence[str] | None) -> Iterator[Removal]:
    """A column becomes a gap, which counts as its mean."""
    for number, name in enumerate(part_names(names, len(row), "column")):
        yield {"part": name}, row.index_fill(0, torch.tensor(number), torch.nan)
