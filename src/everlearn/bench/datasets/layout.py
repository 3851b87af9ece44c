"""Finding a data set's files below its root, wherever unpacking has put them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from everlearn.data.folders import frame_files
from everlearn.data.records import RecordParser
from everlearn.data.sample import Entry, Problem
from everlearn.errors import EverlearnError, reason

SPLITS = ("train", "test")
CLIP_FRAMES = 103
_DEEPEST = 3
# Folders of media hold too many files to search, and never an annotation.
_MOST_CHILDREN = 200


def search(root: Path, *names: str) -> Path | None:
    """The shallowest file or folder with one of these names, in any letter case."""
    level = [root]
    for _ in range(_DEEPEST + 1):
        listed = [sorted(folder.iterdir()) for folder in level]
        for name in names:
            for children in listed:
                if found := [path for path in children if path.name.lower() == name.lower()]:
                    return found[0]
        small = (children for children in listed if len(children) <= _MOST_CHILDREN)
        level = [path for children in small for path in children if _is_searched(path)]
    return None


def find(root: Path, *names: str) -> Path:
    with reading(root):
        found = search(root, *names)
    if found is None:
        raise EverlearnError(f"{root} has no {' or '.join(names)}, which this preset needs.")
    return found


def choose(parts: Sequence[str], known: Sequence[str], default: Sequence[str]) -> Sequence[str]:
    if unknown := [part for part in parts if part.lower() not in known]:
        there_are = f"There are: {', '.join(known)}" if known else "This data set has none"
        raise EverlearnError(f'unknown part "{unknown[0]}". {there_are}.')
    return list(dict.fromkeys(part.lower() for part in parts)) or default


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Names the file when it is damaged or holds something else than expected."""
    try:
        yield
    except EverlearnError:
        raise
    except Exception as error:  # each format's parser fails in ways of its own
        raise EverlearnError(
            f"{path} is not as this preset expects: {type(error).__name__}: {reason(error)}."
        ) from error


def frames_in(folder: Path) -> list[Path]:
    return frame_files(folder) if folder.is_dir() else []


def scored_clip(name: str, folder: Path, frames: Sequence[Path], **values: object) -> Entry:
    if not frames:
        return Problem(name, f"{folder} ({name})", "it has no frames")
    parser = RecordParser("score", with_difficulty="difficulty" in values)
    return parser.entry(name, f"{folder} ({name})", tuple(frames), values)


def _is_searched(path: Path) -> bool:
    return path.is_dir() and not path.name.startswith((".", "__MACOSX"))
