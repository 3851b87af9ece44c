"""`.npz` files, which are streamed row by row, and named arrays from Python."""

import math
import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from everlearn.data import limits
from everlearn.data.confinement import confined
from everlearn.data.images import pixels_of
from everlearn.data.records import COPIED, DETAILS, ROW, RecordParser, copied_cells, infer_task
from everlearn.data.sample import Entry, Problem, Request, Source
from everlearn.errors import BadSampleError, EverlearnError, reason


def open_npz(path: Path, request: Request) -> Source:
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
            if "x" not in names:
                raise EverlearnError(f'{path} has no array "x"; it has: {", ".join(names)}.')
            task = infer_task(str(path), names, request)
            count = _checked_count(archive, path)
            values = {
                name: _read_values(archive, name, path)
                for name in names
                if _is_wanted(name, task, request)
            }
    except EverlearnError:
        raise
    except Exception as error:  # the zip and array parsers fail in many ways
        raise _unreadable(path, error) from error
    return _open(str(path), _stream_rows(path), count, values, request)


def open_arrays(arrays: Mapping[str, Any], request: Request) -> Source:
    if "x" not in arrays:
        raise EverlearnError(f'the arrays have no "x"; they are: {", ".join(map(str, arrays))}.')
    values = {name: array for name, array in arrays.items() if name != "x"}
    return _open("the arrays", arrays["x"], len(arrays["x"]), values, request)


def as_plain(value: Any) -> Any:
    """Python's own numbers and text in place of NumPy's, pandas' and torch's."""
    return value.tolist() if hasattr(value, "tolist") else value


def input_entry(
    origin: str, index: int, item: Any, values: Mapping[str, object], parser: RecordParser
) -> Entry:
    """From one input given in Python: a path, an image, an array or a tensor."""
    if isinstance(item, str | os.PathLike):
        return parser.entry(str(item), str(item), confined(Path(item)), values)
    name, place = str(index), f"{origin}, item {index}"
    try:
        return parser.entry(name, place, _as_array(item), {**values, ROW: index})
    except BadSampleError as error:
        return Problem(name, place, str(error), copied_cells(values), row=index)


def _as_array(item: Any) -> NDArray[Any]:
    try:
        if isinstance(item, Image.Image):
            return pixels_of(ImageOps.exif_transpose(item))
        return np.asarray(item.detach().cpu() if hasattr(item, "detach") else item)
    except (ValueError, TypeError, OSError) as error:
        raise BadSampleError(f"it is no usable input: {reason(error)}") from error


def _open(
    origin: str, inputs: Iterable[Any], count: int, values: Mapping[str, Any], request: Request
) -> Source:
    task = infer_task(origin, ["x", *values], request)
    scores = request.score_columns
    if task == "score" and request.kind is None and not scores:
        shape = np.shape(np.asarray(as_plain(values["score"]), dtype=object))
        if len(shape) == 2 and 1 < shape[1] <= limits.SCORES.most:
            scores = tuple(f"score_{number + 1}" for number in range(shape[1]))
    columns = {
        name: _per_input(origin, name, array, count, len(scores) if name == "score" else 0)
        for name, array in values.items()
        if _is_wanted(name, task, request)
    }
    if absent := [name for name in request.copied_columns if name not in columns]:
        raise EverlearnError(f'{origin} has no array "{absent[0]}" to copy.')
    if copied := [columns[name] for name in request.copied_columns]:
        columns[COPIED] = [*zip(*copied, strict=True)]
    parser = RecordParser(task, request.with_difficulty, score_columns=scores)
    entries = (
        input_entry(origin, i, item, {name: cells[i] for name, cells in columns.items()}, parser)
        for i, item in enumerate(inputs)
    )
    return Source(origin, task, entries, count, score_columns=scores)


def _is_wanted(name: str, task: str | None, request: Request) -> bool:
    return name in (task, *DETAILS, *request.copied_columns) or (name == "id" and bool(task))


def _per_input(origin: str, name: str, array: Any, count: int, several: int) -> list[object]:
    cells = np.asarray(as_plain(array), dtype=object)
    if cells.shape not in ([(count, several)] if several else [(count,), (count, 1)]):
        wanted = f"{several} values" if several else "one value"
        raise EverlearnError(
            f'{origin}: "{name}" has shape {cells.shape}, but needs {wanted} for each of the '
            f"{count} inputs."
        )
    return [as_plain(cell) for cell in (cells if several else cells.reshape(count))]


def _checked_count(archive: zipfile.ZipFile, path: Path) -> int:
    with archive.open("x.npy") as member:
        shape, by_column, dtype = _header(member)
    if dtype.kind not in "biuf" or len(shape) < 2 or min(shape) < 0:
        raise ValueError(f'"x" must be numbers of shape (n, ...), not {dtype} of shape {shape}')
    limits.ROWS.check(shape[0], path)
    limits.ARRAY_NUMBERS.check(math.prod(shape[1:]), path)
    room = limits.HELD_BYTES if by_column else limits.STREAMED_BYTES
    room.check(math.prod(shape) * dtype.itemsize, path)
    return shape[0]


def _read_values(archive: zipfile.ZipFile, name: str, path: Path) -> NDArray[Any]:
    with archive.open(f"{name}.npy") as member:
        shape, _, dtype = _header(member)
        limits.ROWS.check(math.prod(filter(None, shape)), path)
        limits.HELD_BYTES.check(math.prod(shape) * dtype.itemsize, path)
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def _header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    if np.lib.format.read_magic(member) == (1, 0):
        return np.lib.format.read_array_header_1_0(member)
    return np.lib.format.read_array_header_2_0(member)


def _stream_rows(path: Path) -> Iterator[NDArray[Any]]:
    try:
        with zipfile.ZipFile(path) as archive, archive.open("x.npy") as member:
            shape, by_column, dtype = _header(member)
            row_bytes = math.prod(shape[1:]) * dtype.itemsize
            if by_column:  # no row is contiguous, so there is nothing to stream
                whole = np.frombuffer(member.read(shape[0] * row_bytes), dtype)
                yield from whole.reshape(shape, order="F")
                return
            for _ in range(shape[0]):
                yield np.frombuffer(member.read(row_bytes), dtype).reshape(shape[1:])
    except Exception as error:
        raise _unreadable(path, error) from error


def _unreadable(path: Path, error: Exception) -> EverlearnError:
    if "allow_pickle" in str(error):
        return EverlearnError(
            f"{path} holds Python objects, which are never loaded. Save text with .astype(str)."
        )
    return EverlearnError(f"{path} is not a readable .npz file: {reason(error)}.")
