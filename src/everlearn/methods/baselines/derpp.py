"""DER++ (Buzzega et al., 2020): replay both the targets and what the model once answered."""

import torch
from torch import Tensor
from torch.nn import functional

from everlearn.lessons.lesson import Batch, Lesson
from everlearn.methods.baselines.options import DerppLabel, DerppScore
from everlearn.methods.baselines.replay import Replay
from everlearn.methods.memory import appended
from everlearn.store.tensors import buffer
from everlearn.tasks.base import Head


class Derpp(Replay[DerppScore | DerppLabel, Head]):
    outputs: Tensor = buffer("outputs", 0, 0)
    output_counts: Tensor = buffer("output_counts", 0)
    """How many classes there were when each row was stored. Later columns are padding."""

    def loss(self, batch: Batch) -> Tensor:
        loss, options = super().loss(batch), self.options
        if not len(self.memory):
            return loss
        first, second = (self.memory.draw(options.replay_size) for _ in range(2))
        then = self.outputs[first.rows]
        now = self.head.logits(self.replayed_features(first))[:, : then.shape[1]]
        known = torch.arange(then.shape[1], device=then.device) < self.output_counts[first.rows]
        departure = ((now - then)[known] / self.head.unit).square().mean()
        return (
            loss
            + options.output_weight * departure
            + options.replay_weight * self.replay_loss(second)
        )

    @torch.no_grad()
    def store(self, lesson: Lesson, rows: Tensor) -> None:
        super().store(lesson, rows)
        outputs = self.head.logits(self.encoder(lesson.inputs(rows)))
        count = outputs.shape[1]
        earlier = functional.pad(self.outputs, (0, count - self.outputs.shape[1]))
        self.outputs = appended(earlier, outputs)
        self.output_counts = appended(self.output_counts, torch.full((len(rows), 1), count))
