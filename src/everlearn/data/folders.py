"""Walking a folder of inputs, past the splits and masks of an exported data set."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from everlearn.data.images import IMAGE_SUFFIXES
from everlearn.data.sample import Entry, Problem, Request, Source
from everlearn.data.values import RecordParser
from everlearn.data.videos import VIDEO_SUFFIXES
from everlearn.errors import EverlearnError, listed, reason
from everlearn.findings import report
from everlearn.motion.openpose import holds_poses

INPUT_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | {".npy"}
LABEL_FILES = ("_classes.csv", "metadata.csv", "metadata.jsonl")
_SYSTEM_NAMES = frozenset({"__MACOSX", "Thumbs.db", "desktop.ini"})
_TRAIN, _TEST = ("train", "training"), ("test", "testing", "valid", "validation", "val", "dev")
_PICTURES = {"images", "imgs", "image"}
_TRUTH = {"ground_truth", "groundtruth", "ground truth", "gt"}
# By themselves these may be classes, as in "mask" and "no mask".
_MASKS = {"masks", "mask", "annotations", "labels", "segmentation", "segmentations"}


class Found(NamedTuple):
    path: Path
    folders: tuple[str, ...]
    """Those that it lies in, but for any that only name a split."""


def walk(root: Path, request: Request) -> list[Found]:
    """Every file, and every folder that is one input. Where targets are wanted, one split's."""
    taken, passed = list[str](), list[str]()

    def below(folder: Path, folders: tuple[str, ...], above: tuple[Path, ...]) -> Iterator[Found]:
        if folder.resolve() in above:  # a link to one of its own parents
            return
        children = _children(folder)
        if holds_poses(children) or (request.kind == "video" and _holds_frames(children)):
            yield Found(folder, folders[:-1])
            return
        named = {child.name.casefold(): child for child in children if child.is_dir()}
        splits = _splits(named)
        masks = named.keys() & (_TRUTH | _MASKS if splits or named.keys() & _PICTURES else _TRUTH)
        left_out, plain = {*masks}, {*splits, *(_PICTURES if masks else ())}
        if splits and request.with_targets:
            order = (*_TRAIN,) if request.split == "train" else (*_TEST, *_TRAIN)
            if not (chosen := next(filter(splits.__contains__, order), None)):
                raise EverlearnError(
                    f"{folder} has no training split, only {listed(splits)}. To teach one of "
                    "those, pass its own folder."
                )
            left_out = named.keys() - {chosen}
            taken.append(named[chosen].relative_to(root).as_posix())
        passed.extend(named[name].relative_to(root).as_posix() for name in sorted(left_out))
        for child in children:
            if not child.is_dir():
                yield Found(child, folders)
            elif (name := child.name.casefold()) not in left_out:
                inner = folders if name in plain else (*folders, child.name)
                yield from below(child, inner, (*above, folder.resolve()))

    found = [*below(root, (), ())]
    said = [f"took the split {listed(taken)}"] * bool(taken) + [
        f"left out {listed(passed)}"
    ] * bool(passed)
    if said:
        report("files-left-out", root, ", and ".join(said))
    return found


def by_folders(root: Path, inputs: list[Found], request: Request) -> Source:
    """Labelled as `class/file` or `domain/class/file`, or in any layout when predicting."""
    if request.with_targets and request.task == "score":
        raise EverlearnError(
            f'{root} is a folder, which gives labels. Scores come from a table with "path" and '
            '"score" columns.'
        )
    parser = RecordParser("label" if request.with_targets else None, request.with_difficulty)
    if not request.with_targets:
        unlabelled = [parser.entry(str(path), str(path), path, {}) for path, _ in inputs]
        return Source(str(root), None, unlabelled, len(inputs))
    depths = [len(each.folders) for each in inputs]
    depth = max((1, 2), key=depths.count)
    if depth not in depths:
        raise EverlearnError(
            f"{root} is not laid out as class/file or domain/class/file, so it gives no labels."
        )
    entries = [_labelled(root, each, depth, parser) for each in inputs]
    return Source(str(root), "label", entries, len(entries))


def frame_files(folder: Path) -> list[Path]:
    return [path for path in _children(folder) if path.suffix.lower() in IMAGE_SUFFIXES]


def _labelled(root: Path, found: Found, depth: int, parser: RecordParser) -> Entry:
    path, folders = found
    if len(folders) != depth:
        layout = "class/file" if depth == 1 else "domain/class/file"
        return Problem(str(path), str(path), f"it does not follow the others' layout, {layout}")
    values = {"label": folders[-1], "domain": folders[0] if depth == 2 else None}
    return parser.entry(
        str(path), str(path), path, values | {"id": path.relative_to(root).as_posix()}
    )


def _splits(folders: dict[str, Path]) -> list[str]:
    """The names of those that are splits. A "train" among other classes is a vehicle."""
    names = [name for name in (*_TRAIN, *_TEST) if name in folders]
    is_deep = any(
        c.is_dir() or c.name in LABEL_FILES for name in names for c in _children(folders[name])
    )
    has_others = bool(folders.keys() - {*names} - _TRUTH - _MASKS)
    return names if (len(names) > 1) + is_deep + (not has_others) > 1 else []


def _holds_frames(children: list[Path]) -> bool:
    suffixes = {child.suffix.lower() for child in children}
    has_others = suffixes & (VIDEO_SUFFIXES | {".npy"}) or any(
        c.is_dir() or c.name in LABEL_FILES for c in children
    )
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
