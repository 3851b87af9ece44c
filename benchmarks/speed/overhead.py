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
    files = np.random.default_rng(0).permutation(sorted(data.glob("pacs/*/*/*/*")))
    labels, model = [file.parent.name for file in files], scratch / "pacs"
    Learner(device="cpu").learn([*files[8:]], labels[8:]).save(model)
    learner, pairs = Learner.load(model, device="cpu"), []
    for _ in range(5):
        predicting = timed(learner.predict, [*files[:8]])[0]
        learning = timed(lambda: learner.learn([*files[:8]], labels[:8]).save(model))[0]
        pairs.append((learning, predicting))
        size = sum(file.stat().st_size for file in model.iterdir())
        learner.undo().save(model)
    yield ratio("learn and save / predict 8 images, after 2,502", *np.median(pairs, axis=0))
    yield f"the folder of all of pacs takes {size / 1e6:.0f} MB"
    rows = np.random.default_rng(0).normal(size=(100, 8192))
    wide, narrow = (
        median(timed(Learner().learn, rows[:, :d], rows[:, :9].sum(1))[0] for _ in range(3))
        for d in (8192, 1000)
    )
    yield ratio("100 synthetic rows of 8,192 / 1,000 features", wide, narrow)


def quick_commands(data: Path, scratch: Path) -> Iterator[str]:
    Learner(options={"separate": "sample"}).learn(np.eye(3), [1.0, 2.0, 3.0]).save(scratch)
    floor = median(python("-c", "import torch")[0] for _ in range(5))
    for command in (["--help"], ["info", scratch], ["methods"]):
        seconds = median(everlearn(*command)[0] for _ in range(5))
        yield ratio(f"{command[0]} / import torch", seconds, floor)
