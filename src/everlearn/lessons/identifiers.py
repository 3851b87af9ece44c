"""Subjects and ids as salted hashes."""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray


def hashed(identifiers: Iterable[str | None], salt: str) -> NDArray[np.int64]:
    """63 bits each, or zero for none. Letter case and a slash's direction do not matter."""

    def digest(text: str) -> int:
        spelling = text.casefold().replace("\\", "/").encode()
        return int.from_bytes(hashlib.blake2b(spelling, digest_size=8, key=salt.encode()).digest())

    return np.array([digest(text) >> 1 if text else 0 for text in identifiers], np.int64)
