"""What is stored of a lesson, and how it is laid out in a few tensors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from everlearn.lessons.folds import SLOTS
from everlearn.stats.moments import Moments, joined
from everlearn.stats.sufficient import symmetric, upper_half
from everlearn.store.tensors import Stored, buffer


class Reordering(NamedTuple):
    """For each place in one model, the place of the same thing in another."""

    features: list[int]
    scores: list[int]
    columns: Tensor
    """Of a group, with the blocks for gaps that it may have."""


@dataclass(frozen=True)
class Pool:
    """The statistics of one lesson, or of several that were added together."""

    lessons: tuple[int, ...]
    """Their places among the model's lessons."""
    site: int
    groups: Sequence[Moments]
    """One for each fold that it has samples in."""
    origin: Tensor
    """(features,) what was taken off them before their products were formed."""
    slots: Tensor
    """(SLOTS,) whether some subject fell in each."""
    audit: Tensor
    """(targets, 2, 2) from when its samples were at hand. The rows are their true sum of held-out
    errors and the sum that the statistics led one to expect; the columns, the model and a guess."""

    @property
    def count(self) -> float:
        return sum(group.count for group in self.groups)

    @property
    def size(self) -> int:
        """How many numbers it takes to store."""
        return sum(sum(_lengths(*_shape(group)[2:])) for group in self.groups)

    def for_score(self, score: int, scores: int) -> "Pool":
        """Of the samples that have this one of the last `scores` columns, without the others."""
        if scores < 2:
            return self
        terms = self.groups[0].columns - scores
        columns = torch.tensor([*range(terms), terms + score])
        groups = [g.narrowed(columns) for g in self.groups if not g.missing >> score & 1]
        return replace(self, groups=groups, audit=self.audit[score, None])

    def renumbered(self, numbers: Sequence[int]) -> "Pool":
        new = torch.tensor(numbers)
        groups = [joined([replace(g, classes=new[g.classes])]) for g in self.groups]
        return replace(self, groups=groups)

    def reordered(self, order: Reordering) -> "Pool":
        def group(old: Moments) -> Moments:
            missing = sum((old.missing >> score & 1) << i for i, score in enumerate(order.scores))
            return replace(old.narrowed(order.columns[: old.columns]), missing=missing)

        return replace(
            self,
            groups=[*map(group, self.groups)],
            origin=self.origin[order.features],
            audit=self.audit[order.scores or [0]],
        )


def count_subjects(pools: Sequence[Pool]) -> float:
    """An estimate from the slots that they leave empty (linear counting, Whang et al. 1990)."""
    empty = 1 - float(torch.stack([pool.slots for pool in pools]).any(0).double().mean())
    return min(-SLOTS * math.log(empty) if empty else math.inf, sum(pool.count for pool in pools))


class StoredPools(Stored):
    shapes: Tensor = buffer("shapes", 0, dtype=torch.float64)
    """(groups, 6) each one's pool, fold, missing scores, classes, columns and rank (-1: dense)."""
    numbers: Tensor = buffer("numbers", 0, dtype=torch.float64)
    """Each group's classes, counts, means and scatter. A dense scatter is its upper triangle."""
    lessons: Tensor = buffer("lessons", 0, dtype=torch.float64)
    """(lessons,) the pool that each is in."""
    sites: Tensor = buffer("sites", 0, dtype=torch.float64)
    origins: Tensor = buffer("origins", 0, dtype=torch.float64)
    slots: Tensor = buffer("slots", 0, dtype=torch.float64)
    audits: Tensor = buffer("audits", 0, dtype=torch.float64)

    def write(self, pools: Sequence[Pool], dtype: torch.dtype) -> None:
        groups = [(number, group) for number, pool in enumerate(pools) for group in pool.groups]
        self.shapes = torch.tensor([(number, *_shape(group)) for number, group in groups])
        self.numbers = torch.cat(
            [
                tensor.flatten().to(dtype)
                for _, g in groups
                for tensor in (
                    *(g.classes, g.counts, g.means),
                    upper_half(g.scatter) if g.dense else g.scatter,
                )
            ]
        )
        owners = {lesson: number for number, pool in enumerate(pools) for lesson in pool.lessons}
        self.lessons = torch.tensor([owners[lesson] for lesson in sorted(owners)])
        self.sites = torch.tensor([pool.site for pool in pools])
        self.origins = torch.stack([pool.origin for pool in pools])
        self.slots = torch.stack([pool.slots for pool in pools])
        self.audits = torch.stack([pool.audit for pool in pools])

    def counts(self) -> dict[str, int]:
        """Lone samples are the only one of their class in their group, whose mean they then are."""
        lone, rest = 0, self.numbers
        for *_, present, columns, rank in self.shapes.tolist():
            lone += int((rest[present : 2 * present] == 1).sum())
            rest = rest[sum(_lengths(present, columns, rank)) :]
        sizes = self.lessons.long().bincount()
        added = int(sizes[sizes > 1].sum())
        others = {"lone_samples": lone, "added_lessons": added}
        return {"separate_sums": len(self.sites)} | {key: n for key, n in others.items() if n}

    def read(self) -> list[Pool]:
        groups: list[list[Moments]] = [[] for _ in self.sites]
        rest = self.numbers
        for pool, fold, missing, present, columns, rank in self.shapes.tolist():
            lengths = _lengths(present, columns, rank)
            classes, counts, means, values = rest[: sum(lengths)].double().split(lengths)
            scatter = symmetric(values, columns) if rank < 0 else values.view(rank, columns)
            group = Moments(
                classes.long(), counts, means.view(present, -1), scatter, rank < 0, fold, missing
            )
            groups[pool].append(group)
            rest = rest[sum(lengths) :]
        lessons = [tuple((self.lessons == i).nonzero()[:, 0].tolist()) for i in range(len(groups))]
        fields = lessons, self.sites.tolist(), groups, self.origins, self.slots, self.audits
        return [Pool(*pool) for pool in zip(*fields, strict=True)]


def _shape(group: Moments) -> tuple[int, ...]:
    rank = -1 if group.dense else len(group.scatter)
    return group.fold, group.missing, len(group.classes), group.columns, rank


def _lengths(present: int, columns: int, rank: int) -> list[int]:
    scatter = columns * (columns + 1) // 2 if rank < 0 else rank * columns
    return [present, present, present * columns, scatter]
