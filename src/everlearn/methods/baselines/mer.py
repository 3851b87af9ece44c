"""Meta-experience replay (Riemer et al., 2019): replay, with Reptile's partial steps."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from everlearn.lessons.lesson import Batch, Lesson
from everlearn.methods.baselines.options import MerLabel, MerScore
from everlearn.methods.baselines.replay import Replay
from everlearn.tasks.base import Head


class Mer(Replay[MerScore | MerLabel, Head]):
    def losses(self, lesson: Lesson) -> Iterator[Tensor]:
        for _ in range(self.options.epochs):
            for batch in lesson.shuffled(self.options.batch_size):
                with self._keeping(self.options.across_rate):
                    for _ in range(self.options.inner_steps):
                        with self._keeping(self.options.within_rate):
                            yield self.loss(batch)

    def step_count(self, lesson: Lesson) -> int:
        return self.options.inner_steps * super().step_count(lesson)

    def loss(self, batch: Batch) -> Tensor:
        loss = super().loss(batch)
        if not len(self.memory):
            return loss
        return loss + self.replay_loss(self.memory.draw(self.options.replay_size))

    @contextmanager
    def _keeping(self, share: float) -> Iterator[None]:
        """Only this share of the change to the weights outlasts the block."""
        weights = self.trained_weights().values() if share < 1 else ()
        starts = [weight.detach().clone() for weight in weights]
        yield
        with torch.no_grad():
            for weight, start in zip(weights, starts, strict=True):
                weight.lerp_(start, 1 - share)
