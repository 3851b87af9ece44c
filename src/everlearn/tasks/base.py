"""What a task and its head provide."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

from pydantic import BaseModel, ConfigDict
from torch import Tensor

from everlearn.data.sample import Sample, Target
from everlearn.lesson import Batch, Lesson
from everlearn.predictions import Prediction
from everlearn.store.tensors import Stored


class Head(Stored, ABC):
    """Maps features to scores, or to class probabilities."""

    @abstractmethod
    def begin_lesson(self, lesson: Lesson) -> None:
        """Make room for the lesson's classes or scores."""

    @abstractmethod
    def loss(self, features: Tensor, batch: Batch) -> Tensor: ...

    @abstractmethod
    def replay_loss(self, features: Tensor, targets: Tensor, difficulty: Tensor) -> Tensor:
        """The loss on samples from any lesson."""

    @abstractmethod
    def negative_log_likelihood(self, features: Tensor, batch: Batch) -> Tensor:
        """With no noise and no mask."""

    @abstractmethod
    def logits(self, features: Tensor) -> Tensor:
        """One column per class, or a single one for the score."""

    @property
    def unit(self) -> Tensor | float:
        """What a difference between logits is measured in."""
        return 1.0


class Task(BaseModel, ABC):
    """What a model knows about its targets. A lesson makes a new one and leaves the old."""

    model_config = ConfigDict(frozen=True)

    @abstractmethod
    def extended(self, targets: Sequence[Target]) -> Self: ...

    @abstractmethod
    def encode(self, targets: Sequence[Target]) -> Tensor: ...

    @abstractmethod
    def news(self, targets: Sequence[Target]) -> dict[str, Any]:
        """What these targets bring, for the lesson's record."""

    def calibrated(self, lesson: Lesson, head: Head) -> Self:
        """Learn what can be learnt from a lesson that the model has not been trained on yet."""
        return self

    def with_error(self, mean_square: float) -> Self:
        """From a method that can foresee its own error on new samples."""
        return self

    @abstractmethod
    def prediction(self, sample: Sample, output: Tensor, unfamiliar: bool) -> Prediction: ...

    @abstractmethod
    def blank(self, name: str) -> Prediction:
        """The row of a skipped input."""

    @abstractmethod
    def metrics(self, samples: Sequence[Sample], predictions: Sequence[Any]) -> dict[str, Any]: ...
