"""JDM-MSA: children's muscle-strength tests. An action is a domain."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from everlearn.bench.collection import Listing
from everlearn.bench.datasets import layout
from everlearn.bench.datasets.layout import CLIP_FRAMES, SPLITS, find, reading, scored_clip
from everlearn.bench.datasets.pickles import read_pickle
from everlearn.data.sample import Entry, Problem


def read(root: Path, parts: Sequence[str]) -> Listing:
    path, folder = find(root, "Myositis_label.pkl"), find(root, "square_data")
    annotations, frames = read_pickle(path), defaultdict(list)
    for frame in layout.frames_in(folder):
        frames[frame.name[:4]].append(frame)
    splits = find(root, "train_split.pkl").parent.parent
    known = sorted(listing.parent.name for listing in splits.glob("*/train_split.pkl"))
    actions = layout.choose([part.zfill(2) for part in parts], known, known)

    def clip(action: str, number: int) -> Entry:
        name = f"{number:04}"
        if number not in annotations:
            return Problem(name, f"{path} ({name})", "a split lists it, but it is not annotated")
        if 0 < (count := len(frames[name])) < CLIP_FRAMES:
            return Problem(name, f"{folder} ({name})", f"it has {count} of {CLIP_FRAMES} frames")
        with reading(path):
            score = annotations[number]["score"]
        return scored_clip(name, folder, frames[name], score=score, domain=action)

    def split(name: str) -> list[Entry]:
        entries = []
        for action in actions:
            with reading(listing := find(splits / action, f"{name}_split.pkl")):
                entries += [clip(action, number) for number in read_pickle(listing)]
        return entries

    train, test = map(split, SPLITS)
    return Listing(str(root), "score", train, test, domains=actions)
