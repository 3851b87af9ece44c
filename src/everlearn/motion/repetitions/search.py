"""Finding a set's repetitions with nothing to go by but that they are alike.

Each of the signal's main directions of movement, at each scale of time and either way up, proposes
its excursions as the repetitions. The proposal wins whose excursions are large, fill much of the
time, and look like their neighbours in all the features.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d, median_filter

from everlearn.motion.repetitions.excursions import Excursions, excursions_of, weighted_median
from everlearn.motion.repetitions.shapes import TINY, Shapes, cosine, likeness
from everlearn.motion.repetitions.signals import Numbers, Signal

_DIRECTIONS, _FEWEST_STEPS, _NARROWEST = 3, 10, 2.5
_LEAST_SHARES = 0.3, 0.12
"""Of the usual height. A low excursion may be a tired repetition or a wobble, so both are tried."""
_CHANCE_LIKENESS = 0.3
"""Any two bumps of a curve are this alike, so only more is evidence."""
_BAR_WITH_A_SCALE, _BAR_WITHOUT, _CLEAR_SET, _CHANCE_FOR_FEW = 0.25, 0.44, 0.5, 0.4
"""The likeness that a set needs, and what a single pair of excursions may have by luck."""
_LEAST_SIGNAL_TO_NOISE, _LEAST_VARIANCE, _STEPS_FOR_NOISE = 2.0, 0.15, 2000
_KEPT_SHARE, _QUICKEST = 0.4, 0.3
_STRIDE = 0.4  # in body radii
_MARGIN = 0.2
"""Of its length, added to either end of an excursion, for its slow start and end."""
# What the other signs of rest are worth, in repetitions.
_DWELLING, _STRAIGHTNESS, _CLEAR_FLEXION = 0.5, 0.4, 0.2


@dataclass(frozen=True)
class Proposal:
    curve: Numbers
    """The signal along one direction, with a value for every `stride` steps."""
    stride: int
    marks: Numbers
    """Those of its excursions, in the signal's steps."""
    heights: Numbers
    shapes: Numbers
    links: Numbers
    """(count, 2) how like the one before and the one after each excursion is."""
    staying: Numbers
    """Near one for an excursion that ends where it began, and near zero for a stride."""

    @property
    def lengths(self) -> Numbers:
        return self.marks[:, -1] - self.marks[:, 0]

    @cached_property
    def weights(self) -> Numbers:
        """Each excursion's area, a little discounted, so that many count more than few."""
        # A pause lengthens an excursion that is upside down, and must not count.
        areas = np.minimum(self.lengths, np.median(self.lengths)) * self.heights
        return self.staying * areas**0.75

    @cached_property
    def trust(self) -> Numbers:
        """Each excursion's say in what a repetition looks like. They sum to one."""
        trust = self.weights * self.links.mean(1).clip(0) ** 2
        return trust / (trust.sum() + TINY)

    @property
    def quality(self) -> float:
        return float(self.trust @ self.links.mean(1))

    @property
    def assured_quality(self) -> float:
        return self.quality - _CHANCE_FOR_FEW / max(len(self.marks), 2)

    @cached_property
    def is_repetition(self) -> NDArray[np.bool_]:
        """An excursion is one if it looks like a neighbour, or like the set as a whole.

        Strides look like their neighbours too, but are quicker than the set or lead elsewhere.
        """
        alike = np.maximum(self.links.max(1), cosine(self.shapes, self.trust @ self.shapes))
        usual_length = np.exp(self.trust @ np.log(self.lengths))
        return (
            (alike >= _KEPT_SHARE * self.quality)
            & (self.staying >= _KEPT_SHARE * (self.trust @ self.staying))
            & (self.lengths >= _QUICKEST * usual_length)
        )

    def spans(self, steps: int) -> Numbers:
        """(count, 2) each repetition's start and end, in a signal of so many steps."""
        if not self.is_repetition.any():
            return np.zeros((0, 2))
        starts, ends = self.marks[self.is_repetition][:, [0, -1]].T
        margins, between = _MARGIN * (ends - starts), (ends[:-1] + starts[1:]) / 2
        starts = np.maximum(starts - margins, np.append(0, between))
        return np.column_stack([starts, np.minimum(ends + margins, np.append(between, steps))])


class Found(NamedTuple):
    ways: list[Numbers]
    """The repetitions' spans (count, 2) in steps, and then other ways to cut the same movement."""
    curve: Numbers
    """(steps,) the signal along the direction in which it repeats, or else moves most."""


def search(signal: Signal) -> Found:
    steps = len(signal.values)
    both_ways = _winner([pair for pair in _proposals(signal) if pair], signal)
    if not any(_is_a_set(each, signal) for each in both_ways):
        return Found([], signal.values @ main_directions(signal.values)[0])
    # Whether it is a set is settled first, and then which end of the movement is its rest.
    usual_height = max(np.median(each.heights) for each in both_ways)
    best, *others = sorted(both_ways, key=lambda each: -_restfulness(each, usual_height, signal))
    curve = np.interp(np.arange(steps) / best.stride, np.arange(len(best.curve)), best.curve)
    spans = best.spans(steps)
    # One to the left and one to the right may make a single repetition.
    in_pairs = np.column_stack([spans[:-1:2, 0], spans[1::2, 1]])
    return Found([spans, *(each.spans(steps) for each in others), in_pairs], curve)


def _winner(rivals: list[list[Proposal]], signal: Signal) -> list[Proposal]:
    def evidence(pair: list[Proposal], fewest: int) -> float:
        return max(_evidence(each, signal) if len(each.marks) >= fewest else 0 for each in pair)

    # Getting into position and up again is one large excursion, with the set inside it.
    several = max(rivals, key=partial(evidence, fewest=2), default=[])
    if any(len(each.marks) > 1 and each.assured_quality >= _CLEAR_SET for each in several):
        return several
    return max(rivals, key=partial(evidence, fewest=1), default=[])


