"""Turning what people type into scores, labels and times."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from everlearn.data.sample import Content, Entry, Problem, Request, Sample, Target
from everlearn.errors import BadSampleError, EverlearnError, listed
from everlearn.remedies import to
from everlearn.runtime.options import TaskName

# Squares of larger numbers come too near the limit of 32-bit floats.
LARGEST_NUMBER = 1e15
DETAILS = ("domain", "difficulty", "start", "end", "subject")
COPIED, ROW = "copied cells", "row number"  # no column's names, as those have no spaces

_GAPS = frozenset({"", "na", "n/a", "nan", "null", "none", "-", ".", "?", "#n/a"})
_PLAIN = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[+-]?(\d*|\d{1,3}(\.\d{3})+),\d+(e[+-]?\d+)?", re.IGNORECASE)
_COMMA_GROUPS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_ONE_GROUP = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_SPACE_GROUPS = re.compile(r"[+-]?\d{1,3}([ ']\d{3})+([.,]\d*)?")
_TYPOGRAPHY = {0x2212: "-", 0xA0: " ", 0x2009: " ", 0x202F: " ", 0x2019: "'"} | {
    0xFEE0 + ord(sign): sign for sign in "0123456789+-.,"
}
_CLOCK = re.compile(r"(\d{1,6}:){1,2}\d{1,6}(\.\d+)?")


def as_text(value: object) -> str:
    """A cell as text. Gaps are empty, and a number has one spelling: 7.0 is "7"."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    # A file's name may hold bytes that are no text, and could not be saved.
    return unicodedata.normalize("NFC", str(value).encode(errors="replace").decode()).strip()


def copied_cells(values: Mapping[str, Any]) -> tuple[str, ...]:
    """As text, and a spreadsheet's dates without the midnight that comes with them."""
    return tuple(
        as_text(cell).removesuffix(" 00:00:00" if isinstance(cell, datetime) else "")
        for cell in values.get(COPIED, ())
    )


def is_gap(text: str) -> bool:
    return text.casefold() in _GAPS


def is_number(text: str) -> bool:
    text = _ordinary(text)
    return any(form.fullmatch(text) for form in (_PLAIN, _DECIMAL_COMMA, _COMMA_GROUPS))


def _ordinary(text: str) -> str:
    """Without full-width digits, typographic signs, or spaces between the thousands."""
    text = text.translate(_TYPOGRAPHY)
    return re.sub("[ ']", "", text) if _SPACE_GROUPS.fullmatch(text) else text


def uses_decimal_comma(cells: Iterable[object]) -> bool:
    """Whether some cell, such as 72,5, can only be read with a decimal comma."""
    return any(
        _DECIMAL_COMMA.fullmatch(text := _ordinary(cell)) and not _ONE_GROUP.fullmatch(text)
        for cell in cells
        if isinstance(cell, str) and "," in cell
    )


def parse_number(what: str, value: object, decimal_comma: bool = False) -> float:
    # Nearly every cell of a large table is of this kind.
    is_plain = isinstance(value, str) and not decimal_comma and _PLAIN.fullmatch(value)
    if (is_plain or type(value) is float) and abs(number := float(str(value))) <= LARGEST_NUMBER:
        return number
    text = plain = _ordinary(as_text(value))
    if not text:
        raise BadSampleError(f"{what} is empty or not a number")
    if isinstance(value, str) and _ONE_GROUP.fullmatch(text) and ("," in text) != decimal_comma:
        raise BadSampleError(
            f'{what} "{text}" is ambiguous: its mark may be a decimal point or a thousands '
            "separator, so write the column's numbers in the form 1234.5"
        )
    if _COMMA_GROUPS.fullmatch(text) and not _ONE_GROUP.fullmatch(text):
        plain = text.replace(",", "")
    elif _DECIMAL_COMMA.fullmatch(text):
        plain = text.replace(".", "").replace(",", ".")
    if not _PLAIN.fullmatch(plain):
        raise BadSampleError(f'{what} "{text}" is not a number')
    if abs(float(plain)) > LARGEST_NUMBER:
        raise BadSampleError(f"{what} is beyond the limit of {LARGEST_NUMBER:g}")
    return float(plain)


def as_seconds(text: str) -> float | None:
    """From a time such as 1:23.5, or None."""
    parts = reversed(text.split(":"))
    return (
        sum(float(part) * 60**i for i, part in enumerate(parts)) if _CLOCK.fullmatch(text) else None
    )


def number_or_gap(what: str, value: object, decimal_comma: bool) -> float:
    try:
        return parse_number(what, value, decimal_comma)
    except BadSampleError:
        if is_gap(as_text(value)):
            return math.nan
        raise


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
            domain, subject, given = (
                as_text(values.get(key)) or None for key in ("domain", "subject", "id")
            )
            target, difficulty = self._target(values), self._difficulty(values)
        except BadSampleError as error:
            return Problem(name, place, str(error), copied)
        has_own_id = given is not None
        if given is None and isinstance(content, Path):
            given = as_text(values.get("path", name)) + (f"@{start:g}" if start else "")
        details = domain, difficulty, start, end, subject, given, copied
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
            return parse_number("score", values.get("score"), self.decimal_comma)
        if self.task == "label":
            if label := as_text(values.get("label")):
                return label
            raise BadSampleError("the label is empty")
        return None

    def _scores(self, cells: Any) -> tuple[float, ...]:
        pairs = zip(self.score_columns, cells, strict=True)
        scores = tuple(number_or_gap(name, cell, self.decimal_comma) for name, cell in pairs)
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
