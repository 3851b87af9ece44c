"""The parts of each kind of input, and the input with each one removed."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from everlearn.motion.joints import part_names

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


def of_a_video(frames: Tensor) -> Iterator[Removal]:
    """From (frames, 3, height, width). A moment gives way to the most ordinary other frame."""
    numbers = torch.arange(len(frames))
    oddness = (frames.float() - frames.median(0).values).abs().flatten(1).mean(1)
    for moment in numbers.tensor_split(min(_MOMENTS, len(frames))) if len(frames) > 1 else ():
        rest = numbers[~torch.isin(numbers, moment)]
        start, end = int(moment[0]) / len(frames), (int(moment[-1]) + 1) / len(frames)
        shown = numbers.index_fill(0, moment, rest[oddness[rest].argmin()])
        yield (
            {"part": f"from {start:.0%} to {end:.0%} of the clip", "span": [start, end]},
            frames[shown],
        )


def of_a_sequence(
    steps: Tensor, coordinates: int, names: str | Sequence[str] | None
) -> Iterator[Removal]:
    """From (steps, channels). A joint, or else a channel, is held still at its mean."""
    size = coordinates or 1
    what = "joint" if coordinates else "channel"
    for number, name in enumerate(part_names(names, steps.shape[1] // size, what)):
        still, channels = steps.clone(), slice(number * size, (number + 1) * size)
        still[:, channels] = steps[:, channels].mean(0)
        yield {"part": name, "channels": [*range(channels.start, channels.stop)]}, still


def of_a_row(row: Tensor, names: str | Sequence[str] | None) -> Iterator[Removal]:
    """A column becomes a gap, which counts as its mean."""
    for number, name in enumerate(part_names(names, len(row), "column")):
        yield {"part": name}, row.index_fill(0, torch.tensor(number), torch.nan)
