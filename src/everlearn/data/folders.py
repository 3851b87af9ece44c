"""Folders of media: `class/file`, `domain/class/file`, or any layout when predicting."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from everlearn.data.images import IMAGE_SUFFIXES
from everlearn.data.sample import Entry, Problem, Request, Source
from everlearn.data.values import RecordParser
from everlearn.data.videos import VIDEO_SUFFIXES
from everlearn.errors import EverlearnError, counted, reason

logger = logging.getLogger(__name__)

_INPUT_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | {".npy"}
_SYSTEM_NAMES = frozenset({"__MACOSX", "Thumbs.db", "desktop.ini"})


def open_folder(root: Path, request: Request) -> Source:
    if request.with_targets and request.task == "score":
        raise EverlearnError(
            f'{root} is a folder, which gives labels. Scores come from a table with "path" and '
            '"score" columns.'
        )
    files = list(_walk(root, frames_are_videos=request.kind == "video"))
    inputs = [path for path in files if path.suffix.lower() in _INPUT_SUFFIXES or path.is_dir()]
    if not inputs:
        raise EverlearnError(f"{root} is empty: it holds no images, videos or .npy files.")
    if ignored := sorted(set(files).difference(inputs)):
        logger.warning("ignored %s, such as %s", counted(len(ignored), "other file"), ignored[0])
    parser = RecordParser("label" if request.with_targets else None, request.with_difficulty)
    if not request.with_targets:
        unlabelled = [parser.entry(str(path), str(path), path, {}) for path in inputs]
        return Source(str(root), None, unlabelled, len(inputs))

    depths = [len(path.relative_to(root).parts) for path in inputs]
    depth = max((2, 3), key=depths.count)
    if depth not in depths:
        raise EverlearnError(
            f"{root} is not laid out as class/file or domain/class/file, so it gives no labels."
        )
    entries = [_labelled(root, path, depth, parser) for path in inputs]
    return Source(str(root), "label", entries, len(entries))


def frame_files(folder: Path) -> list[Path]:
    return [path for path in _children(folder) if path.suffix.lower() in IMAGE_SUFFIXES]


def _labelled(root: Path, path: Path, depth: int, parser: RecordParser) -> Entry:
    parts = path.relative_to(root).parts
    if len(parts) != depth:
        layout = "class/file" if depth == 2 else "domain/class/file"
        return Problem(str(path), str(path), f"it does not follow the others' layout, {layout}")
    values = {"label": parts[-2], "domain": parts[0] if depth == 3 else None, "id": "/".join(parts)}
    return parser.entry(str(path), str(path), path, values)


def _walk(folder: Path, frames_are_videos: bool, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if folder.resolve() in above:  # a link to one of its own parents
        return
    children = _children(folder)
    if frames_are_videos and _holds_frames(children):
        yield folder
        return
    for child in children:
        if child.is_dir():
            yield from _walk(child, frames_are_videos, (*above, folder.resolve()))
        else:
            yield child


def _holds_frames(children: list[Path]) -> bool:
    suffixes = {child.suffix.lower() for child in children}
    has_others = suffixes & (VIDEO_SUFFIXES | {".npy"}) or any(map(Path.is_dir, children))
    return bool(suffixes & IMAGE_SUFFIXES) and not has_others


def _children(folder: Path) -> list[Path]:
    """Without hidden and system files, in the order a person counts: 2 before 10."""

    def order(path: Path) -> tuple[list[str | int], str]:
        pieces = re.split(r"([0-9]+)", path.name)
        return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], path.name

    try:
        found = [p for p in folder.iterdir() if p.name[0] != "." and p.name not in _SYSTEM_NAMES]
    except OSError as error:
        raise EverlearnError(f"{folder} cannot be listed: {reason(error)}.") from error
    return sorted(found, key=order)
