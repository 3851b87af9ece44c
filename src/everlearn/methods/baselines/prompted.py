"""What the prompt methods have in common: a frozen transformer, asked twice."""

from abc import ABC, abstractmethod
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from everlearn.encoders.encoder import Encoder
from everlearn.encoders.prompts import Prompting
from everlearn.lessons.lesson import Batch, Lesson
from everlearn.methods.training import GradientMethod, OptionsT
from everlearn.tasks.classifier import Classifier


class Prompted(GradientMethod[OptionsT, Classifier], ABC):
    """An image's *query*, its feature without prompts, decides which prompts it gets."""

    is_prompted = True

    def __init__(self, encoder: Encoder, options: OptionsT) -> None:
        super().__init__(encoder, options)
        self.prompting = Prompting(encoder)

    @abstractmethod
    def prompted_features(self, tokens: Tensor, queries: Tensor, learning: bool) -> Tensor:
        """(n, width) from the embedded tokens (n, tokens, width) and the queries (n, width)."""

    def penalty(self, queries: Tensor) -> Tensor | float:
        return 0.0

    def begin_lesson(self, lesson: Lesson) -> None:
        self.queries = lesson.features()
        prompted = replace(
            lesson, encode=lambda x: self.prompted_features(x, self.encoder(x), True)
        )
        super().begin_lesson(prompted)

    def loss(self, batch: Batch) -> Tensor:
        queries = self.queries[batch.rows]
        features = self.prompted_features(batch.inputs, queries, learning=True)
        return self.head.loss(features, batch) + self.penalty(queries)

    def features_given(self, tokens: Tensor, queries: Tensor) -> Tensor:
        """What predictions are made from."""
        return self.prompted_features(tokens, queries, learning=False)

    def extract_features(self, inputs: Tensor) -> Tensor:
        return self.features_given(inputs, self.encoder(inputs))

    @torch.no_grad()
    def lesson_features(self, lesson: Lesson) -> Tensor:
        queries, batches = lesson.features(), lesson.in_order(self.encoder.batch_size, "Measuring")
        return torch.cat([self.features_given(lesson.inputs(r), queries[r]) for r in batches])


def uniform(*shape: int, reach: float = 1.0) -> nn.Parameter:
    return nn.Parameter(reach * (2 * torch.rand(shape) - 1))


def cosines(queries: Tensor, keys: Tensor) -> Tensor:
    return functional.normalize(queries) @ functional.normalize(keys).T
