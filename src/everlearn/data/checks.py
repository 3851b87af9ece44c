"""Reading every input of a source, and reporting all that is wrong with it at once."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from everlearn.data.notes import taking_notes
from everlearn.data.sample import Entry, Problem, Sample, Source
from everlearn.errors import BadSampleError, UnusableDataError, counted
from everlearn.runtime.workers import Workers

logger = logging.getLogger(__name__)

Content = TypeVar("Content")
Outcome = tuple[Sample, Content] | Problem
_PROBLEMS_LISTED = 50
_NOTES_LISTED = 10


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
    source: Source, outcomes: Iterable[Outcome[Content]], skip_bad: bool | None, others: Sized = ()
) -> Iterator[Outcome[Content]]:
    """Passes outcomes on, and at their end refuses the source or warns of what was skipped.

    Once it is bound to be refused, the rest is only checked. With None, skipping is not on offer.
    `others` are the source's usable rows that do not pass here.
    """
    problems, usable, noted, firsts = [], 0, Counter[str](), dict[str, str]()
    for outcome in outcomes:
        if isinstance(outcome, Problem):
            problems.append(outcome)
        else:
            usable += 1
            for remark in outcome[0].notes:
                noted[remark] += 1
                firsts.setdefault(remark, outcome[0].place)
        if skip_bad or not problems:
            yield outcome
    for remark, count in noted.most_common(_NOTES_LISTED):
        others = f" and {counted(count - 1, 'more input')}" * (count > 1)
        logger.warning("%s%s: %s", firsts[remark], others, remark)
    usable += len(others)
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


def _attempt(entry: Entry, read: Callable[[Sample], Content]) -> Outcome[Content]:
    if isinstance(entry, Problem):
        return entry
    try:
        with taking_notes() as notes:
            content = read(entry)
        return replace(entry, notes=tuple(dict.fromkeys(notes))) if notes else entry, content
    except BadSampleError as error:
        is_gone = isinstance(entry.content, Path) and not os.path.lexists(entry.content)
        missing = entry if is_gone else None
        return Problem(entry.name, entry.place, str(error), entry.copied, missing)
