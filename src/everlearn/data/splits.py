"""The names that exports give their splits, and which split is wanted."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from everlearn.data.sample import Request
from everlearn.errors import EverlearnError, listed

_KINDS = {
    "train": ("train", "training"),
    "test": ("test", "testing", "eval", "evaluation", "holdout"),
    "valid": ("valid", "validation", "val", "dev"),
}
_KIND_OF = {word: kind for kind, words in _KINDS.items() for word in words}
# As Hugging Face finds them: between the ends of a name, digits, spaces, dots and dashes.
_WORD = re.compile(rf"(?<![^-._ \d])({'|'.join(_KIND_OF)})(?![^-._ \d])")


class Split(NamedTuple):
    kind: str
    rest: str
    """What else the name has, such as "_images"."""


def split_of(name: str) -> Split | None:
    found = _WORD.search(name := name.casefold())
    return Split(_KIND_OF[found[1]], _WORD.sub("", name, 1)) if found else None


def splits_among(names: Collection[str]) -> list[str]:
    """So is train_images beside test_images, but not test_tube beside train_station."""
    found = {name: split for name in names if (split := split_of(name))}
    rests = Counter(split.rest for split in {*found.values()})
    return [name for name, split in found.items() if not split.rest or rests[split.rest] > 1]


def chosen_split(origin: object, names: Collection[str], request: Request) -> str:
    for kind in ("train",) if request.split == "train" else ("test", "valid", "train"):
        if own := [name for name in names if (split := split_of(name)) and split.kind == kind]:
            return own[0]
    raise EverlearnError(
        f"{origin} has no training split, only {listed(names)}. To teach one of those, pass it by "
        "itself."
    )
