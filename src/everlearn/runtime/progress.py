"""How the library reports on long work. Drawing a bar is the command line's job."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
Progress = Callable[[str, int, int | None], None]
"""Called with an activity, the amount done and the total, where that is known."""


def silent(activity: str, done: int, total: int | None) -> None:
    """Report to nobody."""


def reported(
    items: Iterable[Item], progress: Progress, activity: str, total: int | None
) -> Iterator[Item]:
    """Passes the items on, and counts each once its consumer has dealt with it."""
    progress(activity, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        progress(activity, done, total)


def titled(progress: Progress, title: str) -> Progress:
    return lambda activity, done, total: progress(f"{title}: {activity}", done, total)
