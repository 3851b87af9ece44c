"""Reading every input of a source, and reporting all that is wrong with it at once."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeVar

from everlearn.data.content import kind_of, read_numbers
from everlearn.data.sample import Entry, Problem, Sample, Source
from everlearn.errors import BadSampleError, EverlearnError, counted
from everlearn.options import Kind
from everlearn.parallel import Workers

logger = logging.getLogger(__name__)

Content = TypeVar("Content")
_PROBLEMS_LISTED = 50
_SAMPLES_INSPECTED = 15


def read_each(
    source: Source, read: Callable[[Sample], Content], threads: int = 0
) -> Iterator[tuple[Sample, Content] | Problem]:
    """In order. Threads read a little ahead, while the caller works on what it has."""
    attempt = partial(_attempt, read=read)
    if not threads:
        yield from map(attempt, source.entries)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from Workers(pool, threads).map(attempt, source.entries)


def settle(source: Source, problems: Sequence[Problem], usable: int, skip_bad: bool) -> None:
    """Refuse the source, or warn of what was skipped."""
    if not problems and not usable:
        raise EverlearnError(f"{source.origin} is empty.")
    if not problems:
        return
    lines = [f"{problem.place}: {problem.cause}" for problem in problems[:_PROBLEMS_LISTED]]
    if len(problems) > len(lines):
        lines.append(f"and {len(problems) - len(lines):,} more")
    listing = "".join(f"\n  {line}" for line in lines)
    if skip_bad and usable:
        logger.warning("skipped %s:%s", counted(len(problems), "bad input"), listing)
        return
    advice = ", or pass --skip-bad" if usable else ""
    if len(problems) == 1:
        raise EverlearnError(f"{lines[0].rstrip('.')}. Fix it{advice}.")
    raise EverlearnError(
        f"{source.origin}: {len(problems):,} inputs are unusable. Fix them{advice}.{listing}"
    )


def inspect(source: Source) -> tuple[Source, Kind, int | None]:
    """The kind and width of most of the first inputs, with a source that still yields them."""
    entries = iter(source.entries)
    taken: list[Entry] = []
    problems: list[Problem] = []
    shapes: Counter[tuple[Kind, int | None]] = Counter()
    for entry in entries:
        taken.append(entry)
        outcome = _attempt(entry, _kind_and_width)
        if isinstance(outcome, Problem):
            problems.append(outcome)
        else:
            shapes[outcome[1]] += 1
        if shapes.total() == _SAMPLES_INSPECTED:
            break
    if not shapes:
        settle(source, problems, usable=0, skip_bad=False)
    (kind, width), _ = shapes.most_common(1)[0]
    return replace(source, entries=chain(taken, entries)), kind, width


def _kind_and_width(sample: Sample) -> tuple[Kind, int | None]:
    kind = kind_of(sample)
    return kind, None if kind in ("image", "video") else read_numbers(sample, kind).shape[-1]


def _attempt(entry: Entry, read: Callable[[Sample], Content]) -> tuple[Sample, Content] | Problem:
    if isinstance(entry, Problem):
        return entry
    try:
        return entry, read(entry)
    except BadSampleError as error:
        return Problem(entry.name, entry.place, str(error))
