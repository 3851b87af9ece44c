"""Dealing samples into folds by a hash, so that a subject keeps its fold in any lesson or site."""

import hashlib

from everlearn.data.sample import Sample

FOLDS = 5
SLOTS = 50 * FOLDS
"""A sample's fold is its slot modulo `FOLDS`. The filled slots count subjects without names."""


def slot_of(sample: Sample) -> int:
    """By its subject, or else by its input, so that a repeated input never tests itself."""
    if sample.subject is None:
        return sample.input_digest % SLOTS
    return int.from_bytes(hashlib.sha256(sample.subject.casefold().encode()).digest()) % SLOTS