def _evidence(proposal: Proposal, signal: Signal) -> float:
    alike, shapes = proposal.links.mean(1), proposal.shapes
    if len(shapes) > 3 and not signal.least:
        # An acceleration peaks twice in a repetition, and then the next but one is more alike.
        next_but_one = np.median(likeness(shapes[2:], shapes[:-2]))
        alike = alike - max(next_but_one - np.median(alike), 0)
    confirmed = 1 - 1 / max(len(shapes), 2)
    return confirmed * float(proposal.weights @ (alike - _CHANCE_LIKENESS).clip(0))


def main_directions(values: Numbers) -> Numbers:
    """The principal axes of the velocity, in which a jump counts no more than a usual step."""
    velocities = np.diff(values, axis=0, append=values[-1:])
    speeds = np.linalg.norm(velocities, axis=1)
    velocities *= np.minimum(weighted_median(speeds) / (speeds + TINY), 1)[:, None]
    return np.linalg.eigh(velocities.T @ velocities)[1].T[::-1][:_DIRECTIONS]


def _proposals(signal: Signal) -> Iterator[list[Proposal]]:
    """For each scale and direction, those of the curve and of the curve upside down."""
    shapes, stride = Shapes(signal.values), 1
    values = gaussian_filter1d(signal.values, 1, axis=0, mode="nearest")
    roughness = np.diff(signal.values, 2, axis=0)[:: 1 + len(values) // _STEPS_FOR_NOISE]
    while len(values) >= _FEWEST_STEPS:
        for direction in main_directions(values):
            # The standard deviation of white noise, from the median of its second differences.
            noise = np.median(np.abs(roughness @ direction)) / (0.6745 * np.sqrt(6))
            least = max(signal.least, _LEAST_SIGNAL_TO_NOISE * noise)
            curves = values @ direction, -values @ direction
            for share in _LEAST_SHARES:
                found = ((curve, excursions_of(curve, least, share)) for curve in curves)
                yield [
                    _proposal(curve, excursions, stride, shapes, signal)
                    for curve, excursions in found
                    if excursions and excursions.usual_width >= _NARROWEST
                ]
        # As much smoothing again as leaves a deviation of one step, once halved.
        values = gaussian_filter1d(values, np.sqrt(3), axis=0, mode="nearest")[::2]
        stride *= 2


def _proposal(
    curve: Numbers, found: Excursions, stride: int, shapes: Shapes, signal: Signal
) -> Proposal:
    marks = stride * found.marks + 0.5
    looks = shapes.between(marks)
    if len(marks) == 1:
        links = np.full((1, 2), _share_explained(marks[0], signal.values))
    else:
        alike = likeness(looks[1:], looks[:-1])
        links = np.column_stack([np.append(alike[0], alike), np.append(alike, alike[-1])])
    staying = np.ones(len(marks))
    if signal.whereabouts is not None:
        starts, ends = signal.whereabouts[marks[:, [0, -1]].T.astype(int)]
        # A walk goes one way for several strides, and a tracker's jumps do not.
        travel = median_filter(ends - starts, (5, 1), mode="constant")
        staying = 1 / (1 + np.square(travel / _STRIDE).sum(1))
    return Proposal(curve, stride, marks, found.heights, looks, links, staying)


def _share_explained(marks: Numbers, values: Numbers) -> float:
    """A lone excursion has no neighbour. It is judged by how much of all the movement it is."""
    start, rising, falling, end = marks
    steps = np.arange(len(values)) + 0.5
    up, down = (steps - start) / (rising - start + TINY), (end - steps) / (end - falling + TINY)
    bump = (np.minimum(up, down) / 2).clip(0, 1)
    bump, centred = bump - bump.mean(), values - values.mean(0)
    return float(np.square(bump @ centred).sum() / (bump @ bump * np.square(centred).sum() + TINY))


def _is_a_set(proposal: Proposal, signal: Signal) -> bool:
    if signal.least:
        return proposal.assured_quality >= _BAR_WITH_A_SCALE
    # Where the unit is unknown, size cannot vouch for a movement, and noise has bumps too.
    # Those are of any length, and make up little of the signal.
    ratios = np.exp(-np.abs(np.diff(np.log(proposal.lengths))))
    quality = proposal.assured_quality * np.sqrt(ratios.mean() if len(ratios) else 1)
    variance = np.square(proposal.shapes).sum(1) @ proposal.lengths
    return quality >= _BAR_WITHOUT and variance >= _LEAST_VARIANCE * np.square(signal.values).sum()


def _restfulness(proposal: Proposal, usual_height: float, signal: Signal) -> float:
    """How likely it is that the curve's troughs are the posture of rest, in repetitions.

    A set begins and ends at rest, so the right way up has one more. Where a recording does not show
    that, people dwell longer at rest, and mostly with straighter limbs.
    """
    heights = (proposal.heights / usual_height).clip(0, 1)
    alike = (proposal.links.max(1) / (proposal.quality + TINY)).clip(0, 1)
    count = float(((heights * alike) ** 0.25).sum())
    start, rising, falling, end = proposal.marks.T
    restfulness = count - _DWELLING * np.log2(np.median(falling - rising))
    if signal.flexion is not None:
        steps = np.array([start, (rising + falling) / 2, end]).astype(int)
        before, during, after = signal.flexion[steps.clip(0, len(signal.flexion) - 1)]
        bending = np.median(during - (before + after) / 2) / _CLEAR_FLEXION
        restfulness += _STRAIGHTNESS * np.clip(bending, -1, 1)
    return float(restfulness)
