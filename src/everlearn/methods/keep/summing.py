"""From a lesson's samples to its statistics, at any grain, and from finer ones to coarser."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn import functional

from everlearn.lessons.folds import NEVER_TESTED, SLOTS
from everlearn.lessons.identifiers import Roster
from everlearn.lessons.lesson import Lesson
from everlearn.methods.base import Sums
from everlearn.methods.keep.expansion import Expansion
from everlearn.methods.statistics.cells import Cells, Tag
from everlearn.methods.statistics.pools import Pool
from everlearn.stats.moments import Moments, by_fold, joined

ROWS_AT_ONCE = 2048
Chunks = Callable[[Tensor, str], Iterator[tuple[Tensor, Tensor]]]
"""Goes through some rows of a lesson, under the name of an activity, giving their features."""


@dataclass(frozen=True)
class Summer:
    lesson: Lesson
    roster: Roster
    chunks: Chunks
    folds: Tensor
    expansion: Expansion

    def pool(self, place: int, counts_subjects: bool) -> Pool:
        origin, groups = self._sums(torch.arange(len(self.lesson)), ("Measuring", "Summing"))
        slots = _filled_slots(self.lesson.slots, self.folds) & counts_subjects
        audit = origin.new_zeros(max(self.lesson.scores.shape[1], 1), 2, 2)
        compact = [group.compacted() for group in groups]
        return Pool((place,), self.roster.site, compact, origin.nan_to_num(), slots, audit)

    def cells(self, place: int, by_sample: bool) -> Cells:
        lesson, roster, every = self.lesson, self.roster, torch.arange(len(self.lesson))
        tags = torch.stack(
            [roster.subjects, roster.ids, lesson.classes, self.folds, lesson.slots], 1
        )
        sorts = torch.cat([every[:, None] * by_sample, tags, _missing(lesson.scores)[:, None]], 1)
        sorts, owners, counts = sorts.unique(dim=0, return_inverse=True, return_counts=True)
        origins = roster.scores.new_empty(len(counts), self.expansion.width)
        for rows, features in self.chunks(every, "Summing"):
            origins[owners[rows]] = features  # which is all there is to a lone sample
        members, moments = owners.argsort(stable=True).split(counts.tolist()), {}
        for cell in (counts > 1).nonzero()[:, 0].tolist():
            origins[cell], (group,) = self._sums(members[cell], ("", ""))
            moments[cell] = torch.cat([group.means, group.factored().scatter])
        columns = max([self.expansion.columns(False), *(m.shape[1] for m in moments.values())])
        serials, sizes = torch.arange(len(counts)), torch.zeros_like(counts)
        sizes[[*moments]] = sizes.new_tensor([*map(len, moments.values())])
        ends = [
            roster.scores.new_zeros(len(counts), roster.scores.shape[1]).scatter_reduce(
                0, owners[:, None].expand_as(roster.scores), roster.scores, end, include_self=False
            )
            for end in ("amin", "amax")
        ]
        widened = (functional.pad(rows, (0, columns - rows.shape[1])) for rows in moments.values())
        return Cells(
            (place,),
            roster.site,
            torch.column_stack([serials, sorts[:, 1:-1], counts, sizes, 0 * serials]),
            owners,
            torch.stack(ends, dim=1),
            owners.bincount(roster.difficulty) / counts,
            origins,
            torch.cat([origins.new_zeros(0, columns), *widened]),
        )

    def _sums(self, chosen: Tensor, activities: tuple[str, str]) -> tuple[Tensor, list[Moments]]:
        """The mean of these rows, and their statistics about it."""
        lesson, expansion = self.lesson, self.expansion
        totals = observed = torch.zeros(expansion.width, dtype=torch.float64)
        for _, features in self.chunks(chosen, activities[0]):
            totals, observed = totals + features.nansum(0), observed + (~features.isnan()).sum(0)
        origin, with_gaps = totals / observed, bool(observed.min() < len(chosen))
        groups: dict[tuple[int, ...], Moments] = {}
        for rows, features in self.chunks(chosen, activities[1]):
            columns = expansion.rows(features - origin, lesson.scores[rows].nan_to_num(), with_gaps)
            sorts = torch.stack([self.folds[rows], _missing(lesson.scores[rows])], dim=1)
            for sort in sorts.unique(dim=0):
                own, key = (sorts == sort).all(1), tuple(sort.tolist())
                new = Moments.of(columns[own], lesson.classes[rows][own], *key)
                groups[key] = joined([groups[key], new]) if key in groups else new
        return origin, by_fold(groups.values())


def pooled(sums: Sums, expansion: Expansion, counts_subjects: bool) -> Pool:
    """The statistics that the lesson would have had as one whole, but for its audit."""
    if isinstance(sums, Pool):
        return sums
    counts = sums[Tag.COUNT][:, None].double()
    origin = (
        (counts * sums.origins).nansum(0) / (counts * ~sums.origins.isnan()).sum(0)
    ).nan_to_num()
    groups: list[Moments] = []
    for shares in cell_groups(sums, origin, expansion):
        groups = by_fold([*groups, *(group for group, _ in shares)])
    slots = _filled_slots(sums[Tag.SLOT], sums[Tag.FOLD]) & counts_subjects
    audit = origin.new_zeros(max(sums.ranges.shape[2], 1), 2, 2)
    return Pool(sums.lessons, sums.site, groups, origin, slots, audit)


def cell_groups(
    cells: Cells, origin: Tensor, expansion: Expansion
) -> Iterator[list[tuple[Moments, Tensor]]]:
    """A few cells at a time, about this origin: groups with a mean each, and their difficulty."""
    with_gaps = bool(cells.origins.isnan().any()) or cells.moments.shape[1] > expansion.columns(
        False
    )
    shares = cells[Tag.ROWS].clamp(min=1).cumsum(0) // ROWS_AT_ONCE
    for share in shares.unique():
        some = cells.only(shares == share)
        shifts, sizes = some.origins.double() - origin, some[Tag.ROWS]
        scores = some.ranges[:, 0] / some.difficulty[:, None]
        means = expansion.rows(shifts, scores.nan_to_num(), with_gaps)
        owners = torch.arange(len(sizes)).repeat_interleave(sizes)
        are_means = owners.diff(prepend=owners.new_full((1,), -1)) > 0
        rows = functional.pad(some.moments.double(), (0, means.shape[1] - some.moments.shape[1]))
        rows = expansion.shifted(rows, shifts[owners].nan_to_num(), are_means[:, None].double())
        means[sizes > 0] = rows[are_means]
        sorts, groups = torch.stack([some[Tag.FOLD], _missing(scores)], dim=1), []
        for sort in sorts.unique(dim=0):
            own = (sorts == sort).all(1)
            statistics = some[Tag.COUNT][own].double(), means[own], rows[own[owners] & ~are_means]
            group = Moments(some[Tag.CLASS][own], *statistics, False, *sort.tolist())
            groups.append((group, some.difficulty[own]))
        yield groups


def within_room(pools: Sequence[Pool], room: float, expansion: Expansion) -> list[Pool]:
    """The latest stay apart, as far as they take no more than `room` numbers.

    Unless there is no room at all, so do sites, whose later models can then be merged again.
    """
    pools = sorted(pools, key=lambda pool: pool.lessons[-1])
    beyond = sum(size > room for size in accumulate(pool.size for pool in reversed(pools)))
    sites: dict[int, list[Pool]] = {}
    for pool in pools[:beyond]:
        sites.setdefault(pool.site if room else 0, []).append(pool)
    added = (expansion.together(own) if len(own) > 1 else own[0] for own in sites.values())
    return [*added, *pools[beyond:]]


def _missing(scores: Tensor) -> Tensor:
    return (scores.isnan() << torch.arange(scores.shape[1])).sum(1)


def _filled_slots(slots: Tensor, folds: Tensor) -> Tensor:
    return slots[folds != NEVER_TESTED].bincount(minlength=SLOTS) > 0
