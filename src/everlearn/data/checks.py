"""Reading every input of a source, and reporting all that is wrong with it at once."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from everlearn.data.sample import Entry, Problem, Sample, Source
from everlearn.data.shelf import Shelf, shelf_in_use
from everlearn.errors import BadSampleError, UnusableDataError, counted
from everlearn.findings import Finding, listening, tell, tell_some
from everlearn.remedies import Remedy, to
from everlearn.runtime.workers import Workers, assigned

Content = TypeVar("Content")
Outcome = tuple[Sample, Content] | Problem
_PROBLEMS_LISTED = 50


class BadInputsError(UnusableDataError):
    findings: Sequence[Finding] = ()
    """One for each input that cannot be used."""


def read_each(
    source: Source, read: Callable[[Sample], Content], threads: int = 0
) -> Iterator[Outcome[Content]]:
    """In order. Threads read a little ahead, while the caller works on what it has."""
    attempt = partial(_attempt, read=read, shelf=source.shelf)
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
    problems, usable, noted = [], 0, dict[tuple[str, str], list[Sample]]()
    for outcome in outcomes:
        if isinstance(outcome, Problem):
            problems.append(outcome)
        else:
            usable += 1
            for remark in outcome[0].notes:
                noted.setdefault((remark.code, remark.cause), []).append(outcome[0])
        if skip_bad or not problems:
            yield outcome
    by_count = sorted(noted, key=lambda key: -len(noted[key]))
    tell_some((_for_all(cause, noted[code, cause]) for code, cause in by_count), "such remarks")
    usable += len(others)
    if problems:
        _report(source, problems, skip_bad if usable else None)
    elif not usable:
        raise UnusableDataError(f"{source.origin} is empty.")


def _for_all(cause: str, samples: Sequence[Sample]) -> Finding:
    """A reader's remark is made once, however many inputs share it."""
    remark = next(each for each in samples[0].notes if each.cause == cause)
    others = f" and {counted(len(samples) - 1, 'more input')}" * (len(samples) > 1)
    rows = tuple(sample.row for sample in samples if sample.row is not None)
    return replace(remark, place=samples[0].place + others, rows=rows)


def _report(source: Source, problems: Sequence[Problem], skip_bad: bool | None) -> None:
    lines = [f"{problem.place}: {problem.cause}" for problem in problems[:_PROBLEMS_LISTED]]
    if len(problems) > len(lines):
        lines.append(f"and {len(problems) - len(lines):,} more")
    listing = "".join(f"\n  {line}" for line in lines)
    skipping = [to(f"go on without {'them' if problems[1:] else 'it'}", skip_bad=True)]
    skipping *= skip_bad is False
    findings = tuple(_as_finding(problem, skipping) for problem in problems)
    if skip_bad:
        cause = f"skipped {counted(len(problems), 'bad input')}:{listing}"
        rows = tuple(row for each in findings for row in each.rows)
        tell(Finding("bad-inputs", "", cause, rows=rows, parts=findings))
        return
    remedies = {each.purpose: each for problem in problems for each in problem.remedies}
    message = f"{source.origin}: {len(problems):,} inputs are unusable. Fix them.{listing}"
    if len(problems) == 1:
        message = f"{lines[0].rstrip('.')}. Fix it."
    error = BadInputsError(message, *remedies.values(), *skipping)
    error.findings = findings
    raise error


def _as_finding(problem: Problem, remedies: Sequence[Remedy]) -> Finding:
    rows = () if problem.row is None else (problem.row,)
    return Finding("bad-inputs", problem.place, problem.cause, (*problem.remedies, *remedies), rows)


def _attempt(entry: Entry, read: Callable[[Sample], Content], shelf: Shelf) -> Outcome[Content]:
    if isinstance(entry, Problem):
        return entry
    try:
        with listening((notes := list[Finding]()).append), assigned(shelf_in_use, shelf):
            content = read(entry)
        distinct = tuple({each.cause: each for each in (*entry.notes, *notes)}.values())
        return replace(entry, notes=distinct) if notes else entry, content
    except BadSampleError as error:
        is_gone = isinstance(entry.content, Path) and not os.path.lexists(entry.content)
        missing = entry if is_gone else None
        return Problem(
            entry.name, entry.place, error.message, entry.copied, missing, error.remedies, entry.row
        )
