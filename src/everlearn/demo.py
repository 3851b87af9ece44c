"""Both jobs taught in lessons, on real data that scikit-learn ships. Nothing is downloaded."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_diabetes, load_digits

from everlearn.learner import Learner
from everlearn.report import plots
from everlearn.report.page import Plot, Section
from everlearn.runtime.options import TaskName
from everlearn.runtime.progress import Progress, titled

Examples = tuple[NDArray[Any], NDArray[Any]]
# By task: the paper's method, and the metric with its name and its format.
_MEASURES = {
    "score": ("magr", "mae", "Mean error", ".0f"),
    "label": ("icon", "accuracy", "Accuracy", ".0%"),
}


@dataclass(frozen=True)
class Course:
    task: TaskName
    story: str
    lessons: dict[str, Examples]
    test: Examples
    first_lesson_test: Examples
    """The test rows of the kind that the first lesson taught."""


def digits_course() -> Course:
    pixels, digits = load_digits(return_X_y=True)
    story = (
        "1,797 real handwritten digits (Alpaydin and Kaynak, 1998), taught two classes at a time.\n"
        "Their 8 x 8 pixels serve as features."
    )
    names = [f"digits {digit} and {digit + 1}" for digit in range(0, 10, 2)]
    return _course("label", story, (pixels, digits), digits // 2, names)


def diabetes_course() -> Course:
    measurements, progression = load_diabetes(return_X_y=True, scaled=False)
    story = (
        "442 real diabetes patients (Efron et al., 2004): ten measurements, and a score for the\n"
        "disease's progress a year on. Taught one grade at a time, mildest first."
    )
    edges = np.percentile(progression[~_is_test(len(progression))], [0, 20, 40, 60, 80, 100])
    grades = np.searchsorted(edges[1:-1], progression, side="right")
    names = [f"scores {edges[i]:.0f} to {edges[i + 1]:.0f}" for i in range(5)]
    return _course("score", story, (measurements, progression), grades, names)


COURSES = {"score": diabetes_course, "label": digits_course}


def compare(course: Course, progress: Progress) -> Section:
    paper, metric, measure, form = _MEASURES[course.task]
    methods, numbers = ("finetune", paper, "keep"), list(range(1, len(course.lessons) + 1))
    results = {m: list(_teach(course, m, titled(progress, m))) for m in methods}
    rows = [
        (name, *(format(results[m][i][on][metric], form) for on in (0, 1) for m in methods))
        for i, name in enumerate(course.lessons)
    ]
    headings = [
        (f"{measure}, held-out rows", "lesson 1", "", "", "all", "", ""),
        ("after learning", *methods, *methods),
    ]
    drawn = [
        Plot(
            f"{measure} on {rows_of}",
            "Measured on held-out rows after each lesson.",
            plots.lines(
                {m: (numbers, [pair[on][metric] for pair in results[m]]) for m in methods},
                ("lesson", measure.lower()),
            ),
        )
        for on, rows_of in enumerate(("the first lesson", "all lessons"))
    ]
    return Section(course.task.title(), course.story, table=[*headings, *rows], plots=drawn)


def _teach(course: Course, method: str, progress: Progress) -> Iterator[list[dict[str, Any]]]:
    """After each lesson, the metrics on the first lesson's test rows and on all of them.

    The model is saved and loaded between lessons, as it would be between days.
    """
    learner = Learner(course.task, method)
    with tempfile.TemporaryDirectory() as folder:
        for done, (name, examples) in enumerate(course.lessons.items(), 1):
            learner.learn(examples, name=name).save(folder)
            learner = Learner.load(folder)
            progress("Teaching", done, len(course.lessons))
            yield [learner.evaluate(course.first_lesson_test), learner.evaluate(course.test)]


def _is_test(count: int) -> NDArray[np.bool_]:
    return np.random.default_rng(0).permutation(count) < count // 4


def _course(
    task: TaskName, story: str, examples: Examples, lesson_of: NDArray[Any], names: list[str]
) -> Course:
    def where(rows: NDArray[np.bool_]) -> Examples:
        return examples[0][rows], examples[1][rows]

    is_test = _is_test(len(lesson_of))
    lessons = {name: where(~is_test & (lesson_of == i)) for i, name in enumerate(names)}
    return Course(task, story, lessons, where(is_test), where(is_test & (lesson_of == 0)))
