"""A scoring method that builds on MAGR's replay: rank each new sample against the stored ones."""

import tempfile
from pathlib import Path

import numpy as np
from torch.nn.functional import softplus

from everlearn import Learner, benchmark
from everlearn.extending import Magr, MagrOptions, register


class RankedOptions(MagrOptions):
    ranking_weight: float = 10.0
    """Weight of the loss on pairs of a new and a stored sample."""


@register("ranked", stores="features", score=RankedOptions)
class Ranked(Magr):
    """MAGR, and a penalty for each pair of a new and a stored sample that is out of order."""

    def loss(self, batch):
        features = self.encoder(batch.inputs)
        loss = self.whole_loss(features, batch)
        if not len(self.memory):  # the first lesson
            return loss
        # The stored features are those of the last lesson's encoder, until they are projected.
        stored = self.projector(self.memory.items).detach()
        new, old = (
            self.head(features) * batch.difficulty,
            self.head(stored) * self.memory.difficulty,
        )
        order = (batch.targets[:, None] - self.memory.targets).sign()
        disorder = softplus(-order * (new[:, None] - old) / self.head.unit, beta=10)
        return loss + self.options.ranking_weight * disorder.mean()


if __name__ == "__main__":  # and not when it is loaded as a plug-in
    rows = np.random.default_rng(0).normal(size=(240, 8))
    scores = 50 + 10 * rows[:, 0] + 5 * rows[:, 1] * rows[:, 2]  # synthetic
    train, test = ({"x": rows[half::2], "score": scores[half::2]} for half in (0, 1))
    with tempfile.TemporaryDirectory() as out:
        results = benchmark(
            train,
            test,
            scenario="grade",
            methods="ranked,magr",
            options={"base": False, "grades": 3, "epochs": 5, "width": 32},
            seeds=[42],
            out=out,
            keep_models=True,
            report=False,
        )
        model = Learner.load(Path(out, results["models"]["ranked"][0]))
    for method, figures in results["methods"].items():
        print(f"{method}: Spearman {figures['rho_avg']['mean']:.3f}")
    print(f"kept: {model.evaluate(test)['spearman']:.3f}")
