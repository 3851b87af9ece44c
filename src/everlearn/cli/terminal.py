"""Writing to the terminal: results to standard output, everything else to standard error."""

import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from everlearn.report.text import printable
from everlearn.runtime.progress import Progress

_SECONDS_BETWEEN_LOG_LINES = 15


def show(text: str = "") -> None:
    print(printable(text), flush=True)


def tell(text: str) -> None:
    print(printable(text), file=sys.stderr)


def show_json(content: object) -> None:
    print(json.dumps(content, indent=2))


def show_table(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    from rich.cells import cell_len, set_cell_size

    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        show(indent + "  ".join(map(set_cell_size, row, widths)).rstrip())


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal; an occasional line where standard error goes to a log."""
    if not sys.stderr.isatty():
        yield _ProgressLines()
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
    )
    bar = progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    )
    task = bar.add_task("", total=None)

    def report(activity: str, done: int, total: int | None) -> None:
        bar.start()  # only now, as a download may have been drawing a bar of its own
        if activity != bar.tasks[0].description or done < bar.tasks[0].completed:
            bar.reset(task, description=activity)
        bar.update(task, completed=done, total=total)

    try:
        yield report
    finally:
        bar.stop()


class _ProgressLines:
    def __init__(self) -> None:
        self._activity, self._started, self._last_line = "", 0.0, time.monotonic()

    def __call__(self, activity: str, done: int, total: int | None) -> None:
        now = time.monotonic()
        if activity != self._activity or not done:
            self._activity, self._started = activity, now
        elif now - self._last_line >= _SECONDS_BETWEEN_LOG_LINES:
            self._last_line = now
            if total is None:
                tell(f"{activity} {done}")
            else:
                left = timedelta(seconds=round((now - self._started) * (total - done) / done))
                tell(f"{activity} {done}/{total}, {left} left")
