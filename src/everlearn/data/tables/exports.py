"""Tables as labelling tools export them, and any other with a column of file names."""

import os
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from everlearn.data.confinement import confined, declared
from everlearn.data.folders import INPUT_SUFFIXES
from everlearn.data.labels import Ticked, holds_rating
from everlearn.data.sample import Request
from everlearn.data.tables.features import is_numeric, top_cells
from everlearn.data.tables.roles import Roles, by_column
from everlearn.data.tables.sheets import Row, Sheet
from everlearn.data.values import as_text
from everlearn.errors import EverlearnError, listed
from everlearn.findings import report
from everlearn.motion.files import RECORDING_SUFFIXES
from everlearn.remedies import to

FILE_COLUMNS = ("file_name", "filename")
"""Those of Hugging Face and of Roboflow."""
_FILE = re.compile(
    rf".+({'|'.join(map(re.escape, INPUT_SUFFIXES | RECORDING_SUFFIXES))})(\?.*)?", re.IGNORECASE
)
_PLAINLY_FEATURES, _ROWS_LOOKED_AT = 8, 20
_UNTICKED = "Unlabeled"


def names_files(column: str) -> bool:
    """Whether an export's tool calls its column of files so."""
    return column in FILE_COLUMNS or column.endswith("_file_name")


def with_answers(sheet: Sheet, roles: Roles, request: Request) -> Roles:
    """Label Studio names a column after each control. A rating is a score, whatever its name."""
    if "score" in roles or request.score_columns:
        return roles
    if "label" not in roles and "choice" in sheet.header and _is_studio(sheet):
        roles = roles if request.task == "score" else roles.with_role("label", "choice")
    first = (by_column(sheet, row).items() for _, row in islice(sheet.rows(), _ROWS_LOOKED_AT))
    ratings = {name for cells in first for name, cell in cells if holds_rating(cell)}
    if "label" in roles:
        ratings &= {roles.columns["label"]}
    if len(ratings) != 1 or request.task == "label":
        return roles
    return roles.without("label").with_role("score", ratings.pop())


def file_columns(sheet: Sheet, roles: Roles) -> list[str]:
    return [
        name
        for name, cells in top_cells(sheet).items()
        if name
        and name not in roles.ignored
        and name not in map(roles.columns.get, ("label", "domain"))
        and name != "subject"
        and 2 * sum(bool(_FILE.fullmatch(cell)) for cell in cells) > len(cells)
    ]


def with_paths(
    origin: str, sheet: Sheet, roles: Roles, folder: Path, request: Request
) -> tuple[Sheet, Roles]:
    """Finds a column of files under any name, and Roboflow's columns of classes."""
    is_studio, has_target = _is_studio(sheet), "label" in roles or "score" in roles
    if "path" in roles or request.kind == "features":
        return sheet, roles
    if not (columns := file_columns(sheet, roles)):
        return sheet, roles
    top, name = top_cells(sheet), columns[0]
    if len(columns) > 1:
        raise EverlearnError(
            f"{origin} has several columns of file names: {listed(columns)}.",
            *(to(f'take "{each}" as the inputs', path_column=each) for each in columns),
            to("leave them out", ignore_columns=tuple(columns)),
        )
    leaving_out = to("learn from the table's numbers instead", ignore_columns=(name,))
    if not any(map(os.path.exists, (located(folder, cell) for cell in top[name][:20]))):
        cause = (
            f'"{name}" holds file names, such as {top[name][0]}, that are not found beside the '
            "table. Put the files there"
        )
        if is_studio or request.kind or sum(map(is_numeric, top.values())) <= _PLAINLY_FEATURES:
            raise EverlearnError(f"{origin}: {cause}.", leaving_out)
        report("columns-left-out", origin, f"{cause}, if they are the inputs", columns=[name])
        return sheet, roles
    if not names_files(name) and not is_studio and request.kind is None:
        cause = f'the files named in "{name}" are the inputs'
        report("read-as", origin, cause, leaving_out, columns=[name])
    is_roboflow = sheet.header[0] == "filename" and not has_target
    ticks = {cell for column, cells in top.items() if column != name for cell in cells}
    if is_roboflow and ticks and ticks <= {"0", "1"}:
        sheet, roles = _with_ticked_labels(sheet), roles.with_role("label", "label")
    return sheet, roles.with_role("path", name)


def located(folder: Path, name: str) -> Path:
    """The file that a table means. A Mac spells an accent as two characters, a keyboard as one."""
    if known := declared(name):
        return known
    name = name.replace("\\", "/")
    if name.isascii() and not name.startswith("/data/"):
        return confined(folder / name)
    names = (
        unicodedata.normalize(form, each)
        for each in (name, *served_as(name))
        for form in ("NFC", "NFD")
    )
    paths = (confined(folder / each) for each in (name, *names))
    return next(filter(os.path.exists, paths), confined(folder / name))


def _is_studio(sheet: Sheet) -> bool:
    return {"annotation_id", "annotator"} <= {*sheet.header}


def served_as(name: str) -> Iterator[str]:
    """Label Studio writes its own address for a file, and puts a code before an upload's name."""
    if name.startswith("/data/"):
        parts = PurePosixPath(unquote(name.rpartition("?d=")[2]).lstrip("/")).parts or ("",)
        yield from ("/".join(parts[first:]) for first in range(len(parts)))
        for each in (parts[-1], parts[-1].partition("-")[2] or parts[-1]):
            yield from (each, f"images/{each}")


def _with_ticked_labels(sheet: Sheet) -> Sheet:
    """Roboflow has a column of ones and zeros for each class."""

    def label(row: Row) -> object:
        pairs = zip(sheet.titles[1:], row[1:], strict=False)
        ticked = Ticked(name for name, cell in pairs if as_text(cell) == "1" and name != _UNTICKED)
        return ticked if len(ticked) > 1 else "".join(ticked) or _UNTICKED

    return Sheet(
        ["filename", "label"],
        lambda: ((n, (row[0], label(row))) for n, row in sheet.rows()),
        sheet.count,
    )
