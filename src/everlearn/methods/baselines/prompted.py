"""What the prompt methods have in common: a frozen transformer, asked twice."""

from abc import ABC, abstractmethod
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from everlearn.encoders.encoder import Encoder
from everlearn.encoders.prompts import Prompting
from everlearn.lesson import Batch, Lesson
from everlearn.methods.base import Method, OptionsT
from everlearn.tasks.classifier import Classifier


class Prompted(Method[OptionsT, Classifier], ABC):
    """An image's *query*, its feature without prompts, decides which prompts it gets."""

    def __init__(self, encoder: Encoder, options: OptionsT) -> None:
        super().__init__(encoder, options)
        self.prompting = Prompting(encoder)

    @abstractmethod
    def features(self, tokens: Tensor, queries: Tensor, learning: bool) -> Tensor: ...

    def penalty(self, queries: Tensor) -> Tensor | float:
        return 0.0

    def begin_lesson(self, lesson: Lesson) -> None:
        self.queries = lesson.features()
        prompted = replace(lesson, encode=lambda x: self.features(x, self.encoder(x), True))
        super().begin_lesson(prompted)

    def loss(self, batch: Batch) -> Tensor:
        queries = self.queries[batch.rows]
        features = self.features(batch.inputs, queries, learning=True)
        return self.head.loss(features, batch) + self.penalty(queries)

    def describe(self, inputs: Tensor) -> Tensor:
        return self.features(inputs, self.encoder(inputs), learning=False)

    def described(self, lesson: Lesson) -> Tensor:
        return replace(lesson, encode=self.describe).features()


def uniform(*shape: int) -> nn.Parameter:
    return nn.Parameter(2 * torch.rand(shape) - 1)


def cosines(queries: Tensor, keys: Tensor) -> Tensor:
    return functional.normalize(queries) @ functional.normalize(keys).T
