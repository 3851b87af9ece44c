"""TOPIC (Tao et al., 2020): a neural gas picks samples, whose features are then held in place."""

import torch
from torch import Tensor

from everlearn.lessons.lesson import Batch, Lesson
from everlearn.methods.baselines.options import TopicOptions
from everlearn.methods.baselines.replay import Replay
from everlearn.methods.memory import appended
from everlearn.store.tensors import buffer
from everlearn.tasks.base import Head

_GAS_STEPS = 500
# A node with one member has no variance, and would hold its feature infinitely hard.
_LEAST_SHARE_OF_VARIANCE = 0.1


def neural_gas(points: Tensor, count: int) -> Tensor:
    """Each sample draws every node towards it, the nearer in rank the more."""
    nodes = points[torch.randperm(len(points))[:count]].clone()
    rates = torch.logspace(-0.3, -2, _GAS_STEPS).tolist()
    reaches = (len(nodes) / 2 * torch.logspace(0, -2, _GAS_STEPS)).tolist()
    samples = points[torch.randint(len(points), (_GAS_STEPS,))]
    for sample, rate, reach in zip(samples, rates, reaches, strict=True):
        ranks = (sample - nodes).norm(dim=1).argsort().argsort()
        nodes += rate * torch.exp(-ranks / reach)[:, None] * (sample - nodes)
    return nodes


class Topic(Replay[TopicOptions, Head]):
    anchors: Tensor = buffer("anchors", 0)
    variances: Tensor = buffer("variances", 0)

    def loss(self, batch: Batch) -> Tensor:
        loss = super().loss(batch)
        if not len(self.memory):
            return loss
        replayed = self.memory.draw(self.options.replay_size)
        features = self.replayed_features(replayed)
        straying = (features - self.anchors[replayed.rows]).square() / self.variances[replayed.rows]
        return (
            loss
            + self.head.replay_loss(features, replayed.targets, replayed.difficulty)
            + self.options.anchor_weight * straying.mean()
        )

    def end_lesson(self, lesson: Lesson) -> None:
        features = lesson.features()
        rows = torch.cdist(neural_gas(features, self.options.memory_size), features).argmin(1)
        rows = rows.unique().cpu()
        owners = torch.cdist(features, features[rows]).argmin(1)
        variances = [features[owners == owners[row]].var(0, correction=0) for row in rows]
        floor = _LEAST_SHARE_OF_VARIANCE * (float(features.var(0, correction=0).mean()) or 1.0)
        self.store(lesson, rows)
        self.anchors = appended(self.anchors, features[rows])
        self.variances = appended(self.variances, torch.stack(variances).clamp(min=floor))
