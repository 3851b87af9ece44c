"""Remembering a table as sums that give no row back.

No stored sum, nor any difference between stored sums, may rest on fewer than `FEWEST_ROWS`, or on
fewer than `FEWEST_OF_A_KIND` of a class or with a value of their own in some column.
"""

import secrets
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from everlearn.errors import counted
from everlearn.lessons.fingerprints import decimal_steps, shortened
from everlearn.lessons.roster import INPUT_BITS, Mask, Rows
from everlearn.methods.keep.layout import Layout
from everlearn.methods.keep.memory.entries import Brought, LessonSamples, LessonSums, missing_bits
from everlearn.methods.keep.memory.ledger import Ledger
from everlearn.methods.keep.memory.sums import added, rough_mean, rounded, summed

FEWEST_ROWS, FEWEST_OF_A_KIND = 10, 3
# Of a row's entropy, these bits are never in its hash: 16 go to the target's, and the others leave
# hundreds of rows that fit any one hash.
_BITS_WITHHELD, _FEWEST_BITS = 24, 8


def exposure(ledger: Ledger) -> str | None:
    """Why some row could be read from the ledger, if it could."""
    if ledger.samples or len(ledger) < FEWEST_ROWS:
        rows = len(ledger) if len(ledger) < FEWEST_ROWS else sum(map(len, ledger.samples))
        return f"it has {counted(rows, 'row')}, and sums need {FEWEST_ROWS} to hide them"
    return next(filter(None, map(_exposure, ledger.sums)), None)


def may_stand_beside(earlier: Ledger, later: Ledger) -> bool:
    """Whether the earlier state may be kept for undo: each of its sums must be unchanged."""
    unchanged = set(later.sums)
    changed = [entry for entry in earlier.sums if entry not in unchanged]
    keys = {entry.roster.key.tobytes() for entry in later.sums} if changed else set()
    return not exposure(earlier) and all(entry.roster.key.tobytes() in keys for entry in changed)


def has_rare_gaps(rows: Rows) -> Mask:
    """Which rows lack scores in a way that too few others do to be summed apart."""
    patterns = missing_bits(rows.details.scores)
    _, places, counts = np.unique(patterns, return_inverse=True, return_counts=True)
    return (patterns > 0) & (counts[places] < FEWEST_ROWS)


def with_rows(
    ledger: Ledger, rows: Rows, layout: Layout, site: str, brought: Brought, apart: bool = True
) -> Ledger:
    """They stand apart if that is allowed and safe, and are otherwise added to the site's totals.

    While there are too few rows for any sum, they wait as single samples, which are never saved.
    """
    if ledger.samples or (not ledger.sums and len(rows) < FEWEST_ROWS):
        waiting = LessonSamples.of(rows, layout.leading_width, site, brought)
        return concealed(ledger.add(waiting), layout)
    width, totals = layout.leading_width, _totals(ledger.sums, site)
    origin = rough_mean(rows, width)
    commonest = rows.fetch(np.arange(min(len(rows), 64))).double().nanmedian(0).values
    rare = _rare_columns(rows, commonest)
    if totals is not None:
        varies = (totals.feature_moments.squares > 0).numpy()
        apart = apart and len(rows) >= FEWEST_ROWS and not (rare & varies).any()
    if totals is None or apart:
        is_unseen = _rare_columns(rows, torch.full_like(origin, torch.nan))
        origin = torch.where(torch.from_numpy(rare), commonest, origin)
        origin = origin.masked_fill(torch.from_numpy(is_unseen), torch.nan)
        entry = summed(rows, layout, origin, rare | is_unseen, site)
        entry = replace(entry, brought=brought)
        return joined_up(ledger.add(_unlinked(entry, rows, entry)), layout)
    hidden = ~varies & _rare_columns(rows, totals.origin)
    origin = torch.where(totals.origin.isnan() & ~torch.from_numpy(hidden), origin, totals.origin)
    entry = replace(summed(rows, layout, origin, hidden), brought=brought)
    together = added([totals, _unlinked(entry, rows, totals)], layout)
    return joined_up(ledger.replaced({totals: together}), layout)


def concealed(ledger: Ledger, layout: Layout) -> Ledger:
    """With its single samples as sums, once there are enough, and with no sum too small."""
    if len(ledger) < FEWEST_ROWS:
        return ledger
    result, waiting = Ledger(tuple(ledger.sums)), sorted(ledger.samples, key=len, reverse=True)
    if not ledger.sums and len(waiting[0]) < FEWEST_ROWS:
        waiting = [LessonSamples.joined(waiting)]
    for entry in waiting:
        result = with_rows(result, entry.rows, layout, entry.site, entry.brought)
    return joined_up(result, layout)


