"""Tables and DataFrames, with a path or a set of features in each row."""

import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from everlearn.data import limits
from everlearn.data.sample import Entry, Problem, Request, Source
from everlearn.data.sheets import Row, Sheet, column_name, read_sheet
from everlearn.data.values import (
    DETAILS,
    RecordParser,
    as_text,
    infer_task,
    is_number,
    parse_number,
    uses_decimal_comma,
)
from everlearn.errors import BadSampleError, EverlearnError, listed
from everlearn.runtime.options import TaskName

logger = logging.getLogger(__name__)

_NEVER_FEATURES = frozenset({"score", "label", "domain", "difficulty", "subject"})
_IDENTIFIER = re.compile(r"|index|(.*_)?id|unnamed:_\d+")
_PERHAPS_IDENTIFIER = re.compile(r".*(id|#)|id_.*|(.*_)?(no|nr|number|code|patient|participant)\.?")
_GAPS = frozenset({"na", "n/a", "nan", "null", "none", "-", "?", "#n/a"})
_ROWS_SAMPLED, _CELLS_SAMPLED = 2000, 200


def open_table(path: Path, request: Request) -> Source:
    chosen = (request.path_column, request.target_column)
    usual = (request.usual_path_column, request.usual_target_column)
    named = {column_name(name) for name in (*chosen, *usual) if name}
    expected = {"path", "score", "label", *DETAILS, *named, *request.columns}
    return _open(str(path), read_sheet(path, expected, request.encoding), path.parent, request)


def open_dataframe(frame: Any, request: Request) -> Source:
    limits.FEATURES.check(len(frame.columns), "the DataFrame")
    cells = frame.astype(object).where(frame.notna(), None)
    rows: list[tuple[int, Row]] = list(enumerate(cells.itertuples(index=False, name=None)))
    sheet = Sheet([column_name(name) for name in frame.columns], rows.__iter__, len(rows))
    return _open("the DataFrame", sheet, Path(), request)


def _open(origin: str, sheet: Sheet, folder: Path, request: Request) -> Source:
    if not sheet.count:
        raise EverlearnError(f"{origin} is empty: it has no rows below its header.")
    sheet = _with_standard_names(origin, sheet, request)
    task = infer_task(origin, sheet.header, request)
    features = () if "path" in sheet.header else _feature_columns(origin, sheet, request)
    used = {"path", *DETAILS, *features, task}
    for name, count in Counter(sheet.header).items():
        if count > 1 and name in used:
            raise EverlearnError(f'{origin} has {count} columns named "{name}".')
    numeric = used - {"path", "label", "domain", "subject"}
    decimal_comma = uses_decimal_comma(
        cell
        for _, row in sheet.rows()
        for name, cell in zip(sheet.header, row, strict=False)
        if name in numeric
    )
    parser = RecordParser(task, request.with_difficulty, decimal_comma)
    entries = _entries(origin, sheet, folder, features, parser)
    return Source(origin, task, entries, sheet.count, features)


def _with_standard_names(origin: str, sheet: Sheet, request: Request) -> Sheet:
    """Rename the columns that the user pointed to as "path" and as the task's own name."""
    header = sheet.header
    for chosen, usual, is_target in (
        (request.path_column, request.usual_path_column, False),
        (request.target_column, request.usual_target_column, True),
    ):
        if chosen is None and (usual is None or column_name(usual) not in header):
            continue
        name = column_name(chosen or usual)
        if name not in header:
            raise EverlearnError(f'{origin} has no column "{chosen}"; it has: {listed(header)}.')
        standard: str = "path"
        if is_target:
            standard = request.task or _task_of_column(origin, sheet, name)
        displaced = {"score", "label"} if is_target else {"path"}
        header = [standard if old == name else "" if old in displaced else old for old in header]
    return replace(sheet, header=header)


def _task_of_column(origin: str, sheet: Sheet, name: str) -> TaskName:
    if not _is_numeric(_top_cells(sheet)[name]):
        return "label"
    raise EverlearnError(
        f'{origin}: the numbers in "{name}" may be scores or labels. Say which with --task.'
    )


