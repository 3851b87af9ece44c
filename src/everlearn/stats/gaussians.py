"""What a trained model knows of its past: a Gaussian for each class of each lesson.

No method learns from it. Draws from it stand in for the data that is gone, to calibrate
confidences and to estimate how well each lesson is still fitted.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from everlearn.lessons.lesson import Lesson
from everlearn.stats.sufficient import SufficientStatistics
from everlearn.store.tensors import Stored, buffer
from everlearn.tasks.base import Head

_FEWEST_SAMPLES = 3  # fewer could be read straight off their mean and scatter
_DRAWS = 2048


class GaussianSummary(Stored):
    """A *cell* is one class of one lesson. Scored samples are one class."""

    cells: Tensor = buffer("cells", 0, 2, dtype=torch.long)
    """(cells, 2) each one's lesson and class."""
    packed: Tensor = buffer("packed", 0, dtype=torch.float64)
    lessons: Tensor = buffer("lessons", dtype=torch.long)
    temperature: Tensor = buffer("temperature", fill=1)

    def add(
        self, lesson: Lesson, before: Tensor | None, after: Tensor
    ) -> SufficientStatistics | None:
        """From features (n, width) before and after training. Returns all cells' statistics."""
        rows, classes = lesson.rows_and_classes(after)
        summed = (
            SufficientStatistics.unpacked(self.packed, rows.shape[1]) if len(self.cells) else None
        )
        if summed and before is not None:
            summed = compensate_drift(summed, before.cpu().double(), rows[:, : after.shape[1]])
        kept = classes.bincount()[classes] >= _FEWEST_SAMPLES
        if kept.any():
            present, positions = classes[kept].unique(return_inverse=True)
            new = SufficientStatistics.of(rows[kept], positions, len(present))
            summed = summed.beside(new) if summed else new
            cells = torch.column_stack([self.lessons.cpu().expand(len(present)), present])
            self.cells = torch.cat([self.cells, cells.to(self.cells)])
        self.lessons += 1
        if summed:
            self.packed = summed.packed()
        return summed

    def review(
        self, summed: SufficientStatistics, width: int, predict: Callable[..., Tensor], head: Head
    ) -> dict[int, float]:
        """Sets the temperature. Returns the accuracy, or the error, of each lesson with a cell."""
        cells = torch.arange(len(summed.counts)).repeat(max(_DRAWS // len(summed.counts), 8))
        variances, axes = torch.linalg.eigh(summed.scatter / (summed.count - len(summed.counts)))
        noise = torch.randn(len(cells), len(axes)).double() * variances.clamp(min=0).sqrt()
        draws = (summed.means[cells] + noise @ axes.T).float()
        outputs = predict(draws[:, :width].to(self.cells.device)).cpu().float()
        (lessons, classes), weights = self.cells.cpu()[cells].T, summed.counts[cells].float()
        self.temperature.fill_(head.best_temperature(outputs, classes, weights))
        drawn = outputs, classes, draws[:, width:]
        return {n: head.fit(*drawn, weights * (lessons == n)) for n in lessons.unique().tolist()}


def compensate_drift(
    summed: SufficientStatistics, before: Tensor, after: Tensor
) -> SufficientStatistics:
    """Carries statistics through the affine map that moved a lesson's features (n, width).

    The map is a ridge regression, shrunk towards no change.
    """
    width, centre = before.shape[1], before.mean(0)
    places, moves = before - centre, after - before
    gram = places.T @ places
    gram.diagonal().add_(gram.trace() / width + 1e-12)
    change = torch.zeros_like(summed.scatter)
    change[:width, :width] = torch.linalg.solve(gram, places.T @ moves)
    means = summed.means.clone()
    means[:, :width] += moves.mean(0) + (means[:, :width] - centre) @ change[:width, :width]
    change.diagonal().add_(1)
    return SufficientStatistics(summed.counts, means, change.T @ summed.scatter @ change)
