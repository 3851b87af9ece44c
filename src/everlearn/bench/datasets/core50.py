"""CORe50 (Lomonaco and Maltoni, 2017): 50 objects, filmed in 11 recordings that are the domains."""

import re
from collections.abc import Sequence
from pathlib import Path

from everlearn.bench.collection import Listing
from everlearn.bench.datasets.layout import choose, find, frames_in, search
from everlearn.data.sample import Entry, Problem, Sample
from everlearn.errors import EverlearnError
from everlearn.findings import note

_TRAINING = ("s1", "s2", "s4", "s5", "s6", "s8", "s9", "s11")
_TESTING = ("s3", "s7", "s10")
# In the order of their names as text, which decides the groups of ICON's authors.
_OBJECTS = sorted(f"o{number}" for number in range(1, 51))
_FRAME = re.compile(r"C_(\d+)_(\d+)_(\d+)")
# Neighbouring frames are near duplicates, so folds hold out runs of them.
_FRAMES_IN_A_RUN = 30


def read(root: Path, parts: Sequence[str]) -> Listing:
    chosen = choose(parts, _TRAINING + _TESTING, ())
    training = [name for name in _TRAINING if name in chosen] or list(_TRAINING)
    testing = [name for name in _TESTING if name in chosen] or list(_TESTING)
    train_folders = [find(root, name) for name in training]
    # ICON's program moves the recordings into train/, and pours the test ones into test/.
    poured = train_folders[0].parent.name == "train" and not search(root, *testing)
    test_folders = [find(root, name) for name in (["test"] if poured else testing)]
    train, test = (
        [entry for folder in folders for entry in _recording(folder)]
        for folders in (train_folders, test_folders)
    )
    return Listing(str(root), "label", train, test, _OBJECTS, training)


def _recording(folder: Path) -> list[Entry]:
    frames = {name: frames_in(folder / name) for name in _OBJECTS}
    if not any(frames.values()):
        raise EverlearnError(f"{folder} has no images in folders o1 to o50.")
    if lacking := [name for name, paths in frames.items() if not paths]:
        note("benchmark", f"{folder} lacks {len(lacking)} of the 50 objects, such as {lacking[0]}")
    return [_frame(path, folder.name) for paths in frames.values() for path in paths]


def _frame(path: Path, top: str) -> Entry:
    name, match = f"{top}/{path.parent.name}/{path.name}", _FRAME.fullmatch(path.stem)
    if not match:
        return Problem(name, str(path), "its name is not of the form C_04_16_077")
    recording, label, number = f"s{int(match[1])}", f"o{int(match[2])}", int(match[3])
    if label != path.parent.name or recording not in (_TESTING if top == "test" else [top.lower()]):
        return Problem(name, str(path), f"its name says that it belongs in {recording}/{label}")
    run = f"{recording}/{label}/{number // _FRAMES_IN_A_RUN}"
    return Sample(name, str(path), path, label, recording, subject=run)
