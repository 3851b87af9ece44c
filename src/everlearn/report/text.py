"""Writing users' text so that it stays text, on a terminal, in a spreadsheet and in a paper."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

from everlearn.errors import spelt

Cell = str | float | None

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# A spreadsheet runs a cell that starts like this, unless it is a bare number or sign.
_FORMULA = re.compile(r"[=@]|[+-](?![\d.]*$)")
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "±": r"$\pm$"}
)


def printable(text: str) -> str:
    """With control characters spelt out, so that it cannot steer a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def write_csv(file: TextIO, rows: Iterable[Iterable[Cell]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(_cell, row) for row in rows)


def as_markdown(rows: Sequence[Sequence[object]]) -> str:
    """The first row is the heading."""
    heading, *body = (
        [re.sub(r"[\\`*_|<>\[\]&~$]", r"\\\g<0>", _one_line(cell)) for cell in row] for row in rows
    )
    lines = heading, ["---", *["---:"] * (len(heading) - 1)], *body
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def as_latex(rows: Sequence[Sequence[object]]) -> str:
    """Likewise. It needs the package booktabs."""
    heading, *body = (
        " & ".join(_one_line(cell).translate(_LATEX) for cell in row) + r" \\" for row in rows
    )
    start = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    return "\n".join(
        [start, r"\toprule", heading, r"\midrule", *body, r"\bottomrule", "\\end{tabular}\n"]
    )


def _one_line(cell: object) -> str:
    return printable(" ".join(str(cell).split()))


def _cell(value: Cell) -> str:
    if isinstance(value, str):
        return printable(f"'{value}" if _FORMULA.match(value) else value)
    return "" if value is None else str(value) if isinstance(value, int) else spelt(value, 1, 7)
