"""Polynomial terms of the features: a non-linear expansion that needs no scale set beforehand.

Each lesson's terms are formed about its own mean, where they lose no digits. The binomial theorem
then moves their statistics to the mean of all lessons, exactly.

A group's columns are the terms, and then any scores. A sample with a gap has zeros as its terms.
Where there is one, three blocks follow, which are zero in complete samples: its values with zeros
in the gaps, whether each was observed, and a one. They let a gap be filled with a mean that is
known only once all lessons are in.
"""

import math
from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import chain, combinations_with_replacement, product

import torch
from torch import Tensor
from torch.nn import functional

from everlearn.methods.keep.ridge import squares_about
from everlearn.methods.statistics.pools import Pool, Reordering
from everlearn.stats.moments import Moments, by_fold

Term = tuple[int, ...]
"""The features that it multiplies, in rising order."""

# The most terms with products of two features, which 64 features reach, and with those of more.
_MOST_TERMS, _MOST_TERMS_BY_DEGREE = 2144, {3: 500, 4: 500, 5: 60, 6: 30}


def pair_terms(width: int) -> list[list[Term]]:
    """One part, with the squares and the products of pairs, if there is room."""
    fits = math.comb(width + 2, 2) - 1 <= _MOST_TERMS
    return [[*combinations_with_replacement(range(width), 2)]] if fits else []


def polynomial_terms(width: int) -> list[list[Term]]:
    """Parts of rising degree, as far as there is room. Wide tables get powers alone."""
    powers = [
        [(j,) * degree for j in range(width)] for degree in (2, 3) if degree * width <= _MOST_TERMS
    ]
    if not (pairs := pair_terms(width)):
        return powers
    higher = [
        [*combinations_with_replacement(range(width), degree)]
        for degree, most in _MOST_TERMS_BY_DEGREE.items()
        if math.comb(width + degree, degree) <= most
    ]
    parts = [powers[0], [term for term in pairs[0] if term[0] != term[1]], *higher]
    return [part for part in parts if part]


