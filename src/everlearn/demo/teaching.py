"""Teaching a course with three methods, and leaving the default's model to be tried."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from everlearn.demo.courses import FRAMES, SIDE, Course
from everlearn.learner import Learner
from everlearn.report import plots
from everlearn.report.page import Plot, Section
from everlearn.runtime.progress import Progress, titled

# By task: the paper's method, and the metric with its name and its format.
_MEASURES = {
    "score": ("magr", "mae", "Mean error", ".1f"),
    "label": ("icon", "accuracy", "Accuracy", ".0%"),
}
_OPTIONS: dict[str, dict[str, Any]] = {
    "score": {"size": SIDE, "frames": FRAMES, "motion_frames": 0},
    "label": {"size": SIDE},
}


def compare(course: Course, folder: Path, progress: Progress) -> Section:
    """`folder` gets the model that `keep` learnt, and some held-out inputs as files."""
    paper, metric, measure, form = _MEASURES[course.task]
    methods, numbers = ("finetune", paper, "keep"), list(range(1, len(course.lessons) + 1))
    results = {}
    for method in methods:
        learner = Learner(
            course.task, method, options=_OPTIONS[course.task], progress=titled(progress, method)
        )
        results[method] = [*_teach(course, learner, metric)]
    learner.save(folder / course.name)
    _write_tests(course, folder / f"{course.name}-to-try")
    rows = [
        (name, *(format(results[m][i][on], form) for on in (0, 1) for m in methods))
        for i, name in enumerate(course.lessons)
    ]
    headings = [
        (f"{measure}, held out", "lesson 1", "", "", "so far", "", ""),
        ("after learning", *methods, *methods),
    ]
    drawn = [
        Plot(
            f"{measure} on {rows_of}",
            f"Measured on held-out {course.name} after each lesson.",
            plots.lines(
                {m: (numbers, [pair[on] for pair in results[m]]) for m in methods},
                ("lesson", measure.lower()),
            ),
        )
        for on, rows_of in enumerate(("the first lesson", "all lessons so far"))
    ]
    return Section(course.task.title(), course.story, table=[*headings, *rows], plots=drawn)


def _teach(course: Course, learner: Learner, metric: str) -> Iterator[tuple[float, float]]:
    """After each lesson, the metric on the first lesson's tests, and on those of all so far."""
    for done, (name, examples) in enumerate(course.lessons.items(), 1):
        learner.learn(examples, name=name)
        found = [learner.evaluate(test) for test in course.tests[:done]]
        figures, counts = ([each[key] for each in found] for key in (metric, "n"))
        yield figures[0], float(np.average(figures, weights=counts))


def _write_tests(course: Course, folder: Path) -> None:
    folder.mkdir()
    pairs = [pair for test in course.tests for pair in zip(*test, strict=True)]
    for number, (pixels, target) in enumerate(pairs[:: max(len(pairs) // 15, 1)], 1):
        first, *later = map(Image.fromarray, pixels if pixels.ndim == 4 else [pixels])
        name = f"{number} ({course.task} {target}).{'gif' if later else 'png'}"
        first.save(folder / name, append_images=later, duration=150, loop=0)
