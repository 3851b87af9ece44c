"""The control that learns the first lesson and ignores the rest."""

from collections.abc import Iterator

from torch import Tensor

from everlearn.lessons.lesson import Lesson
from everlearn.methods.training import GradientMethod, OptionsT
from everlearn.tasks.base import Head


class BaseOnly(GradientMethod[OptionsT, Head]):
    def begin_lesson(self, lesson: Lesson) -> None:
        if lesson.first:
            super().begin_lesson(lesson)

    def losses(self, lesson: Lesson) -> Iterator[Tensor]:
        if self.step_count(lesson):
            yield from super().losses(lesson)

    def step_count(self, lesson: Lesson) -> int:
        return super().step_count(lesson) if lesson.first else 0
