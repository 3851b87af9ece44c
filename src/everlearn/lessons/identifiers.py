"""Whose samples a lesson has, known by salted hashes and not by name."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from torch import Tensor


class Roster(NamedTuple):
    """On the CPU. A hash is 0 where there is no identifier, or the model has no use for it."""

    site: int
    """Sites are numbered in the order of their first lessons."""
    subjects: Tensor
    """(n,)"""
    ids: Tensor
    """(n,)"""
    scores: Tensor
    """(n, scores) as they were given, in float64."""
    difficulty: Tensor
    """(n,) in float64."""


def hashed(identifiers: Iterable[str | None], salt: str) -> list[int]:
    """63 bits each. Letter case and the direction of a path's slashes make no difference."""

    def digest(text: str) -> int:
        spelling = text.casefold().replace("\\", "/").encode()
        return int.from_bytes(hashlib.blake2b(spelling, digest_size=8, key=salt.encode()).digest())

    return [digest(text) >> 1 if text else 0 for text in identifiers]
