"""RanPAC (McDonnell et al., 2023): ridge regression on random non-linear features."""

import torch
from torch import Tensor
from torch.nn import functional

from everlearn.encoders.encoder import Encoder
from everlearn.lessons.lesson import Lesson
from everlearn.methods.baselines.closed_form import ClosedForm, add_by_class
from everlearn.methods.baselines.options import RanpacOptions
from everlearn.store.tensors import buffer

_ROWS_AT_ONCE = 1024
# Ridge outputs lie near 0 and 1; this turns them into usable confidences.
_OUTPUT_SCALE = 8.0


class Ranpac(ClosedForm[RanpacOptions]):
    projection: Tensor = buffer("projection")
    gram: Tensor = buffer("gram")
    sums: Tensor = buffer("sums", 0, 0, dtype=torch.float64)
    solution: Tensor = buffer("solution", 0, dtype=torch.float64)

    def __init__(self, encoder: Encoder, options: RanpacOptions) -> None:
        super().__init__(encoder, options)
        self.projection = torch.randn(encoder.width, options.projections)
        self.gram = torch.zeros(options.projections, options.projections, dtype=torch.float64)

    def end_lesson(self, lesson: Lesson) -> None:
        features, targets = lesson.features(), lesson.targets.cpu()
        order = torch.randperm(len(lesson))
        held, fitted = order[: len(lesson) // 5], order[len(lesson) // 5 :]
        self._add(features[fitted], targets[fitted])
        ridge = self.options.ridge or self._best_ridge(features[held], targets[held])
        self._add(features[held], targets[held])
        regularised = self.gram.diagonal_scatter(self.gram.diagonal() + ridge)
        self.solution = torch.linalg.solve(regularised, self.sums.T)

    def predict_from_features(self, features: Tensor) -> Tensor:
        return (_OUTPUT_SCALE * self._expand(features) @ self.solution).softmax(1)

    def _expand(self, features: Tensor) -> Tensor:
        return (features @ self.projection).relu().cpu().double()

    def _add(self, features: Tensor, targets: Tensor) -> None:
        for start in range(0, len(features), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            expanded = self._expand(features[rows])
            self.gram.addmm_(expanded.T, expanded)
            self.sums = add_by_class(self.sums, expanded, targets[rows])

    def _best_ridge(self, features: Tensor, targets: Tensor) -> float:
        """The power of ten with the least squared error on these held-out samples."""
        if not len(features):
            return float(self.gram.diagonal().mean()) or 1.0
        squares, axes = torch.linalg.eigh(self.gram)
        held, sums = self._expand(features) @ axes, self.sums @ axes
        wanted = functional.one_hot(targets, max(len(sums), int(targets.max()) + 1))[:, : len(sums)]
        # Far below the largest eigenvalue, a regulariser drowns in rounding error.
        candidates = {max(10.0**power, 1e-10 * float(squares[-1])) for power in range(-8, 9)}
        return min(
            sorted(candidates),
            key=lambda ridge: float((held / (squares + ridge) @ sums.T - wanted).square().sum()),
        )