class Expansion:
    def __init__(self, width: int, parts: Sequence[Sequence[Term]]) -> None:
        """Every factor of a term must be a term too."""
        self.width, self._terms = width, [*chain(*parts)]
        self.terms = width + len(self._terms)
        self._plain_columns = self.terms
        degree = max(map(len, self._terms), default=0)
        self._factors = [
            [(*term, *[width] * degree)[i] for term in self._terms] for i in range(degree)
        ]

    def with_scores(self, scores: int) -> "Expansion":
        """For groups that have this many columns of scores."""
        other = copy(self)
        other._plain_columns = self.terms + scores
        return other

    def __call__(self, features: Tensor) -> Tensor:
        """From (n, width) to (n, terms)."""
        if not self._terms:
            return features
        with_one = torch.cat([features, torch.ones_like(features[:, :1])], dim=1)
        first, *rest = (with_one[:, factors] for factors in self._factors)
        return torch.cat([features, math.prod(rest, start=first)], dim=1)

    def products(self, terms: Tensor) -> Tensor | None:
        """(n, width, width) from (n, terms), if the products of all pairs are among them."""
        places = {term: place for place, term in enumerate(self._terms, self.width)}
        if (0, self.width - 1) not in places:
            return None
        every = range(self.width)
        return terms[
            :, torch.tensor([[places[min(j, k), max(j, k)] for k in every] for j in every])
        ]

    def rows(self, features: Tensor, scores: Tensor, with_gaps: bool) -> Tensor:
        """A group's columns, from features (n, width) that are less its origin."""
        observed, values = ~features.isnan(), features.nan_to_num()
        complete = observed.all(1, keepdim=True)
        blocks = [self(values) * complete, scores]
        if with_gaps:
            blocks += [values * ~complete, observed & ~complete, ~complete]
        return torch.cat(blocks, dim=1)

    def observed_mean(self, pools: Sequence[Pool]) -> Tensor:
        """(width,) over the samples in which each feature has no gap."""
        totals = counts = torch.zeros(self.width, dtype=torch.float64)
        for pool in pools:
            for group in pool.groups:
                terms, _, (values, observed, incomplete) = self._split(
                    group.counts[None] @ group.means
                )
                seen = (group.count - incomplete + observed)[0]
                totals = totals + (terms[:, : self.width] + values)[0] + seen * pool.origin
                counts = counts + seen
        return totals / counts.clamp(min=0.5)

    def moved(self, pool: Pool, origin: Tensor) -> list[Moments]:
        """Its groups, had their terms been formed about this origin."""
        shift = (pool.origin - origin)[None]
        constants = self(shift)[0]

        def linear(rows: Tensor) -> Tensor:
            # Only products and gaps make a scatter depend on the origin, and a copy is large.
            is_changed = self._terms or rows.shape[1] > self._plain_columns
            return self.shifted(rows, shift, 0.0) if is_changed else rows

        return [
            group.mapped(linear, functional.pad(constants, (0, group.columns - self.terms)))
            for group in pool.groups
        ]

    def shifted(self, rows: Tensor, shifts: Tensor, are_means: Tensor | float) -> Tensor:
        """Rows (n, columns) of means or of scatter, had `shifts` been added to their samples.

        `shifts` is (n, width) or (1, width), and `are_means` (n, 1).
        """
        constants, (targets, sources, quotients, binomials) = self(shifts), self._binomials
        terms, scores, (values, observed, incomplete) = self._split(rows)
        terms = terms.index_add(1, targets, terms[:, sources] * binomials * constants[:, quotients])
        if rows.shape[1] == self._plain_columns:
            return torch.cat([terms + are_means * constants, scores], dim=1)
        gaps = values + observed * shifts, observed, incomplete
        return torch.cat([terms + (are_means - incomplete) * constants, scores, *gaps], dim=1)

    def filled(self, group: Moments, products: Tensor) -> Moments:
        """With only the terms and scores. A sample with a gap gets these as its products."""

        def linear(rows: Tensor) -> Tensor:
            terms, scores, (values, _, incomplete) = self._split(rows)
            return torch.cat([terms + torch.cat([values, incomplete * products], 1), scores], 1)

        return group if group.columns == self._plain_columns else group.mapped(linear)

    def columns(self, with_gaps: bool) -> int:
        return self._plain_columns + with_gaps * (2 * self.width + 1)

    def reordering(self, features: list[int], scores: list[int]) -> Reordering:
        places = {term: place for place, term in enumerate(self._terms, self.width)}
        products = [places[tuple(sorted(features[j] for j in term))] for term in self._terms]
        gaps = [self._plain_columns + block * self.width + j for block in (0, 1) for j in features]
        columns = [*features, *products, *(self.terms + score for score in scores), *gaps]
        return Reordering(features, scores, torch.tensor([*columns, len(columns)]))

    def together(self, pools: Sequence[Pool]) -> Pool:
        origin = self.observed_mean(pools)
        groups = [group for pool in pools for group in self.moved(pool, origin)]
        columns = max(group.columns for group in groups)
        return Pool(
            tuple(sorted(lesson for pool in pools for lesson in pool.lessons)),
            pools[0].site,
            [fold.compacted() for fold in by_fold(group.widened(columns) for group in groups)],
            origin,
            torch.stack([pool.slots for pool in pools]).any(0),
            torch.stack([pool.audit for pool in pools]).sum(0),
        )

    def for_fitting(self, pools: Sequence[Pool]) -> list[Pool]:
        """About their common mean, which fills the gaps, and with only the terms and scores.

        In a sample with a gap, each product counts as its mean over the complete samples.
        """
        origin = self.observed_mean(pools)
        moved = [replace(pool, origin=origin, groups=self.moved(pool, origin)) for pool in pools]
        groups = [group for pool in moved for group in pool.groups]
        sums = [self._split(group.counts[None] @ group.means) for group in groups]
        complete = sum(pool.count for pool in pools) - sum(float(each[2][2]) for each in sums)
        fillings = torch.cat([each[0] for each in sums]).sum(0)[self.width :] / max(complete, 0.5)
        whole = [[self.filled(group, fillings) for group in pool.groups] for pool in moved]
        kept = self._above_rounding([*chain(*whole)], pools, origin)
        if not kept.all():
            whole = [[group.mapped(lambda rows: rows * kept) for group in each] for each in whole]
        return [replace(pool, groups=each) for pool, each in zip(moved, whole, strict=True)]

    def _above_rounding(
        self, groups: list[Moments], stored: Sequence[Pool], origin: Tensor
    ) -> Tensor:
        """(columns,) false where rounding error is all that varies, which scaling would blow up."""
        count = sum(group.count for group in groups)
        centre = torch.stack([group.counts @ group.means for group in groups]).sum(0) / count
        squares = torch.stack([squares_about(group, centre) for group in groups]).sum(0)
        variances = squares[: self.width] / count
        varies = variances > (3e-7 * origin).square()
        before = [g.within_squares[: self.terms] for pool in stored for g in pool.groups]
        noise = 1e-12 * (torch.stack(before).sum(0) + count * self(variances[None])[0])
        noise[: self.width] = 0
        kept = self(varies[None].double())[0].bool() & (squares[: self.terms] > noise)
        return functional.pad(kept, (0, len(squares) - self.terms), value=True)

    def _split(self, rows: Tensor) -> tuple[Tensor, Tensor, Sequence[Tensor]]:
        terms, scores, gaps = rows.tensor_split([self.terms, self._plain_columns], dim=1)
        if not gaps.shape[1]:
            gaps = rows.new_zeros(()).expand(len(rows), 2 * self.width + 1)
        return terms, scores, gaps.split([self.width, self.width, 1], dim=1)

    @cached_property
    def _binomials(self) -> tuple[Tensor, ...]:
        """For each way to split a term in two: the term, the two factors, and how many ways."""
        places = {
            term: i for i, term in enumerate([*((j,) for j in range(self.width)), *self._terms])
        }
        splits: Counter[tuple[int, int, int]] = Counter()
        for term in self._terms:
            for sides in product((0, 1), repeat=len(term)):
                halves = [
                    tuple(j for j, s in zip(term, sides, strict=True) if s == side)
                    for side in (0, 1)
                ]
                if all(halves):
                    splits[places[term], places[halves[0]], places[halves[1]]] += 1
        table = torch.tensor([(*key, ways) for key, ways in splits.items()], dtype=torch.long)
        return table.view(-1, 4).unbind(1)
