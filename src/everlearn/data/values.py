"""Turning what people type into numbers, text and times."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any

from everlearn.errors import BadSampleError

# Squares of larger numbers come too near the limit of 32-bit floats.
LARGEST_NUMBER = 1e15
UNCALCULATED = "#UNCALCULATED!"

_GAPS = frozenset({"", "na", "n/a", "nan", "null", "none", "-", ".", "?", "#n/a"})
_ERROR = re.compile(r"#(n/a|(ref|value|div/0|num|null|spill|calc|uncalculated)!|name\?)|err:5\d\d")
_FLAGS = {"true": 1.0, "false": 0.0}
_PLAIN = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[+-]?(\d*|\d{1,3}(\.\d{3})+),\d+(e[+-]?\d+)?", re.IGNORECASE)
_COMMA_GROUPS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_ONE_GROUP = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_FRACTION = re.compile(r"[+-]?\d{1,20}[.,]\d+")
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


def is_gap(text: str) -> bool:
    return text.casefold() in _GAPS


def is_error(text: str) -> bool:
    """Whether a spreadsheet shows it for a formula that failed."""
    return bool(_ERROR.fullmatch(text.casefold()))


def as_flag(value: object) -> float | None:
    """TRUE is 1 and FALSE is 0."""
    return _FLAGS.get(as_text(value).casefold())


def json_of(text: str | bytes) -> Any:
    """Of a key that stands twice, Python would keep the last value without a word."""

    def checked(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError("a key stands twice")
        return found

    return json.loads(text, object_pairs_hook=checked)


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


def uses_decimal_point(cells: Iterable[object]) -> bool:
    """Whether some cell, such as 72.5, can only be read with a decimal point."""
    return any(
        is_number(cell) and "," not in cell and not _ONE_GROUP.fullmatch(cell)
        for cell in cells
        if isinstance(cell, str) and "." in cell
    )


def groups_thousands(column: Sequence[str]) -> bool:
    """Whether 1,093 is a thousand here, where the decimal mark is known to be the other one.

    Among small fractions it is more likely a slip of the finger.
    """
    fractions = [
        abs(float(cell.replace(",", ".")))
        for cell in column
        if _FRACTION.fullmatch(cell) and not _ONE_GROUP.fullmatch(cell)
    ]
    marks = {cell[-4] for cell in column if _ONE_GROUP.fullmatch(cell)}
    return median(fractions) >= 100 if fractions else len(marks) < 2


def ungrouped(cell: str, decimal_comma: bool) -> str:
    mark = "." if decimal_comma else ","
    return cell.replace(mark, "") if mark in cell and _ONE_GROUP.fullmatch(cell) else cell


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
    if text == UNCALCULATED:
        raise BadSampleError(
            f"{what} is a formula that was never calculated. Open the workbook and save it again"
        )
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
        if (flag := as_flag(value)) is not None:
            return flag
        raise
