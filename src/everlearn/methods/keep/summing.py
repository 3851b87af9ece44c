"""From a lesson's samples to its statistics, and how many lessons' statistics stay apart."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

import torch
from torch import Tensor

from everlearn.lessons.folds import NEVER_TESTED, SLOTS
from everlearn.lessons.lesson import Lesson
from everlearn.methods.keep.expansion import Expansion
from everlearn.methods.statistics.groups import Group, by_fold
from everlearn.methods.statistics.pools import Pool

Chunks = Callable[[str], Iterator[tuple[Tensor, Tensor]]]
"""Goes through a lesson under the name of an activity, giving row numbers and their features."""


def pool_of(
    lesson: Lesson, chunks: Chunks, folds: Tensor, expansion: Expansion, counts_subjects: bool
) -> Pool:
    totals = observed = torch.zeros(expansion.width, dtype=torch.float64)
    for _, features in chunks("Measuring"):
        totals, observed = totals + features.nansum(0), observed + (~features.isnan()).sum(0)
    origin, with_gaps = totals / observed.clamp(min=1), bool(observed.min() < len(lesson))
    scores = lesson.scores.shape[1]
    sorts = torch.stack([folds, (lesson.scores.isnan() << torch.arange(scores)).sum(1)], dim=1)
    groups: list[Group] = []
    for rows, features in chunks("Summing"):
        columns = expansion.rows(features - origin, lesson.scores[rows].nan_to_num(), with_gaps)
        for sort in sorts[rows].unique(dim=0):
            chosen = (sorts[rows] == sort).all(1)
            groups.append(Group.of(columns[chosen], lesson.classes[rows][chosen], *sort.tolist()))
        groups = by_fold(groups)
    slots = lesson.slots[(folds != NEVER_TESTED) & counts_subjects].bincount(minlength=SLOTS) > 0
    audit = origin.new_zeros(max(scores, 1), 2, 2)
    return Pool(1, [group.compacted() for group in groups], origin, slots, audit)


def within_room(pools: Sequence[Pool], room: float, expansion: Expansion) -> Sequence[Pool]:
    """The latest stay apart, as far as they take no more than `room` numbers."""
    beyond = sum(size > room for size in accumulate(pool.size for pool in reversed(pools)))
    return [expansion.together(pools[:beyond]), *pools[beyond:]] if beyond > 1 else pools
