"""Joint training, the upper bound: keep every input, and start again on all of them."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from everlearn.encoders.encoder import Encoder
from everlearn.lessons.lesson import Lesson
from everlearn.methods.memory import Memory
from everlearn.methods.options import Training
from everlearn.methods.training import GradientMethod
from everlearn.store.tensors import buffer, stored
from everlearn.tasks.base import Head


class Joint(GradientMethod[Training, Head]):
    memory: Memory = stored("memory")
    untrained: Tensor = buffer("untrained")

    def __init__(self, encoder: Encoder, options: Training) -> None:
        super().__init__(encoder, options)
        self.memory, self.untrained = Memory(), encoder.vector().detach()

    def begin_lesson(self, lesson: Lesson) -> None:
        rows, memory = torch.arange(len(lesson)), self.memory
        memory.add(lesson, rows, lesson.fetch(rows))
        self._everything = replace(
            lesson,
            fetch=memory.items.__getitem__,
            targets=memory.targets,
            difficulty=memory.difficulty,
            first=True,
        )
        if not lesson.first:
            self.encoder.load_vector(self.untrained)
            self.encoder.fit_scale(self._everything.all_inputs())
            self.head = self.build_head().to(self.encoder.device)
        super().begin_lesson(self._everything)

    def losses(self, lesson: Lesson) -> Iterator[Tensor]:
        return super().losses(self._everything)

    def step_count(self, lesson: Lesson) -> int:
        return super().step_count(self._everything)

    def remembered(self) -> dict[str, int]:
        return {"samples": len(self.memory)}
