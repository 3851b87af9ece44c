"""One ledger from two, which may share lessons that each has since edited.

A row has the same key in every copy, and is only ever removed. So two copies agree on the rows
that both still have, and that needs no trace of the others.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np
import torch

from everlearn.lessons.roster import Integers, Mask, Roster
from everlearn.methods.keep.expansion import Expansion
from everlearn.methods.keep.memory.entries import Audit, LedgerEntry, LessonSamples, LessonSums
from everlearn.methods.keep.memory.ledger import Ledger


class EntangledError(Exception):
    """Some rows that should stay are summed only with others that should not."""

    def __init__(self, has_withdrawn_rows: bool) -> None:
        self.has_withdrawn_rows = has_withdrawn_rows


def merged(
    ours: Ledger,
    theirs: Ledger,
    left_out: Collection[int],
    is_withdrawn: Callable[[Roster], Mask],
    undone: Collection[int],
) -> Ledger:
    """`left_out` are lessons, and `undone` the moments of edits that no longer count.

    Of two copies of a row, the later correction holds, or else the later name of its class.
    """
    sides = ours, theirs
    stays = [
        ~side.places_of(left_out)
        & ~is_withdrawn(side.roster)
        & (np.isin(side.roster.key, other.roster.key) | ~side.places_of(_lessons(other)))
        for side, other in (sides, sides[::-1])
    ]
    wanted = np.union1d(*(side.roster.key[own] for side, own in zip(sides, stays, strict=True)))
    singles = [
        entry if own[span].all() else entry.only(own[span])
        for side, own in zip(sides, stays, strict=True)
        for entry, span in side.spans()
        if isinstance(entry, LessonSamples) and own[span].any()
    ]
    sums = [
        entry
        for side, own in zip(sides, stays, strict=True)
        for entry, span in side.spans()
        if isinstance(entry, LessonSums) and own[span].all()
    ]
    chosen: list[LedgerEntry] = [*_disjoint(sums, singles, ours, undone)]
    chosen += _latest(singles, _keys(chosen), undone)
    if len(_keys(chosen)) != len(wanted):
        split = (s.entries_split_by(is_withdrawn(s.roster)) for s in sides)
        raise EntangledError(any(split))
    return Ledger(tuple(chosen)).by_lesson()


def rekeyed(ledger: Ledger, offset: int) -> Ledger:
    """As if its rows and lessons had nothing to do with any others."""

    def moved(entry: LedgerEntry) -> LedgerEntry:
        roster, brought = entry.roster, entry.brought
        return replace(
            entry,
            roster=replace(roster, key=roster.key ^ offset, lesson=roster.lesson ^ offset),
            brought=replace(brought, key=brought.key ^ offset, lesson=brought.lesson ^ offset),
        )

    return Ledger(tuple(map(moved, ledger.entries)))


def reordered(
    ledger: Ledger, features: Sequence[int], scores: Sequence[int], expansion: Expansion
) -> Ledger:
    """Each feature and each score comes from the place that is given for it."""
    terms, features, scores = expansion.reordering(features), list(features), list(scores)
    columns, targets = torch.tensor([*terms, *(len(terms) + s for s in scores)]), scores or [0]

    def moved(entry: LedgerEntry) -> LedgerEntry:
        if isinstance(entry, LessonSamples):
            return replace(
                entry,
                details=replace(entry.details, scores=entry.details.scores[:, scores]),
                features=replace(entry.features, leading=entry.features.leading[:, features]),
            )
        limits = entry.variance_limits
        return replace(
            entry,
            origin=entry.origin[features],
            groups={
                sum((key >> old & 1) << new for new, old in enumerate(scores)): g.narrowed(columns)
                for key, g in entry.groups.items()
            },
            score_ranges=entry.score_ranges[:, scores],
            hidden=entry.hidden[features],
            audit=Audit(**{name: own[..., targets] for name, own in vars(entry.audit).items()}),
            domains=replace(entry.domains, target=np.argsort(targets)[entry.domains.target]),
            variance_limits=limits[targets] if len(limits) else limits,
        )

    return Ledger(tuple(map(moved, ledger.entries)))


def _disjoint(
    sums: Sequence[LessonSums],
    singles: Sequence[LessonSamples],
    ours: Ledger,
    undone: Collection[int],
) -> list[LessonSums]:
    """The largest first. Sums give way to the same rows held singly, by us or with corrections."""
    preferred = [s for s in singles if s in ours.samples or s.details.corrected.any()]
    single_keys, taken, chosen = _keys(preferred), set[int](), []

    def rank(entry: LessonSums) -> tuple[float, ...]:
        renamed = -1 if entry.renamed in undone else entry.renamed
        return -len(entry), -renamed, -entry.audit.tested.sum()

    for entry in sorted(sums, key=rank):
        keys = entry.roster.key
        if taken.isdisjoint(keys.tolist()) and not np.isin(keys, single_keys).all():
            taken.update(keys.tolist())
            chosen.append(entry)
    return sorted(chosen, key=sums.index)


def _latest(
    singles: Sequence[LessonSamples], summed: Integers, undone: Collection[int]
) -> list[LessonSamples]:
    if not singles:
        return []
    sizes, keys = list(map(len, singles)), _keys(singles)
    corrected = np.concatenate([entry.details.corrected for entry in singles])
    renamed = np.repeat([entry.renamed for entry in singles], sizes)
    moments = [np.where(np.isin(each, list(undone)), -1, each) for each in (renamed, corrected)]
    order = np.lexsort((-moments[0], -moments[1], keys))
    is_kept = np.zeros(len(keys), bool)
    is_kept[order[np.unique(keys[order], return_index=True)[1]]] = True
    masks = np.split(is_kept & ~np.isin(keys, summed), np.cumsum(sizes)[:-1])
    pairs = zip(singles, masks, strict=True)
    return [entry if mask.all() else entry.only(mask) for entry, mask in pairs if mask.any()]


def _lessons(ledger: Ledger) -> list[int]:
    return [lesson for entry in ledger.entries for lesson in entry.lessons]


def _keys(entries: Sequence[LedgerEntry]) -> Integers:
    return np.concatenate([np.zeros(0, np.int64), *(entry.roster.key for entry in entries)])
