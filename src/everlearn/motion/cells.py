"""The rows of a recording's text file, and their cells as numbers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import accumulate, islice
from pathlib import Path

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from everlearn.data import limits
from everlearn.data.tables.sheets import delimited_rows
from everlearn.data.values import (
    as_seconds,
    groups_thousands,
    is_number,
    number_or_gap,
    parse_number,
    ungrouped,
    uses_decimal_comma,
    uses_decimal_point,
)
from everlearn.errors import BadSampleError, EverlearnError

Numbers = NDArray[np.float64]
Line = tuple[int, Sequence[str]]
"""A row's number and its cells."""
_UNSPLIT = re.compile(r"\d[;\t| ,]+[-\d]")
_TIME_OF_DAY = re.compile(r".{0,30}\d:\d\d:\d\d.{0,30}")
_DATE_AND_TIME = re.compile(r"[-\w/.]{6,11} \d\d?:\d\d:\d\d([.:]\d+)?( ?[A-Z]{1,4}|\+[\d:]+)?")
_HEAD = 200
_LARGEST = 1e20  # leaves room for nanoseconds since 1970


@dataclass(frozen=True)
class Text:
    path: Path
    separator: str

    @classmethod
    def of(cls, path: Path) -> "Text":
        """Split by the separator that leaves the clearest numbers in the first rows."""
        limits.RECORDING_BYTES.check(path.stat().st_size)
        return max((cls(path, mark) for mark in "\t;,| "), key=cls._clarity)

    @cached_property
    def head(self) -> list[Line]:
        """The first rows, which tell the format and what each column holds."""
        return [*islice(self.lines(), _HEAD)]

    def lines(self, after: int = 0) -> Iterator[Line]:
        try:
            for number, row in delimited_rows(self.path, None, self.separator):
                if number > after:
                    yield number, [*map(str, row)]
        except EverlearnError as error:
            cause = error.message.removeprefix(str(self.path))
            raise BadSampleError(f"it{cause}".removeprefix("it, ").rstrip(".")) from error

    def aligned(self, lines: Iterable[Line]) -> Iterator[Line]:
        """Between spaces an empty cell leaves no trace, and those after it change columns."""
        width = 0
        for number, row in lines:
            if self.separator == " " and filled_width(row) != (width := width or filled_width(row)):
                raise BadSampleError(
                    f"row {number} has {filled_width(row)} cells and the first row {width}. As "
                    "only spaces separate them, write NaN for a missing value"
                )
            yield number, row

    def _clarity(self) -> int:
        cells: list[str] = []
        with suppress(EverlearnError):
            for _, row in islice(self.lines(), _HEAD):
                cells += row[:50]
        unsplit = (cell for cell in cells if _UNSPLIT.search(cell) and not _is_whole(cell))
        return sum(map(is_number, cells)) - 2 * sum(1 for _ in unsplit)


def first_cell(line: Line) -> str:
    return line[1][0].casefold()


def filled_width(row: Sequence[str]) -> int:
    return max((place + 1 for place, cell in enumerate(row) if cell), default=0)


def carried_right(row: Sequence[str]) -> list[str]:
    """A name may stand above its first axis alone."""
    return [*accumulate(row, lambda left, cell: cell or left, initial="")][1:]


