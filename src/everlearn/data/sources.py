"""Choosing the reader for whatever the user passed."""

import os
from collections.abc import Collection, Iterable, Mapping, Sized
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from PIL import Image

from everlearn.data.arrays import open_arrays, open_npz
from everlearn.data.datasets import open_dataset, task_of_targets
from everlearn.data.folders import INPUT_SUFFIXES, LABEL_FILES, Found, by_folders, walk
from everlearn.data.images import IMAGE_SUFFIXES
from everlearn.data.records import RecordParser
from everlearn.data.sample import Request, Source
from everlearn.data.tables.exports import names_files
from everlearn.data.tables.opening import lists_inputs, open_dataframe, open_table, sheet_of_file
from everlearn.data.tables.sheets import TABLE_SUFFIXES, column_name
from everlearn.data.videos import VIDEO_SUFFIXES
from everlearn.errors import EverlearnError, counted
from everlearn.findings import note
from everlearn.motion.files import looks_like_recording

_SUFFIXES_READ: dict[str | None, Collection[str]] = {
    "image": IMAGE_SUFFIXES | {".npy"},
    "video": VIDEO_SUFFIXES | {".npy", ".gif"},
}


def open_source(data: Any, targets: Any, request: Request) -> Source:
    if targets is not None:
        return _open_with_targets(data, targets, request)
    if isinstance(data, Source):
        return data
    if _is_path(data):
        return _open_path(Path(data), request)
    if _is_dataframe(data):
        return open_dataframe(data, request)
    if isinstance(data, Mapping):
        return open_arrays(data, request)
    if isinstance(data, tuple) and len(data) == 2 and request.with_targets:
        return _open_with_targets(data[0], data[1], request)
    if isinstance(data, Image.Image):
        data = [data]
    if hasattr(data, "shape") or isinstance(data, list | tuple):
        return _open_collection(data, request)
    if isinstance(data, Iterable) or hasattr(data, "__getitem__"):
        return open_dataset(data, request)
    raise EverlearnError(
        f"cannot read data of type {type(data).__name__}. Pass a path, arrays, a DataFrame or "
        "a Dataset."
    )


def _is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def _is_dataframe(data: Any) -> bool:
    return hasattr(data, "itertuples")


def _open_path(path: Path, request: Request) -> Source:
    if path.is_dir():
        return _open_folder(path, request)
    is_table, is_npz = path.suffix.lower() in TABLE_SUFFIXES, path.suffix.lower() == ".npz"
    if is_table and request.kind == "sequence" and not request.with_targets and path.is_file():
        is_table = path.suffix.lower() in (".xlsx", ".jsonl") or lists_inputs(path, request)
    if not (is_table or is_npz or request.with_targets):
        parser = RecordParser(None, request.with_difficulty)
        return Source(str(path), None, [parser.entry(str(path), str(path), path, {})], 1)
    if not path.exists():
        raise EverlearnError(f"{path}: there is no such file or folder.")
    if (is_table or is_npz) and path.is_file():
        return open_table(path, request) if is_table else open_npz(path, request)
    raise EverlearnError(
        f"{path} gives no scores or labels. Pass a folder of classes, a table "
        "(.csv, .tsv, .xlsx) or an .npz file."
    )


def _open_folder(root: Path, request: Request) -> Source:
    found = walk(root, request)
    tables = [path for path, _ in found if path.name in LABEL_FILES and request.with_targets]
    if labelled := [path for path in tables if _gives_targets(path, request)]:
        for first, second in pairwise(labelled):
            if first.parent == second.parent:
                raise EverlearnError(f"{first} and {second.name} both give targets. Pass one.")
        return _joined([open_table(path, request) for path in labelled])
    inputs = _inputs_among(found, request)
    if not inputs:
        raise EverlearnError(
            f"{root} is empty: it holds no images, videos, recordings or .npy files."
        )
    if ignored := sorted({*found}.difference(inputs)):
        others = counted(len(ignored), "other file")
        note("files-left-out", f"ignored {others}, such as {ignored[0].path}")
    return by_folders(root, inputs, request)


def _inputs_among(found: list[Found], request: Request) -> list[Found]:
    """Those of the kind that the model reads. Beside other inputs, a CSV file holds notes."""

    def having(suffixes: Collection[str]) -> list[Found]:
        return [
            each for each in found if each.path.suffix.lower() in suffixes or each.path.is_dir()
        ]

    def recordings() -> list[Found]:
        return [
            each
            for each in found
            if looks_like_recording(each.path)
            and (each.folders or not lists_inputs(each.path, request))
        ]

    if request.kind == "sequence":
        return having({".npy"}) or recordings() or having(INPUT_SUFFIXES)
    return (
        having(_SUFFIXES_READ.get(request.kind, INPUT_SUFFIXES))
        or having(INPUT_SUFFIXES)
        or recordings()
    )


def _gives_targets(table: Path, request: Request) -> bool:
    """A Hugging Face folder of classes may have metadata with captions alone."""
    header = sheet_of_file(table, request).header
    named = (
        "label",
        "score",
        request.chosen.get("target"),
        request.usual.get("target"),
        *request.score_columns,
    )
    has_target = any(column_name(name) in header for name in named if name)
    return table.name == LABEL_FILES[0] or (has_target and any(map(names_files, header)))


def _open_with_targets(data: Any, targets: Any, request: Request) -> Source:
    if _is_path(data) or not isinstance(data, Sized) or not isinstance(targets, Sized):
        raise EverlearnError("separate targets go with an array, a list or a DataFrame of inputs.")
    task = request.task or task_of_targets(targets)
    request = replace(request, task=task)
    if not _is_dataframe(data):
        return open_arrays({"x": data, task: targets}, request)
    if len(data) != len(targets):
        raise EverlearnError(f"there are {len(data)} inputs but {len(targets)} targets.")
    frame: Any = data
    others = [name for name in frame.columns if column_name(name) != task]
    # By position, as for arrays: pandas would match a Series to the rows by its index.
    cells = targets.to_numpy() if hasattr(targets, "to_numpy") else targets
    return open_dataframe(frame[others].assign(**{task: cells}), request)


def _open_collection(items: Any, request: Request) -> Source:
    first = next(iter(items), None)
    if first is None:
        raise EverlearnError("the data is empty.")
    if isinstance(first, Mapping) or (isinstance(first, tuple) and _holds_an_input(first)):
        return open_dataset(items, request)
    if all(map(_is_path, items)):
        return _joined([_open_path(Path(item), request) for item in items])
    if request.with_targets:
        raise EverlearnError("the inputs have no scores or labels. Pass them too: (x, targets).")
    return open_arrays({"x": items}, request)


def _holds_an_input(pair: tuple[Any, ...]) -> bool:
    """Tells an (input, target) pair from a row of features written as a tuple."""
    return bool(pair) and (isinstance(pair[0], Sized | Image.Image) or _is_path(pair[0]))


def _joined(sources: list[Source]) -> Source:
    first = sources[0]
    for other in sources[1:]:
        if (other.task, other.columns) != (first.task, first.columns) and first.task:
            raise EverlearnError(f"{other.origin} and {first.origin} differ in their columns.")
    origin = first.origin if len(sources) == 1 else "the inputs"
    entries = chain.from_iterable(source.entries for source in sources)
    count = sum(source.count or 0 for source in sources)
    return replace(first, origin=origin, entries=entries, count=count)
