"""The stored features, and ordered uniform sampling, which picks them."""

import torch
from torch import Tensor, nn

from everlearn.lesson import Lesson


def ordered_uniform_sample(scores: Tensor, keep: int) -> Tensor:
    """Rows at evenly spaced ranks of score, both extremes included; for one row, the median."""
    order, count = scores.argsort(stable=True), len(scores)
    if count <= keep:
        return order
    if keep == 1:
        return order[[count // 2]]
    return order[[(2 * i * (count - 1) + keep - 1) // (2 * (keep - 1)) for i in range(keep)]]


class FeatureMemory(nn.Module):
    features: Tensor
    scores: Tensor
    difficulty: Tensor
    lesson_numbers: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("features", torch.zeros(0, width))
        self.register_buffer("scores", torch.zeros(0))
        self.register_buffer("difficulty", torch.zeros(0))
        self.register_buffer("lesson_numbers", torch.zeros(0, dtype=torch.long))

    def __len__(self) -> int:
        return len(self.scores)

    def add(self, lesson: Lesson, rows: Tensor) -> None:
        number = int(self.lesson_numbers[-1]) + 1 if len(self) else 0
        numbers = self.lesson_numbers.new_full((len(rows),), number)
        self.features = torch.cat([self.features, lesson.features()[rows]])
        self.scores = torch.cat([self.scores, lesson.targets[rows]])
        self.difficulty = torch.cat([self.difficulty, lesson.difficulty[rows]])
        self.lesson_numbers = torch.cat([self.lesson_numbers, numbers])

    def draw(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Features, scores and difficulties, without replacement."""
        rows = torch.randperm(len(self))[:count]
        return self.features[rows], self.scores[rows], self.difficulty[rows]