def numbers_of(
    lines: Iterable[Line], titles: Sequence[str], used: Sequence[int]
) -> tuple[NDArray[np.int64], Numbers]:
    """Each row's number, and (rows, len(used)) with NaN for a gap. A time becomes seconds."""
    lines, blocks, numbers, comma = iter(lines), [], list[int](), False
    while block := [*islice(lines, 1000)]:
        numbers += (number for number, _ in block)
        limits.RECORDING_NUMBERS.check(len(numbers) * len(titles))
        for number, row in block:
            if any(row[len(titles) :]):
                raise BadSampleError(f"row {number} has more cells than the header")
        rows = [[row[i] if i < len(row) else "" for i in used] for _, row in block]
        text = " ".join(cell for row in rows for cell in row)
        if "," in text:
            comma = comma or _has_decimal_commas(rows, "." in text)
            is_settled = comma or "." not in text or any(map(uses_decimal_point, rows))
            if is_settled and ("." if comma else ",") in text:
                rows = _without_groups(rows, comma)
        blocks.append(_parsed(rows, numbers[-len(rows) :], [titles[i] for i in used], comma))
    if not blocks:
        raise BadSampleError("it has no rows of numbers")
    values = np.concatenate(blocks)
    if (wild := (np.abs(values) > _LARGEST).any(1)).any():
        raise BadSampleError(f"row {numbers[wild.argmax()]} holds a value beyond the limit")
    return np.array(numbers), values


def rate_in(cell: str) -> float:
    if not 1e-6 <= (rate := parse_number("its rate", cell, "," in cell)) <= 1e6:
        raise BadSampleError(f"its rate, {rate:g}, is not between a millionth and a million")
    return rate


def is_moment(cell: str) -> bool:
    """Whether it is a time such as 1:23.5, or a date and time as in ISO 8601."""
    return _moment(cell) is not None


def time_of_day(cell: str) -> float | None:
    """In seconds, whatever the spelling of the date beside it."""
    if _TIME_OF_DAY.fullmatch(cell):
        with suppress(ValueError, ArithmeticError):
            time = parser.parse(re.sub(r"(:\d\d:\d\d):", r"\1.", cell), ignoretz=True)
            return 3600 * time.hour + 60 * time.minute + time.second + time.microsecond / 1e6
    return None


def _is_whole(cell: str) -> bool:
    return is_number(cell) or is_moment(cell) or bool(_DATE_AND_TIME.fullmatch(cell))


def _has_decimal_commas(rows: Sequence[Sequence[str]], has_points: bool) -> bool:
    """A tool that writes 1,250 for one and a quarter does not write 941 in the same column."""
    if uses_decimal_comma(cell for row in rows for cell in row):
        return True
    return not has_points and not any(
        any("," in cell and is_number(cell) for cell in column)
        and any(re.fullmatch(r"-?\d{3}", cell) for cell in column)
        for column in zip(*rows, strict=True)
    )


def _without_groups(rows: Sequence[Sequence[str]], comma: bool) -> list[list[str]]:
    columns = (
        [ungrouped(cell, comma) for cell in cells] if groups_thousands(cells) else cells
        for cells in zip(*rows, strict=True)
    )
    return [[*row] for row in zip(*columns, strict=True)]


def _parsed(
    rows: Sequence[Sequence[str]], numbers: Sequence[int], titles: Sequence[str], comma: bool
) -> Numbers:
    """Column by column, so that one column of times does not slow the others."""
    values = np.empty((len(rows), len(titles)))
    for place, cells in enumerate(zip(*rows, strict=True)):
        try:
            texts = [(cell.replace(",", ".") if comma else cell) or "nan" for cell in cells]
            values[:, place] = np.array(texts, float)
        except ValueError:
            pairs = zip(numbers, cells, strict=True)
            values[:, place] = [_number(row, titles[place], cell, comma) for row, cell in pairs]
    return values


def _moment(cell: str) -> float | None:
    if ":" in cell:
        with suppress(ValueError, OverflowError):
            return (
                datetime.fromisoformat(cell).replace(tzinfo=None) - datetime(2000, 1, 1)
            ).total_seconds()
    return as_seconds(cell.replace(",", "."))


def _number(row: int, title: str, cell: str, comma: bool) -> float:
    if (moment := _moment(cell)) is not None or (moment := time_of_day(cell)) is not None:
        return moment
    with suppress(ValueError):
        return float(cell.replace(",", ".") if comma else cell)
    return number_or_gap(f"row {row}: {title or 'the cell'}", cell, comma)
