"""SLCA (Zhang et al., 2023): a slow encoder, then a head aligned on features drawn at random."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from everlearn.encoders.encoder import Encoder
from everlearn.lessons.lesson import Lesson
from everlearn.methods.baselines.options import SlcaLabel, SlcaScore
from everlearn.methods.memory import appended
from everlearn.methods.training import GradientMethod
from everlearn.store.tensors import Stored, buffer, stored
from everlearn.tasks.base import Head

_ALIGNMENT_BATCH = 128


class Gaussians(Stored):
    """Each covariance is a few leading directions plus a diagonal, as samples are few."""

    means: Tensor = buffer("means", 0)
    directions: Tensor = buffer("directions", 0)
    residuals: Tensor = buffer("residuals", 0)

    def __init__(self, rank: int) -> None:
        super().__init__()
        self.rank = rank

    def __len__(self) -> int:
        return len(self.means)

    def add(self, points: Tensor) -> None:
        spread, mean = torch.std_mean(points, dim=0, correction=0)
        # Standardised, so that a score's units do not decide which directions lead.
        standard = (points - mean) / spread.clamp(min=1e-12) / math.sqrt(len(points))
        _, sizes, axes = torch.linalg.svd(standard.cpu(), full_matrices=False)
        leading = (sizes[:, None] * axes)[: self.rank].to(points) * spread
        leading = functional.pad(leading, (0, 0, 0, self.rank - len(leading)))
        residual = (spread.square() - leading.square().sum(0)).clamp(min=0).sqrt()
        self.means = appended(self.means, mean[None])
        self.directions = appended(self.directions, leading[None])
        self.residuals = appended(self.residuals, residual[None])

    def draw(self, which: Tensor) -> Tensor:
        along = torch.randn(len(which), 1, self.rank).to(self.means)
        across = torch.randn(len(which), self.means.shape[1]).to(self.means)
        spread = (along @ self.directions[which]).squeeze(1) + across * self.residuals[which]
        return self.means[which] + spread


class Slca(GradientMethod[SlcaScore | SlcaLabel, Head]):
    """The target is a last coordinate: in one Gaussian per lesson, or per lesson and class."""

    gaussians: Gaussians = stored("gaussians")

    def __init__(self, encoder: Encoder, options: SlcaScore | SlcaLabel) -> None:
        super().__init__(encoder, options)
        self.gaussians = Gaussians(options.rank)

    def begin_lesson(self, lesson: Lesson) -> None:
        super().begin_lesson(lesson)
        count = len(self.gaussians) + len(lesson.classes.unique())
        self._draws = 0 if lesson.first else count * self.options.alignment_samples

    def losses(self, lesson: Lesson) -> Iterator[Tensor]:
        yield from super().losses(lesson)
        points = torch.column_stack([lesson.features(), lesson.targets / lesson.difficulty])
        for group in lesson.classes.unique():
            self.gaussians.add(points[lesson.classes == group])
        for _ in range(self.options.alignment_passes if self._draws else 0):
            for draws in torch.randperm(self._draws).split(_ALIGNMENT_BATCH):
                drawn = self.gaussians.draw(draws % len(self.gaussians))
                features, last, typical = drawn[:, :-1], drawn[:, -1], lesson.difficulty.mean()
                yield self.head.replay_loss(features, self.head.as_targets(last * typical), typical)

    def step_count(self, lesson: Lesson) -> int:
        alignment = self.options.alignment_passes * math.ceil(self._draws / _ALIGNMENT_BATCH)
        return super().step_count(lesson) + alignment

    def remembered(self) -> dict[str, int]:
        return {"gaussians": len(self.gaussians)}
