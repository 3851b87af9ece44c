"""The demo's pictures and clips, divided into lessons."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from sklearn.datasets import load_digits, load_sample_image

from everlearn.runtime.options import TaskName

SIDE = 56
"""In pixels: a quarter of the encoder's own, which makes it sixteen times as quick."""
FRAMES = 8
Examples = tuple[NDArray[np.uint8], NDArray[Any]]


@dataclass(frozen=True)
class Course:
    task: TaskName
    name: str
    story: str
    lessons: dict[str, Examples]
    tests: list[Examples]
    """Further examples of the kind of each lesson, which are never taught."""


def pictures_course() -> Course:
    ink, digits = load_digits(return_X_y=True)
    random, photo = np.random.default_rng(0), load_sample_image("china.jpg")
    unused = {digit: [*random.permutation(np.flatnonzero(digits == digit))] for digit in range(10)}

    def drawn(row: int, is_chalk: bool) -> NDArray[np.uint8]:
        small = Image.fromarray((ink[row].reshape(8, 8) * 255 / 16).astype(np.uint8))
        cover = np.asarray(small.resize((SIDE, SIDE), Image.Resampling.BICUBIC))[..., None] / 255
        top, left = random.integers(np.subtract(photo.shape[:2], SIDE))
        ground = 0.6 * photo[top : top + SIDE, left : left + SIDE] if is_chalk else np.full(3, 245)
        return (ground * (1 - cover) + cover * (255 if is_chalk else 20)).astype(np.uint8)

    def examples(classes: range, is_chalk: bool, each: int) -> Examples:
        rows = [unused[digit].pop() for digit in classes for _ in range(each)]
        return np.stack([drawn(row, is_chalk) for row in rows]), digits[rows].astype(str)

    kinds = {
        "digits 0 to 3": (range(4), False),
        "digits 4 to 6": (range(4, 7), False),
        "digits 7 to 9": (range(7, 10), False),
        "5 to 9 in a new look": (range(5, 10), True),
    }
    story = (
        "Pictures of real handwritten digits (Alpaydin and Kaynak, 1998). New classes arrive, and\n"
        "then a new look, which is synthetic: in white, on pieces of a photograph."
    )
    lessons = {name: examples(*kind, 25) for name, kind in kinds.items()}
    return Course(
        "label", "pictures", story, lessons, [examples(*kind, 8) for kind in kinds.values()]
    )


def clips_course() -> Course:
    random = np.random.default_rng(0)

    def examples(lowest: float, highest: float, count: int) -> Examples:
        scores = random.uniform(lowest, highest, count).round(1)
        return np.stack([_arm_raise(score, random) for score in scores]), scores

    grades = {"scores 0 to 3": (0, 3), "scores 3 to 7": (3, 7), "scores 7 to 10": (7, 10)}
    story = (
        "Synthetic clips of a figure who raises both arms, scored from 0 to 10 by how high they\n"
        "get. Each lesson brings a higher level of skill."
    )
    lessons = {name: examples(*grade, 20) for name, grade in grades.items()}
    return Course(
        "score", "clips", story, lessons, [examples(*grade, 6) for grade in grades.values()]
    )


COURSES: dict[TaskName, Callable[[], Course]] = {"label": pictures_course, "score": clips_course}


def _arm_raise(score: float, random: np.random.Generator) -> NDArray[np.uint8]:
    """(frames, side, side, 3). Colours, place and timing vary, and say nothing of the score."""
    wall, body = (tuple(random.integers(*shades, 3).tolist()) for shades in ((190, 250), (0, 110)))
    x, y = random.uniform(-9, 9, 2) + np.array([112, 88])
    frames = []
    for raised in np.sin(np.pi * np.linspace(0.05, 0.95, FRAMES) ** random.uniform(0.8, 1.25)):
        angle, frame = 0.25 + 0.26 * score * raised, Image.new("RGB", (224, 224), wall)
        pen = ImageDraw.Draw(frame)
        pen.circle((x, y - 24), 16, body)
        for side in (-1, 1):
            hand = x + side * 72 * np.sin(angle), y + 72 * np.cos(angle)
            pen.line([hand, (x, y), (x, y + 62), (x + side * 20, y + 124)], body, 11)
        frames.append(np.asarray(frame.reduce(224 // SIDE)))
    return np.stack(frames)
