"""AQA-7 (Parmar and Morris, 2019), whose diving part is UNLV-Dive. A sport is a domain."""

from collections.abc import Sequence
from pathlib import Path

from scipy.io import loadmat

from everlearn.bench.collection import Listing
from everlearn.bench.datasets import layout
from everlearn.bench.datasets.layout import CLIP_FRAMES, SPLITS, find, reading, scored_clip
from everlearn.data.sample import Entry, Problem

# In the order of their class numbers, each with the scores that become 0 and 100.
_SPORTS = {
    "diving": (21.6, 102.6),
    "gym_vault": (12.3, 16.87),
    "ski_big_air": (8.0, 50.0),
    "snowboard_big_air": (8.0, 50.0),
    "sync_diving_3m": (46.2, 104.88),
    "sync_diving_10m": (49.8, 99.36),
}


def read(root: Path, parts: Sequence[str]) -> Listing:
    sports = layout.choose(parts, list(_SPORTS), list(_SPORTS))
    folders = {sport: find(root, f"{sport}-out") for sport in sports}

    def clip(sport: str, number: int, score: float) -> Entry:
        name, folder = f"{sport}/{number:03}", folders[sport] / f"{number:03}"
        frames, (low, high) = layout.frames_in(folder)[:CLIP_FRAMES], _SPORTS[sport]
        if 0 < len(frames) < CLIP_FRAMES:
            return Problem(name, str(folder), f"it has {len(frames)} of {CLIP_FRAMES} frames")
        return scored_clip(
            name, folder, frames, score=100 * (score - low) / (high - low), domain=sport
        )

    def split(name: str) -> list[Entry]:
        sport_of = dict(enumerate(_SPORTS, 1))
        with reading(path := find(root, f"split_4_{name}_list.mat")):
            rows = loadmat(path)[f"consolidated_{name}_list"].tolist()
            listed = [(sport_of[kind], int(number), score) for kind, number, score in rows]
        return [clip(*row) for row in listed if row[0] in sports]

    train, test = map(split, SPLITS)
    return Listing(str(root), "score", train, test, domains=sports)
