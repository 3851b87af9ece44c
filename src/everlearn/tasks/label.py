"""Predicting a label: the classes, known by their names, and the metrics."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, Self

import torch
from torch import Tensor

from everlearn.data import limits
from everlearn.data.sample import Sample, Target
from everlearn.errors import listed
from everlearn.predictions import LabelPrediction
from everlearn.tasks.base import Task
from everlearn.tasks.classifier import Classifier

logger = logging.getLogger(__name__)


class LabelTask(Task):
    classes: tuple[str, ...] = ()

    @staticmethod
    def build_head(width: int, options: Any) -> Classifier:
        return Classifier(width, options.node_start, options.mask)

    def extended(self, targets: Sequence[Target]) -> Self:
        new = self._new(targets)
        limits.CLASSES.check(len(self.classes) + len(new), "the model")
        spellings = {name.casefold(): name for name in self.classes}
        for name in new:
            if (twin := spellings.setdefault(name.casefold(), name)) != name:
                logger.warning(
                    '"%s" and "%s" differ only in case, and are two classes. If they are one, undo '
                    "this lesson and spell them alike",
                    *(twin, name),
                )
        return self.model_copy(update={"classes": (*self.classes, *new)})

    def encode(self, targets: Sequence[Target]) -> tuple[Tensor, Tensor, Tensor]:
        numbers = {name: number for number, name in enumerate(self.classes)}
        classes = torch.tensor([numbers[str(target)] for target in targets])
        return classes, classes, torch.zeros(len(classes), 0, dtype=torch.float64)

    def class_numbers(self, other: Self) -> list[int]:
        numbers = {name: number for number, name in enumerate(self.classes)}
        return [numbers.get(name, -1) for name in other.classes]

    def lesson_facts(self, targets: Sequence[Target]) -> dict[str, Any]:
        return {"classes": sorted(set(map(str, targets))), "new_classes": self._new(targets)}

    def prediction(self, sample: Sample, output: Tensor, unfamiliar: bool) -> LabelPrediction:
        label = self.classes[int(output.argmax())]
        return LabelPrediction(sample.name, label, float(output.max()), unfamiliar)

    def blank(self, name: str) -> LabelPrediction:
        return LabelPrediction(name, None, None, None)

    def exported(self, outputs: Tensor, difficulty: Tensor | float) -> dict[str, Tensor]:
        return {"probabilities": outputs.float()}

    def metrics(self, samples: Sequence[Sample], predictions: Sequence[Any]) -> dict[str, Any]:
        right = [s.target == p.label for s, p in zip(samples, predictions, strict=True)]
        if untaught := self._new([str(sample.target) for sample in samples]):
            logger.warning("never taught, so counted as wrong: %s", listed(untaught))
        return {
            "n": len(right),
            "accuracy": fmean(right),
            "calibration_error": calibration_error([p.confidence for p in predictions], right),
            "per_class": _shares((str(sample.target) for sample in samples), right),
            "per_domain": _shares((sample.domain for sample in samples), right),
        }

    def _new(self, targets: Sequence[Target]) -> list[str]:
        return sorted(set(map(str, targets)).difference(self.classes))


def calibration_error(confidences: Sequence[float], right: Sequence[bool]) -> float:
    """The expected calibration error, over ten equal bands of confidence."""
    gaps = [0.0] * 10
    for confidence, outcome in zip(confidences, right, strict=True):
        gaps[min(int(10 * confidence), 9)] += confidence - outcome
    return sum(map(abs, gaps)) / len(right)


def _shares(groups: Iterable[str | None], right: Sequence[bool]) -> dict[str, float]:
    outcomes = defaultdict(list)
    for group, outcome in zip(groups, right, strict=True):
        if group is not None:
            outcomes[group].append(outcome)
    return {group: fmean(outcomes[group]) for group in sorted(outcomes)}
