"""FineDiving (Xu et al., 2022): a folder of frames per dive."""

from collections.abc import Sequence
from pathlib import Path

from everlearn.bench.collection import Listing
from everlearn.bench.datasets.layout import (
    CLIP_FRAMES,
    SPLITS,
    choose,
    find,
    frames_in,
    reading,
    scored_clip,
)
from everlearn.bench.datasets.pickles import read_pickle
from everlearn.data.sample import Entry, Problem


def read(root: Path, parts: Sequence[str]) -> Listing:
    choose(parts, (), ())
    path = find(root, "fine-grained_annotation_aqa.pkl")
    annotations = read_pickle(path)
    with reading(path):
        # The top folder's name varies, so it is known by an event in it. Some are bare numbers.
        events = find(root, max((event for event, _ in annotations), key=len)).parent

    def dive(event: str, number: int) -> Entry:
        name, folder = f"{event}/{number}", events / event / str(number)
        if (event, number) not in annotations:
            return Problem(name, f"{path} ({name})", "a split lists it, but it is not annotated")
        with reading(path):
            _, score, difficulty, *_ = annotations[event, number]
        frames = frames_in(folder)
        places = [j * (len(frames) - 1) // (CLIP_FRAMES - 1) for j in range(CLIP_FRAMES)]
        clip = [frames[place] for place in places] if frames else []
        return scored_clip(name, folder, clip, score=score, difficulty=difficulty)

    def split(name: str) -> list[Entry]:
        with reading(listing := find(root, f"{name}_split.pkl")):
            return [dive(*pair) for pair in read_pickle(listing)]

    train, test = map(split, SPLITS)
    return Listing(str(root), "score", train, test)
