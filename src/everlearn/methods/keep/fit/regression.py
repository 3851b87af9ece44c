"""One ridge regression, of a score or of class indicators, and how it does on new subjects."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from everlearn.methods.keep.fit import penalties
from everlearn.methods.keep.fit.observations import Observations, Samples
from everlearn.methods.keep.fit.ridge import Design, Solution
from everlearn.methods.keep.memory.entries import TEMPERATURES, Audit, LessonSums
from everlearn.methods.keep.options import KeepLabel, KeepScore
from everlearn.stats.moments import Moments, joined
from everlearn.tasks.verdicts import Estimate

# Held-out answers cost rows * terms² in the terms' space, so there some buckets stand for all.
_MOST_WORK, _FEWEST_TESTED, _MOST_TESTED = 2e10, 2000, 50_000
_ENOUGH_TO_SEARCH = 200
_NOTICEABLE_GAIN = 0.02


@dataclass(frozen=True)
class LinearModel:
    """Outputs are terms @ weights + bias: a score, or a logit per class."""

    weights: Tensor
    bias: Tensor


class Regression(ABC):
    def __init__(
        self, observations: Observations, target: int, options: KeepLabel | KeepScore
    ) -> None:
        self.target, self.options, self.classes = target, options, observations.classes
        self.sums = observations.sums_with_score(target)
        self.total: Moments | None = observations.total
        if observations.samples.scores.shape[1] > 1:
            self.total = joined(list(self.sums.values())) if self.sums else None
        samples = observations.samples.with_score(target)
        classes = len(observations.classes) if isinstance(options, KeepLabel) else 0
        self.design = Design(observations.layout, samples, self.total, classes)
        self.subjects = min(observations.subjects, self.design.count)
        self.tested = self.testable(samples)
        """The places of the single samples that are held out."""
        self.tested_samples = replace(samples, terms=samples.terms[:, :0])[self.tested]
        self.solution = self._solved()
        self.held_out = self.solution.held_out_of_own(self.tested)
        """(tested, targets) the ridge's outputs."""

    @abstractmethod
    def model(self, audits: Mapping[LessonSums, Audit]) -> LinearModel: ...

    @abstractmethod
    def finished(self, outputs: Tensor) -> Tensor:
        """From the ridge's outputs to a score (n, 1), or to logits (n, classes)."""

    @abstractmethod
    def errors(self, samples: Samples, outputs: Tensor) -> Tensor:
        """(n, 2) each one's absolute error, or whether its label is wrong; and that of a guess."""

    def log_losses(self, samples: Samples, outputs: Tensor) -> Tensor:
        """(n, temperatures) for labels."""
        return outputs.new_zeros(len(samples), len(TEMPERATURES))

    @abstractmethod
    def foreseen(self, entry: LessonSums) -> np.ndarray:
        """(2,) the means of those errors for new rows like the entry's, as its sums suggest."""

    @abstractmethod
    def rescaled(self, entry: LessonSums, audit: Audit, trust: float) -> np.ndarray:
        """(2,) the sums of the audited errors, had the present model made them.

        `trust`, from 0 to 1, is how far the improvement that the sums suggest is believed.
        """

    @staticmethod
    @abstractmethod
    def is_contradicted(error: float, foreseen: float, tested: float) -> bool:
        """Whether a sum of errors over so many rows is more than chance above the one foreseen."""

    @cached_property
    def leverage(self) -> float:
        """The mean of the hat matrix's diagonal. A held-out residual is 1 / (1 - this) as large."""
        used = 1 + float(self.solution.degrees_of_freedom.sum())
        return min(used / self.design.count, 1 - 1e-9)

    def testable(self, samples: Samples) -> Tensor:
        """The places of those whose bucket can be held out, as far as there is time."""
        if not len(samples):
            return samples.buckets
        buckets, counts = samples.buckets.unique(return_counts=True)
        is_usable = (buckets >= 0) & (counts < self.design.count)
        buckets, counts = buckets[is_usable], counts[is_usable]
        most = max(min(_MOST_WORK / self.design.layout.terms**2, _MOST_TESTED), _FEWEST_TESTED)
        if self.design.count > self.design.layout.terms:
            buckets = buckets[counts.cumsum(0) - counts < most]
        return torch.isin(samples.buckets, buckets).nonzero()[:, 0]

    def estimate(self, audits: Mapping[LessonSums, Audit]) -> Estimate | None:
        """From the exact answers of single samples, and the audits of the sums."""
        errors = self.errors(self.tested_samples, self.finished(self.held_out)).sum(0).numpy()
        count, audited = self.audited(audits)
        if not (tested := len(self.tested) + count):
            return None
        error, guess_error = ((errors + audited) / tested).tolist()
        # Half the data would add about this share to the error.
        helps = self._leverage_of_any() > _NOTICEABLE_GAIN
        return Estimate(round(tested), min(self.subjects, tested), error, guess_error, helps)

    def audited(self, audits: Mapping[LessonSums, Audit]) -> tuple[float, np.ndarray]:
        """How many rows of the sums were tested, and the sums (2,) of their errors."""
        own = [(entry, audits[entry]) for entry in self.sums if audits[entry].tested[self.target]]
        count = sum(float(audit.tested[self.target]) for _, audit in own)
        # Rows that could not be tested were of known subjects, and may only seem to help.
        trust = min(count / min(self.total.count, _FEWEST_TESTED), 1) ** 2 if self.total else 0
        return count, sum((self.rescaled(*pair, trust) for pair in own), np.zeros(2))

    def _leverage_of_any(self) -> float:
        """Where there are no sums, from how much worse the held-out answers are than the fitted."""
        if self.total:
            return self.leverage
        targets = self.design.targets[self.tested] + self.design.mean_target
        held_out = float((targets - self.held_out).square().sum()) / len(targets)
        fitted = float(self.solution.residual_squares.sum()) / self.design.count
        return 1 - (fitted / max(held_out, 1e-300)) ** 0.5

    def _solved(self) -> Solution:
        design, usable = self.design, int((self.design.samples.buckets >= 0).sum())
        if design.count == design.classes and design.layout.main:
            return design.solve(penalties.for_the_main_feature(design))
        if usable >= min(design.count / 2, _ENOUGH_TO_SEARCH):
            share = self.subjects / design.count
            return design.solve(penalties.by_held_out_error(design, design.samples, share))
        limited = [entry for entry in self.sums if len(entry.variance_limits)]
        if not limited:
            return penalties.by_evidence(design)
        limits = max(limited, key=len).variance_limits[self.target]
        return penalties.by_evidence(design, torch.from_numpy(limits))

    def _linear(self, mixing: Tensor, bias: Tensor) -> LinearModel:
        """The model whose outputs are (the ridge's outputs - their mean) @ mixing + bias."""
        weights = self.design.scale[:, None] * (self.solution.weights @ mixing)
        return LinearModel(weights, bias - self.design.centre @ weights)
