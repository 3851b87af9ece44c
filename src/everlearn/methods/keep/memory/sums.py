"""Adding rows up, adding sums together, and taking rows out of them again."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from everlearn.errors import EverlearnError
from everlearn.lessons.roster import Mask, Roster, Rows
from everlearn.methods.keep.layout import Layout
from everlearn.methods.keep.memory.entries import (
    Audit,
    Brought,
    LessonSums,
    missing_bits,
    ranges_of,
)
from everlearn.stats.moments import Moments, joined, subtracted
from everlearn.tasks.tallies import Answers, DomainErrors

# A negative variance, as a share of a column's, that rounding or another processor may leave.
_ROUNDING, _ROUNDING_OF_DESCRIPTORS = 1e-7, 1e-3
_USUAL_RANGE = 2.0  # in standard deviations


def rough_mean(rows: Rows, width: int) -> Tensor:
    """(width,) rounded to about half a standard deviation, or NaN where every row has a gap.

    An exact mean that outlived a change of the rows would tell what had changed.
    """
    counts = sums = squares = torch.zeros(width, dtype=torch.float64)
    first = rows.fetch(np.arange(min(len(rows), 64)))[:, :width].double().nanmedian(0).values
    first = first.nan_to_num()
    for chunk in rows.in_chunks():
        values = rows.fetch(chunk)[:, :width].double() - first
        counts = counts + (~values.isnan()).sum(0)
        sums, squares = sums + values.nansum(0), squares + values.square().nansum(0)
    variances = (squares / counts - (sums / counts).square()).clamp(min=0)
    return rounded(first + sums / counts, variances.sqrt())


def rounded(means: Tensor, deviations: Tensor) -> Tensor:
    steps = 2 ** (deviations / 2).log2().floor()
    return torch.where(deviations > 0, (means / steps).round() * steps, means)


def summed(
    rows: Rows, layout: Layout, origin: Tensor, hidden: Mask | None = None, site: str = ""
) -> LessonSums:
    """Values in the `hidden` columns are summed as if they were gaps."""
    hidden = np.zeros(len(origin), bool) if hidden is None else hidden
    classes = tuple(sorted(set(rows.details.label)))
    groups, differs = _moments(rows, layout, origin, classes, np.ones(len(rows), bool), hidden)
    return LessonSums(
        site=site,
        roster=replace(rows.roster, altered=rows.roster.altered | differs),
        classes=classes,
        origin=origin,
        groups={key: _as_stored(group, layout) for key, group in groups.items()},
        score_ranges=ranges_of(rows.details.scores),
        hidden=hidden,
        audit=Audit.empty(max(rows.details.scores.shape[1], 1)),
    )


def added(entries: Sequence[LessonSums], layout: Layout) -> LessonSums:
    """They are moved to the first one's origin, and take its site."""
    origin = entries[0].origin
    for entry in entries[1:]:
        origin = torch.where(origin.isnan(), entry.origin, origin)
    classes = tuple(dict.fromkeys(name for entry in entries for name in entry.classes))
    numbers = {name: number for number, name in enumerate(classes)}
    parts: dict[int, list[Moments]] = {}
    for entry in entries:
        for key, group in entry.numbered_as(numbers).items():
            parts.setdefault(key, []).append(layout.expansion.moved(group, entry.origin, origin))
    roster = Roster.joined([entry.roster for entry in entries])
    return replace(
        entries[0],
        roster=roster[roster.key.argsort()],
        brought=Brought.joined([entry.brought for entry in entries]),
        renamed=max(entry.renamed for entry in entries),
        classes=classes,
        origin=origin,
        groups={key: _as_stored(joined(own), layout) for key, own in parts.items()},
        score_ranges=ranges_of(np.concatenate([entry.score_ranges for entry in entries])),
        hidden=np.any([entry.hidden for entry in entries], axis=0),
        audit=sum((entry.audit for entry in entries[1:]), entries[0].audit),
        domains=DomainErrors.joined([entry.domains for entry in entries]).gathered(),
        answers=Answers.joined([entry.answers for entry in entries]).gathered(),
    )


def without(entry: LessonSums, rows: Rows, layout: Layout) -> LessonSums:
    """`rows` have the keys that they were taught under, and are not all of the entry's."""
    refusal = EverlearnError(
        "these rows are not as they were taught, so they cannot be taken out of the sums. Show "
        "them with the values and the targets that they had then."
    )
    if not set(rows.details.label) <= set(entry.classes):
        raise refusal
    altered = np.isin(rows.roster.key, entry.roster.key[entry.roster.altered])
    parts = _moments(rows, layout, entry.origin, entry.classes, altered, entry.hidden)[0]
    groups = dict(entry.groups)
    for key, part in parts.items():
        if key not in groups or not torch.isin(part.classes, groups[key].classes).all():
            raise refusal
        groups[key], shortfall = subtracted(groups[key], part)
        tolerance = _ROUNDING_OF_DESCRIPTORS if layout.is_descriptor else _ROUNDING
        # What was filled in for a gap or a missing score is not always known any more.
        if shortfall > (0.5 if altered.any() or _has_gaps(rows) else tolerance):
            raise refusal
    groups = {key: _as_stored(group, layout) for key, group in groups.items() if group.count}
    present = torch.cat([group.classes for group in groups.values()]).unique()
    return replace(
        entry,
        roster=entry.roster[~np.isin(entry.roster.key, rows.roster.key)],
        classes=tuple(entry.classes[number] for number in present.tolist()),
        groups={
            key: replace(group, classes=torch.searchsorted(present, group.classes))
            for key, group in groups.items()
        },
        score_ranges=_ranges_without(entry, rows, groups),
        audit=entry.audit * (1 - len(rows) / len(entry)),
        # Which of the counted answers were theirs is not known.
        domains=entry.domains[~np.isin(entry.domains.domain, rows.details.domain)],
        answers=Answers(),
    )


