"""One checked batch of training data, as methods see it: no paths, no domains."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from everlearn.encoders.encoder import Encoder
from everlearn.lessons.encoding import Fetch
from everlearn.runtime.progress import Progress


@dataclass
class Lesson:
    """`n` samples. Tensors are on the encoder's device unless their docstring says otherwise."""

    fetch: Fetch
    targets: Tensor
    """(n,) scores in float32 or class numbers, for training by gradients."""
    difficulty: Tensor
    """(n,) all ones unless the model predicts the score per unit of difficulty."""
    first: bool
    encoder: Encoder
    progress: Progress
    encode: Callable[[Tensor], Tensor] | None = None
    """Stands in for the encoder where a method makes features in its own way."""
    classes: Tensor = field(default_factory=torch.Tensor)
    """(n,) class numbers on the CPU. Scored samples are all in class 0."""
    scores: Tensor = field(default_factory=torch.Tensor)
    """(n, scores) per unit of difficulty, in float64 on the CPU. Labels have no columns.
    A missing score is NaN."""
    buckets: Tensor = field(default_factory=torch.Tensor)
    """(n,) on the CPU. Samples of one subject share theirs."""
    _features: tuple[Tensor, Tensor] | None = field(default=None, init=False)

    def __len__(self) -> int:
        return len(self.targets)

    def inputs(self, rows: Tensor, augment: bool = False) -> Tensor:
        """What the encoder's trainable part takes."""
        return self.encoder.resume(self.fetch(rows), augment)

    def in_order(self, at_once: int, activity: str) -> Iterator[Tensor]:
        """Row numbers, `at_once` at a time, with progress reported."""
        self.progress(activity, 0, len(self))
        for rows in torch.arange(len(self)).split(at_once):
            yield rows
            self.progress(activity, int(rows[-1]) + 1, len(self))

    def all_inputs(self) -> Iterator[Tensor]:
        return map(self.inputs, self.in_order(self.encoder.batch_size, "Measuring"))

    def rows_and_classes(
        self, features: Tensor, rows: Tensor | slice = slice(None)
    ) -> tuple[Tensor, Tensor]:
        """As statistics take them: (n, width + scores) in float64 on the CPU, and (n,) classes."""
        return torch.cat([features.cpu().double(), self.scores[rows]], dim=1), self.classes[rows]

    @torch.no_grad()
    def features(self) -> Tensor:
        """(n, width) of the plain views, from the encoder as it is now. Cached until it changes."""
        weights, encode = self.encoder.vector(), self.encode or self.encoder
        if self._features is None or not torch.equal(weights, self._features[0]):
            self._features = weights, torch.cat([encode(x) for x in self.all_inputs()])
        return self._features[1]

    @torch.no_grad()
    def assume_features(self, features: Tensor) -> None:
        """Those that `features` would give now, which are known from elsewhere."""
        self._features = self.encoder.vector(), features

    def shuffled(self, batch_size: int) -> Iterator["Batch"]:
        return (Batch(self, rows) for rows in torch.randperm(len(self)).split(batch_size))


@dataclass
class Batch:
    lesson: Lesson
    rows: Tensor

    @cached_property
    def inputs(self) -> Tensor:
        """Fetched on first use, so a step that needs no encoder pays for none."""
        return self.lesson.inputs(self.rows, augment=True)

    def features_as_of(self, weights: Tensor, plain_features: Tensor) -> Tensor:
        """(batch, width) from an earlier encoder, given its weights and its lesson features."""
        encoder = self.lesson.encoder
        if encoder.options.augment:  # it must see the same random view
            return encoder.forward_with(weights, self.inputs)
        return plain_features[self.rows]

    @property
    def targets(self) -> Tensor:
        return self.lesson.targets[self.rows]

    @property
    def difficulty(self) -> Tensor:
        return self.lesson.difficulty[self.rows]
