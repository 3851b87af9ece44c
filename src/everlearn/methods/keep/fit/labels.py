"""Labels from a ridge regression on indicators: a discriminant, calibrated on held-out outputs."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from everlearn.lessons.folds import BUCKETS
from everlearn.methods.keep.fit.calibration import Discriminant, HeldOut, calibrated
from everlearn.methods.keep.fit.observations import Samples
from everlearn.methods.keep.fit.regression import LinearModel, Regression
from everlearn.methods.keep.memory.entries import TEMPERATURES, Audit, LessonSums
from everlearn.methods.keep.options import KeepLabel

_MOST_LOGITS, _MOST_DRAWS_OF_A_CLASS = 500_000, 4096
_TAIL_DOF = 8  # real features have heavier tails than Gaussians
_CLEARLY = 4.0  # in nats
_CHANCE_ERRORS = 3.0  # a ratio of counts this small is mostly chance


class LabelRegression(Regression):
    options: KeepLabel

    def model(self, audits: Mapping[LessonSums, Audit]) -> LinearModel:
        mixing, bias = (own / self.temperature(audits) for own in self._logits)
        return self._linear(mixing, bias)

    def temperature(self, audits: Mapping[LessonSums, Audit]) -> float:
        """Above one where the audits found the sums clearly too sure."""
        losses = sum((audits[entry].log_losses[:, 0] for entry in self.sums), 0 * TEMPERATURES)
        is_too_sure = losses[0] - losses.min() > _CLEARLY
        return float(TEMPERATURES[losses.argmin()]) if is_too_sure else 1.0

    def finished(self, outputs: Tensor) -> Tensor:
        mixing, bias = self._logits
        return (outputs - self.design.mean_target) @ mixing + bias

    def errors(self, samples: Samples, outputs: Tensor) -> Tensor:
        guess = self.design.mean_target.argmax().expand(len(samples))
        return (torch.stack([outputs.argmax(1), guess], dim=1) != samples.classes[:, None]).double()

    def log_losses(self, samples: Samples, outputs: Tensor) -> Tensor:
        # A class that only this subject has says nothing of how sure to be.
        losses = [
            functional.cross_entropy(outputs / t, samples.classes, reduction="none")
            for t in TEMPERATURES
        ]
        return torch.stack(losses, dim=1) * self._has_another_bucket(samples)[:, None]

    def foreseen(self, entry: LessonSums) -> np.ndarray:
        return np.array([self._foreseen_error, 1 - float(self.design.mean_target.max())])

    def rescaled(self, entry: LessonSums, audit: Audit, trust: float) -> np.ndarray:
        tested, error, then = audit.tested[0], audit.error[0], audit.foreseen_error[0]
        now, guess = tested * self.foreseen(entry)
        slack = _CHANCE_ERRORS * tested / self.design.count
        is_telling = audit.foreseen_guess_error[0] and not self.is_contradicted(error, then, tested)
        change = (now + slack) / (then + slack) if is_telling else 1.0
        error = (error + slack) * max(change, change**trust) - slack
        return np.array([np.clip(error, 0, tested), guess])

    @staticmethod
    def is_contradicted(error: float, foreseen: float, tested: float) -> bool:
        return error > foreseen + 3 * math.sqrt(foreseen * (1 - foreseen / tested) + 1)

    @cached_property
    def _logits(self) -> tuple[Tensor, Tensor]:
        """(classes, classes) and (classes,), which make logits of the ridge's centred outputs."""
        design = self.design
        discriminant = Discriminant.of(
            self.solution.penalised_squares, design.mean_target, design.count
        )
        parts = [self._exact, self.stand_ins]
        held_out = HeldOut(*(torch.cat(pieces) for pieces in zip(*parts, strict=True)))
        weights = held_out.weights * self.subjects / design.count
        mixing, bias = calibrated(discriminant, held_out._replace(weights=weights), self.subjects)
        if self.options.priors == "equal":
            bias = bias - design.mean_target.log()
        return mixing, bias

    @cached_property
    def _exact(self) -> HeldOut:
        """Of the classes that have another bucket, as the rest say nothing of how sure to be."""
        design, samples = self.design, self.design.samples
        classes = self.tested_samples.classes
        known = self._has_another_bucket(self.tested_samples).nonzero()[:, 0]
        kept = known[: _MOST_LOGITS // design.classes]
        weight = int((samples.buckets >= 0).sum()) / max(len(self.tested), 1)
        weights = torch.full((len(kept),), weight * len(known) / max(len(kept), 1)).double()
        return HeldOut(self.held_out[kept] - design.mean_target, classes[kept], weights)

    @cached_property
    def stand_ins(self) -> HeldOut:
        """For the rows of the sums: draws around each class's mean held-out output."""
        design, total = self.design, self.total
        if total is None or total.counts.max() < 2:
            return HeldOut(*(field[:0] for field in self._exact))
        weights, stretch = design.scale[:, None] * self.solution.weights, 1 / (1 - self.leverage)
        kept = (total.counts > 1).nonzero()[:, 0][: _MOST_LOGITS // 2 // design.classes]
        wanted = functional.one_hot(total.classes[kept], design.classes) - design.mean_target
        means = wanted - stretch * (wanted - (total.means[kept] - design.centre) @ weights)
        variances, axes = torch.linalg.eigh(weights.T @ total.scatter_times(weights) / total.count)
        root = stretch * (axes * variances.clamp(min=0).sqrt()) @ axes.T
        pairs = max(
            min(_MOST_LOGITS // design.classes // len(kept), _MOST_DRAWS_OF_A_CLASS) // 2, 1
        )
        random, shape = np.random.default_rng(0), (len(kept), pairs)
        tails = np.sqrt((_TAIL_DOF - 2) / random.chisquare(_TAIL_DOF, (*shape, 1)))
        noise = torch.from_numpy(tails * random.normal(size=(*shape, design.classes))) @ root
        outputs = means[:, None] + torch.cat([noise, -noise], dim=1)
        each = (total.classes[kept], total.counts[kept] / (2 * pairs))
        return HeldOut(outputs.flatten(0, 1), *(own.repeat_interleave(2 * pairs) for own in each))

    @cached_property
    def _foreseen_error(self) -> float:
        outputs, classes, weights = self.stand_ins
        wrong = self.finished(outputs + self.design.mean_target).argmax(1) != classes
        return float(weights @ wrong.double() / weights.sum().clamp(min=1e-300))

    def _has_another_bucket(self, samples: Samples) -> Tensor:
        """(n,) whether each one's class has any sample outside its bucket."""
        cells = samples.classes * BUCKETS + samples.buckets
        _, places, sizes = cells.unique(return_inverse=True, return_counts=True)
        return sizes[places] < self.design.mean_target[samples.classes] * self.design.count - 0.5
