"""Nearest class mean, by cosine."""

import torch
from torch import Tensor
from torch.nn import functional

from everlearn.lessons.lesson import Lesson
from everlearn.methods.baselines.closed_form import ClosedForm, add_by_class
from everlearn.methods.options import LabelTraining
from everlearn.store.tensors import buffer
from everlearn.tasks.classifier import COSINE_SCALE


class Ncm(ClosedForm[LabelTraining]):
    sums: Tensor = buffer("sums", 0, 0, dtype=torch.float64)

    def end_lesson(self, lesson: Lesson) -> None:
        self.sums = add_by_class(self.sums, *lesson.rows_and_classes(lesson.features()))

    def predict_from_features(self, features: Tensor) -> Tensor:
        directions = functional.normalize(self.sums).float().to(features.device)
        return (COSINE_SCALE * functional.normalize(features) @ directions.T).softmax(1)

    def remembered(self) -> dict[str, int]:
        return {"class_means": len(self.sums)}
