"""Predicting a label: the classes, known by their names, and the metrics."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from everlearn.checks import targets as target_checks
from everlearn.checks.cells import Mask, Numbers
from everlearn.checks.columns import codes_of_a_label
from everlearn.data import limits
from everlearn.data.sample import Sample, Target
from everlearn.errors import listed
from everlearn.findings import Finding, note
from everlearn.predictions import LabelPrediction, ScreenedPrediction
from everlearn.tasks import screening
from everlearn.tasks.base import Task
from everlearn.tasks.classifier import Classifier
from everlearn.tasks.terms import GUESSING, UNCLEAR, Figures
from everlearn.tasks.verdicts import FEWEST_SAMPLES, Estimate, with_the_worst_showing

_SUREST_UNTESTED, _SUREST_UNPROVEN = 0.75, 0.9
_FEWEST_OF_A_CLASS, _ENOUGH_TO_CALIBRATE = 5, 100


class LabelTask(Task):
    classes: tuple[str, ...] = ()
    surest: float | None = 1.0
    """The highest confidence that it may give. With one class it gives none."""
    passing: str | None = None
    threshold: float = 0.0
    """A person should check an answer of the `passing` class with less confidence."""

    @staticmethod
    def build_head(width: int, options: Any) -> Classifier:
        return Classifier(width, options.node_start, options.mask)

    def extended(self, targets: Sequence[Target]) -> Self:
        new = self._new(targets)
        limits.CLASSES.check(len(self.classes) + len(new), "the model")
        return self.model_copy(update={"classes": (*self.classes, *new)})

    def review(
        self, samples: Sequence[Sample], place: str, taught: int, expected: Numbers | None = None
    ) -> Iterator[Finding]:
        spellings = {target_checks.spelling_key(name): name for name in self.classes}
        by_label = defaultdict[str, list[Sample]](list)
        for sample in samples:
            by_label[str(sample.target)].append(sample)
        # The rarer spelling is the slip.
        for name in sorted(self._new([*by_label]), key=lambda name: -len(by_label[name])):
            if (twin := spellings.setdefault(target_checks.spelling_key(name), name)) != name:
                how = "case" if twin.casefold() == name.casefold() else "how they are written"
                cause = f'the labels "{twin}" and "{name}" differ only in {how}. Spell them alike'
                for sample in by_label[name]:
                    yield sample.finding("look-alike-labels", cause, columns=["label"])

    def is_familiar(self, samples: Sequence[Sample]) -> Mask:
        known = set(self.classes)
        return np.array([sample.target in known for sample in samples], bool)

    def copies_of_the_target(
        self, table: Numbers, samples: Sequence[Sample], names: Sequence[str]
    ) -> list[int]:
        labels = [str(sample.target) for sample in samples]
        return codes_of_a_label(table, np.unique(labels, return_inverse=True)[1])

    def likely_label_errors(
        self, samples: Sequence[Sample], unseen: Tensor, before: Self
    ) -> Iterator[Finding]:
        classes = self.encode([str(sample.target) for sample in samples])[1].numpy()
        for row in target_checks.mislabelled(unseen.numpy(), classes, len(before.classes)):
            yield samples[row].finding(
                "doubtful-target",
                f'the label is "{samples[row].target}", but it looks like '
                f'"{self.classes[int(unseen[row].argmax())]}". It may be mislabelled',
            )

    def encode(self, targets: Sequence[Target]) -> tuple[Tensor, Tensor, Tensor]:
        numbers = {name: number for number, name in enumerate(self.classes)}
        classes = torch.tensor([numbers[str(target)] for target in targets])
        return classes, classes, torch.zeros(len(classes), 0, dtype=torch.float64)

    def held_out(
        self, estimates: Sequence[Estimate | None], options: Mapping[str, Any]
    ) -> Figures | None:
        if not (whole := estimates[0]) or not whole.is_telling or len(self.classes) < 2:
            return None
        answers = whole.answers
        figures = _judged(whole) | {"more_data_helps": whole.more_data_helps}
        figures["per_domain"] = {
            name: _judged(own) if own.is_telling else None for name, own in whole.domains.items()
        }
        figures["per_class"] = {name: self._of_class(name, whole) for name in sorted(self.classes)}
        figures["commonest"] = screening.passing_as_the_commonest(answers)
        if (passing := options.get("passing")) in self.classes:
            each = whole.samples / whole.subjects
            figures["asking"] = screening.screening(answers, passing, options["misses"], each)
        return with_the_worst_showing(figures)

    def settled(self, figures: Figures | None, taught: int, options: Mapping[str, Any]) -> Self:
        surest: float | None = 1.0
        if len(self.classes) < 2:
            surest = None
        elif not figures and (options.get("held_out") or taught < FEWEST_SAMPLES):
            surest = _SUREST_UNTESTED
        # The verdict on sums depends a little on the order of lessons, and answers must not.
        elif figures and options["separate"] != "lesson" and _is_unproven(figures):
            surest = max(_SUREST_UNPROVEN, figures["guess_accuracy"])
        asking = (figures or {}).get("asking") or {"threshold": screening.NEVER_SURE_ENOUGH}
        update = {"passing": options.get("passing"), "threshold": asking["threshold"]}
        return self.model_copy(update=update | {"surest": surest})

    def probabilities(self, outputs: Tensor) -> Tensor:
        """(..., classes) mixed with even chances, as far as it takes to be no surer than it may."""
        if self.surest in (None, 1):
            return outputs
        even = 1 / len(self.classes)
        lead = (outputs.amax(-1, keepdim=True) - even).clamp(min=1e-9)
        return even + (outputs - even) * ((self.surest - even) / lead).clamp(max=1)

    def lesson_facts(self, targets: Sequence[Target]) -> dict[str, Any]:
        return {"classes": sorted(set(map(str, targets))), "new_classes": self._new(targets)}

    def prediction(self, sample: Sample, output: Tensor, novelty: float) -> LabelPrediction:
        label = self.classes[int(output.argmax())]
        confidence = self.surest and float(self.probabilities(output).max())
        answer = sample.name, label, confidence, novelty > 1, novelty
        if self.passing is None:
            return LabelPrediction(*answer)
        is_unsure = float(output.max()) < self.threshold or novelty > 1
        return ScreenedPrediction(*answer, label == self.passing and is_unsure)

    def for_stillness(self, outputs: Tensor, difficulty: Tensor | float) -> Tensor:
        """Even chances."""
        return outputs.new_full(outputs.shape, 1 / len(self.classes))

    def doubt(self, output: Tensor, novelty: float) -> float:
        """By how little the likeliest class leads the next."""
        return float(output.topk(2).values.diff()) if len(output) > 1 else novelty

    def answer_for(self, output: Tensor) -> Callable[[Sample, Tensor], float]:
        return lambda _, other: float(other[output.argmax()])

    def blank(self, name: str) -> LabelPrediction:
        return (LabelPrediction if self.passing is None else ScreenedPrediction)(name)

    def exported(
        self, outputs: Tensor, novelty: Tensor, difficulty: Tensor | float
    ) -> dict[str, Tensor]:
        named = {"probabilities": self.probabilities(outputs).float()}
        if self.passing in self.classes:
            confidence, answer = outputs.max(1)
            is_unsure = (confidence < self.threshold) | (novelty > 1)
            named["ask_a_person"] = (
                (answer == self.classes.index(self.passing)) & is_unsure
            ).float()
        return named | {"strangeness": novelty}

    def metrics(self, samples: Sequence[Sample], predictions: Sequence[Any]) -> dict[str, Any]:
        right = [s.target == p.label for s, p in zip(samples, predictions, strict=True)]
        if untaught := self._new([str(sample.target) for sample in samples]):
            note("untaught-class", f"never taught, so counted as wrong: {listed(untaught)}")
        confidences = [p.confidence for p in predictions]
        figures = {
            "n": len(right),
            "accuracy": fmean(right),
            "calibration_error": self.surest and calibration_error(confidences, right),
            "per_class": _shares((str(sample.target) for sample in samples), right),
            "per_domain": _shares((sample.domain for sample in samples), right),
        }
        return figures | ({} if self.passing is None else self._screened(samples, predictions))

    def _screened(self, samples: Sequence[Sample], predictions: Sequence[Any]) -> Figures:
        passes = [p.label == self.passing and not p.ask_a_person for p in predictions]
        shares = _shares((str(sample.target == self.passing) for sample in samples), passes)
        return {
            "missed": shares.get("False"),
            "asked": fmean(p.ask_a_person for p in predictions),
            "held_back": 1 - shares["True"] if "True" in shares else None,
        }

    def _of_class(self, name: str, whole: Estimate) -> Figures | None:
        """A guess names any class at random. Naming the commonest would find no other."""
        own = whole.answers[whole.answers.label == name]
        if (count := own.count.sum()) < _FEWEST_OF_A_CLASS:
            return None
        subjects, error = count * whole.subjects / whole.samples, own.count @ (own.answer != name)
        estimate = Estimate(round(count), subjects, error / count, 1 - 1 / len(self.classes))
        return _judged(estimate) | {"is_estimated": bool((own.basis == "").any())}

    def _new(self, targets: Sequence[Target]) -> list[str]:
        return sorted(set(map(str, targets)).difference(self.classes))


def _is_unproven(figures: Figures) -> bool:
    return (
        figures["verdict"] in (UNCLEAR, GUESSING)
        and figures.get("subjects", 0) < _ENOUGH_TO_CALIBRATE
    )


def _judged(estimate: Estimate) -> Figures:
    accuracy, guess = (max(1 - float(e), 0.0) for e in (estimate.error, estimate.guess_error))
    noise = math.sqrt(max(guess * (1 - guess), 0.0) / estimate.subjects)
    return estimate.judged({"accuracy": accuracy, "guess_accuracy": guess}, noise)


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
