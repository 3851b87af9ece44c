"""A score from a ridge regression, and the error to expect of it."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from everlearn.methods.keep.fit.grouping import ROWS_OF_TWINS
from everlearn.methods.keep.fit.observations import Samples
from everlearn.methods.keep.fit.regression import LinearModel, Regression
from everlearn.methods.keep.memory.entries import Audit, LessonSums
from everlearn.methods.keep.options import KeepScore

_LEAST_EXPLAINED = 0.25
# Choosing the penalties lowers the held-out error about as two more fitted weights would.
_CHOICES = 2
_FEWEST_FOR_SUMS = 10
_CLEARLY = 3.5  # over four standard errors of a mean absolute error, times the root of its count


class ScoreRegression(Regression):
    options: KeepScore

    def model(self, audits: Mapping[LessonSums, Audit]) -> LinearModel:
        return self._linear(torch.full((1, 1), self._stretch).double(), self.design.mean_target)

    def finished(self, outputs: Tensor) -> Tensor:
        return self.design.mean_target + self._stretch * (outputs - self.design.mean_target)

    def errors(self, samples: Samples, outputs: Tensor) -> Tensor:
        answers = torch.cat([outputs, self.design.mean_target.expand_as(outputs)], dim=1)
        return (answers - samples.scores).abs() * samples.difficulty[:, None]

    def foreseen(self, entry: LessonSums) -> np.ndarray:
        return self._foreseen[entry]

    def rescaled(self, entry: LessonSums, audit: Audit, trust: float) -> np.ndarray:
        at = self.target
        tested, error, guess_error = audit.tested[at], audit.error[at], audit.guess_error[at]
        then, guess_then = audit.foreseen_error[at], audit.foreseen_guess_error[at]
        if not (then and guess_then):
            return np.array([error, guess_error])
        now, guess_now = tested * self.foreseen(entry)
        change, guess_change = now / then, guess_now / guess_then
        if self.is_contradicted(error, then, tested):  # near twins had fooled the sums
            return guess_change * np.array([error, guess_error])
        return np.array([error * max(change, change**trust), guess_error * guess_change])

    def mean_square(self, audits: Mapping[LessonSums, Audit]) -> float:
        """The squared error to expect for a new subject, per unit of difficulty."""
        design, count = self.design, self.design.count
        square = self._mean_square(self._stretch) * (1 + 2 * _CHOICES / self.subjects)
        if not len(self.tested) and min(count, 2 * self.subjects) < _FEWEST_FOR_SUMS:
            square = max(square, self._variance * (count + 1) / max(count - 1, 1))
        tested, (error, _) = self.audited(audits)
        # With one row for each subject, there are no twins that the audit could have found.
        if tested and self.total and count >= ROWS_OF_TWINS * self.subjects:
            foreseen = sum(audits[e].tested[self.target] * self.foreseen(e)[0] for e in self.sums)
            excess = error / max(foreseen, 1e-300)
            if not self.options.difficulty and self.is_contradicted(error, foreseen, tested):
                square *= 1 + (excess**2 - 1) * self.total.count / design.count
        return square

    @staticmethod
    def is_contradicted(error: float, foreseen: float, tested: float) -> bool:
        return error > foreseen * (1 + _CLEARLY / math.sqrt(tested))

    @cached_property
    def _variance(self) -> float:
        return float(self.design.target_squares) / self.design.count

    @cached_property
    def _stretch(self) -> float:
        """Least squares answers with the mean plus the explained share of a score's departure."""
        explained = 1 - self._mean_square(1) / max(self._variance, 1e-300)
        return max(explained, _LEAST_EXPLAINED) ** -self.options.stretch

    def _mean_square(self, stretch: float) -> float:
        """Exact for the tested samples, and by generalised cross-validation for all other rows."""
        design, mean = self.design, self.design.mean_target
        misses = mean + stretch * (self.held_out - mean) - design.samples.scores[self.tested]
        exact = float(misses.square().mean()) if len(misses) else 0.0
        share = int((design.samples.buckets >= 0).sum()) / design.count if len(misses) else 0
        if share == 1 or len(misses) >= 200:
            return exact
        rest = float(self.solution.residual_squares) / design.count / (1 - self.leverage) ** 2
        rest += (stretch - 1) ** 2 * max(self._variance - rest, 0)
        return share * exact + (1 - share) * rest

    @cached_property
    def _foreseen(self) -> dict[LessonSums, np.ndarray]:
        """Each error is taken to be Gaussian within an entry, and so its size a folded normal."""
        design, one = self.design, torch.ones(1, dtype=torch.float64)
        weights = design.scale * self.solution.weights[:, 0]
        residual = torch.cat([-weights, one]) / (1 - self.leverage)
        guess = torch.cat([0 * weights, one])
        maps = torch.stack([self._stretch * residual + (1 - self._stretch) * guess, guess], dim=1)
        offsets = torch.cat([design.centre, design.mean_target]) @ maps
        groups = self.sums.values()
        means = torch.cat([group.means for group in groups]) @ maps - offsets
        squares = (torch.stack([group.scatter_times(maps) for group in groups]) * maps).sum(1)
        counts = torch.cat([group.counts for group in groups])[:, None]
        deviations = (squares / counts).clamp(min=1e-300).sqrt()
        standard = means / deviations / math.sqrt(2)
        sizes = deviations * math.sqrt(2 / math.pi) * (-standard.square()).exp()
        return dict(zip(self.sums, (sizes + means * standard.erf()).numpy(), strict=True))