def agreement(entry: LessonSums, rows: Rows) -> tuple[bool, bool]:
    """Whether these rows have the entry's features, and whether they have its targets too."""
    width, scores = len(entry.origin), rows.details.scores.shape[1]
    values = rows.fetch(np.arange(len(rows)))[:, :width].double() - entry.origin
    kept = (~values.isnan().any(0) & ~torch.from_numpy(entry.hidden)).nonzero()[:64, 0]
    if len(rows) != len(entry) or not len(kept):
        return False, False
    one_class = torch.zeros(len(rows), dtype=torch.long)
    features = entry.feature_moments.narrowed(kept)
    features = joined([replace(features, classes=0 * features.classes)])
    if not _alike(features, Moments.of(values[:, kept], one_class)):
        return False, False
    labels, patterns = rows.details.label, missing_bits(rows.details.scores)
    if set(labels) != set(entry.classes):
        return True, False
    classes = torch.tensor([entry.classes.index(label) for label in labels])
    shown = torch.cat([values[:, kept], _per_difficulty(rows)], dim=1)
    for key, group in entry.groups.items():
        if key == 0 and entry.roster.altered.any() and patterns.any():
            continue  # it has scores that were filled in
        columns = torch.cat([kept, torch.arange(group.columns - scores, group.columns)])
        own = patterns == key
        if not (
            own.any() and _alike(group.narrowed(columns), Moments.of(shown[own], classes[own]))
        ):
            return True, False
    return True, True


def have_the_same_rows(first: LessonSums, second: LessonSums) -> bool:
    if len(first) != len(second) or set(first.classes) != set(second.classes):
        return False
    spreads = first.feature_moments.squares, second.feature_moments.squares
    has_same_means = first.feature_mean.allclose(second.feature_mean, 1e-9, 0, equal_nan=True)
    has_same_scores = np.array_equal(first.score_ranges, second.score_ranges, equal_nan=True)
    return has_same_means and has_same_scores and spreads[0].allclose(spreads[1], 1e-6, 0)


def _alike(first: Moments, second: Moments) -> bool:
    ours, theirs = first.summed(), second.summed()
    if not torch.equal(ours.counts, theirs.counts):
        return False
    norms = ours.squares.sqrt() + 1e-6 * ours.centre.abs() + 1e-30
    means = (ours.means - theirs.means) / norms
    scatter = (ours.scatter - theirs.scatter) / norms / norms[:, None]
    return bool(means.abs().max() < _ROUNDING and scatter.abs().max() < _ROUNDING)


def _moments(
    rows: Rows, layout: Layout, origin: Tensor, classes: Sequence[str], among: Mask, hidden: Mask
) -> tuple[dict[int, Moments], Mask]:
    """Also tells which rows lost a value, of those `among` which the columns are hidden."""
    numbers = {name: number for number, name in enumerate(classes)}
    labels = torch.tensor([numbers[label] for label in rows.details.label])
    scores, patterns = _per_difficulty(rows), missing_bits(rows.details.scores)
    groups: dict[int, Moments] = {}
    differs = np.zeros(len(rows), bool)
    for chunk in rows.in_chunks():
        features = rows.fetch(chunk)[:, : len(origin)].double()
        lost = torch.from_numpy(among[chunk, None] & hidden) & (features != origin)
        differs[chunk] = (lost & ~features.isnan()).any(1).numpy()
        terms = layout.expansion(features.masked_fill(lost, torch.nan), origin)
        columns = torch.cat([terms, scores[chunk]], dim=1)
        for key in np.unique(patterns[chunk]).tolist():
            own = patterns[chunk] == key
            new = Moments.of(columns[own], labels[chunk][own])
            groups[key] = joined([groups[key], new]) if key in groups else new
    return groups, differs


def _per_difficulty(rows: Rows) -> Tensor:
    return torch.from_numpy(rows.details.scores / rows.details.difficulty[:, None]).nan_to_num()


def _has_gaps(rows: Rows) -> bool:
    return any(rows.fetch(chunk).isnan().any() for chunk in rows.in_chunks())


def _as_stored(moments: Moments, layout: Layout) -> Moments:
    small = moments.compacted()
    return replace(small, scatter=small.scatter.float()) if layout.is_descriptor else small


def _ranges_without(entry: LessonSums, rows: Rows, groups: dict[int, Moments]) -> np.ndarray:
    """An end that was a withdrawn row's own score gives way to an estimate."""
    ranges, gone = entry.score_ranges.copy(), ranges_of(rows.details.scores)
    for score in range(ranges.shape[1]):
        column = torch.tensor([score - ranges.shape[1]])
        own = [group.narrowed(column) for key, group in groups.items() if not key >> score & 1]
        if not own:
            ranges[:, score] = np.nan
            continue
        moments, difficulty = joined(own), rows.details.difficulty.mean()
        spread = _USUAL_RANGE * float(moments.squares / moments.count) ** 0.5
        estimates = (float(moments.centre) + np.array([-spread, spread])) * difficulty
        is_gone = ranges[:, score] == gone[:, score]
        ranges[is_gone, score] = estimates[is_gone]
    return ranges
