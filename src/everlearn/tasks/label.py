"""Predicting a label: the classes, known by their names, and the metrics."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from everlearn.checks import targets as target_checks
from everlearn.checks.features import Numbers, codes_of_a_label
from everlearn.data import limits
from everlearn.data.sample import Sample, Target
from everlearn.errors import listed
from everlearn.findings import note
from everlearn.predictions import LabelPrediction
from everlearn.tasks.base import Task
from everlearn.tasks.classifier import Classifier
from everlearn.tasks.verdicts import Estimate, judged


class LabelTask(Task):
    classes: tuple[str, ...] = ()

    @staticmethod
    def build_head(width: int, options: Any) -> Classifier:
        return Classifier(width, options.node_start, options.mask)

    def extended(self, targets: Sequence[Target]) -> Self:
        new = self._new(targets)
        limits.CLASSES.check(len(self.classes) + len(new), "the model")
        return self.model_copy(update={"classes": (*self.classes, *new)})

    def doubts(self, targets: Sequence[Target], places: Sequence[str]) -> Iterator[str]:
        spellings = {target_checks.spelling_key(name): name for name in self.classes}
        first_places = dict(zip(reversed(targets), reversed(places), strict=True))
        for name in self._new(targets):
            if (twin := spellings.setdefault(target_checks.spelling_key(name), name)) != name:
                how = "case" if twin.casefold() == name.casefold() else "how they are written"
                yield (
                    f'{first_places[name]}: the labels "{twin}" and "{name}" differ only in '
                    f"{how}, and are two classes. If they are one, join them with `everlearn "
                    "rename`, or undo this lesson and spell them alike"
                )

    def copies_of_the_target(self, table: Numbers, samples: Sequence[Sample]) -> list[int]:
        labels = [str(sample.target) for sample in samples]
        return codes_of_a_label(table, np.unique(labels, return_inverse=True)[1])

    def likely_label_errors(
        self, samples: Sequence[Sample], unseen: Tensor, before: Self
    ) -> Iterator[str]:
        classes = self.encode([str(sample.target) for sample in samples])[1].numpy()
        for row in target_checks.mislabelled(unseen.numpy(), classes, len(before.classes)):
            yield (
                f'{samples[row].place}: the label is "{samples[row].target}", but it looks like '
                f'"{self.classes[int(unseen[row].argmax())]}". It may be mislabelled'
            )

    def encode(self, targets: Sequence[Target]) -> tuple[Tensor, Tensor, Tensor]:
        numbers = {name: number for number, name in enumerate(self.classes)}
        classes = torch.tensor([numbers[str(target)] for target in targets])
        return classes, classes, torch.zeros(len(classes), 0, dtype=torch.float64)

    def held_out(self, estimates: Sequence[Estimate | None]) -> dict[str, Any] | None:
        if not (estimate := estimates[0]):
            return None
        accuracy, guess = (max(1 - error, 0.0) for error in (estimate.error, estimate.guess_error))
        noise = math.sqrt(max(guess * (1 - guess), 0.0) / estimate.subjects)
        return judged(estimate, {"accuracy": accuracy, "guess_accuracy": guess}, noise)

    def lesson_facts(self, targets: Sequence[Target]) -> dict[str, Any]:
        return {"classes": sorted(set(map(str, targets))), "new_classes": self._new(targets)}

    def prediction(self, sample: Sample, output: Tensor, novelty: float) -> LabelPrediction:
        label = self.classes[int(output.argmax())]
        return LabelPrediction(sample.name, label, float(output.max()), novelty > 1)

    def doubt(self, output: Tensor, novelty: float) -> float:
        """By how little the likeliest class leads the next."""
        return float(output.topk(2).values.diff()) if len(output) > 1 else novelty

    def answer_for(self, output: Tensor) -> Callable[[Sample, Tensor], float]:
        return lambda _, other: float(other[output.argmax()])

    def blank(self, name: str) -> LabelPrediction:
        return LabelPrediction(name, None, None, None)

    def exported(
        self, outputs: Tensor, novelty: Tensor, difficulty: Tensor | float
    ) -> dict[str, Tensor]:
        return {"probabilities": outputs.float()}

    def metrics(self, samples: Sequence[Sample], predictions: Sequence[Any]) -> dict[str, Any]:
        right = [s.target == p.label for s, p in zip(samples, predictions, strict=True)]
        if untaught := self._new([str(sample.target) for sample in samples]):
            note("untaught-class", f"never taught, so counted as wrong: {listed(untaught)}")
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
