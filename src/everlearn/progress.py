"""How the library reports on long work. Drawing a bar is the command line's job."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called with an activity, the amount done and the total, where that is known."""


def silent(activity: str, done: int, total: int | None) -> None:
    """Report to nobody."""


def titled(progress: Progress, title: str) -> Progress:
    return lambda activity, done, total: progress(f"{title}: {activity}", done, total)
