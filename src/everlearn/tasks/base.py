"""What a task and its head provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor

from everlearn.checks.cells import Mask, Numbers
from everlearn.data.sample import Sample, Target
from everlearn.encoders.encoder import Encoder
from everlearn.findings import Finding
from everlearn.lessons.encoding import CachedSamples
from everlearn.lessons.folds import bucket_of
from everlearn.lessons.lesson import Batch, Lesson
from everlearn.predictions import Prediction
from everlearn.runtime.progress import Progress
from everlearn.store.tensors import Stored
from everlearn.tasks.terms import Figures
from everlearn.tasks.verdicts import Estimate


class Expectation(NamedTuple):
    """Of one score, per unit of difficulty."""

    mean: float
    square_error: float
    """The one foreseen for new samples."""
    subjects: float | None
    """On how many that rests."""


class Head(Stored, ABC):
    """Maps features (n, width) to outputs: scores (n,), or class probabilities (n, classes)."""

    @abstractmethod
    def begin_lesson(self, lesson: Lesson) -> None:
        """Makes room for the lesson's classes or scores."""

    @abstractmethod
    def loss(self, features: Tensor, batch: Batch) -> Tensor:
        """The task's own loss on a batch of the present lesson."""

    @abstractmethod
    def replay_loss(self, features: Tensor, targets: Tensor, difficulty: Tensor) -> Tensor:
        """The loss on samples from any lesson."""

    @abstractmethod
    def negative_log_likelihood(self, features: Tensor, batch: Batch) -> Tensor:
        """The loss with no noise and no mask, whose gradients give the Fisher information."""

    @abstractmethod
    def logits(self, features: Tensor) -> Tensor:
        """(n, classes), or (n, 1) for a score."""

    def distillation_loss(self, student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
        """How far the student's logits are from the teacher's."""
        return ((student - teacher) / self.unit).square().mean()

    def as_targets(self, values: Tensor) -> Tensor:
        """From real numbers (n,) that were drawn around some targets to valid targets."""
        return values

    def tempered(self, outputs: Tensor, temperature: Tensor) -> Tensor:
        """Outputs after temperature scaling, which leaves scores alone."""
        return outputs

    def best_temperature(self, outputs: Tensor, classes: Tensor, weights: Tensor) -> float:
        """The one that best calibrates the outputs of these weighted samples."""
        return 1.0

    @abstractmethod
    def fit(self, outputs: Tensor, classes: Tensor, scores: Tensor, weights: Tensor) -> float:
        """The accuracy, or the root mean squared error, over these weighted samples."""

    @property
    def unit(self) -> Tensor | float:
        """What a difference between logits is measured in."""
        return 1.0


class Task(BaseModel, ABC):
    """What a model knows about its targets. A lesson makes a new one and leaves the old."""

    model_config = ConfigDict(frozen=True)

    @property
    def score_count(self) -> int:
        """How many scores a sample has. Statistics hold them as columns after the features."""
        return 0

    @staticmethod
    def build_head(width: int, options: Any) -> Head:
        """For a gradient method with these options, on features of this width."""
        raise NotImplementedError

    def validate_target(self, sample: Sample) -> str | None:
        """Why its target cannot be taught."""
        return None

    @abstractmethod
    def review(
        self, samples: Sequence[Sample], place: str, taught: int, expected: Numbers | None = None
    ) -> Iterable[Finding]:
        """Of targets that are about to join `taught` others. `expected` are the model's outputs."""

    @abstractmethod
    def is_familiar(self, samples: Sequence[Sample]) -> Mask:
        """Whether each one's target is like some that was taught, as its input then should be."""

    @abstractmethod
    def copies_of_the_target(
        self, table: Numbers, samples: Sequence[Sample], names: Sequence[str]
    ) -> list[int]:
        """The columns of their features (n, width) that give their targets away."""

    @abstractmethod
    def likely_label_errors(
        self, samples: Sequence[Sample], unseen: Tensor, before: Self
    ) -> Iterable[Finding]:
        """Targets that held-out outputs contradict, the likeliest slip first."""

    @abstractmethod
    def extended(self, targets: Sequence[Target]) -> Self:
        """With the classes or the range of these targets as well."""

    @abstractmethod
    def encode(self, targets: Sequence[Target]) -> tuple[Tensor, Tensor, Tensor]:
        """The `targets`, `classes` and `scores` of a `Lesson`, before any difficulty."""

    @abstractmethod
    def lesson_facts(self, targets: Sequence[Target]) -> dict[str, Any]:
        """What the record of a lesson says of its targets, given the task before that lesson."""

    def require_examples(self) -> None:
        """Refuses to be fitted where some target has never been seen."""

    def before_training(self, lesson: Lesson, head: Head) -> tuple[Self, Lesson]:
        """Learns what a lesson tells while it is still unseen, and readies it for gradients."""
        return self, lesson

    def with_expectations(self, each_score: Sequence[Expectation]) -> Self:
        return self

    @abstractmethod
    def held_out(
        self, estimates: Sequence[Estimate | None], options: Mapping[str, Any]
    ) -> Figures | None:
        """The figures and the verdict that users see, from an estimate for each target."""

    @abstractmethod
    def settled(self, figures: Figures | None, taught: int, options: Mapping[str, Any]) -> Self:
        """With the bounds on its answers that follow from those figures and so many samples."""

    @abstractmethod
    def prediction(self, sample: Sample, output: Tensor, novelty: float) -> Prediction: ...

    @abstractmethod
    def for_stillness(self, outputs: Tensor, difficulty: Tensor | float) -> Tensor:
        """What takes the place of a batch's outputs where its inputs do not move."""

    @abstractmethod
    def blank(self, name: str) -> Prediction:
        """The row of a skipped input."""

    @abstractmethod
    def exported(
        self, outputs: Tensor, novelty: Tensor, difficulty: Tensor | float
    ) -> dict[str, Tensor]:
        """A batch's predictions as the named outputs of an ONNX graph, `strangeness` last."""

    @abstractmethod
    def metrics(self, samples: Sequence[Sample], predictions: Sequence[Any]) -> dict[str, Any]: ...

    @abstractmethod
    def doubt(self, output: Tensor, novelty: float) -> float:
        """Higher where the true target would teach more. Only its order means anything."""

    @abstractmethod
    def answer_for(self, output: Tensor) -> Callable[[Sample, Tensor], float]:
        """What to follow as an input is altered: the score, or the chance of this label."""

    def lesson(
        self, cached: CachedSamples, first: bool, encoder: Encoder, progress: Progress
    ) -> Lesson:
        """What a method may see of these samples."""
        samples, device = cached.samples, encoder.device
        targets, classes, scores = self.encode([sample.target or 0.0 for sample in samples])
        difficulty = torch.tensor([s.difficulty or 1.0 for s in samples], dtype=torch.float64)
        on_device = targets.to(device), difficulty.float().to(device)
        exact = classes, scores / difficulty[:, None], torch.tensor([*map(bucket_of, samples)])
        return Lesson(cached.fetch, *on_device, first, encoder, progress, None, *exact)
