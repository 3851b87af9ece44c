"""A lesson's statistics, kept apart for each subject or each sample.

A cell is to a subject or a sample what a pool is to a lesson: the statistics of its samples about
their own mean. So no number in it depends on another cell, and dropping it leaves nothing behind.
A subject with several classes has a cell for each. The cells of a lesson are rows of a few tensors.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import torch
from torch import Tensor

from everlearn.methods.statistics.pools import Reordering
from everlearn.store.tensors import Stored, buffer


class Tag(IntEnum):
    """The columns of `Cells.tags`. Their order is part of the format."""

    SERIAL = 0
    """Its number within the lesson, which it keeps in every copy of the model."""
    SUBJECT = 1
    ID = 2
    CLASS = 3
    FOLD = 4
    SLOT = 5
    COUNT = 6
    ROWS = 7
    """How many of the `moments` are its own."""
    CORRECTED = 8
    """When it last was, in nanoseconds."""


@dataclass(frozen=True)
class Cells:
    lessons: tuple[int, ...]
    """The lesson's place among the model's."""
    site: int
    tags: Tensor
    """(cells, len(Tag)) in the order of their serial numbers."""
    owners: Tensor
    """(samples,) the serial number of each one's cell, in the order taught."""
    ranges: Tensor
    """(cells, 2, scores) the lowest and highest, as they were given. A missing one is NaN."""
    difficulty: Tensor
    """(cells,) the mean."""
    origins: Tensor
    """(cells, features) the mean, and so a lone sample's own features. A gap is NaN.
    Like the moments, they may be in float32."""
    moments: Tensor
    """(rows, columns) for each cell of several samples, their group's mean and then its scatter."""

    def __getitem__(self, tag: Tag) -> Tensor:
        return self.tags[:, tag]

    @property
    def count(self) -> float:
        return float(self[Tag.COUNT].sum())

    def samples_in(self, chosen: Tensor) -> Tensor:
        """From a mask over the cells to one over the samples."""
        return torch.isin(self.owners, self[Tag.SERIAL][chosen])

    def only(self, chosen: Tensor) -> "Cells":
        """`chosen` is a mask over the cells."""
        return replace(
            self,
            tags=self.tags[chosen],
            owners=self.owners[self.samples_in(chosen)],
            ranges=self.ranges[chosen],
            difficulty=self.difficulty[chosen],
            origins=self.origins[chosen],
            moments=self.moments[chosen.repeat_interleave(self[Tag.ROWS])],
        )

    def with_targets_of(self, other: "Cells", chosen: Tensor) -> "Cells":
        """`other` has the same cells. Its classes and scores replace those of the chosen ones."""
        return replace(
            self,
            tags=torch.where(chosen[:, None], other.tags, self.tags),
            ranges=torch.where(chosen[:, None, None], other.ranges, self.ranges),
            difficulty=torch.where(chosen, other.difficulty, self.difficulty),
        )

    def renumbered(self, numbers: Sequence[int]) -> "Cells":
        tags = self.tags.clone()
        tags[:, Tag.CLASS] = torch.tensor(numbers)[self[Tag.CLASS]]
        return replace(self, tags=tags)

    def reordered(self, order: Reordering) -> "Cells":
        return replace(
            self,
            ranges=self.ranges[..., order.scores],
            origins=self.origins[:, order.features],
            moments=self.moments[:, order.columns[: self.moments.shape[1]]],
        )


class StoredCells(Stored):
    shapes: Tensor = buffer("shapes", 0, dtype=torch.float64)
    """(lessons, 7) each one's site, cells, samples, scores, features, rows and columns."""
    integers: Tensor = buffer("integers", 0, dtype=torch.float64)
    """Each lesson's tags and owners."""
    targets: Tensor = buffer("targets", 0, dtype=torch.float64)
    """Each lesson's ranges and difficulty."""
    numbers: Tensor = buffer("numbers", 0, dtype=torch.float64)
    """Each lesson's origins and moments."""

    def write(self, lessons: Sequence[Cells], dtype: torch.dtype) -> None:
        lessons = sorted(lessons, key=lambda cells: cells.lessons)
        self.shapes = torch.tensor(
            [
                (
                    c.site,
                    len(c.tags),
                    len(c.owners),
                    c.ranges.shape[2],
                    c.origins.shape[1],
                    *c.moments.shape,
                )
                for c in lessons
            ]
        )
        self.integers = torch.cat([t.flatten() for c in lessons for t in (c.tags, c.owners)])
        self.targets = torch.cat([t.flatten() for c in lessons for t in (c.ranges, c.difficulty)])
        self.numbers = torch.cat(
            [t.flatten().to(dtype) for c in lessons for t in (c.origins, c.moments)]
        )

    def read(self) -> list[Cells]:
        lessons, rests = [], [self.integers, self.targets, self.numbers]

        def taken(source: int, *shape: int) -> Tensor:
            piece, rests[source] = rests[source].tensor_split([math.prod(shape)])
            return piece.view(shape)

        for lesson, (site, cells, samples, scores, width, *moments) in enumerate(
            self.shapes.tolist()
        ):
            integers = taken(0, cells, len(Tag)), taken(0, samples)
            targets = taken(1, cells, 2, scores), taken(1, cells)
            numbers = taken(2, cells, width), taken(2, *moments)
            lessons.append(Cells((lesson,), site, *integers, *targets, *numbers))
        return lessons

    def counts(self) -> dict[str, int]:
        return {"separate_cells": int(self.shapes[:, 1].sum())}