def _top_cells(sheet: Sheet) -> dict[str, list[str]]:
    """Each column's first filled cells, which tell what sort of column it is."""
    columns: dict[str, list[str]] = {name: [] for name in sheet.header}
    for _, row in islice(sheet.rows(), _ROWS_SAMPLED):
        for name, cell in zip(sheet.header, row, strict=False):
            if len(columns[name]) < _CELLS_SAMPLED and (text := as_text(cell)):
                columns[name].append(text)
    return columns


def _is_numeric(cells: list[str]) -> bool:
    """Judged by the majority, so that one typing slip is reported instead of losing a column."""
    votes = Counter(is_number(cell) for cell in cells if cell.casefold() not in _GAPS)
    return votes[True] > 0 and votes[True] >= votes[False]


def _looks_like_an_identifier(name: str, cells: list[str]) -> bool:
    if len(set(cells)) < 3 or not all(cell.isdecimal() and len(cell) < 20 for cell in cells):
        return False
    numbers = [*map(int, cells)]
    rises = len(cells) >= 5 and all(a < b for a, b in pairwise(numbers))
    return rises or bool(_PERHAPS_IDENTIFIER.fullmatch(name))


def _feature_columns(origin: str, sheet: Sheet, request: Request) -> tuple[str, ...]:
    top = _top_cells(sheet)
    found = tuple(
        name
        for name, cells in top.items()
        if name not in _NEVER_FEATURES and not _IDENTIFIER.fullmatch(name) and _is_numeric(cells)
    )
    if request.columns:
        if missing := [name for name in request.columns if name not in sheet.header]:
            raise EverlearnError(
                f"{origin} lacks {len(missing)} of the model's {len(request.columns)} feature "
                f"columns: {listed(missing)}."
            )
        if extra := sorted(set(found).difference(request.columns)):
            logger.warning("%s: not the model's features, so ignored: %s", origin, ", ".join(extra))
        return request.columns
    if not found or request.kind not in (None, "features"):
        raise EverlearnError(
            f'{origin} has no "path" column{"" if found else " and no numeric features"}; '
            f"it has: {listed(sheet.header)}. Name the column with --path-column."
        )
    if suspects := [name for name in found if _looks_like_an_identifier(name, top[name])]:
        logger.warning(
            '%s: "%s" looks like an identifier, but is used as a feature. To leave a column out, '
            'end its name with "_id"',
            *(origin, '", "'.join(suspects[:12])),
        )
    understood = {*found, *_NEVER_FEATURES}
    if unused := [name for name in top if name and name not in understood]:
        logger.warning("%s: names or text, so not features: %s", origin, listed(unused))
    return found


def _located(folder: Path, name: str) -> Path:
    """A Mac spells an accent in a file's name as two characters, and a keyboard as one."""
    name = name.replace("\\", "/")
    if name.isascii():
        return folder / name
    spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    return next(
        filter(os.path.exists, (folder / spelling for spelling in spellings)), folder / name
    )


def _entries(
    origin: str, sheet: Sheet, folder: Path, features: tuple[str, ...], parser: RecordParser
) -> Iterator[Entry]:
    for position, (number, row) in enumerate(sheet.rows()):
        values: dict[str, object] = dict.fromkeys(sheet.header)
        values.update(zip(sheet.header, row, strict=False))
        place = f"{origin}, row {number}"
        # The path is not normalised as other text is: it must match the file system's spelling.
        name = str(position) if features else str(values["path"] or "").strip()
        try:
            if any(map(as_text, row[len(sheet.header) :])):
                raise BadSampleError("it has more cells than the header; is a comma unquoted?")
            if features:
                numbers = [
                    parse_number(column, values[column], parser.decimal_comma)
                    for column in features
                ]
                details = {key: values[key] for key in _NEVER_FEATURES.intersection(values)}
                yield parser.entry(name, place, np.array(numbers), details)
            elif name:
                yield parser.entry(name, f"{place} ({name})", _located(folder, name), values)
            else:
                raise BadSampleError("the path is empty")
        except BadSampleError as error:
            yield Problem(name, place, str(error))
