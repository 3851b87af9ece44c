"""MTL-AQA (Parmar and Morris, 2019): dives, as windows into the frames of whole broadcasts."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from everlearn.bench.collection import Listing
from everlearn.bench.datasets import layout
from everlearn.bench.datasets.layout import CLIP_FRAMES, SPLITS, find, reading, scored_clip
from everlearn.bench.datasets.pickles import read_pickle
from everlearn.data.sample import Entry, Problem

_ANNOTATIONS = ("final_annotations_dict_with_dive_number.pkl", "final_annotations_dict.pkl")


def read(root: Path, parts: Sequence[str]) -> Listing:
    layout.choose(parts, (), ())
    path = find(root, *_ANNOTATIONS)
    annotations, broadcasts = read_pickle(path), find(root, "new")
    frames_in = cache(layout.frames_in)

    def dive(video: int, number: int) -> Entry:
        name, folder = f"video {video}, dive {number}", broadcasts / f"{video:02}"
        if (video, number) not in annotations:
            return Problem(name, f"{path} ({name})", "a split lists it, but it is not annotated")
        with reading(path):
            facts, frames = annotations[video, number], frames_in(folder)
            end, score, difficulty = facts["end_frame"], facts["final_score"], facts["difficulty"]
            if frames and not CLIP_FRAMES <= end <= len(frames):
                cause = (
                    f"it needs frames {end - CLIP_FRAMES + 1} to {end} of the {len(frames)} here"
                )
                return Problem(name, f"{folder} ({name})", cause)
            window = frames[end - CLIP_FRAMES : end]
        return scored_clip(name, folder, window, score=score, difficulty=difficulty)

    def split(name: str) -> list[Entry]:
        with reading(listing := find(root, f"{name}_split_0.pkl")):
            return [dive(*pair) for pair in read_pickle(listing)]

    train, test = map(split, SPLITS)
    return Listing(str(root), "score", train, test)
