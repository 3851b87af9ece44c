"""A ledger's contents as numbers to regress on: single samples, and the moments of all sums."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from everlearn.lessons.fingerprints import inputs_of
from everlearn.lessons.folds import BUCKETS, FOLDS
from everlearn.lessons.roster import Details, Mask, Roster
from everlearn.methods.keep.fit.grouping import compared_columns, groups_of
from everlearn.methods.keep.layout import Layout
from everlearn.methods.keep.memory.entries import LessonSamples, LessonSums
from everlearn.methods.keep.memory.ledger import Ledger
from everlearn.stats.moments import Moments, joined

MOST_IN_THE_DUAL = 4096
"""Up to this many samples, the whole of a wide descriptor is solved in the samples' space."""


@dataclass(frozen=True)
class Samples:
    terms: Tensor
    """(n, terms) about the common origin."""
    classes: Tensor
    """(n,)"""
    scores: Tensor
    """(n, scores) per unit of difficulty."""
    difficulty: Tensor
    buckets: Tensor
    """(n,) or -1 for a sample whose subject cannot be held out."""
    domains: np.ndarray

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, rows: Tensor | Mask) -> "Samples":
        return Samples(**{name: own[np.asarray(rows)] for name, own in vars(self).items()})

    def moments_by_fold(self, rows: Tensor) -> list[Moments]:
        """`rows` has one for each sample. Empty folds are left out."""
        folds = self.buckets % FOLDS
        return [Moments.of(rows[folds == n], self.classes[folds == n]) for n in folds.unique()]

    def with_score(self, score: int) -> "Samples":
        if self.scores.shape[1] < 2:
            return self
        own = self[~self.scores[:, score].isnan()]
        return replace(own, scores=own.scores[:, score : score + 1])


@dataclass(frozen=True)
class Observations:
    layout: Layout
    origin: Tensor
    """(features,) their mean, which fills the gaps."""
    classes: Sequence[str]
    """In an order that depends neither on their names nor on when they came."""
    samples: Samples
    """In the order of their hashes."""
    keys: np.ndarray
    """(n,) of those samples."""
    sums: Mapping[LessonSums, Mapping[int, Moments]]
    """Each entry's groups, about the origin and with the classes numbered alike."""
    subjects: float

    @classmethod
    def of(cls, ledger: Ledger, layout: Layout, holds_out: bool) -> "Observations":
        is_whole = all(
            entry.features.extension.shape[1] >= layout.width - layout.leading_width
            for entry in ledger.samples
        )
        if ledger.sums or not is_whole or min(len(ledger), layout.terms) > MOST_IN_THE_DUAL:
            layout = layout.without_extension()
        roster = ledger.roster[~ledger.is_summed]
        order = np.argsort(inputs_of(roster.row_hash), kind="stable")
        features = _features(ledger.samples, layout, order)
        origin = _mean(features, ledger.sums)
        if layout.is_descriptor:  # they have no gaps, and are too large to copy again
            terms = features.sub_(origin.float())
        else:
            terms = layout.expansion(features, origin)
        roster, scores = roster[order], ledger.entries[0].score_ranges.shape[1]
        details = _details(ledger.samples, scores)[order]
        classes = _in_order(ledger, details, terms, origin)
        numbers = {name: number for number, name in enumerate(classes)}
        subjects = count_subjects(ledger.roster)
        if holds_out and len(unnamed := np.flatnonzero(~roster.has_subject)):
            compared = terms[:, compared_columns(layout)][unnamed]
            groups = groups_of(compared, details[unnamed], layout)
            roster = roster.updated(unnamed, bucket=roster.bucket[unnamed][groups])
            subjects -= len(unnamed) - len(np.unique(groups))
        is_alone = ~np.isin(roster.bucket, _summed_subjects(ledger)) | ~roster.has_subject
        samples = samples_of(terms, roster, details, numbers, is_alone & holds_out)
        sums = {
            entry: {
                key: layout.expansion.moved(group, entry.origin, origin)
                for key, group in entry.numbered_as(numbers).items()
            }
            for entry in ledger.sums
        }
        return cls(layout, origin, classes, samples, roster.key, sums, subjects)

    @cached_property
    def total(self) -> Moments | None:
        """Of all the sums. A missing score counts as zero in it."""
        groups = [group for own in self.sums.values() for group in own.values()]
        return joined(groups) if groups else None

    def sums_with_score(self, score: int) -> dict[LessonSums, Moments]:
        """Of the rows that have this score, without the other scores."""
        scores, terms = self.samples.scores.shape[1], self.layout.terms
        if scores < 2:
            return {entry: groups[0] for entry, groups in self.sums.items()}
        columns = torch.tensor([*range(terms), terms + score])
        found = {
            entry: [
                group.narrowed(columns) for key, group in groups.items() if not key >> score & 1
            ]
            for entry, groups in self.sums.items()
        }
        return {entry: joined(own) for entry, own in found.items() if own}


