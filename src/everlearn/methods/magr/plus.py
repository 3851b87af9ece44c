"""MAGR++ (Zhou et al., 2025): MAGR in three stages, with the shallow layers held steady."""

import math
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from everlearn.lessons.lesson import Batch
from everlearn.methods.magr.graph import graph_terms
from everlearn.methods.magr.method import ProjectedReplay
from everlearn.methods.magr.options import MagrPlusOptions

Stage = Literal["all", "encoder", "projector", "head"]
# The authors change stages after 20 and 35 of their 50 epochs.
_ENCODER_ENDS, _PROJECTOR_ENDS = 0.4, 0.7


def divergence_from_mixture(first: Tensor, second: Tensor) -> Tensor:
    """The rows' mean KL(w || first), for w the mean of two softmaxes of logits (n, k)."""
    log_first = first.log_softmax(1)
    log_mixture = torch.logaddexp(log_first, second.log_softmax(1)) - math.log(2)
    return (log_mixture.exp() * (log_mixture - log_first)).sum(1).mean()


def scaled_graph_loss(
    features: Tensor, scores: Tensor, replayed: int, options: MagrPlusOptions
) -> Tensor:
    """L_R of MAGR++, whose rows of distances are each scaled, so that units do not matter.

    With no `replayed` rows there are no blocks, and the whole matrix has all the weight.
    """
    directions = functional.normalize(features)
    distances, gaps = 1 - directions @ directions.T, (scores[:, None] - scores).abs()
    terms, total = graph_terms(options.graph, replayed), features.new_zeros(())
    terms = terms if replayed or not terms else graph_terms("joint", 0)
    for rows, columns in terms:
        if min(gaps[rows, columns].shape) > 1:
            near, alike = (
                _nearness(each[rows, columns]) / options.graph_temperature
                for each in (distances, gaps)
            )
            both = divergence_from_mixture(near, alike) + divergence_from_mixture(alike, near)
            total = total + both / 2 / len(terms)
    return total


def _nearness(distances: Tensor) -> Tensor:
    """As in the authors' code, any square block loses its diagonal, even one of old against new."""
    low, high = distances.amin(1, keepdim=True), distances.amax(1, keepdim=True)
    nearness, count = (low - distances) / (high - low + 1e-8), len(distances)
    if count != distances.shape[1]:
        return nearness
    return nearness[~torch.eye(count, dtype=torch.bool, device=low.device)].view(count, -1)


class MagrPlus(ProjectedReplay[MagrPlusOptions]):
    def graph_loss(self, features: Tensor, scores: Tensor, replayed: int) -> Tensor:
        return scaled_graph_loss(features, scores, replayed, self.options)

    @property
    def stage(self) -> Stage:
        """With fewer than three epochs, or nothing to drift, all trains together."""
        options, epochs = self.options, self.options.epochs
        if not (options.staged and epochs > 2 and len(self.memory) and self.encoder.trainable()):
            return "all"
        if self.epoch < round(_ENCODER_ENDS * epochs):
            return "encoder"
        return "projector" if self.epoch < round(_PROJECTOR_ENDS * epochs) else "head"

    def loss(self, batch: Batch) -> Tensor:
        if self.stage in ("all", "encoder"):
            features = self.encoder(batch.inputs)
            own = self.whole_loss if self.stage == "all" else self.head.loss
            return own(features, batch) + self.options.steady_weight * self._steadying_loss(batch)
        features = batch.features_as_of(self.encoder.vector(), batch.lesson.features())
        if self.stage == "head":
            return self.whole_loss(features, batch)
        _, stored, scores, _ = self.memory.draw(self.options.replay_size)
        previous = batch.features_as_of(self._previous_weights, self._previous_features)
        moved = self.projector(torch.cat([stored, previous]))
        graph = self.graph_loss(moved, torch.cat([scores, batch.targets]), 0)
        loss = self.options.projector_weight * self.projector_loss(features, batch)
        return (loss + self.options.graph_weight * graph).requires_grad_()  # even with no projector

    def before_step(self) -> None:
        if self.stage == "encoder":
            self.head.zero_grad()

    def _steadying_loss(self, batch: Batch) -> Tensor | float:
        blocks = self.encoder.trained_blocks
        held = blocks[: math.ceil(self.options.steady_share * len(blocks))]
        if not held or batch.lesson.first:
            return 0.0
        stop = held[-1].stage + 1
        before = self.encoder.forward_with(self._previous_weights, batch.inputs, stop)
        return divergence_from_mixture(
            before.flatten(1), self.encoder(batch.inputs, stop).flatten(1)
        )
