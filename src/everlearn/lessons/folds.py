"""Dealing samples into folds by a hash, so that a subject keeps its fold in any lesson or site."""

import hashlib

from everlearn.data.sample import Sample

FOLDS = 5
NEVER_TESTED = FOLDS
"""One more fold, for the samples that tuned the encoder."""
SLOTS = 50 * FOLDS
"""A sample's fold is its slot modulo `FOLDS`. The filled slots count subjects without names."""


def subject_key(sample: Sample) -> int:
    """64 bits from its subject, or else its input, so that a repeated input never tests itself."""
    if sample.subject is None:
        return sample.fold_digest
    return int.from_bytes(hashlib.sha256(sample.subject.casefold().encode()).digest()) % (
        SLOTS << 55
    )


def slot_of(sample: Sample) -> int:
    return subject_key(sample) % SLOTS


def keys_of(sample: Sample) -> set[int]:
    """By which a tuned encoder knows the sample, or another of its subject."""
    return {subject_key(sample) >> 1, sample.input_digest >> 1}
