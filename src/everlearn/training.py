"""The one gradient loop."""

from typing import Any

import torch

from everlearn.errors import EverlearnError
from everlearn.lesson import Lesson
from everlearn.methods.base import Method
from everlearn.progress import Progress

_STEPS_BETWEEN_LOOKS = 100


def train(method: Method[Any, Any], lesson: Lesson, progress: Progress) -> list[float | None]:
    """Returns how well each lesson so far is fitted."""
    drifts = method.encoder.trainable() and not lesson.first
    before = method.described(lesson) if drifts else None
    method.begin_lesson(lesson)
    optimiser, steps = _optimiser(method, lesson.first), method.step_count(lesson)
    progress("Training", 0, steps)
    for done, loss in enumerate(method.losses(lesson), 1):
        # Looking at a number on a GPU waits for all the work that is queued there.
        if loss.is_cpu or done % _STEPS_BETWEEN_LOOKS == 0:
            _require_finite(loss, "the loss")
        loss.backward()
        method.before_step()
        optimiser.step()
        optimiser.zero_grad()
        method.after_step()
        progress("Training", done, steps)
    method.end_lesson(lesson)
    for name, tensor in method.state().items():
        _require_finite(tensor, name)
    return method.review(lesson, before)


def _optimiser(method: Method[Any, Any], first: bool) -> torch.optim.Optimizer:
    """A new one for each lesson, so that no optimiser state needs saving."""
    options = method.options
    slowdown = 1.0 if first else options.encoder_slowdown
    groups: dict[float, list[torch.Tensor]] = {}
    for name, weight in method.named_parameters():
        if weight.requires_grad:
            pretrained = name.startswith("encoder.backbone.")
            rate = options.pretrained_rate if pretrained else options.learning_rate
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
