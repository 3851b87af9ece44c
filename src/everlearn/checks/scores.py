"""Telling a mistyped score, or a lesson on another scale, from skill that has risen."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from everlearn.checks.cells import Mask, Numbers, are_codes, beyond_the_tail, codes_apart
from everlearn.data.sample import Sample
from everlearn.findings import Finding

_FEWEST_OTHERS, _FEWEST_FOR_A_SCALE, _FEWEST_FOR_A_SLOPE, _FEWEST_VARIED = 3, 5, 20, 12
_WILD_FACTOR, _WILD_GAP, _HIGHEST_RATING = 2.5, 2.5, 10
_CHANCE = 3e-3
_SCALES = {
    "larger": "If they are on another scale, convert them",
    "smaller": "They seem to be on a smaller scale, so convert them",
    "reversed": "They fall where the model expects them to rise, so the scale may be reversed",
}


class Taught(NamedTuple):
    """The scores of the earlier lessons."""

    low: float
    high: float
    mean: float
    rows: int
    explained: float
    """The share of their variance that the model explains on held-out subjects."""

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def size(self) -> float:
        return max(abs(self.low), abs(self.high))

    @property
    def has_a_tail(self) -> bool:
        return self.high - self.mean > 3 * (self.mean - self.low)


def findings_on(
    samples: Sequence[Sample], place: str, column: str, taught: Taught | None, expected: Numbers
) -> Iterator[Finding]:
    """`expected` are the model's answers, or NaN."""
    scores = np.array([sample.target for sample in samples], float)
    what = "the score" if column == "score" else f'the score "{column}"'
    coded = _codes(scores, taught)
    for row in np.flatnonzero(coded).tolist():
        cause = f"{what} is {scores[row]:g}, a code for a missing value. Remove the row"
        yield samples[row].finding("missing-code", cause, columns=[column])
    if not len(rows := np.flatnonzero(~coded)):
        return
    scores, expected = scores[rows], expected[rows]
    sound = ~wild_scores(scores, None, expected)
    if taught and (how := _other_scale(scores[sound], taught, expected[sound])):
        cause = (
            f'the values of "{column}" run from {scores[sound].min():g} to '
            f"{scores[sound].max():g}, and the earlier ones from {taught.low:g} to "
            f"{taught.high:g}. {_SCALES[how]}"
        )
        yield Finding("other-scale", place, cause, columns=(column,))
        taught = None
    wild = wild_scores(scores, taught, expected)
    for row, score in zip(rows[wild].tolist(), scores[wild], strict=True):
        cause = f"{what} is {score:g}, far from the other scores. Correct it, or remove the row"
        yield samples[row].finding("wild-score", cause, columns=[column])


def _codes(scores: Numbers, taught: Taught | None) -> Mask:
    is_code = are_codes(scores)
    real = np.append(scores[~is_code], taught[:2] if taught else ())
    count = len(np.unique(real)) + (taught.rows if taught else 0)
    return codes_apart(scores, real, count >= _FEWEST_VARIED)


def wild_scores(scores: Numbers, taught: Taught | None, expected: Numbers) -> Mask:
    """Those of another size than the rest, and past a gap several times as wide as their range.

    A score that the model foresees is no slip.
    """
    mirrored = taught and taught._replace(low=-taught.high, high=-taught.low, mean=-taught.mean)
    wild = _far_above(scores, taught) | _far_above(-scores, mirrored)
    if not wild.any():
        return wild
    everything = np.append(scores, taught[:2] if taught else ())
    is_a_rating = (everything % 1 == 0).all() & (np.abs(scores) <= _HIGHEST_RATING)
    usual = taught.mean if taught else np.median(scores)
    is_foreseen = np.abs(scores - expected) < np.abs(scores - usual) / 2
    return wild & ~is_a_rating & ~is_foreseen & beyond_the_tail(scores)


def _other_scale(scores: Numbers, taught: Taught, expected: Numbers) -> str | None:
    """How its scale seems to differ. Higher skill moves scores, but does not stretch them."""
    if min(len(scores), taught.rows) < _FEWEST_FOR_A_SCALE or not (taught.span and np.ptp(scores)):
        return None
    if np.abs(scores - expected).mean() < np.abs(scores - taught.mean).mean() / 2:
        return None
    if _is_larger(scores, taught):
        return "larger"
    if _is_smaller(scores, taught):
        return "smaller"
    return _by_its_slope(scores, taught, expected)


