"""What the baselines that replay stored samples have in common."""

from typing import TypeVar

import torch
from torch import Tensor

from everlearn.encoders.encoder import Encoder
from everlearn.lessons.lesson import Lesson
from everlearn.methods.baselines import options
from everlearn.methods.memory import Memory, Replayed
from everlearn.methods.training import GradientMethod, HeadT
from everlearn.store.tensors import stored

ReplayT = TypeVar(
    "ReplayT",
    bound=options.MerScore
    | options.MerLabel
    | options.DerppScore
    | options.DerppLabel
    | options.GemOptions
    | options.TopicOptions
    | options.NcFscilOptions,
)


class Replay(GradientMethod[ReplayT, HeadT]):
    """Stores a few random samples of each lesson."""

    stores_features = False
    memory: Memory = stored("memory")

    def __init__(self, encoder: Encoder, options: ReplayT) -> None:
        super().__init__(encoder, options)
        self.memory = Memory()

    def replayed_features(self, replayed: Replayed, augment: bool = True) -> Tensor:
        if self.stores_features:
            return replayed.items
        return self.encoder(self.encoder.resume(replayed.items, augment))

    def replay_loss(self, replayed: Replayed) -> Tensor:
        features = self.replayed_features(replayed)
        return self.head.replay_loss(features, replayed.targets, replayed.difficulty)

    def end_lesson(self, lesson: Lesson) -> None:
        self.store(lesson, torch.randperm(len(lesson))[: self.options.memory_size])

    def store(self, lesson: Lesson, rows: Tensor) -> None:
        items = lesson.features()[rows] if self.stores_features else lesson.fetch(rows)
        self.memory.add(lesson, rows, items)

    def remembered(self) -> dict[str, int]:
        return {"scored_features" if self.stores_features else "samples": len(self.memory)}
