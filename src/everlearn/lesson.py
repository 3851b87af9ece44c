"""One checked batch of training data, as methods see it: no paths, no domains."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from everlearn.encoders.encoder import Encoder
from everlearn.examples import Fetch, in_order
from everlearn.progress import Progress


@dataclass
class Lesson:
    fetch: Fetch
    targets: Tensor
    difficulty: Tensor
    first: bool
    encoder: Encoder
    progress: Progress
    encode: Callable[[Tensor], Tensor] | None = None
    """Stands in for the encoder where a method makes features in its own way."""
    _features: tuple[Tensor, Tensor] | None = field(default=None, init=False)

    def __len__(self) -> int:
        return len(self.targets)

    def inputs(self, rows: Tensor, augment: bool = False) -> Tensor:
        """What the encoder's trainable part takes."""
        return self.encoder.resume(self.fetch(rows), augment)

    def in_order(self, at_once: int, activity: str) -> Iterator[Tensor]:
        return in_order(len(self), at_once, activity, self.progress)

    def all_inputs(self) -> Iterator[Tensor]:
        return map(self.inputs, self.in_order(self.encoder.batch_size, "Measuring"))

    def rows_and_classes(
        self, features: Tensor, rows: Tensor | slice = slice(None)
    ) -> tuple[Tensor, Tensor]:
        """As sums take them: a score, per unit of difficulty, is a last column, and in class 0."""
        values, targets = features.cpu().double(), self.targets[rows].cpu()
        if not targets.is_floating_point():
            return values, targets
        scores = targets.double() / self.difficulty[rows].cpu()
        return torch.column_stack([values, scores]), torch.zeros_like(targets, dtype=torch.long)

    @torch.no_grad()
    def features(self) -> Tensor:
        """Of the plain view, from the encoder as it is now. Reused while it stays the same."""
        weights, encode = self.encoder.vector(), self.encode or self.encoder
        if self._features is None or not torch.equal(weights, self._features[0]):
            self._features = weights, torch.cat([encode(x) for x in self.all_inputs()])
        return self._features[1]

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
        """From an earlier encoder, given its weights and its features of the whole lesson."""
        encoder = self.lesson.encoder
        if encoder.options.augment:  # it must see the same random view
            return encoder.as_of(weights, self.inputs)
        return plain_features[self.rows]

    @property
    def targets(self) -> Tensor:
        return self.lesson.targets[self.rows]

    @property
    def difficulty(self) -> Tensor:
        return self.lesson.difficulty[self.rows]
