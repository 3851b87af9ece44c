"""`demo`."""

import logging
import shutil
import sys
from itertools import count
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
    """See plain fine-tuning forget pictures and clips, beside methods that do not."""
    implied_task(cast(TaskName | None, task), None)
    checked_output(output, ".html", ".htm")
    from everlearn.demo.courses import COURSES
    from everlearn.demo.teaching import compare
    from everlearn.report.page import Page

    # Lessons of one level of skill each are the point here, and no cause for a warning.
    logging.getLogger("everlearn").setLevel(logging.ERROR)
    # An earlier demo's model may have been taught since.
    places = (output.with_name(output.stem + f"-{n}" * (n > 1)) for n in count(1))
    folder = next(place for place in places if not place.exists())
    courses, sections = [make() for name, make in COURSES.items() if task in (None, name)], []
    for course in courses:
        show(f"{course.task.upper()}\n{course.story}\n")
        with progress_bar() as progress:
            sections.append(compare(course, folder, progress))
        show_table(sections[-1].table, indent="  ")
        show()
    lead = "Plain fine-tuning forgets earlier lessons. No method here keeps a picture or a clip."
    Page("Teaching in instalments", lead, sections).write(output)
    program = (
        "everlearn" if shutil.which("everlearn") else Path(sys.executable).with_name("everlearn")
    )
    model = folder / courses[0].name
    show(
        f"The same as plots: {output}\nThe models of keep are in {folder}. Open one in your "
        "browser, "
        f"and drop the files of {model}-to-try on it:\n\n  {program} serve {model}"
    )