def likely_scale(scores: Numbers) -> str | None:
    """Where they look like ratings: a few whole or half steps, or a pile at a round maximum."""
    low, high, steps = scores.min(), scores.max(), len(np.unique(scores))
    are_steps = len(scores) >= 2 * steps > 4 and not (scores % 0.5).any()
    if are_steps and low in (0, 1) and high in range(2, 11):
        return f"{low + 0:g}..{high:g}"
    piled = np.count_nonzero(scores == high) >= max(3, len(scores) / 30)
    return f"0..{high:g}" if piled and 0 <= low < high and high in (1, 10, 20, 50, 100) else None


def _far_above(scores: Numbers, taught: Taught | None) -> Mask:
    ordered = np.sort(np.append(scores, taught[:2] if taught else ()))
    earlier = taught.rows - 2 if taught else 0
    # Beside what was taught, a larger share of a lesson can be told to be wrong.
    most = max(len(scores) // 2, min(len(scores), 4)) if earlier >= 8 else 1 + len(scores) // 10
    firsts = np.arange(max(len(ordered) - most, 1), len(ordered))
    others = firsts + earlier
    below, above = ordered[firsts - 1], ordered[firsts]
    span = np.where(below > ordered[0], below - ordered[0], np.abs(below))
    widest = (_WILD_GAP + 12 / others.clip(1)) * (5 if taught and taught.has_a_tail else 1)
    is_gap = above - below > widest * span
    sizes = np.sort(np.abs([below, above]), axis=0)
    is_gap &= (sizes[1] > _WILD_FACTOR * sizes[0]) | (below * above < 0)
    is_gap &= (
        (others >= _FEWEST_OTHERS) & (span > 0) & (above > (taught.high if taught else -np.inf))
    )
    return scores >= above[is_gap].min(initial=np.inf)


def _is_larger(scores: Numbers, taught: Taught) -> bool:
    stretch = np.ptp(scores) / taught.span
    middle = float(np.median(np.abs(scores)))
    factor = middle / max(abs(taught.mean), taught.size / 2)
    if middle > 2.5 * taught.size and stretch > max(2, factor / 4):
        # The top grade of a skewed score is wider than all before it, but begins where they end.
        follows_on = abs(scores.min() - taught.high) < taught.span / 10
        return not (follows_on and (scores.max() > 4 * middle or middle < 3 * taught.size))
    begins_low = np.quantile(scores, 0.1) < taught.low + 0.6 * taught.span
    is_stretched = min(stretch, np.abs(scores).max() / taught.size) >= 1.7
    beyond = int((scores > taught.high + taught.span / 4).sum())
    is_chance = _chance_of_the_highest(beyond, len(scores), taught.rows) > _CHANCE
    return bool(begins_low and is_stretched and not is_chance and not taught.has_a_tail)


def _is_smaller(scores: Numbers, taught: Taught) -> bool:
    size = np.abs(scores).max()
    is_the_next_grade = abs(scores.max() - taught.low) < taught.span / 20 and size > taught.size / 8
    is_shrunk = taught.low >= 0 and size < taught.mean / 2.5 and np.ptp(scores) < taught.span / 4
    return bool(is_shrunk and not is_the_next_grade and not taught.has_a_tail)


def _by_its_slope(scores: Numbers, taught: Taught, expected: Numbers) -> str | None:
    """However scores are selected, answers rise with them by about the explained share."""
    is_inside = (
        scores.min() >= taught.low - taught.span / 4
        and scores.max() <= taught.high + taught.span / 4
    )
    is_testable = min(len(scores), taught.rows) >= _FEWEST_FOR_A_SLOPE and taught.explained > 0.2
    if not (is_inside and is_testable and np.isfinite(expected).all()):
        return None
    expected = expected.clip(np.quantile(expected, 0.05), np.quantile(expected, 0.95))
    scores = scores.clip(np.quantile(scores, 0.05), np.quantile(scores, 0.95))
    if not (np.ptp(expected) and np.ptp(scores)):
        return None
    correlation = float(np.corrcoef(scores, expected)[0, 1])
    ratio = expected.std() / scores.std()
    slope, error = (
        correlation * ratio,
        ratio * math.sqrt(abs(1 - correlation**2) / (len(scores) - 2)),
    )
    if correlation < -0.4 and slope < -4 * error:
        return "reversed"
    usual = taught.explained**0.75
    return "smaller" if slope > max(1.8 * usual, 1.15, usual + 4 * error) else None


def _chance_of_the_highest(highest: int, new: int, old: int) -> float:
    """That so many of the highest scores are all new, were new and old ones alike."""
    among_the_new = gammaln(new + 1) - gammaln(new - highest + 1)
    return math.exp(among_the_new - gammaln(new + old + 1) + gammaln(new + old - highest + 1))
