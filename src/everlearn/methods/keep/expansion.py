"""Polynomial terms of the features: a non-linear expansion that needs no scale set beforehand.

Each lesson's terms are formed about an origin near its own mean, where they lose no digits. The
binomial theorem then moves their moments to any other origin, exactly.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, combinations_with_replacement, product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from everlearn.stats.moments import Moments

Term = tuple[int, ...]
"""The features that it multiplies, in rising order."""

# The most terms with products of two features, which 64 features reach, and with those of more.
_MOST_TERMS, _MOST_TERMS_BY_DEGREE = 2144, {3: 500, 4: 500, 5: 60, 6: 30}


def pair_terms(width: int) -> list[list[Term]]:
    """One block, with the squares and the products of pairs, if there is room."""
    fits = math.comb(width + 2, 2) - 1 <= _MOST_TERMS
    return [list(combinations_with_replacement(range(width), 2))] if fits else []


def polynomial_terms(width: int) -> list[list[Term]]:
    """Blocks of rising degree, as far as there is room. Wide tables get powers alone."""
    powers = [
        [(j,) * degree for j in range(width)] for degree in (2, 3) if degree * width <= _MOST_TERMS
    ]
    if not (pairs := pair_terms(width)):
        return powers
    higher = [
        list(combinations_with_replacement(range(width), degree))
        for degree, most in _MOST_TERMS_BY_DEGREE.items()
        if math.comb(width + degree, degree) <= most
    ]
    blocks = [powers[0], [term for term in pairs[0] if term[0] != term[1]], *higher]
    return [block for block in blocks if block]


class Expansion:
    """The terms are the `width` features, and then their products, if there are any."""

    def __init__(self, width: int, blocks: Sequence[Sequence[Term]]) -> None:
        """Every factor of a term must be a term too."""
        self.width, self.products = width, list(chain(*blocks))
        self.block_widths = [len(block) for block in blocks]
        degree = max(map(len, self.products), default=0)
        self._factors = [
            [(*term, *[width] * degree)[i] for term in self.products] for i in range(degree)
        ]

    def __call__(self, features: Tensor, origin: Tensor) -> Tensor:
        """From (n, width) to (n, terms). A gap counts as lying at the origin."""
        centred = features - origin
        centred = torch.where(centred.isnan(), 0, centred)
        if not self.products:
            return centred
        with_one = torch.cat([centred, torch.ones_like(centred[:, :1])], dim=1)
        first, *rest = (with_one[:, factors] for factors in self._factors)
        return torch.cat([centred, math.prod(rest, start=first)], dim=1)

    def moved(self, moments: Moments, old: Tensor, new: Tensor) -> Moments:
        """The moments of terms about the origin `old`, had those been formed about `new`."""
        if not self.products:
            means = moments.means.numpy().copy()  # NumPy is quicker for hundreds of small lessons
            shift = old.numpy() - new.numpy()
            means[:, : len(shift)] += np.where(np.isnan(shift), 0, shift)
            return replace(moments, means=torch.from_numpy(means))
        constants = self(old[None], new)[0]
        offset = functional.pad(constants, (0, moments.columns - len(constants)))
        targets, sources, quotients, binomials = self._binomials
        factors = binomials * constants[quotients]
        return moments.mapped(lambda x: x.index_add(1, targets, x[:, sources] * factors), offset)

    def reordering(self, features: Sequence[int]) -> list[int]:
        """For each term, its place among those of a model that has each feature in this place."""
        places = {term: place for place, term in enumerate(self.products, self.width)}
        products = (tuple(sorted(features[j] for j in term)) for term in self.products)
        return [*features, *(places[term] for term in products)]

    @cached_property
    def _binomials(self) -> tuple[Tensor, ...]:
        """For each way to split a term in two: the term, the two factors, and how many ways."""
        every = [*((j,) for j in range(self.width)), *self.products]
        places = {term: place for place, term in enumerate(every)}
        splits: Counter[tuple[int, int, int]] = Counter()
        for term in self.products:
            for sides in product((0, 1), repeat=len(term)):
                halves = [
                    tuple(j for j, s in zip(term, sides, strict=True) if s == side)
                    for side in (0, 1)
                ]
                if all(halves):
                    splits[places[term], places[halves[0]], places[halves[1]]] += 1
        table = torch.tensor([(*key, ways) for key, ways in splits.items()], dtype=torch.long)
        return table.view(-1, 4).unbind(1)
