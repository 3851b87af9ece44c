"""What everlearn adds to work that cannot be avoided."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import torch
from timing import ENCODER, everlearn, python, ratio, thinned, timed
from transformers import AutoModel

from everlearn import Learner
from everlearn.encoders.precision import choose_arithmetic, computing_in


def keep(data: Path, scratch: Path, kind: str) -> Iterator[str]:
    network, cpu = AutoModel.from_pretrained(ENCODER), torch.device("cpu")
    batch = torch.randn(16, 3, 224, 224)

    @torch.no_grad()
    def bare(pictures: int) -> None:
        # With everlearn's arithmetic, which on some processors is quicker than torch's own.
        with computing_in(choose_arithmetic(cpu, "never", False, False), cpu):
            for start in range(0, pictures, len(batch)):
                network(batch[: pictures - start])

    def learn(source: Path) -> Learner:
        learner = Learner(device="cpu").learn(source)
        learner.save(scratch / kind)
        return learner

    bare(32)
    source, frames = data / "pacs/test/photo", 1
    if kind == "videos":
        source, frames = thinned(data / "diving/test.csv", 2, scratch), 30
    learning, learner = timed(learn, source)
    floor, _ = timed(bare, frames * learner.info()["lessons"][0]["n"])
    yield ratio(f"learn / bare encoder, {kind}", learning, floor)
    predicting, _ = timed(learner.predict, source)
    yield ratio(f"predict / bare encoder, {kind}", predicting, floor)


def small_lessons(data: Path, scratch: Path) -> Iterator[str]:
    files = np.random.default_rng(0).permutation(sorted(data.glob("pacs/train/*/*/*")))[:158]
    labels = [file.parent.name for file in files]
    learner = Learner(device="cpu").learn([*files[:150]], labels[:150])
    pairs = []
    for _ in range(5):
        predicting = timed(learner.predict, [*files[150:]])[0]
        pairs.append((timed(learner.learn, [*files[150:]], labels[150:])[0], predicting))
        learner.undo()
    yield ratio("learn / predict 8 images, after 150", *np.median(pairs, axis=0))
    rows = np.random.default_rng(0).normal(size=(100, 8192))
    wide, narrow = (
        median(timed(Learner().learn, rows[:, :d], rows[:, :9].sum(1))[0] for _ in range(3))
        for d in (8192, 1000)
    )
    yield ratio("100 synthetic rows of 8,192 / 1,000 features", wide, narrow)


def quick_commands(data: Path, scratch: Path) -> Iterator[str]:
    Learner().learn(np.eye(3), [1.0, 2.0, 3.0]).save(scratch)
    floor = median(python("-c", "import torch")[0] for _ in range(5))
    for command in (["--help"], ["info", scratch], ["methods"]):
        seconds = median(everlearn(*command)[0] for _ in range(5))
        yield ratio(f"{command[0]} / import torch", seconds, floor)
