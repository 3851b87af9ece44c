"""Writing users' text so that it stays text, on a terminal and in a spreadsheet."""

import csv
import re
from collections.abc import Iterable
from typing import TextIO

from everlearn.errors import spelt

Cell = str | float | None

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# A spreadsheet runs a cell that starts like this, unless it is a bare number or sign.
_FORMULA = re.compile(r"[=@]|[+-](?![\d.]*$)")


def printable(text: str) -> str:
    """With control characters spelt out, so that it cannot steer a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def write_csv(file: TextIO, rows: Iterable[Iterable[Cell]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(_cell, row) for row in rows)


def _cell(value: Cell) -> str:
    if isinstance(value, str):
        return printable(f"'{value}" if _FORMULA.match(value) else value)
    return "" if value is None else str(value) if isinstance(value, int) else spelt(value, 1, 7)
