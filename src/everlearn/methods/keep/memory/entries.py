"""The two ways in which a lesson is remembered: sample by sample, or as sums."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from everlearn.lessons.roster import Columns, Details, Floats, Integers, Mask, Roster, Rows
from everlearn.stats.moments import Moments, joined
from everlearn.tasks.tallies import Answers, DomainErrors

TEMPERATURES = 2 ** (np.arange(16) / 3)


@dataclass(frozen=True, eq=False)
class Brought(Columns):
    """Rows of earlier lessons that a later one showed again, and would inherit."""

    key: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    lesson: Integers = field(default_factory=lambda: np.zeros(0, np.int64))


@dataclass(frozen=True, eq=False)
class Features(Columns):
    leading: NDArray[np.float32]
    extension: NDArray[np.float16]

    @classmethod
    def of(cls, rows: Rows, leading_width: int) -> "Features":
        chunks = (rows.fetch(chunk).float().numpy() for chunk in rows.in_chunks())
        pairs = (np.split(chunk, [leading_width], axis=1) for chunk in chunks)
        return cls.joined([cls(first.copy(), rest.astype(np.float16)) for first, rest in pairs])


@dataclass(frozen=True, eq=False, kw_only=True)
class _Entry:
    site: str
    roster: Roster
    brought: Brought = field(default_factory=Brought)
    renamed: int = 0
    """When one of its classes was last renamed, in nanoseconds."""

    def __len__(self) -> int:
        return len(self.roster.key)

    @cached_property
    def lessons(self) -> list[int]:
        return np.unique(self.roster.lesson).tolist()


@dataclass(frozen=True, eq=False, kw_only=True)
class LessonSamples(_Entry):
    """Each sample of one lesson, with its features and its target."""

    details: Details
    features: Features

    @classmethod
    def of(cls, rows: Rows, leading_width: int, site: str, brought: Brought) -> "LessonSamples":
        features = Features.of(rows, leading_width)
        return cls(
            site=site, roster=rows.roster, brought=brought, details=rows.details, features=features
        )

    @classmethod
    def joined(cls, parts: Sequence["LessonSamples"]) -> "LessonSamples":
        """It has the first one's site."""
        if len(parts) == 1:
            return parts[0]
        shared = min(part.features.extension.shape[1] for part in parts)
        features = [replace(p.features, extension=p.features.extension[:, :shared]) for p in parts]
        together = replace(
            parts[0],
            roster=Roster.joined([part.roster for part in parts]),
            brought=Brought.joined([part.brought for part in parts]),
            renamed=max(part.renamed for part in parts),
            details=Details.joined([part.details for part in parts]),
            features=Features.joined(features),
        )
        return together.only(together.roster.key.argsort())

    @cached_property
    def classes(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.details.label)))

    @cached_property
    def score_ranges(self) -> Floats:
        """(2, scores) the lowest and the highest. They are NaN for a score that none has."""
        return ranges_of(self.details.scores)

    @property
    def rows(self) -> Rows:
        """Without the extension."""
        leading = self.features.leading
        return Rows(self.roster, self.details, lambda rows: torch.from_numpy(leading[rows]))

    def only(self, rows: Any) -> Self:
        return replace(
            self, roster=self.roster[rows], details=self.details[rows], features=self.features[rows]
        )

    def relabelled(self, names: Mapping[str, str]) -> Self:
        labels = np.array([names.get(label, label) for label in self.details.label], object)
        return replace(self, details=replace(self.details, label=labels))


@dataclass(frozen=True)
class Audit:
    """How the model did on some rows of the sums, held out while they were at hand.

    The first fields are (targets,). Errors are summed over the tested rows.
    """

    tested: Floats
    error: Floats
    guess_error: Floats
    foreseen_error: Floats
    foreseen_guess_error: Floats
    """What the sums alone had led one to expect."""
    log_losses: Floats
    """(temperatures, targets) of the labels, with the logits divided by each of `TEMPERATURES`."""

    @classmethod
    def empty(cls, targets: int) -> "Audit":
        return cls(*(np.zeros(shape) for shape in [targets] * 5 + [(len(TEMPERATURES), targets)]))

    def __add__(self, other: "Audit") -> "Audit":
        return Audit(**{name: own + vars(other)[name] for name, own in vars(self).items()})

    def __mul__(self, factor: Any) -> "Audit":
        return Audit(**{name: own * factor for name, own in vars(self).items()})


@dataclass(frozen=True, eq=False, kw_only=True)
class LessonSums(_Entry):
    """The moments of one lesson, or of several that were added together."""

    classes: tuple[str, ...]
    """By their numbers in the moments. Scored samples are one class, with an empty name."""
    origin: Tensor
    """(features,) about which the terms were formed, and so what filled the gaps. It is NaN for a
    feature that was never seen."""
    groups: Mapping[int, Moments]
    """Of the terms and the scores per unit of difficulty. The bits of a key are the scores that
    its rows lack, which have zeros in their place."""
    score_ranges: Floats
    """(2, scores)"""
    hidden: Mask
    """(features,) those in which an altered row may have had a value of its own."""
    audit: Audit
    domains: DomainErrors = field(default_factory=DomainErrors)
    answers: Answers = field(default_factory=Answers)
    """With `domains`, what the audit counted."""
    variance_limits: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    """(targets, blocks) the prior variances that suited held-out subjects, where the audit found
    that near twins fool the sums. Otherwise it is empty, or infinite for a target."""
    novelty_excess: float = 0.0
    """By what share held-out subjects lay further out than the sums foresaw, if clearly so."""

    @cached_property
    def class_counts(self) -> Tensor:
        counts = (g.classes.bincount(g.counts, len(self.classes)) for g in self.groups.values())
        return torch.stack(list(counts)).sum(0)

    @cached_property
    def feature_moments(self) -> Moments:
        """Of the features alone, less the origin."""
        width = slice(len(self.origin))
        return joined([group.narrowed(width) for group in self.groups.values()])

    @cached_property
    def feature_mean(self) -> Tensor:
        groups, width = self.groups.values(), len(self.origin)
        totals = torch.stack([group.counts @ group.means[:, :width] for group in groups]).sum(0)
        return self.origin + totals / len(self)

    def numbered_as(self, numbers: Mapping[str, int]) -> dict[int, Moments]:
        """Its groups with these numbers for the classes."""
        new = [numbers[name] for name in self.classes]
        if new == list(range(len(new))):
            return dict(self.groups)
        table = torch.tensor(new)
        return {key: replace(g, classes=table[g.classes]) for key, g in self.groups.items()}

    def relabelled(self, names: Mapping[str, str]) -> Self:
        renamed = [names.get(name, name) for name in self.classes]
        classes = tuple(dict.fromkeys(renamed))
        answers = self.answers.relabelled(names)
        if len(classes) == len(renamed):
            return replace(self, classes=classes, answers=answers)
        groups = self.numbered_as(dict(zip(self.classes, map(classes.index, renamed), strict=True)))
        united = {key: joined([group]).compacted() for key, group in groups.items()}
        return replace(self, classes=classes, groups=united, answers=answers)


LedgerEntry = LessonSamples | LessonSums


def ranges_of(scores: Floats) -> Floats:
    return np.stack([np.fmin.reduce(scores), np.fmax.reduce(scores)])


def missing_bits(scores: Floats) -> Integers:
    """(n,) the key of each row's group."""
    return (np.isnan(scores) << np.arange(scores.shape[1])).sum(1)
