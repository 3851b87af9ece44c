"""Synaptic intelligence (Zenke et al., 2017): a weight matters as far as it lowered the loss."""

import torch

from everlearn.encoders.encoder import Encoder
from everlearn.lessons.lesson import Lesson
from everlearn.methods.baselines.importance import Importance
from everlearn.methods.baselines.options import SiLabel, SiScore
from everlearn.methods.training import GradientMethod
from everlearn.store.tensors import stored
from everlearn.tasks.base import Head


class Si(GradientMethod[SiScore | SiLabel, Head]):
    omega: Importance = stored("omega")

    def __init__(self, encoder: Encoder, options: SiScore | SiLabel) -> None:
        super().__init__(encoder, options)
        self.omega = Importance(self.trained_weights())

    def begin_lesson(self, lesson: Lesson) -> None:
        super().begin_lesson(lesson)
        self.omega.anchor(self.trained_weights())
        self._credits = [torch.zeros_like(weight) for weight in self.omega.weights]

    @torch.no_grad()
    def before_step(self) -> None:
        # Taken before the penalty joins in: only the task's own loss earns credit.
        self._step = [
            (credit, weight, weight.clone(), weight.grad.clone())
            for credit, weight in zip(self._credits, self.omega.weights, strict=True)
            if weight.grad is not None
        ]
        self.omega.pull(self.options.si_weight)

    @torch.no_grad()
    def after_step(self) -> None:
        for credit, weight, before, gradient in self._step:
            credit.addcmul_(gradient, before - weight)

    @torch.no_grad()
    def end_lesson(self, lesson: Lesson) -> None:
        for omega, credit, weight, start in zip(
            self.omega, self._credits, self.omega.weights, self.omega.anchors, strict=True
        ):
            omega += credit.clamp(min=0) / ((weight - start).square() + self.options.si_damping)
