"""Testing the rows of sums while they are at hand.

Sums foresee an error only if the rows are independent and Gaussian. Near twins are neither, so each
subject is held out exactly when its rows are taught, and the result is kept with the sums.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from everlearn.lessons.folds import FOLDS
from everlearn.lessons.roster import Mask, Rows
from everlearn.methods.keep.fit import penalties
from everlearn.methods.keep.fit.grouping import ROWS_OF_TWINS
from everlearn.methods.keep.fit.observations import Observations, Samples, samples_of
from everlearn.methods.keep.fit.regression import Regression
from everlearn.methods.keep.layout import Layout
from everlearn.methods.keep.memory.entries import Audit, LessonSums
from everlearn.methods.keep.memory.ledger import Ledger
from everlearn.stats.moments import joined
from everlearn.stats.novelty.mahalanobis import (
    foreseen_distance,
    held_out_distance,
    watched_columns,
)

_MOST_NUMBERS = 50_000_000
_CLEAR_EXCESS = 0.5


@dataclass(frozen=True)
class Probe:
    """Rows of the sums, with every other row of their subjects."""

    samples: Samples
    keys: np.ndarray
    is_new: Mask

    @classmethod
    def of(cls, rows: Rows, is_new: Mask, ledger: Ledger, observations: Observations) -> "Probe":
        roster, layout = ledger.roster, observations.layout
        elsewhere = roster[~np.isin(roster.key, rows.roster.key) & roster.has_subject]
        # The earlier formats kept only the buckets of the subjects in their sums.
        is_split = np.isin(rows.roster.subject, elsewhere.subject) | np.isin(
            rows.roster.bucket, elsewhere.bucket[elsewhere.subject == 0]
        )
        is_usable = ~(is_split & rows.roster.has_subject)
        is_usable &= np.isin(rows.roster.key, roster.key[ledger.is_summed])
        sizes = np.bincount(rows.roster.bucket[is_usable], minlength=rows.roster.bucket.max() + 1)
        is_usable &= ((sizes.cumsum() - sizes) * layout.terms < _MOST_NUMBERS)[rows.roster.bucket]
        places = np.flatnonzero(is_usable)
        places = places[np.argsort(rows.roster.row_hash[places], kind="stable")]
        kept, terms = rows[places], torch.zeros(0, layout.terms, dtype=torch.float64)
        if len(places):
            features = rows.fetch(places)[:, : layout.width].double()
            terms = layout.expansion(_as_summed(features, kept, ledger), observations.origin)
        numbers = {name: number for number, name in enumerate(observations.classes)}
        samples = samples_of(terms, kept.roster, kept.details, numbers, np.ones(len(kept), bool))
        return cls(samples, kept.roster.key, is_new[places])

    def with_score(self, score: int) -> "Probe":
        if self.samples.scores.shape[1] < 2:
            return self
        own = ~self.samples.scores[:, score].isnan().numpy()
        return Probe(self.samples.with_score(score), self.keys[own], self.is_new[own])


@dataclass(frozen=True)
class Trial:
    """A probe's held-out answers for one target."""

    keys: np.ndarray
    is_new: Mask
    samples: Samples
    """Without their terms."""
    outputs: Tensor
    errors: np.ndarray
    """(n, 2) the model's and a guess's."""
    log_losses: np.ndarray

    @classmethod
    def of(cls, probe: Probe, regression: Regression) -> "Trial":
        probe = probe.with_score(regression.target)
        tested = regression.testable(probe.samples)
        samples, places = probe.samples[tested], tested.numpy()
        outputs = regression.finished(regression.solution.held_out(samples))
        errors = regression.errors(samples, outputs).numpy()
        return cls(
            probe.keys[places],
            probe.is_new[places],
            replace(samples, terms=samples.terms[:, :0].clone()),
            outputs,
            errors,
            regression.log_losses(samples, outputs).numpy(),
        )


def audits_after(
    ledger: Ledger,
    probe: Probe,
    trials: Sequence[Trial],
    regressions: Sequence[Regression],
    least: int,
) -> dict[LessonSums, Audit]:
    """An entry that is wholly at hand is audited afresh, and another gains its new rows.

    An audit of fewer than `least` rows would tell too much of them, and is not kept.
    """
    audits = {entry: entry.audit for entry in ledger.sums}
    for entry, _, rows in ledger.locate(np.flatnonzero(np.isin(ledger.roster.key, probe.keys))):
        assert isinstance(entry, LessonSums)
        is_whole, audit = len(rows) == len(entry), Audit.empty(len(trials))
        for at, (trial, regression) in enumerate(zip(trials, regressions, strict=True)):
            own = np.isin(trial.keys, entry.roster.key) & (trial.is_new | is_whole)
            if own.any():
                audit.tested[at] = own.sum()
                audit.error[at], audit.guess_error[at] = trial.errors[own].sum(0)
                audit.log_losses[:, at] = trial.log_losses[own].sum(0)
                foreseen = own.sum() * regression.foreseen(entry)
                audit.foreseen_error[at], audit.foreseen_guess_error[at] = foreseen
        audit = audit if is_whole else audit + entry.audit
        audits[entry] = audit * (audit.tested >= least)
    return audits


def limits_for_twins(
    probe: Probe, trials: Sequence[Trial], regressions: Sequence[Regression], entry: LessonSums
) -> np.ndarray | None:
    """(targets, blocks) from held-out subjects, if the sums were clearly too sure of the probe."""
    buckets = probe.samples.buckets
    subjects, blocks = len(buckets.unique()), len(regressions[0].solution.variances)
    if entry.roster.has_subject.mean() < 0.5 or len(buckets) < ROWS_OF_TWINS * subjects:
        return None
    limits = np.full((len(trials), blocks), np.inf)
    for at, (trial, regression) in enumerate(zip(trials, regressions, strict=True)):
        count = len(trial.keys)
        if count and entry in regression.sums:
            error, foreseen = trial.errors[:, 0].sum(), count * regression.foreseen(entry)[0]
            if regression.is_contradicted(error, foreseen, count):
                design, samples = regression.design, probe.samples.with_score(at)
                limits[at] = penalties.by_held_out_error(design, samples, subjects / design.count)
    return limits if np.isfinite(limits).any() else None


def novelty_excess(probe: Probe, layout: Layout) -> float:
    """From the probe's subjects in folds, if it has several rows for each."""
    samples = probe.samples
    folds, subjects = samples.buckets % FOLDS, len(samples.buckets.unique())
    if layout.main or len(folds.unique()) < 3 or len(samples) < ROWS_OF_TWINS * subjects:
        return 0.0
    parts = samples.moments_by_fold(samples.terms[:, watched_columns(layout.plain_width)])
    excess = held_out_distance(parts) / foreseen_distance(joined(parts).summed()) - 1
    return excess if excess > _CLEAR_EXCESS else 0.0


def _as_summed(features: Tensor, rows: Rows, ledger: Ledger) -> Tensor:
    """With their gaps and hidden values as their entries filled them."""
    order = ledger.roster.key.argsort()
    places = order[np.searchsorted(ledger.roster.key, rows.roster.key, sorter=order)]
    for entry, own, within in ledger.locate(places):
        assert isinstance(entry, LessonSums)
        hidden = torch.from_numpy(entry.roster.altered[within, None] & entry.hidden)
        mask = torch.from_numpy(own)
        features[mask] = torch.where(features[mask].isnan() | hidden, entry.origin, features[mask])
    return features
