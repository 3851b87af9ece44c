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


def keep(data: Path, scratch: Path) -> Iterator[str]:
    network, cpu = AutoModel.from_pretrained(ENCODER), torch.device("cpu")
    batch = torch.randn(16, 3, 224, 224)

    @torch.no_grad()
    def bare(pictures: int) -> None:
        # With everlearn's arithmetic, which on some processors is quicker than torch's own.
        with computing_in(choose_arithmetic(cpu, "never", False, False), cpu):
            for start in range(0, pictures, len(batch)):
                network(batch[: pictures - start])

    def learn(source: Path, kind: str) -> Learner:
        learner = Learner(device="cpu").learn(source)
        learner.save(scratch / kind)
        return learner

    bare(32)
    dives = thinned(data / "diving/test.csv", 2, scratch)
    for kind, source, frames in (("images", data / "pacs/test", 1), ("videos", dives, 16)):
        learning, learner = timed(learn, source, kind)
        floor, _ = timed(bare, frames * learner.info()["lessons"][0]["n"])
        yield ratio(f"learn / bare encoder, {kind}", learning, floor)
        predicting, _ = timed(learner.predict, source)
        yield ratio(f"predict / bare encoder, {kind}", predicting, floor)


def quick_commands(data: Path, scratch: Path) -> Iterator[str]:
    Learner().learn(np.eye(3), [1.0, 2.0, 3.0]).save(scratch)
    floor = median(python("-c", "import torch")[0] for _ in range(5))
    for command in (["--help"], ["info", scratch], ["methods"]):
        seconds = median(everlearn(*command)[0] for _ in range(5))
        yield ratio(f"{command[0]} / import torch", seconds, floor)