def joined_up(ledger: Ledger, layout: Layout) -> Ledger:
    """Each entry that would give a row away is added to one that hides it, where there is one."""
    for entry in filter(_exposure, ledger.sums):
        rare = _rare_classes(entry)
        others = [
            other
            for other in ledger.sums
            if other is not entry and (not rare or rare[0] in other.classes)
        ]
        if (totals := _totals(others, entry.site)) is not None:
            together = added([totals, entry], layout)
            return joined_up(ledger.replaced({totals: together, entry: None}), layout)
    return ledger


def without_products(entry: LessonSums, width: int) -> LessonSums:
    """Sums that were not formed by these rules, with their first `width` features alone."""
    scores = entry.score_ranges.shape[1]
    columns, moments = torch.tensor([*range(width), *range(-scores, 0)]), entry.feature_moments
    origin = rounded(entry.origin + moments.centre, (moments.squares / moments.count).sqrt())[
        :width
    ]
    shift = torch.cat([(entry.origin[:width] - origin).nan_to_num(), origin.new_zeros(scores)])
    return replace(
        _with_bits(entry, 0),
        origin=origin,
        groups={key: g.narrowed(columns, shift).compacted() for key, g in entry.groups.items()},
        hidden=entry.hidden[:width],
        variance_limits=entry.variance_limits[:, :1],
    )


def _exposure(entry: LessonSums) -> str | None:
    if len(entry) < FEWEST_ROWS:
        return (
            f"a lesson has {counted(len(entry), 'row')}, and sums need {FEWEST_ROWS} to hide them"
        )
    if rare := _rare_classes(entry):
        return f'the class "{rare[0]}" has fewer than {FEWEST_OF_A_KIND} rows to hide among'
    if len(entry.groups) > 1 and min(g.count for g in entry.groups.values()) < FEWEST_ROWS:
        return f"some rows have a set of scores that fewer than {FEWEST_ROWS} rows have"
    return None


def _rare_classes(entry: LessonSums) -> list[str]:
    if entry.classes == ("",):
        return []
    counts = zip(entry.classes, entry.class_counts.tolist(), strict=True)
    return [name for name, count in counts if count < FEWEST_OF_A_KIND]


def _totals(entries: list[LessonSums], site: str) -> LessonSums | None:
    """The site's oldest, unless another already has several lessons, as few should be joined."""
    return min(entries, key=lambda e: (e.site != site, len(e.lessons) == 1), default=None)


def _rare_columns(rows: Rows, usual: Tensor) -> Mask:
    """Those in which only a row or two differ. Their products with the rest are those rows."""
    chunks = (rows.fetch(chunk).double() for chunk in rows.in_chunks())
    counts = torch.stack([((chunk != usual) & ~chunk.isnan()).sum(0) for chunk in chunks]).sum(0)
    return ((counts > 0) & (counts < FEWEST_OF_A_KIND)).numpy()


def _unlinked(entry: LessonSums, rows: Rows, typical: LessonSums) -> LessonSums:
    """With hashes too short to be matched to a row by trying every possible one."""
    moments, values = typical.feature_moments, rows.fetch(rows.in_chunks()[0]).double().numpy()
    deviations = (moments.squares / moments.count).sqrt().numpy()
    entropy = np.log2(1 + deviations / _resolution(values)).sum()
    bits = min(entropy - _BITS_WITHHELD, typical.roster.input_bits.max(), INPUT_BITS)
    return _with_bits(entry, int(bits) if bits >= _FEWEST_BITS else 0)


def _with_bits(entry: LessonSums, bits: int) -> LessonSums:
    roster = entry.roster
    input_bits = np.minimum(roster.input_bits, bits)
    roster = replace(
        roster,
        row_hash=shortened(roster.row_hash, input_bits),
        input_bits=input_bits,
        bucket=np.where(roster.has_subject, roster.bucket, 0),  # else it comes from the values
    )
    return replace(entry, roster=roster[roster.key.argsort()])


def _resolution(values: np.ndarray) -> np.ndarray:
    """(columns,) the step between the values that each can take, as far as these rows show it."""
    values = np.nan_to_num(values)
    steps = np.maximum(1e-6 * np.abs(values).max(0) + 1e-30, decimal_steps(values, most_decimals=5))
    gaps = np.diff(np.sort(values, axis=0), axis=0)
    smallest = np.where(gaps > 0, gaps, np.inf).min(0, initial=np.inf)
    has_ties = (gaps == 0).any(0)
    return np.where(has_ties, np.maximum(steps, smallest), steps)


def shuffled_keys(first: int, count: int) -> np.ndarray:
    """Keys that do not tell the rows' order, by which a sheet may have been sorted."""
    return first + np.random.default_rng(secrets.randbits(128)).permutation(count)
