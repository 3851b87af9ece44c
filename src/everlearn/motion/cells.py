"""The rows of a recording's text file, and their cells as numbers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from everlearn.data import limits
from everlearn.data.tables.sheets import delimited_rows
from everlearn.data.values import as_seconds, is_number, number_or_gap, uses_decimal_comma
from everlearn.errors import BadSampleError, EverlearnError

Line = tuple[int, Sequence[str]]
"""A row's number and its cells."""
_UNSPLIT = re.compile(r"\d[;\t| ,]+[-\d]")
HEAD = 200
"""How many rows a header may take."""


def lines_of(path: Path) -> Iterator[Line]:
    """Split by the separator that leaves the clearest numbers in the first rows."""

    def clarity(mark: str) -> int:
        cells: list[str] = []
        with suppress(EverlearnError):
            for _, row in islice(delimited_rows(path, None, mark), HEAD):
                cells += map(str, row[:50])
        unsplit = (c for c in cells if _UNSPLIT.search(c) and not is_number(c) and not is_moment(c))
        return sum(map(is_number, cells)) - 2 * sum(1 for _ in unsplit)

    limits.RECORDING_BYTES.check(path.stat().st_size)
    try:
        for number, row in delimited_rows(path, None, max("\t;,| ", key=clarity)):
            yield number, [*map(str, row)]
    except EverlearnError as error:
        cause = error.message.removeprefix(str(path))
        raise BadSampleError(f"it{cause}".removeprefix("it, ").rstrip(".")) from error


def numbers_of(
    lines: Iterable[Line], titles: Sequence[str], used: Sequence[int]
) -> NDArray[np.float64]:
    """(rows, len(used)) with NaN for an empty cell. A time of day or a date becomes seconds."""
    lines, blocks, count, comma = iter(lines), [], 0, False
    while block := [*islice(lines, 1000)]:
        limits.RECORDING_NUMBERS.check(count := count + len(block) * len(titles))
        for number, row in block:
            if any(row[len(titles) :]):
                raise BadSampleError(f"row {number} has more cells than the header")
        rows = [[row[i] if i < len(row) else "" for i in used] for _, row in block]
        comma = (
            comma
            or uses_decimal_comma(cell for row in rows for cell in row)
            or _has_no_points(rows)
        )
        try:
            texts = [
                [(cell.replace(",", ".") if comma else cell) or "nan" for cell in row]
                for row in rows
            ]
            blocks.append(np.array(texts, float))
        except ValueError:
            pairs = zip(block, rows, strict=True)
            blocks.append(
                np.array(
                    [
                        [
                            _number(number, titles[i], cell, comma)
                            for i, cell in zip(used, row, strict=True)
                        ]
                        for (number, _), row in pairs
                    ]
                )
            )
    if not blocks:
        raise BadSampleError("it has no rows of numbers")
    return np.concatenate(blocks)


def is_moment(cell: str) -> bool:
    return _moment(cell) is not None


def _has_no_points(rows: Sequence[Sequence[str]]) -> bool:
    """Tools that write three decimals and a comma, as in 1,250, never group their thousands."""
    text = " ".join(cell for row in rows for cell in row)
    return "," in text and "." not in text


def _moment(cell: str) -> float | None:
    if ":" in cell:
        with suppress(ValueError, OverflowError):
            return (
                datetime.fromisoformat(cell).replace(tzinfo=None) - datetime(2000, 1, 1)
            ).total_seconds()
    return as_seconds(cell.replace(",", "."))


def _number(row: int, title: str, cell: str, comma: bool) -> float:
    if (moment := _moment(cell)) is not None:
        return moment
    return number_or_gap(f"row {row}: {title or 'the cell'}", cell, comma)
