"""`demo`."""

import logging
from pathlib import Path
from typing import Annotated, cast

from typer import Argument, Option

from everlearn.cli.terminal import progress_bar, show, show_table
from everlearn.methods.validation import implied_task
from everlearn.runtime.files import checked_output
from everlearn.runtime.options import TaskName


def demo(
    task: Annotated[str | None, Argument(help="score or label. Default: both.")] = None,
    output: Annotated[Path, Option(help="The page to write.")] = Path("everlearn-demo.html"),
) -> None:
    """See plain fine-tuning forget, beside methods that do not. Needs no data."""
    implied_task(cast(TaskName | None, task), None)
    checked_output(output, ".html", ".htm")
    from everlearn.demo import COURSES, compare
    from everlearn.report.page import Page

    # Testing on classes that are still to come is the point here, and no cause for a warning.
    logging.getLogger("everlearn").setLevel(logging.ERROR)
    sections = []
    for course in (make() for name, make in COURSES.items() if task in (None, name)):
        show(f"{course.task.upper()}\n{course.story}\n")
        with progress_bar() as progress:
            sections.append(compare(course, progress))
        show_table(sections[-1].table, indent="  ")
        show()
    lead = "Plain fine-tuning forgets earlier lessons. The others do far less, with no raw data."
    Page("Teaching in instalments", lead, sections).write(output)
    show(f"The same as plots: {output}\nNext, with data of your own: everlearn learn MODEL DATA")
