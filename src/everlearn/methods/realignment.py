"""Setting a classifier's nodes to linear discriminants, from sums that follow the encoder.

A lesson's masked loss compares its own classes alone, and so spoils how their nodes compare with
all others. The sums can compare them all.
"""

from typing import TypeVar

import torch
from torch import Tensor

from everlearn.lessons.lesson import Lesson
from everlearn.methods.baselines.options import RealigningOptions
from everlearn.methods.training import GradientMethod
from everlearn.stats.gaussians import compensate_drift
from everlearn.stats.sufficient import SufficientStatistics
from everlearn.store.tensors import buffer
from everlearn.tasks.classifier import Classifier

OptionsT = TypeVar("OptionsT", bound=RealigningOptions)
# Times the mean variance and the features per sample, this is added to each variance.
_SHRINKAGE = 0.1


def discriminants(sums: SufficientStatistics) -> tuple[Tensor, Tensor]:
    """LDA's rows (nodes, width) and biases (nodes,), with equal priors."""
    covariance, centre = sums.scatter / sums.count, sums.centre
    covariance.diagonal().add_(_SHRINKAGE * sums.squares.sum() / sums.count**2 + 1e-12)
    rows = torch.linalg.solve(covariance, (sums.means - centre).T).T
    return rows, -(rows * (sums.means + centre)).sum(1) / 2


class Realigning(GradientMethod[OptionsT, Classifier]):
    node_sums: Tensor = buffer("node_sums", 0, dtype=torch.float64)
    """The packed statistics of what each node was taught."""

    def begin_lesson(self, lesson: Lesson) -> None:
        super().begin_lesson(lesson)
        if self.options.realign and not lesson.first:
            self._features_before = lesson.features().cpu().double()
            self._realign(lesson, self._earlier_sums())

    def end_lesson(self, lesson: Lesson) -> None:
        if not self.options.realign:
            return
        earlier = None
        if not lesson.first:
            after = lesson.features().cpu().double()
            earlier = compensate_drift(self._earlier_sums(), self._features_before, after)
        self.node_sums = self._realign(lesson, earlier).packed()

    def _earlier_sums(self) -> SufficientStatistics:
        return SufficientStatistics.unpacked(self.node_sums, self.encoder.width)

    @torch.no_grad()
    def _realign(
        self, lesson: Lesson, earlier: SufficientStatistics | None
    ) -> SufficientStatistics:
        nodes, head = self.head.newest_nodes(lesson.targets).cpu(), self.head
        sums = SufficientStatistics.of(lesson.features().cpu().double(), nodes, len(head.weight))
        sums = sums.pooled_with(earlier) if earlier else sums
        for weight, value in zip((head.weight, head.bias), discriminants(sums), strict=True):
            weight.copy_(value.float())
        return sums
