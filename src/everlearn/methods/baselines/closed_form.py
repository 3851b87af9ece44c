"""What the methods that fit their head from sums have in common."""

from torch import Tensor
from torch.nn import functional

from everlearn.lessons.lesson import Lesson
from everlearn.methods.baselines.base_only import BaseOnly
from everlearn.methods.training import OptionsT


class ClosedForm(BaseOnly[OptionsT]):
    """An encoder that is not frozen is tuned on the first lesson, and then never again."""

    def begin_lesson(self, lesson: Lesson) -> None:
        if self.step_count(lesson):
            super().begin_lesson(lesson)

    def step_count(self, lesson: Lesson) -> int:
        return super().step_count(lesson) if self.encoder.trainable() else 0


def add_by_class(sums: Tensor, values: Tensor, classes: Tensor) -> Tensor:
    """A row per class, with more rows made as classes arrive."""
    room = max(int(classes.max()) + 1 - len(sums), 0)
    return functional.pad(sums, (0, values.shape[1] - sums.shape[1], 0, room)).index_add(
        0, classes, values
    )
