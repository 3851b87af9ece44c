"""Predicting several scores at once: a `ScoreTask` for each, on the samples that have it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from pydantic import computed_field
from torch import Tensor

from everlearn.checks.cells import Mask, Numbers
from everlearn.data.sample import Sample, Target
from everlearn.errors import EverlearnError
from everlearn.findings import Finding
from everlearn.predictions import ScoresPrediction
from everlearn.tasks.base import Expectation, Task
from everlearn.tasks.score import ScoreTask
from everlearn.tasks.terms import Figures
from everlearn.tasks.verdicts import Estimate, with_the_worst_showing

# Raters differ from each other by less than this many standard deviations of their marks.
_RATERS_APART = 0.9


class ScoresTask(Task):
    """A target is a tuple, with NaN for a missing score. Single figures are the first score's."""

    each: dict[str, ScoreTask]

    @property
    def score_count(self) -> int:
        return len(self.each)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def score_ranges(self) -> dict[str, tuple[float, float] | None]:
        return {name: task.score_range for name, task in self.each.items()}

    def validate_target(self, sample: Sample) -> str | None:
        causes = (task.validate_target(own[0]) for _, task, _, own in self.split([sample]))
        return next(filter(None, causes), None)

    def review(
        self, samples: Sequence[Sample], place: str, taught: int, expected: Numbers | None = None
    ) -> Iterator[Finding]:
        for name, task, rows, own in self.split(samples):
            foreseen = None if expected is None else expected[rows, [*self.each].index(name)]
            yield from task.review(own, place, taught, foreseen, name)

    def is_familiar(self, samples: Sequence[Sample]) -> Mask:
        familiar = np.ones(len(samples), bool)
        for _, task, rows, own in self.split(samples):
            familiar[rows] &= task.is_familiar(own)
        return familiar

    def copies_of_the_target(
        self, table: Numbers, samples: Sequence[Sample], names: Sequence[str]
    ) -> list[int]:
        found = (
            task.copies_of_the_target(table[rows], own, names)
            for _, task, rows, own in self.split(samples)
        )
        return sorted({column for columns in found for column in columns})

    def likely_label_errors(
        self, samples: Sequence[Sample], unseen: Tensor, before: Self
    ) -> Iterator[Finding]:
        for name, task, rows, own in self.split(samples):
            placed = [replace(sample, place=f'{sample.place}, "{name}"') for sample in own]
            yield from task.likely_label_errors(
                placed, unseen[rows, [*self.each].index(name)], task
            )

    def extended(self, targets: Sequence[Target]) -> Self:
        grown = {name: task.extended(scores) for name, task, _, scores in self._columns(targets)}
        return self.model_copy(update={"each": self.each | grown})

    def encode(self, targets: Sequence[Target]) -> tuple[Tensor, Tensor, Tensor]:
        scores = torch.tensor(targets, dtype=torch.float64)
        return scores.float(), torch.zeros(len(scores), dtype=torch.long), scores

    def lesson_facts(self, targets: Sequence[Target]) -> dict[str, Any]:
        ranges = {name: (min(scores), max(scores)) for name, _, _, scores in self._columns(targets)}
        return {"score_ranges": dict.fromkeys(self.each) | ranges}

    def require_examples(self) -> None:
        if unseen := [name for name, task in self.each.items() if task.score_range is None]:
            raise EverlearnError(
                f'no sample would have the score "{unseen[0]}", so it cannot be learnt.'
            )

    def with_expectations(self, each_score: Sequence[Expectation]) -> Self:
        pairs = zip(self.each.items(), each_score, strict=True)
        each = {name: task.with_expectations([own]) for (name, task), own in pairs}
        return self.model_copy(update={"each": each})

    def held_out(
        self, estimates: Sequence[Estimate | None], options: Mapping[str, Any]
    ) -> Figures | None:
        pairs = zip(self.each.items(), estimates, strict=True)
        figures = {name: task.held_out([own], options) for (name, task), own in pairs}
        first = next(filter(None, figures.values()), None)
        return first and with_the_worst_showing(first | {"per_target": figures})

    def settled(self, figures: Figures | None, taught: int, options: Mapping[str, Any]) -> Self:
        own = figures["per_target"] if figures else {}
        each = {
            name: task.settled(own.get(name), taught, options) for name, task in self.each.items()
        }
        return self.model_copy(update={"each": each})

    def prediction(self, sample: Sample, output: Tensor, novelty: float) -> ScoresPrediction:
        pairs = zip(self.each.items(), output, strict=True)
        scores = {name: task.prediction(sample, own, novelty) for (name, task), own in pairs}
        strangeness = max(own.strangeness or 0.0 for own in scores.values())
        return ScoresPrediction(sample.name, scores, strangeness > 1, strangeness)

    def for_stillness(self, outputs: Tensor, difficulty: Tensor | float) -> Tensor:
        tasks = enumerate(self.each.values())
        return torch.stack([task.for_stillness(outputs[:, i], difficulty) for i, task in tasks], 1)

    def doubt(self, output: Tensor, novelty: float) -> float:
        """Intervals widen with it."""
        return novelty

    def answer_for(self, output: Tensor) -> Callable[[Sample, Tensor], float]:
        return lambda sample, other: float(other[0]) * (sample.difficulty or 1.0)

    def blank(self, name: str) -> ScoresPrediction:
        return ScoresPrediction(name, {key: task.blank(name) for key, task in self.each.items()})

    def exported(
        self, outputs: Tensor, novelty: Tensor, difficulty: Tensor | float
    ) -> dict[str, Tensor]:
        """Each is (n, scores), but for the strangeness."""
        tasks = enumerate(self.each.values())
        each = [task.exported(outputs[:, i], novelty, difficulty) for i, task in tasks]
        named = {key: torch.stack([own[key].double() for own in each], dim=1) for key in each[0]}
        return named | {"strangeness": named["strangeness"].amax(1).float()}

    def metrics(self, samples: Sequence[Sample], predictions: Sequence[Any]) -> dict[str, Any]:
        figures = {
            name: task.metrics(own, [predictions[row].scores[name] for row in rows])
            for name, task, rows, own in self.split(samples)
        }
        first, marks = dict(next(iter(figures.values()))), np.array([s.target for s in samples])
        for column, name in enumerate(self.each):
            if (apart := _apart_from_other_raters(marks, column)) is not None:
                figures[name]["other_raters_mae"] = apart
        return first | {"per_target": figures}

    def split(
        self, samples: Sequence[Sample]
    ) -> Iterator[tuple[str, ScoreTask, list[int], list[Sample]]]:
        """For each score that some have: its task, their rows, and they with it as their target."""
        for name, task, rows, scores in self._columns([sample.target for sample in samples]):
            pairs = zip(rows, scores, strict=True)
            yield name, task, rows, [replace(samples[row], target=score) for row, score in pairs]

    def _columns(
        self, targets: Sequence[Any]
    ) -> Iterator[tuple[str, ScoreTask, list[int], list[float]]]:
        for column, (name, task) in enumerate(self.each.items()):
            if rows := [
                row for row, target in enumerate(targets) if not math.isnan(target[column])
            ]:
                yield name, task, rows, [targets[row][column] for row in rows]


def _apart_from_other_raters(marks: Numbers, column: int) -> float | None:
    """The mean absolute difference from the columns that look like marks of the same thing."""
    differences = []
    for other in np.delete(marks, column, axis=1).T:
        both = np.stack([marks[:, column], other])[:, ~np.isnan(marks[:, column] - other)]
        if (
            both.shape[1] > 2
            and np.abs(both[0] - both[1]).mean() < _RATERS_APART * both.std(1).min()
        ):
            differences.append(np.abs(both[0] - both[1]))
    return float(np.concatenate(differences).mean()) if differences else None
