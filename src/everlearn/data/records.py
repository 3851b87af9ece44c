"""From an input and its named values, however they were stored, to a sample."""

import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from everlearn.data.labels import Ticked, label_in, unwrapped
from everlearn.data.sample import Content, Entry, Problem, Request, Sample, Target
from everlearn.data.values import as_seconds, as_text, is_error, is_gap, number_or_gap, parse_number
from everlearn.errors import BadSampleError, EverlearnError, listed
from everlearn.findings import Finding
from everlearn.remedies import to
from everlearn.runtime.options import TaskName

DETAILS = ("domain", "difficulty", "start", "end", "subject")
COPIED, ROW = "copied cells", "row number"  # no column's names, as those have no spaces
_ROBOFLOW_COPY = re.compile(r"(.+?)\.rf\.[0-9a-zA-Z]{16,}\.\w+")
_COPIES = Finding(
    "subject-found",
    "",
    'pictures that share the name before ".rf." are copies of one, so they are tested together',
)


def copied_cells(values: Mapping[str, Any]) -> tuple[str, ...]:
    """As text, and a spreadsheet's dates without the midnight that comes with them."""
    return tuple(
        as_text(cell).removesuffix(" 00:00:00" if isinstance(cell, datetime) else "")
        for cell in values.get(COPIED, ())
    )


def infer_task(origin: str, names: Collection[str], request: Request) -> TaskName | None:
    """The task that the available columns or arrays stand for."""
    if not request.with_targets:
        return None
    tasks: tuple[TaskName, ...] = (request.task,) if request.task else ("score", "label")
    found = [task for task in tasks if task in names]
    if len(found) == 2:
        raise EverlearnError(f'{origin} has both "score" and "label".', to("choose", task=...))
    if not found:
        wanted = " or ".join(f'"{task}"' for task in tasks)
        raise EverlearnError(f"{origin} has no {wanted} column or array; it has: {listed(names)}.")
    return found[0]


@dataclass(frozen=True)
class RecordParser:
    """Makes a sample of an input and its named values, however they were stored."""

    task: TaskName | None
    with_difficulty: bool
    decimal_comma: bool = False
    score_columns: tuple[str, ...] = ()
    needs_target: bool = True

    def entry(self, name: str, place: str, content: Content, values: Mapping[str, Any]) -> Entry:
        """The values may include an `id`, the `ROW`, and the cells to be `COPIED`."""
        copied = copied_cells(values)
        try:
            start, end = self._time("start", values), self._time("end", values)
            if end is not None and end <= (start or 0):
                raise BadSampleError(f"end {end:g} is not after start {start or 0:g}")
            domain, subject, given = (_name(key, values) for key in ("domain", "subject", "id"))
            target, difficulty = self._target(values), self._difficulty(values)
        except BadSampleError as error:
            return Problem(name, place, str(error), copied, row=values.get(ROW))
        has_own_id = given is not None
        if given is None and isinstance(content, Path):
            given = as_text(values.get("path", name)) + (f"@{start:g}" if start else "")
        notes: tuple[Finding, ...] = ()
        original = _ROBOFLOW_COPY.fullmatch(content.name) if isinstance(content, Path) else None
        if original and self.task and subject is None:
            subject, notes = original[1], (_COPIES,)
        details = domain, difficulty, start, end, subject, given, copied, notes
        return Sample(
            name, place, content, target, *details, has_own_id=has_own_id, row=values.get(ROW)
        )

    def _target(self, values: Mapping[str, Any]) -> Target | None:
        cells = values.get("score") if self.score_columns else [values.get("score")]
        if not self.needs_target and all(is_gap(as_text(cell)) for cell in cells or ()):
            return None
        if self.task == "score" and self.score_columns:
            return self._scores(values.get("score"))
        if self.task == "score":
            return parse_number("score", _mark(values.get("score")), self.decimal_comma)
        return label_in(values.get("label")) if self.task == "label" else None

    def _scores(self, cells: Any) -> tuple[float, ...]:
        pairs = zip(self.score_columns, cells, strict=True)
        scores = tuple(number_or_gap(name, _mark(cell), self.decimal_comma) for name, cell in pairs)
        if all(map(math.isnan, scores)):
            raise BadSampleError("all its scores are missing")
        return scores

    def _difficulty(self, values: Mapping[str, object]) -> float | None:
        if not self.with_difficulty:
            return None
        if "difficulty" not in values:
            raise BadSampleError("this model needs a difficulty, from a column or array so named")
        difficulty = parse_number("difficulty", values["difficulty"], self.decimal_comma)
        if difficulty <= 0:
            raise BadSampleError(f"difficulty {difficulty:g} is not above zero")
        return difficulty

    def _time(self, what: str, values: Mapping[str, object]) -> float | None:
        text = as_text(values.get(what))
        if not text:
            return None
        if (seconds := as_seconds(text)) is not None:
            return seconds
        with suppress(BadSampleError):
            if (time := parse_number(what, values[what], self.decimal_comma)) >= 0:
                return time
        raise BadSampleError(f'{what} "{text}" is not a time such as 83.5 or 1:23.5')


def _name(key: str, values: Mapping[str, object]) -> str | None:
    """Rows whose look-up has failed are not one subject."""
    text = as_text(values.get(key))
    return None if is_error(text) else text or None


def _mark(cell: object) -> object:
    """Whatever is not one value stays as it is, to be named as no number."""
    value = unwrapped(cell)
    return cell if isinstance(value, Ticked | Mapping) else value