def samples_of(
    terms: Tensor, roster: Roster, details: Details, numbers: Mapping[str, int], testable: Mask
) -> Samples:
    return Samples(
        terms,
        torch.tensor([numbers[label] for label in details.label], dtype=torch.long),
        torch.from_numpy(details.scores / details.difficulty[:, None]),
        torch.from_numpy(details.difficulty),
        torch.from_numpy(np.where(testable & ~roster.tuned, roster.bucket, -1)).long(),
        details.domain,
    )


def count_subjects(roster: Roster) -> float:
    """Estimated from the buckets that they leave empty (linear counting, Whang et al. 1990).

    A row that names no subject counts as one.
    """
    named = int(roster.has_subject.sum())
    empty = 1 - len(np.unique(roster.bucket[roster.has_subject])) / BUCKETS
    return min(-BUCKETS * math.log(empty) if empty else math.inf, named) + len(roster) - named


def _summed_subjects(ledger: Ledger) -> np.ndarray:
    """Their buckets. Rows in the sums cannot be held out with a subject's other rows."""
    return ledger.roster.bucket[ledger.is_summed & ledger.roster.has_subject]


def _features(entries: Sequence[LessonSamples], layout: Layout, order: np.ndarray) -> Tensor:
    dtype = torch.float32 if layout.is_descriptor else torch.float64
    features = torch.empty(len(order), layout.width, dtype=dtype)
    places = torch.from_numpy(order.argsort()).split([len(entry) for entry in entries])
    for entry, own in zip(entries, places if entries else (), strict=True):
        extension = entry.features.extension[:, : layout.width - layout.leading_width]
        features[own, : layout.leading_width] = torch.from_numpy(entry.features.leading).to(dtype)
        features[own, layout.leading_width :] = torch.from_numpy(extension).to(dtype)
    return features


def _details(entries: Sequence[LessonSamples], scores: int) -> Details:
    numbers, integers = np.zeros(0), np.zeros(0, np.int64)
    labels = np.zeros(0, object)
    none = Details(
        labels, np.zeros((0, scores)), numbers, integers, integers, numbers, numbers, labels
    )
    return Details.joined([none, *(entry.details for entry in entries)])


def _mean(features: Tensor, sums: Sequence[LessonSums]) -> Tensor:
    totals = torch.zeros(features.shape[1], dtype=torch.float64)
    counts = totals.clone()
    for chunk in features.split(4096):
        totals += chunk.nansum(0)
        counts += len(chunk) - chunk.isnan().sum(0) if chunk.dtype == torch.float64 else len(chunk)
    if sums:
        means = torch.stack([entry.feature_mean for entry in sums])
        sizes = means.new_tensor([len(entry) for entry in sums])
        totals, counts = (
            totals + sizes @ means.nan_to_num(),
            counts + sizes @ (~means.isnan()).double(),
        )
    return (totals / counts.clamp(min=1)).to(features.dtype).double()


def _in_order(ledger: Ledger, details: Details, terms: Tensor, origin: Tensor) -> list[str]:
    """By the mean of their first features."""
    names = sorted(ledger.classes)
    if len(names) == 1:
        return names
    numbers, first = {name: number for number, name in enumerate(names)}, slice(min(len(origin), 8))
    classes = [numbers[label] for label in details.label]
    classes += [
        numbers[entry.classes[i]] for entry in ledger.sums for i in entry.groups[0].classes.tolist()
    ]
    counts = torch.cat([torch.ones(len(terms)), *(entry.groups[0].counts for entry in ledger.sums)])
    shifted = (
        e.groups[0].means[:, first] + (e.origin - origin)[first].nan_to_num() for e in ledger.sums
    )
    values = (
        torch.cat([terms[:, first], *shifted]).double()
        @ torch.arange(2.0, first.stop + 2).double().sqrt()
    )
    means = torch.tensor(classes).bincount(counts * values) / torch.tensor(classes).bincount(
        counts.double()
    )
    return [names[number] for number in means.argsort(stable=True).tolist()]
