"""Labels from a ridge regression on indicators: a discriminant, calibrated on held-out outputs."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import torch
from scipy.optimize import brentq
from torch import Tensor
from torch.nn import functional

from everlearn.methods.keep.fit.calibration import Discriminant, HeldOut, calibrated
from everlearn.methods.keep.fit.observations import Samples
from everlearn.methods.keep.fit.regression import LinearModel, Regression
from everlearn.methods.keep.memory.entries import Audit, LessonSums
from everlearn.methods.keep.options import KeepLabel

_MOST_LOGITS, _MOST_DRAWS_OF_A_CLASS = 500_000, 256
_TAIL_DOF = 8  # real features have heavier tails than Gaussians
_CHANCE_ERRORS = 3.0  # a ratio of counts this small is mostly chance


class LabelRegression(Regression):
    options: KeepLabel

    def model(self, audits: Mapping[LessonSums, Audit]) -> LinearModel:
        mixing, bias = self._logits
        tested, (error, _) = self.audited(audits)
        if tested and self.is_contradicted(error, tested * self._foreseen_error, tested):
            factor = self._softening(1 - error / tested)
            mixing, bias = factor * mixing, factor * bias
        return self._linear(mixing, bias)

    def finished(self, outputs: Tensor) -> Tensor:
        mixing, bias = self._logits
        return (outputs - self.design.mean_target) @ mixing + bias

    def errors(self, samples: Samples, outputs: Tensor) -> Tensor:
        guess = self.design.mean_target.argmax().expand(len(samples))
        return (torch.stack([outputs.argmax(1), guess], dim=1) != samples.classes[:, None]).double()

    def foreseen(self, entry: LessonSums) -> np.ndarray:
        return np.array([self._foreseen_error, 1 - float(self.design.mean_target.max())])

    def rescaled(self, entry: LessonSums, audit: Audit, trust: float) -> np.ndarray:
        tested, error, then = audit.tested[0], audit.error[0], audit.foreseen_error[0]
        now, guess = tested * self.foreseen(entry)
        slack = _CHANCE_ERRORS * tested / self.design.count
        change = (now + slack) / (then + slack) if audit.foreseen_guess_error[0] else 1.0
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
        parts = [self._exact, self._stand_ins]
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
        classes, buckets = samples.classes[self.tested], samples.buckets[self.tested]
        _, cells, sizes = (classes * 1000 + buckets).unique(return_inverse=True, return_counts=True)
        known = (sizes[cells] < design.mean_target[classes] * design.count - 0.5).nonzero()[:, 0]
        kept = known[: _MOST_LOGITS // design.classes]
        weight = int((samples.buckets >= 0).sum()) / max(len(self.tested), 1)
        weights = torch.full((len(kept),), weight * len(known) / max(len(kept), 1)).double()
        return HeldOut(self.held_out[kept] - design.mean_target, classes[kept], weights)

    @cached_property
    def _stand_ins(self) -> HeldOut:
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
        outputs, classes, weights = self._stand_ins
        wrong = self.finished(outputs + self.design.mean_target).argmax(1) != classes
        return float(weights @ wrong.double() / weights.sum().clamp(min=1e-300))

    def _softening(self, accuracy: float) -> float:
        """The factor on the logits at which the mean confidence for new subjects is this.

        Their outputs are not known, so it is found for those of the stand-ins.
        """
        outputs, _, weights = self._stand_ins
        logits = self.finished(outputs + self.design.mean_target)

        def excess(factor: float) -> float:
            return float(weights @ (factor * logits).softmax(1).amax(1) / weights.sum()) - accuracy

        least = 1e-4
        if not len(logits) or excess(1) <= 0:
            return 1.0
        return least if excess(least) >= 0 else float(brentq(excess, least, 1))
