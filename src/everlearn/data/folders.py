"""Walking a folder of inputs, past the splits and masks of an exported data set."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from everlearn.data.images import IMAGE_SUFFIXES
from everlearn.data.labels import is_date, names_no_class
from everlearn.data.masks import MASK_FOLDERS, mask_files, mask_folders
from everlearn.data.records import RecordParser
from everlearn.data.sample import Entry, Problem, Request, Source
from everlearn.data.splits import chosen_split, splits_among
from everlearn.data.videos import VIDEO_SUFFIXES
from everlearn.errors import EverlearnError, counted, listed, reason
from everlearn.findings import report
from everlearn.motion.files import is_one_recording
from everlearn.motion.openpose import holds_poses

INPUT_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | {".npy"}
LABEL_FILES = ("_classes.csv", "metadata.csv", "metadata.jsonl")
_SYSTEM_NAMES = frozenset({"__MACOSX", "Thumbs.db", "desktop.ini"})
_PICTURES = {"images", "imgs", "image"}


class Found(NamedTuple):
    path: Path
    folders: tuple[str, ...]
    """Those that it lies in, but for any that only name a split."""


def walk(root: Path, request: Request) -> list[Found]:
    """Every file, and every folder that is one input. Where targets are wanted, one split's."""
    taken, passed, overlays = list[str](), list[str](), list[Path]()

    def below(folder: Path, folders: tuple[str, ...], above: tuple[Path, ...]) -> Iterator[Found]:
        if folder.resolve() in above:  # a link to one of its own parents
            return
        children = _children(folder)
        is_recording = is_one_recording(children) and request.kind in (None, "sequence")
        if is_recording or (request.kind == "video" and _holds_frames(children)):
            # With no folder above it, one with a file for each sensor can only be a class itself.
            is_class = len(folders) == 1 and is_recording and not holds_poses(children)
            yield Found(folder, folders if is_class else folders[:-1])
            return
        named = {child.name.casefold(): child for child in children if child.is_dir()}
        splits = _splits(named)
        masks = mask_folders(named, is_export=bool(splits or named.keys() & _PICTURES))
        left_out, plain = {*masks}, {*splits, *(_PICTURES if masks else ())}
        if splits and request.with_targets:
            chosen = chosen_split(folder, splits, request)
            left_out = named.keys() - {chosen}
            taken.append(named[chosen].relative_to(root).as_posix())
        passed.extend(named[name].relative_to(root).as_posix() for name in sorted(left_out))
        overlays.extend(own_masks := mask_files(children))
        for child in (each for each in children if each not in own_masks):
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
    if overlays:
        masks = f"{counted(len(overlays), 'mask')}, such as {min(overlays).name}"
        report("files-left-out", root, f"left out {masks}")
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
    inputs = _without_dates(root, _without_unlabelled(root, inputs))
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


def _without_unlabelled(root: Path, inputs: list[Found]) -> list[Found]:
    labelled = [each for each in inputs if not any(map(names_no_class, each.folders))]
    if len(labelled) == len(inputs):
        return inputs
    names = sorted({name for each in inputs for name in each.folders if names_no_class(name)})
    cause = f"{counted(len(inputs) - len(labelled), 'input')} in {listed(names)}, which is no class"
    if not labelled:
        raise EverlearnError(f"{root} has only {cause}.")
    report("files-left-out", root, f"left out {cause}")
    return labelled


def _without_dates(root: Path, inputs: list[Found]) -> list[Found]:
    """In class/date/file, the date is a session of the class."""
    dated = [each for each in inputs if each.folders and is_date(each.folders[-1], True)]
    if not dated or (
        len(dated) < len(inputs) and not any(is_date(each.folders[-1]) for each in dated)
    ):
        return inputs
    example = dated[0].folders[-1]
    if any(len(each.folders) == 1 for each in dated):
        raise EverlearnError(
            f"{root} has folders such as {example}, and a date is no class. Put each in the folder "
            "of its class, or give the labels in a table."
        )
    cause = f"a date such as {example} is no class, so the folder above it is taken as the class"
    report("read-as", root, cause)
    sessions = {*dated}
    return [Found(each.path, each.folders[:-1]) if each in sessions else each for each in inputs]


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
    names = splits_among(folders)
    is_deep = any(
        c.is_dir() or c.name in LABEL_FILES for name in names for c in _children(folders[name])
    )
    has_others = bool(folders.keys() - {*names} - MASK_FOLDERS)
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
