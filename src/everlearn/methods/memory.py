"""What a method keeps of single samples, for replay."""

from typing import NamedTuple

import torch
from torch import Tensor

from everlearn.lessons.lesson import Lesson
from everlearn.store.tensors import Stored, buffer


class Replayed(NamedTuple):
    rows: Tensor
    items: Tensor
    targets: Tensor
    difficulty: Tensor


class Memory(Stored):
    """Its items are features or prepared inputs, as the method chooses."""

    items: Tensor = buffer("items", 0)
    targets: Tensor = buffer("targets", 0)
    difficulty: Tensor = buffer("difficulty", 0)
    lesson_numbers: Tensor = buffer("lesson_numbers", 0)

    def __len__(self) -> int:
        return len(self.targets)

    def add(self, lesson: Lesson, rows: Tensor, items: Tensor) -> None:
        number = int(self.lesson_numbers[-1]) + 1 if len(self) else 0
        self.items = appended(self.items, items)
        self.targets = appended(self.targets, lesson.targets[rows])
        self.difficulty = appended(self.difficulty, lesson.difficulty[rows])
        self.lesson_numbers = appended(self.lesson_numbers, torch.full((len(rows),), number))

    def at(self, rows: Tensor) -> Replayed:
        return Replayed(rows, self.items[rows], self.targets[rows], self.difficulty[rows])

    def draw(self, count: int) -> Replayed:
        """Without replacement."""
        return self.at(torch.randperm(len(self))[:count])


def appended(kept: Tensor, new: Tensor) -> Tensor:
    """An empty buffer takes the shape and type of its first rows."""
    new = new.detach().to(kept.device)
    return torch.cat([kept, new]) if len(kept) else new.clone()
