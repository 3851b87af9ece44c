"""What `everlearn serve` costs, and how it bears load and kills, with the default encoder.

python benchmarks/serving.py DATA [TRIAL ...] [--minutes N]

Each trial starts a server of its own on loopback. DATA holds the data set pacs.
"""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import httpx
import psutil

from everlearn import Learner


class Rig:
    def __init__(self, data: Path, folder: Path) -> None:
        self.model, self.temporary = folder / "model", folder
        self.pictures = sorted(data.glob("pacs/train/*/*/*"))
        random.Random(0).shuffle(self.pictures)

    def fresh(self, count: int) -> list[Path]:
        return [self.pictures.pop() for _ in range(count)]

    def teach_here(self, count: int) -> Learner:
        pictures = self.fresh(count)
        learner = Learner().learn(pictures, [path.parent.name for path in pictures])
        learner.save(self.model)
        return learner

    @contextmanager
    def served(self) -> Iterator[tuple[httpx.Client, psutil.Process]]:
        command = ["-m", "everlearn", "serve", self.model, "--port", "0", "--no-browser"]
        environment = os.environ | {"TMPDIR": str(self.temporary)}
        with subprocess.Popen(
            [sys.executable, *command], stdout=subprocess.PIPE, text=True, env=environment
        ) as server:
            try:
                address, token = re.findall(r"(http://\S+)#token=(\S+)", server.stdout.readline())[
                    0
                ]
                with httpx.Client(base_url=address, timeout=300, trust_env=False) as client:
                    client.headers["Authorization"] = f"Bearer {token}"
                    client.get("/api/summary").raise_for_status()
                    yield client, psutil.Process(server.pid)
            finally:
                server.kill()


def sent(pictures: Sequence[Path]) -> list[Any]:
    return [
        ("files", (f"{p.parent.name}/{p.parts[-3]}-{p.name}", p.read_bytes())) for p in pictures
    ]


def predict(client: httpx.Client, picture: Path) -> dict[str, Any]:
    return client.post("/api/predict", files=sent([picture])).raise_for_status().json()[0]


def teach(client: httpx.Client, pictures: Sequence[Path]) -> None:
    """As the page does: a check, and then its commit."""
    job = client.post("/api/lessons", files=sent(pictures), data={"check": True}).json()
    while job["state"] in ("waiting", "running"):
        time.sleep(0.1)
        job = client.get(f"/api/jobs/{job['id']}").json()
    client.post(f"/api/jobs/{job['id']}/commit").raise_for_status()


def seconds(work: Callable[..., object], *arguments: Any, pause: float = 0.1) -> float:
    time.sleep(pause)  # until the other process is idle
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def speed(rig: Rig, _: float) -> None:
    """A lesson is set beside a warm prediction of its pictures, which is nearly all encoding."""
    learner = rig.teach_here(8)
    with rig.served() as (client, _):
        pairs = [(seconds(predict, client, p), seconds(learner.predict, p)) for p in rig.fresh(42)][
            2:
        ]
        served, own = (median(times) for times in zip(*pairs, strict=True))
        print(
            f"a prediction: {served:.3f} s served, {own:.3f} s in process, ratio {served / own:.2f}"
        )
        for more in (0, 160):
            if more:
                teach(client, rig.fresh(more))
            before, ratios = sum(row["n"] for row in client.get("/api/model").json()["lessons"]), []
            for pictures in (rig.fresh(8) for _ in range(5)):
                taught = seconds(teach, client, pictures, pause=2)
                ratios.append(taught / seconds(learner.predict, pictures, pause=2))
            print(f"5 lessons of 8 after {before} pictures: ratios", *(f"{r:.2f}" for r in ratios))
    rig.model = rig.model.with_name("new")
    with rig.served() as (client, _):
        ratio = seconds(teach, client, pictures) / seconds(learner.predict, pictures, pause=2)
        print(f"a new model's first lesson of 8: ratio {ratio:.2f}")


def load(rig: Rig, minutes: float) -> None:
    """Each lesson is undone again, so that only a leak could make memory grow."""
    rig.teach_here(40)
    probe, answers, outcomes, memory, whole = rig.fresh(1)[0], set(), Counter(), [], set()
    with rig.served() as (client, server), ThreadPoolExecutor(17) as pool:
        end = time.monotonic() + 60 * minutes

        def ask() -> None:
            while time.monotonic() < end:
                answers.add(predict(client, probe)["confidence"])
                outcomes.update(["predictions"])

        def change() -> None:
            while time.monotonic() < end:
                whole.add(Learner.load(rig.model).predict(probe)[0].confidence)
                teach(client, rig.fresh(8))
                whole.add(Learner.load(rig.model).predict(probe)[0].confidence)
                client.post("/api/undo").raise_for_status()
                outcomes.update(["lessons"])

        workers = [pool.submit(change), *(pool.submit(ask) for _ in range(16))]
        while time.monotonic() < end:
            memory.append(server.memory_info().rss / 1e6)
            time.sleep(1)
        errors = [error for worker in workers if (error := worker.exception())]
    strays = [each for each in answers if min(abs(each - saved) for saved in whole) > 1e-6]
    fifth = len(memory) // 5
    print(
        f"{dict(outcomes)}, errors {errors}, answers of no saved model {len(strays)} of "
        f"{len(answers)}"
    )
    print(
        "peak MB in each fifth:",
        *(f"{max(memory[i * fifth : (i + 1) * fifth]):.0f}" for i in range(5)),
    )


def kills(rig: Rig, _: float) -> None:
    """Every other kill comes while the new model is being written."""
    rig.teach_here(8)
    outcomes, draws, before = Counter(), random.Random(0), 1
    for number in range(10):
        with rig.served() as (client, server):
            outcomes["uploads left after a restart"] += len(
                [*rig.temporary.glob("everlearn-upload-*")]
            )
            files, deadline = {*rig.model.iterdir()}, time.monotonic() + 60
            client.post("/api/lessons", files=sent(rig.fresh(4))).raise_for_status()
            while number % 2 and {*rig.model.iterdir()} <= files and time.monotonic() < deadline:
                time.sleep(0.001)
            time.sleep(draws.uniform(0, 0.05 if number % 2 else 2))
            server.kill()
        after = len(Learner.load(rig.model).info()["lessons"])
        outcomes[{0: "old model", 1: "new model"}[after - before]] += 1
        before = after
    print(dict(outcomes))


if __name__ == "__main__":
    trials = {trial.__name__: trial for trial in (speed, load, kills)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("trials", nargs="*", default=[*trials])
    parser.add_argument("--minutes", type=float, default=5)
    given = parser.parse_args()
    for name in given.trials:
        with tempfile.TemporaryDirectory() as folder:
            trials[name](Rig(given.data, Path(folder)), given.minutes)
