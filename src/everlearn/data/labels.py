"""What stands where a label should, and is no class."""

import ast
import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import lru_cache

from everlearn.data.values import as_text, is_error, json_of
from everlearn.errors import BadSampleError, listed

_UNLABELLED = re.compile(
    r"no_?labels?|un(labell?ed|annotated|sorted|tagged)|not_(labell?ed|annotated)"
    r"|to_?(label|sort|be_labell?ed)"
)
_DAY = r"(19|20)\d\d{0}(0[1-9]|1[0-2]){0}(0[1-9]|[12]\d|3[01])"
_DATE = re.compile(
    rf"({_DAY.format('[-_./]')}|\d\d?[-_./]\d\d?[-_./](19|20)\d\d)([ _t-][\d\W_z]*)?"
)
_BARE_DATE = re.compile(rf"{_DAY.format('')}([ _t-][\d\W_z]*)?")
_DRESSED = re.compile(r"""(\W{0,2}?)\s*-?\d+(?:[.,]\d+)?\s*(/\s*\d+|[^\d\s]{1,12}?)?s?""")
_RATING = re.compile(r"""\[?\{["'](rating|number)["']:""")
_NUMBER_KEYS = ("rating", "number")
_LIST_KEYS = ("choices", "taxonomy", "text", "labels")
_LONGEST, _CLASSES_REMEMBERED = 100_000, 4096


class Ticked(tuple[str, ...]):
    """The classes that are ticked in a row, where there is not just one."""


@lru_cache(_CLASSES_REMEMBERED)
def names_no_class(name: str) -> bool:
    """As labelling tools call whatever has not been labelled."""
    return bool(_UNLABELLED.fullmatch(re.sub(r"[\W_]+", "_", name.casefold()).strip("_")))


@lru_cache(_CLASSES_REMEMBERED)
def is_date(name: str, may_be_bare: bool = False) -> bool:
    """Bare, as in 20260331, it may also be the number of a part."""
    name = name.casefold()
    return bool(_DATE.fullmatch(name) or (may_be_bare and _BARE_DATE.fullmatch(name)))


def are_dressed_numbers(cells: Sequence[str]) -> bool:
    """Whether most are numbers with one and the same addition, as in "4/5" or "12 kg"."""
    found = [
        each.groups() for each in map(_DRESSED.fullmatch, cells) if each and any(each.groups())
    ]
    return 2 * len(found) > len(cells) and len({*found}) == 1


def unwrapped(cell: object) -> object:
    """The answer in a list, or in Label Studio's JSON. Several answers come back `Ticked`."""
    if isinstance(value := _structure(cell), str | float):
        return value
    for _ in range(4):
        if isinstance(value, Mapping):
            keys = [key for key in (*_NUMBER_KEYS, *_LIST_KEYS) if key in value]
            if len(keys) != 1 or "x" in value or "start" in value:  # those mark a region
                return value
            value = value[keys[0]]
            if keys == ["taxonomy"] and isinstance(value, list):
                value = ["/".join(map(str, way)) if isinstance(way, list) else way for way in value]
        elif isinstance(value, list | tuple | set) and len(value) <= 1:
            value = next(iter(value), None)
    if not isinstance(value, list | tuple | set):
        return value
    regions = [each for each in value if isinstance(each, Mapping)]
    return regions[0] if regions else Ticked(map(as_text, value))


def holds_rating(cell: object) -> bool:
    return bool(_RATING.match(as_text(cell)))


def with_ticks_apart(cell: object, classes: Collection[str]) -> object:
    """A cell such as "red, green" lists two classes, if other rows have each by itself."""
    if isinstance(cell, str) and len(parts := re.split(r"\s*[,;|]\s*", cell)) > 1:
        are_words = all(part in classes and not part.isdigit() for part in parts)
        return Ticked(parts) if are_words and len({*parts}) > 1 else cell
    return cell


def label_in(cell: object) -> str:
    value = unwrapped(cell)
    if isinstance(value, Ticked):
        raise BadSampleError(
            f"it has several classes, {listed(value)}, and a model gives one label"
        )
    if isinstance(value, Mapping):
        raise BadSampleError("its label marks regions or the like, and is not one class")
    if not (label := as_text(value)):
        raise BadSampleError("the label is empty")
    if is_error(label):
        raise BadSampleError(f"the label is {label}, a spreadsheet's error")
    if isinstance(value, date) or is_date(label):
        raise BadSampleError(
            f"the label {label} is a date, which is no class. A spreadsheet may have made it of a "
            "name such as 1-2"
        )
    return label


def _structure(cell: object) -> object:
    """Tools write a list as JSON, and pandas as Python does."""
    if isinstance(cell, str) and cell[:1] + cell[-1:] in ("[]", "{}") and len(cell) < _LONGEST:
        for parse in (json_of, ast.literal_eval):
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                return parse(cell)
    return cell.tolist() if getattr(cell, "ndim", 0) and hasattr(cell, "tolist") else cell
