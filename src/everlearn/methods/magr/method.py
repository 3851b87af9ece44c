"""MAGR: replay stored features through a projector that follows the encoder's drift."""

from abc import abstractmethod
from typing import TypeVar

import torch
from torch import Tensor, nn

from everlearn.encoders.encoder import Encoder
from everlearn.lessons.lesson import Batch, Lesson
from everlearn.methods.magr.graph import graph_loss
from everlearn.methods.magr.options import MagrOptions, ProjectedReplayOptions
from everlearn.methods.magr.projector import Projector
from everlearn.methods.magr.sampling import ordered_uniform_sample
from everlearn.methods.memory import Memory
from everlearn.methods.training import GradientMethod
from everlearn.store.tensors import stored
from everlearn.tasks.regressor import Regressor

OptionsT = TypeVar("OptionsT", bound=ProjectedReplayOptions)


class ProjectedReplay(GradientMethod[OptionsT, Regressor]):
    """What MAGR and MAGR++ share: the memory, the projector and the form of the loss."""

    memory: Memory = stored("memory")
    projector: nn.Module = stored("projector")

    def __init__(self, encoder: Encoder, options: OptionsT) -> None:
        super().__init__(encoder, options)
        self.memory = Memory()
        self.projector = nn.Identity()
        # A frozen encoder does not drift, and a projector could only spoil exact features.
        if options.projector != "none" and encoder.trainable():
            residual = options.projector == "residual"
            self.projector = Projector(encoder.width, residual, options.projector_relu)

    def begin_lesson(self, lesson: Lesson) -> None:
        super().begin_lesson(lesson)
        self._previous_weights = self.encoder.vector().detach()
        self._previous_features = lesson.features()
        # A plain one would go back to random weights, and not to the identity.
        resets = self.options.projector_reset and self.options.projector == "residual"
        if resets and not lesson.first and isinstance(self.projector, Projector):
            self.projector.reset()

    @abstractmethod
    def graph_loss(self, features: Tensor, scores: Tensor, replayed: int) -> Tensor:
        """L_R. The first `replayed` rows come from memory."""

    def loss(self, batch: Batch) -> Tensor:
        return self.whole_loss(self.encoder(batch.inputs), batch)

    def whole_loss(self, features: Tensor, batch: Batch) -> Tensor:
        """L_D + L_M + lambda_P L_P + lambda_R L_R: current, replay, projector and graph losses."""
        current = self.head.loss(features, batch)
        if not len(self.memory):
            return current
        _, stored, scores, difficulty = self.memory.draw(self.options.replay_size)
        with torch.set_grad_enabled(self.options.replay_moves_projector):
            replayed = self.projector(stored)
        all_scores = torch.cat([scores, batch.targets]) / self.head.scores.spread
        graph = self.graph_loss(torch.cat([replayed, features]), all_scores, len(scores))
        return (
            current
            + self.head.replay_loss(replayed, scores, difficulty)
            + self.options.projector_weight * self.projector_loss(features, batch)
            + self.options.graph_weight * graph
        )

    @torch.no_grad()
    def end_lesson(self, lesson: Lesson) -> None:
        if len(self.memory):
            self.memory.items = self.projector(self.memory.items)
        if self.options.sampling == "ordered":
            rows = ordered_uniform_sample(lesson.targets, self.options.memory_size)
        else:
            rows = torch.randperm(len(lesson))[: self.options.memory_size]
        self.memory.add(lesson, rows, lesson.features()[rows])

    def remembered(self) -> dict[str, int]:
        return {"scored_features": len(self.memory)}

    def projector_loss(self, features: Tensor, batch: Batch) -> Tensor:
        """L_P, MAGR Eq. 4: from the previous encoder's features to the present ones."""
        if not isinstance(self.projector, Projector):
            return features.new_zeros(())
        previous = batch.features_as_of(self._previous_weights, self._previous_features)
        wanted = features if self.options.projector_moves_encoder else features.detach()
        squares = (self.projector(previous) - wanted).square()
        return squares.sum(1).mean() if self.options.projector_sum else squares.mean()


class Magr(ProjectedReplay[MagrOptions]):
    def graph_loss(self, features: Tensor, scores: Tensor, replayed: int) -> Tensor:
        return graph_loss(features, scores, replayed, self.options)
