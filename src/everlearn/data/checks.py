"""Reading every input of a source, and reporting all that is wrong with it at once."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeVar

from everlearn.data.content import kind_of, read_numbers, shape_of
from everlearn.data.sample import Entry, Problem, Sample, Source
from everlearn.errors import BadSampleError, UnusableDataError, counted
from everlearn.runtime.options import InputKind
from everlearn.runtime.workers import Workers

logger = logging.getLogger(__name__)

Content = TypeVar("Content")
Outcome = tuple[Sample, Content] | Problem
_PROBLEMS_LISTED = 50
_SAMPLES_INSPECTED = 15


def read_each(
    source: Source, read: Callable[[Sample], Content], threads: int = 0
) -> Iterator[Outcome[Content]]:
    """In order. Threads read a little ahead, while the caller works on what it has."""
    attempt = partial(_attempt, read=read)
    if not threads:
        yield from map(attempt, source.entries)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from Workers(pool, threads).map(attempt, source.entries)


def screened(
    source: Source, outcomes: Iterable[Outcome[Content]], skip_bad: bool | None
) -> Iterator[Outcome[Content]]:
    """Passes outcomes on, and at their end refuses the source or warns of what was skipped.

    Once it is bound to be refused, the rest is only checked. With None, skipping is not on offer.
    """
    problems, usable = [], 0
    for outcome in outcomes:
        if isinstance(outcome, Problem):
            problems.append(outcome)
        else:
            usable += 1
        if skip_bad or not problems:
            yield outcome
    if problems:
        _report(source, problems, skip_bad if usable else None)
    elif not usable:
        raise UnusableDataError(f"{source.origin} is empty.")


def _report(source: Source, problems: Sequence[Problem], skip_bad: bool | None) -> None:
    lines = [f"{problem.place}: {problem.cause}" for problem in problems[:_PROBLEMS_LISTED]]
    if len(problems) > len(lines):
        lines.append(f"and {len(problems) - len(lines):,} more")
    listing = "".join(f"\n  {line}" for line in lines)
    if skip_bad:
        logger.warning("skipped %s:%s", counted(len(problems), "bad input"), listing)
        return
    advice = "" if skip_bad is None else ", or pass --skip-bad"
    if len(problems) == 1:
        raise UnusableDataError(f"{lines[0].rstrip('.')}. Fix it{advice}.")
    raise UnusableDataError(
        f"{source.origin}: {len(problems):,} inputs are unusable. Fix them{advice}.{listing}"
    )


def inspect(source: Source) -> tuple[Source, InputKind, int | None, tuple[int, ...]]:
    """The kind and width of most of the first inputs, with a source that still yields them.

    Last comes the shape of the largest of those images, or of a step of those sequences.
    """
    entries, taken, votes = iter(source.entries), [], Counter[tuple[InputKind, int | None]]()
    shapes: dict[tuple[InputKind, int | None], tuple[int, ...]] = {}
    for entry in entries:
        taken.append(entry)
        if not isinstance(outcome := _attempt(entry, _measured), Problem):
            sort, shape = outcome[1]
            votes[sort] += 1
            shapes[sort] = max(shapes.get(sort, shape), shape, key=math.prod)
        if votes.total() == _SAMPLES_INSPECTED:
            break
    source = replace(source, entries=chain(taken, entries))
    if not votes:
        list(screened(source, read_each(source, _measured), None))  # which refuses it
    sort = votes.most_common(1)[0][0]
    return source, *sort, shapes[sort]


def _measured(sample: Sample) -> tuple[tuple[InputKind, int | None], tuple[int, ...]]:
    kind = kind_of(sample)
    width = None if kind in ("image", "video") else read_numbers(sample, kind).shape[-1]
    return (kind, width), shape_of(sample, kind)


def _attempt(entry: Entry, read: Callable[[Sample], Content]) -> Outcome[Content]:
    if isinstance(entry, Problem):
        return entry
    try:
        return entry, read(entry)
    except BadSampleError as error:
        return Problem(entry.name, entry.place, str(error), entry.copied)
