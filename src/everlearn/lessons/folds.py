"""Dealing samples into buckets by a hash, so that a subject keeps its own at any time or site."""

import hashlib

from everlearn.data.sample import Sample
from everlearn.lessons.identifiers import hashed

FOLDS = 5
BUCKETS = 50 * FOLDS
"""A bucket is held out as a whole. The filled ones count subjects without their names."""


def subject_key(sample: Sample) -> int:
    """64 bits from its subject, its recording or its input, so that none of those tests itself."""
    if sample.subject is None:
        return sample.file_digest or sample.fold_digest
    return int.from_bytes(hashlib.sha256(sample.subject.casefold().encode()).digest()) % (
        BUCKETS << 55
    )


def bucket_of(sample: Sample) -> int:
    return subject_key(sample) % BUCKETS


def keys_of(sample: Sample, salt: str) -> set[int]:
    """By which a tuned encoder knows the sample, or its subject. Early ones had no salt."""
    keys = subject_key(sample) >> 1, sample.input_digest >> 1
    return set(hashed(map(str, keys), salt).tolist() if salt else keys)
