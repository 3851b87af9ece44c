"""The one gradient loop, and the hooks through which methods steer it."""

import math
import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from everlearn.encoders.encoder import Encoder
from everlearn.errors import EverlearnError
from everlearn.lessons.lesson import Batch, Lesson
from everlearn.methods.base import BaseMethod, Learnt, is_pretrained
from everlearn.methods.options import Training
from everlearn.runtime.progress import reported
from everlearn.stats.gaussians import GaussianSummary
from everlearn.store.tensors import stored
from everlearn.tasks.base import Head, Task
from everlearn.tasks.registry import TASKS

OptionsT = TypeVar("OptionsT", bound=Training)
HeadT = TypeVar("HeadT", bound=Head)
_STEPS_BETWEEN_LOOKS = 100


class GradientMethod(BaseMethod, Generic[OptionsT, HeadT]):
    """Plain fine-tuning, until hooks are overridden. `begin_lesson` sets what is not saved."""

    head: HeadT = stored("head")
    summary: GaussianSummary = stored("summary")
    first_steps: "SharedSteps | None" = None

    def __init__(self, encoder: Encoder, options: OptionsT) -> None:
        super().__init__(encoder)
        self.options = options
        self.head, self.summary = self.build_head(), GaussianSummary()

    def build_head(self) -> Any:
        return TASKS[self.options.task_name].build_head(self.encoder.width, self.options)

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
        """The weights have just moved, and may be changed."""

    def end_lesson(self, lesson: Lesson) -> None:
        """Training is over: the time to remember."""

    def learn(self, lesson: Lesson, task: Task) -> Learnt:
        self._unless_shared(self._fit_scale, lesson)
        task, lesson = task.before_training(lesson, self.head)
        drifts = self.encoder.trainable() and not lesson.first
        before = self.lesson_features(lesson) if drifts else None
        self.begin_lesson(lesson)
        self._unless_shared(self.take_steps, lesson)
        self.end_lesson(lesson)
        for name, tensor in self.state().items():
            # What is stored of a table, and the mean of a column, may have gaps.
            _require_finite(tensor if tensor.requires_grad else tensor[tensor == tensor], name)
        return Learnt(task, self.review(lesson, before))

    def _unless_shared(self, work: Callable[[Lesson], None], lesson: Lesson) -> None:
        if lesson.first and self.first_steps:
            self.first_steps.once(work, self, lesson)
        else:
            work(lesson)

    def _fit_scale(self, lesson: Lesson) -> None:
        self.encoder.fit_scale(lesson.all_inputs(), lesson.first)

    def take_steps(self, lesson: Lesson) -> None:
        optimiser = _optimiser(self, lesson.first)
        losses = reported(self.losses(lesson), lesson.progress, "Training", self.step_count(lesson))
        seen = []
        for step, loss in enumerate(losses, 1):
            seen.append(loss.detach().reshape(()))
            # Looking at a number on a GPU waits for all the work that is queued there.
            if loss.is_cpu or step % _STEPS_BETWEEN_LOOKS == 0:
                _require_finite(loss, "the loss")
            loss.backward()
            self.before_step()
            optimiser.step()
            optimiser.zero_grad()
            self.after_step()
        self.step_losses = torch.stack(seen).tolist() if seen else []

    def predict_from_features(self, features: Tensor) -> Tensor:
        return self.head(features)

    def predict(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        outputs, novelty = super().predict(inputs)
        return self.head.tempered(outputs, self.summary.temperature), novelty

    def lesson_features(self, lesson: Lesson) -> Tensor:
        """`extract_features` of a whole lesson, (n, width)."""
        return lesson.features()

    @torch.no_grad()
    def review(self, lesson: Lesson, before: Tensor | None) -> list[float | None]:
        """Sums up the lesson just learnt, and says how well each lesson is fitted now."""
        after, fits = self.lesson_features(lesson), {}
        if statistics := self.summary.add(lesson, before, after):
            self.novelty.fit(statistics, after.shape[1])
            predict = self.predict_from_features
            fits = self.summary.review(statistics, after.shape[1], predict, self.head)
        return [fits.get(number) for number in range(int(self.summary.lessons))]

    def trained_weights(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.state().items() if tensor.requires_grad}


class SharedSteps:
    """The work on one lesson, for methods that would all do the very same with it."""

    def __init__(self) -> None:
        self.seconds = 0.0
        """What that work took, once a method has done it."""
        self._outcomes: dict[str, tuple[Any, ...]] = {}

    def once(
        self, work: Callable[[Lesson], None], method: GradientMethod[Any, Any], lesson: Lesson
    ) -> None:
        """Leaves the weights, the lesson and the random stream as `work` does."""
        encoder, parts = method.encoder, nn.ModuleList([method.encoder.neck, method.head])
        if work.__name__ not in self._outcomes:
            started = time.perf_counter()
            work(lesson)
            self._outcomes[work.__name__] = (
                encoder.vector().detach(),
                deepcopy(parts.state_dict()),
                method.step_losses,
                torch.get_rng_state(),
                lesson.features(),
            )
            self.seconds += time.perf_counter() - started
        weights, state, method.step_losses, draws, features = self._outcomes[work.__name__]
        encoder.load_vector(weights)
        parts.load_state_dict(state)
        torch.set_rng_state(draws)
        lesson.assume_features(features)


def _optimiser(method: GradientMethod[Any, Any], first: bool) -> torch.optim.Optimizer:
    """A new one for each lesson, so that no optimiser state needs saving."""
    options = method.options
    slowdown = 1.0 if first else options.encoder_slowdown
    groups: dict[float, list[torch.Tensor]] = {}
    for name, weight in method.named_parameters():
        if weight.requires_grad:
            rate = options.pretrained_rate if is_pretrained(name) else options.learning_rate
            rate *= slowdown if name.startswith("encoder.") else 1.0
            groups.setdefault(rate, []).append(weight)
    return torch.optim.Adam(
        [{"params": weights, "lr": rate} for rate, weights in groups.items()],
        weight_decay=getattr(options, "weight_decay", 0.0),
        fused=True,
    )


def _require_finite(tensor: torch.Tensor, what: str) -> None:
    if not tensor.isfinite().all():
        raise EverlearnError(
            f"{what} stopped being finite, so the lesson was abandoned. Check the data for "
            "extreme values; a new model can also take a lower learning_rate."
        )
