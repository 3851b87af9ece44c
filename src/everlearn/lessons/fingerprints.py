"""Recognising rows that were taught before, from eight bytes each.

A fingerprint is 48 bits of a hash of the decoded input, and 16 of a hash of those with its
target. So a target can be corrected in it once the input is gone.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from everlearn.data.sample import Sample, Target
from everlearn.store.records import by_name

RowHashes = NDArray[np.int64]
TARGET_BITS = 16
# Where a new row is this likely to equal an old one, a match alone proves nothing.
NOTABLE_CHANCE = 1e-3
SHORTEST_TELLING_RUN = 8


class Matches(NamedTuple):
    """Row numbers among the samples that were looked up."""

    taught: list[int]
    retargeted: list[int]
    """These have the input of an earlier row, with another target."""


def prints_of(samples: Sequence[Sample], score_names: Sequence[str]) -> RowHashes:
    inputs = np.array([sample.input_digest for sample in samples], np.uint64).view(np.int64)
    return with_targets(inputs, [sample.target for sample in samples], score_names)


def inputs_of(prints: RowHashes) -> RowHashes:
    return prints >> TARGET_BITS


def with_targets(
    prints: RowHashes, targets: Sequence[Target | None], score_names: Sequence[str] = ()
) -> RowHashes:
    """Those that the same inputs have with these targets."""
    order, changed = by_name(score_names), []
    for start, target in zip(inputs_of(prints).tolist(), targets, strict=True):
        spelling = ascii(
            (start, [target[i] for i in order] if isinstance(target, tuple) else target)
        )
        end = hashlib.sha256(spelling.encode()).digest()[: TARGET_BITS // 8]
        changed.append(start << TARGET_BITS | int.from_bytes(end))
    return np.array(changed, np.int64)


def shortened(prints: RowHashes, input_bits: Any) -> RowHashes:
    """With only so many bits of the input's hash. With none, the target's goes too."""
    bits = np.asarray(input_bits, np.uint64)
    masks = np.where(bits > 0, ~np.uint64(0) >> (np.uint64(64 - TARGET_BITS) - bits), np.uint64(0))
    return prints & masks.view(np.int64)


def relabelled(prints: RowHashes, old: str, new: str) -> RowHashes:
    before, after = (with_targets(prints, [label] * len(prints)) for label in (old, new))
    return np.where(prints == before, after, prints)


def look_up(prints: RowHashes, lessons: Sequence[RowHashes], chance: float) -> Matches:
    """`chance` is that of two unrelated samples having the same input."""
    earlier = np.concatenate([prints[:0], *lessons])
    if chance * (len(earlier) or len(prints)) > NOTABLE_CHANCE:
        return Matches(_whole_lessons(prints, lessons), [])
    unmatched, known = Counter(earlier.tolist()), set(earlier.tolist())
    inputs, matches = set(inputs_of(earlier).tolist()), Matches([], [])
    for row, each in enumerate(prints.tolist()):
        if unmatched[each]:
            unmatched[each] -= 1
            matches.taught.append(row)
        elif each not in known and each >> TARGET_BITS in inputs:
            matches.retargeted.append(row)
        known.add(each)
        inputs.add(each >> TARGET_BITS)
    return matches


def chance_of_a_twin(features: NDArray[np.float32]) -> float:
    """That two unrelated rows are equal, as they often are in a table of a few ticks or grades."""
    count, ordered = len(features), np.sort(np.nan_to_num(features), axis=0)
    places = np.arange(count)[:, None]
    run_starts = np.where(np.diff(ordered, axis=0, prepend=np.nan) != 0, places, 0)
    equal_pairs = (places - np.maximum.accumulate(run_starts)).sum(0)
    steps = decimal_steps(ordered, most_decimals=3)
    by_digits = steps / (steps + np.abs(ordered).max(0) + 1e-30)
    seen = equal_pairs / max(count * (count - 1) / 2, 1)
    # Columns may rise and fall together, which only the twins among whole rows show.
    twins = 1 - len(np.unique(np.nan_to_num(features), axis=0)) / count
    return 1.0 if twins > 0.6 else float(np.maximum(by_digits, seen).clip(min=1e-6).prod())


def decimal_steps(table: NDArray[np.floating], most_decimals: int) -> NDArray[np.float64]:
    """(columns,) the 1, 0.1, 0.01 or so to which each is rounded, or zero if it has more digits."""
    steps = np.zeros(table.shape[1])
    for decimals in range(most_decimals, -1, -1):
        is_round = np.isclose(table, table.round(decimals), rtol=2e-7, atol=0).all(0)
        steps[is_round] = 10.0**-decimals
    return steps


def _whole_lessons(prints: RowHashes, lessons: Sequence[RowHashes]) -> list[int]:
    """The rows of earlier lessons that come again, whole and in their order."""
    rest, rows = bytearray(prints.tobytes()), list[int]()
    for lesson in lessons:
        start, offset = divmod(rest.find(lesson.tobytes()), prints.itemsize)
        # A short run tells only where it carries on from the one before, as in a growing sheet.
        if not offset and (len(lesson) >= SHORTEST_TELLING_RUN or start - 1 in rows[-1:]):
            rows += range(start, start + len(lesson))
            rest[start * prints.itemsize : (start + len(lesson)) * prints.itemsize] = bytes(
                lesson.nbytes
            )
    return sorted(rows)
