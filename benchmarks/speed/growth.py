"""How time and memory grow with the job. All the data is synthetic."""

from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import av
import numpy as np
from PIL import Image
from timing import everlearn, ratio, timed

from everlearn import Learner


def samples(data: Path, scratch: Path) -> Iterator[str]:
    for kind, write, count in (("images", _images, 2_000), ("rows", _table, 20_000)):
        large, small = (
            everlearn("learn", scratch / f"model-{kind}-{n}", *write(scratch / f"{kind}-{n}", n))
            for n in (10 * count, count)
        )
        title = f"{10 * count:,} / {count:,} {kind}"
        yield ratio(title, large[0], small[0])
        yield ratio(title, large[1], small[1], "GB")


def long_video(data: Path, scratch: Path) -> Iterator[str]:
    long, short = (_video(scratch / f"{seconds}.mp4", seconds) for seconds in (600, 10))
    Learner().learn([short], [1.0]).save(scratch / "model")
    peaks = (everlearn("predict", scratch / "model", video)[1] for video in (long, short))
    yield ratio("10-minute / 10-second video", *peaks, "GB")


def lessons(data: Path, scratch: Path) -> Iterator[str]:
    draws, learner, seconds = np.random.default_rng(0), Learner("label", options={"size": 56}), []
    for classes in np.array_split(np.arange(345), 30):
        labels = classes.repeat(20)
        images = draws.integers(256, size=(len(labels), 56, 56, 3), dtype=np.uint8)
        seconds.append(timed(learner.learn, images, labels)[0] + timed(learner.save, scratch)[0])
    yield ratio("lesson 30 / lesson 2, 345 classes", seconds[-1], seconds[1])
    yield f"lesson 30 takes {seconds[-1]:.3g} s"
    yield f"the model then holds {learner.info()['bytes'] / 1e6:.0f} MB"


def after_many_samples(data: Path, scratch: Path) -> Iterator[str]:
    """Each model is opened afresh, as a command would."""
    learner, seconds = Learner("label", options={"size": 56}), []
    for count in (2_000, 18_000):
        learner.learn(*_noise(count, seed=count)).save(scratch / "many")
        seconds.append(_small_lesson(Learner.load(scratch / "many"), _noise, 8, scratch / "many"))
        learner = Learner.load(scratch / "many")
    yield ratio("8 images, after 20,000 / after 2,000", seconds[1], seconds[0])


def after_many_lessons(data: Path, scratch: Path) -> Iterator[str]:
    learner, seconds = Learner(), []
    for number in range(1, 361):
        learner.learn(*_rows(10, seed=number))
        if number in (36, 360):
            learner.save(scratch / "rows")
            seconds.append(_small_lesson(learner, _rows, 10, scratch / "rows"))
    yield ratio("10 rows, after 360 / after 36 lessons", seconds[1], seconds[0])


def _small_lesson(learner: Learner, make: Callable[..., Any], count: int, folder: Path) -> float:
    def step(seed: int) -> None:
        learner.learn(*make(count, seed)).save(folder)

    return median(timed(step, 10**6 + 10 * len(learner.info()["lessons"]))[0] for _ in range(3))


def _noise(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    draws = np.random.default_rng(seed)
    return draws.integers(256, size=(count, 56, 56, 3), dtype=np.uint8), np.arange(count) % 8


def _rows(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rows = np.random.default_rng(seed).normal(size=(count, 33))
    return rows[:, 1:], rows[:, :2].sum(1)


def _images(folder: Path, count: int) -> list[object]:
    draws = np.random.default_rng(0)
    for number in range(count):
        (folder / str(number % 10)).mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(draws.integers(256, size=(8, 8, 3), dtype=np.uint8))
        picture.resize((224, 224)).save(folder / str(number % 10) / f"{number}.jpg")
    return [folder, "--set=size=56"]


def _table(stem: Path, count: int) -> list[object]:
    path, rows = stem.with_suffix(".csv"), np.random.default_rng(0).normal(size=(count, 33))
    header = ",".join(["score", *(f"f{i}" for i in range(32))])
    np.savetxt(path, rows, "%.4f", ",", header=header, comments="")
    return [path]


def _video(path: Path, seconds: int) -> Path:
    ramp = np.indices((540, 640)).sum(0).astype(np.uint8)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"preset": "ultrafast"})
        stream.codec_context.width, stream.codec_context.height = 640, 360
        for number in range(25 * seconds):
            frame = av.VideoFrame.from_ndarray(ramp + number % 256, format="yuv420p")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
