"""What every method stores, and the hooks through which most steer the one training loop."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from everlearn.encoders.encoder import Encoder
from everlearn.lesson import Batch, Lesson
from everlearn.methods.familiarity import Familiarity
from everlearn.methods.options import LabelTraining, ScoreTraining, Training
from everlearn.methods.summary import Summary
from everlearn.store.tensors import Stored, key_of, stored
from everlearn.tasks.base import Head
from everlearn.tasks.classifier import Classifier
from everlearn.tasks.regressor import Regressor

OptionsT = TypeVar("OptionsT", bound=Training)
HeadT = TypeVar("HeadT", bound=Head)


class BaseMethod(Stored):
    """Whatever must outlast a lesson is a parameter or a buffer, and may grow."""

    encoder: Encoder = stored("encoder")
    familiarity: Familiarity = stored("novelty")

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder, self.familiarity = encoder, Familiarity()

    def describe(self, inputs: Tensor) -> Tensor:
        """The features that the answers rest on."""
        return self.encoder(inputs)

    def read(self, features: Tensor) -> Tensor:
        """Scores or class probabilities."""
        raise NotImplementedError

    def respond(self, inputs: Tensor, features: Tensor) -> Tensor:
        """The same, for a method that needs more than the features."""
        return self.read(features)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.respond(inputs, self.describe(inputs))

    def answer(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """What users get: the outputs, and a strangeness that passes 1 for unfamiliar inputs."""
        features = self.describe(inputs)
        return self.respond(inputs, features), self.familiarity(features)

    def remembered(self) -> dict[str, int]:
        """Counts of what is stored beside the weights, named for users."""
        return {}

    def state(self) -> dict[str, Tensor]:
        """Everything but the pretrained weights that stay frozen, as live tensors."""
        own = {
            key_of(self, name): tensor
            for name, tensor in self.state_dict(keep_vars=True).items()
            if not name.startswith("encoder.backbone.")
        }
        tuned = self.encoder.tuned_weights()
        return own | {f"encoder.tuned.{name}": weight for name, weight in tuned.items()}

    @torch.no_grad()
    def restore(self, saved: Mapping[str, Tensor]) -> None:
        self.zero_grad()
        for name, tensor in self.state().items():
            tensor.data = saved[name].to(tensor.device, copy=True)

    def place(self, device: torch.device) -> None:
        """Sums in float64 stay on the CPU, as Apple's GPUs have no such type."""
        for tensor in (*self.parameters(), *self.buffers()):
            if tensor.dtype != torch.float64:
                tensor.data = tensor.data.to(device)


class Method(BaseMethod, Generic[OptionsT, HeadT]):
    """Learns by gradients. `begin_lesson` sets afresh the attributes that are not saved."""

    head: HeadT = stored("head")
    summary: Summary = stored("summary")

    def __init__(self, encoder: Encoder, options: OptionsT) -> None:
        super().__init__(encoder)
        self.options = options
        self.head, self.summary = self.build_head(), Summary()

    def build_head(self) -> Any:
        options, width = self.options, self.encoder.width
        if isinstance(options, ScoreTraining):
            return Regressor(width, options.standardise)
        assert isinstance(options, LabelTraining)
        return Classifier(width, options.node_start, options.mask)

    def begin_lesson(self, lesson: Lesson) -> None:
        self.head.begin_lesson(lesson)

    def losses(self, lesson: Lesson) -> Iterator[Tensor]:
        """The optimiser takes one step on each, before the next is asked for."""
        for epoch in range(self.options.epochs):
            self.epoch = epoch
            yield from map(self.loss, lesson.shuffled(self.options.batch_size))

    def step_count(self, lesson: Lesson) -> int:
        return self.options.epochs * math.ceil(len(lesson) / self.options.batch_size)

    def loss(self, batch: Batch) -> Tensor:
        return self.head.loss(self.encoder(batch.inputs), batch)

    def before_step(self) -> None:
        """The gradients are in place, and may be changed."""

    def after_step(self) -> None:
        pass

    def end_lesson(self, lesson: Lesson) -> None:
        pass

    def read(self, features: Tensor) -> Tensor:
        return self.head(features)

    def answer(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        outputs, strangeness = super().answer(inputs)
        return self.summary.calibrated(outputs), strangeness

    def described(self, lesson: Lesson) -> Tensor:
        """`describe` for a whole lesson."""
        return lesson.features()

    @torch.no_grad()
    def review(self, lesson: Lesson, before: Tensor | None) -> list[float | None]:
        """Sums up the lesson just learnt, and says how well each lesson is fitted now."""
        after, fits = self.described(lesson), {}
        if sums := self.summary.add(lesson, before, after):
            self.familiarity.fit(sums, after.shape[1])
            fits = self.summary.review(sums, after.shape[1], self.read)
        return [fits.get(number) for number in range(int(self.summary.lessons))]

    def trained_weights(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.state().items() if tensor.requires_grad}
