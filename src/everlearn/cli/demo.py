"""`demo`."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from everlearn.cli.terminal import progress_bar, show, show_table
from everlearn.settings import implied_task

if TYPE_CHECKING:
    from everlearn.demo import Course


def demo(
    task: Annotated[str | None, Argument(help="score or label. Default: both.")] = None,
) -> None:
    """See plain fine-tuning forget, beside methods that do not. Needs no data."""
    implied_task(task, None)  # type: ignore[arg-type]
    from everlearn.demo import diabetes_course, digits_course

    # Testing on classes that are still to come is the point here, and no cause for a warning.
    logging.getLogger("everlearn").setLevel(logging.ERROR)
    if task != "label":
        _compare(diabetes_course(), "magr", "Mean error", lambda metrics: f"{metrics['mae']:.0f}")
    if task != "score":
        _compare(digits_course(), "icon", "Accuracy", lambda metrics: f"{metrics['accuracy']:.0%}")
    show("Next, with data of your own: everlearn learn MODEL DATA")


def _compare(
    course: "Course", ours: str, measure: str, figure: Callable[[dict[str, Any]], str]
) -> None:
    from everlearn.demo import teach

    show(f"{course.task.upper()}\n{course.story}\n")
    plain, guarded = [], []
    with progress_bar() as progress:
        for results in zip(teach(course, "finetune"), teach(course, ours), strict=True):
            plain.append(results[0])
            guarded.append(results[1])
            progress("Teaching", len(plain), len(course.lessons))
    rows = [
        (name, figure(a[0]), figure(b[0]), figure(a[1]), figure(b[1]))
        for name, a, b in zip(course.lessons, plain, guarded, strict=True)
    ]
    heading = [
        (f"{measure}, held-out rows", "of lesson 1", "", "of all lessons", ""),
        ("after learning", "finetune", ours, "finetune", ours),
    ]
    show_table([*heading, *rows], indent="  ")
    if course.task == "score":
        ends = [results[-1][1]["spearman"] for results in (plain, guarded)]
        show(f"\n  Spearman correlation at the end: finetune {ends[0]:.2f}, {ours} {ends[1]:.2f}")
    show()
