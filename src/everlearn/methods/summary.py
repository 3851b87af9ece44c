"""What a trained model knows of its past: a Gaussian for each class of each lesson.

No method learns from it. Draws from it stand in for the data that is gone, to calibrate
confidences and to estimate how well each lesson is still fitted.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from everlearn.lesson import Lesson
from everlearn.methods.sums import Sums
from everlearn.store.tensors import Stored, buffer

_FEWEST_SAMPLES = 3  # fewer could be read straight off their mean and scatter
_DRAWS = 2048
_TEMPERATURES = torch.logspace(-1, 1.5, 26)


class Summary(Stored):
    """A *cell* is one class of one lesson. Scores have one class, and are the last column."""

    cells: Tensor = buffer("cells", 0, 2, dtype=torch.long)
    """Each one's lesson and class."""
    packed: Tensor = buffer("packed", 0, dtype=torch.float64)
    lessons: Tensor = buffer("lessons", dtype=torch.long)
    temperature: Tensor = buffer("temperature", fill=1)

    def add(self, lesson: Lesson, before: Tensor | None, after: Tensor) -> Sums | None:
        """From the lesson's features before and after training. Returns the sums of all cells."""
        rows, classes = lesson.rows_and_classes(after)
        sums = Sums.unpacked(self.packed, rows.shape[1]) if len(self.cells) else None
        if sums and before is not None:
            sums = _carried(sums, before.cpu().double(), rows[:, : after.shape[1]])
        kept = classes.bincount()[classes] >= _FEWEST_SAMPLES
        if kept.any():
            present, positions = classes[kept].unique(return_inverse=True)
            new = Sums.of(rows[kept], positions, len(present))
            sums = sums.beside(new) if sums else new
            cells = torch.column_stack([self.lessons.cpu().expand(len(present)), present])
            self.cells = torch.cat([self.cells, cells.to(self.cells)])
        self.lessons += 1
        if sums:
            self.packed = sums.packed()
        return sums

    def review(self, sums: Sums, width: int, read: Callable[[Tensor], Tensor]) -> dict[int, float]:
        """Sets the temperature. Returns the accuracy, or the error, of each lesson with a cell."""
        cells = torch.arange(len(sums.counts)).repeat(max(_DRAWS // len(sums.counts), 8))
        variances, axes = torch.linalg.eigh(sums.scatter / (sums.count - len(sums.counts)))
        noise = torch.randn(len(cells), len(axes)).double() * variances.clamp(min=0).sqrt()
        draws = (sums.means[cells] + noise @ axes.T).float()
        outputs = read(draws[:, :width].to(self.cells.device)).cpu().float()
        (lessons, classes), weights = self.cells.cpu()[cells].T, sums.counts[cells].float()
        if outputs.ndim == 1:
            figures = (outputs - draws[:, -1]).square()
        else:
            figures = (outputs.argmax(1) == classes).float()
            self.temperature.fill_(_best_temperature(outputs, figures, weights))
        means = lessons.bincount(weights * figures) / lessons.bincount(weights)
        means = means.sqrt() if outputs.ndim == 1 else means
        return {number: float(means[number]) for number in lessons.unique().tolist()}

    def calibrated(self, outputs: Tensor) -> Tensor:
        return outputs if outputs.ndim == 1 else _tempered(outputs, self.temperature.to(outputs))


def _tempered(shares: Tensor, temperature: Tensor) -> Tensor:
    return (shares.log() / temperature).softmax(1)


def _best_temperature(shares: Tensor, right: Tensor, weights: Tensor) -> Tensor:
    """The one whose confidences best foretell which answers are right.

    Draws that are all answered rightly must not make the model certain, so a little doubt is
    mixed in.
    """
    wanted = right.clamp(max=0.99)
    losses = [
        functional.binary_cross_entropy(_tempered(shares, heat).amax(1), wanted, weights)
        for heat in _TEMPERATURES
    ]
    return _TEMPERATURES[torch.stack(losses).argmin()]


def _carried(sums: Sums, before: Tensor, after: Tensor) -> Sums:
    """Through the affine map, as near to no change as it can be, that moved this lesson."""
    width, centre = before.shape[1], before.mean(0)
    places, moves = before - centre, after - before
    gram = places.T @ places
    gram.diagonal().add_(gram.trace() / width + 1e-12)
    change = torch.zeros_like(sums.scatter)
    change[:width, :width] = torch.linalg.solve(gram, places.T @ moves)
    means = sums.means.clone()
    means[:, :width] += moves.mean(0) + (means[:, :width] - centre) @ change[:width, :width]
    change.diagonal().add_(1)
    return Sums(sums.counts, means, change.T @ sums.scatter @ change)
