"""ICON: adapters with a moving average, steered by CAST, under an incremental classifier."""

import torch
from torch import Tensor

from everlearn.encoders.encoder import Encoder
from everlearn.lesson import Batch, Lesson
from everlearn.methods.base import Method
from everlearn.methods.icon.cast import cast_loss, cluster_shifts
from everlearn.methods.icon.classifier import IncrementalClassifier
from everlearn.methods.icon.options import IconOptions


class Icon(Method[IconOptions, IncrementalClassifier]):
    """The "adapters" are whichever of the encoder's weights train."""

    average: Tensor
    """Of the adapters; empty until the second lesson."""
    shifts: Tensor
    """What each lesson did to the adapters."""

    def __init__(self, encoder: Encoder, options: IconOptions) -> None:
        super().__init__(encoder, options)
        self.register_buffer("average", torch.zeros(0))
        self.register_buffer("shifts", torch.zeros(0, len(encoder.vector())))

    def build_head(self) -> IncrementalClassifier:
        return IncrementalClassifier(self.encoder.width, self.options)

    def begin_lesson(self, lesson: Lesson) -> None:
        super().begin_lesson(lesson)
        self._start = self.encoder.vector().detach()
        if self.options.ema and not lesson.first and not len(self.average):
            self.average = self._start.clone()
        self._clusters = cluster_shifts(self.shifts, self.options.clusters)
        self._resting_epochs = 0 if lesson.first else self.options.head_only_epochs
        self._start_features = lesson.features() if self._resting_epochs else torch.zeros(0)

    def begin_epoch(self, epoch: int) -> None:
        self._head_only = epoch < self._resting_epochs

    def loss(self, batch: Batch) -> Tensor:
        if self._head_only:
            return self.head.loss(self._start_features[batch.rows], batch)
        loss = self.head.loss(self.encoder(batch.inputs), batch)
        if self._clusters is None:
            return loss
        shift = self.encoder.vector() - self._start
        steering = cast_loss(shift, self._clusters.unlike(shift), self.options.cast_similarity)
        return loss + self.options.cast_weight * steering

    @torch.no_grad()
    def after_step(self) -> None:
        if len(self.average):
            self.average.lerp_(self.encoder.vector(), 1 - self.options.ema_decay)

    @torch.no_grad()
    def end_lesson(self, lesson: Lesson) -> None:
        self.head.end_lesson(lesson)
        if self.options.cast and len(self._start):
            self.shifts = torch.cat([self.shifts, (self.encoder.vector() - self._start)[None]])

    def forward(self, inputs: Tensor) -> Tensor:
        online = super().forward(inputs)
        if not len(self.average):
            return online
        either = torch.maximum(online, self.head(self.encoder.as_of(self.average, inputs)))
        return either / either.sum(1, keepdim=True)

    def remembered(self) -> dict[str, int]:
        return {
            "nodes": len(self.head.owners),
            "extra_nodes": len(self.head.owners) - self.head.class_count,
            "adapter_shifts": len(self.shifts),
        }
