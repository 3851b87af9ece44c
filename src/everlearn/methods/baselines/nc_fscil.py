"""NC-FSCIL (Yang et al., 2023): freeze the encoder, and draw each grade to a fixed direction."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from everlearn.encoders.encoder import Encoder
from everlearn.lessons.lesson import Batch, Lesson
from everlearn.methods.baselines.options import NcFscilOptions
from everlearn.methods.baselines.replay import Replay
from everlearn.store.tensors import stored
from everlearn.tasks.regressor import Moments, Regressor


def simplex(count: int) -> Tensor:
    """Unit vectors whose cosines are all -1 / (count - 1)."""
    return functional.normalize(torch.eye(count) - 1 / count)


class NcFscil(Replay[NcFscilOptions, Regressor]):
    stores_features = True
    embedding: nn.Linear = stored("embedding")
    scores: Moments = stored("scores")

    def __init__(self, encoder: Encoder, options: NcFscilOptions) -> None:
        super().__init__(encoder, options)
        self.embedding = nn.Linear(self.head.mean.in_features, options.vertices)
        self.scores = Moments()

    def begin_lesson(self, lesson: Lesson) -> None:
        super().begin_lesson(lesson)
        self.scores.add(lesson.targets)

    def loss(self, batch: Batch) -> Tensor:
        lesson = batch.lesson
        if lesson.first:
            features = self.encoder(batch.inputs)
            return self.head.loss(features, batch) + self._collapse(features, batch.targets)
        features, old = lesson.features()[batch.rows], self.memory.draw(self.options.replay_size)
        collapse = self._collapse(
            torch.cat([features, old.items]), torch.cat([batch.targets, old.targets])
        )
        return self.head.loss(features, batch) + self.replay_loss(old) + collapse

    def _collapse(self, features: Tensor, scores: Tensor) -> Tensor:
        # No grades are given, so bands of equal probability under a normal curve stand in.
        count = self.options.vertices
        percentiles = torch.special.ndtr((scores - self.scores.mean) / self.scores.spread)
        vertices = simplex(count).to(features)[(percentiles * count).long().clamp(max=count - 1)]
        cosines = torch.cosine_similarity(self.embedding(self.head.hidden(features)), vertices)
        return self.options.collapse_weight * (cosines - 1).square().mean() / 2
