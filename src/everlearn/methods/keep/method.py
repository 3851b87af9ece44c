"""`keep`: add each lesson's sums to the earlier ones, and fit all that was ever taught."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import torch
from torch import Tensor

from everlearn.encoders.encoder import Encoder
from everlearn.errors import EverlearnError
from everlearn.examples import in_order
from everlearn.lesson import Lesson
from everlearn.methods.base import BaseMethod
from everlearn.methods.keep.fitting import fit_labels, fit_scores
from everlearn.methods.keep.options import KeepLabel, KeepScore
from everlearn.methods.keep.products import recentred, with_products
from everlearn.methods.keep.sums import Sums

_MOST_FEATURES = 8192
_MOST_FEATURES_FOR_PRODUCTS = 64
_ROWS_AT_ONCE = 1024
# Real features have heavier tails than the Gaussians that the logits assume. Chosen on held-out
# training rows of five small data sets.
_CAUTION = 0.4


class Pool(NamedTuple):
    """The sums of some consecutive lessons."""

    lessons: int
    sums: Sums


class Keep(BaseMethod):
    packed_sums: Tensor
    pool_lessons: Tensor
    origin: Tensor
    centre: Tensor
    weights: Tensor
    bias: Tensor

    def __init__(self, encoder: Encoder, options: KeepLabel) -> None:
        super().__init__(encoder)
        if not encoder.options.descriptors:
            raise EverlearnError("keep needs descriptors=true: its sums rest on fixed features.")
        if encoder.width > _MOST_FEATURES:
            raise EverlearnError(
                f"keep takes up to {_MOST_FEATURES:,} features, as its sums grow with their "
                f"square, but here there are {encoder.width:,}. Use fewer, or another --method."
            )
        self.options, self._scores = options, isinstance(options, KeepScore)
        self._products = options.products and encoder.width <= _MOST_FEATURES_FOR_PRODUCTS
        self._parts = [*encoder.parts]
        if self._products:
            self._parts.append(encoder.width * (encoder.width + 1) // 2)
        for name in ("packed_sums", "pool_lessons", "origin", "centre", "weights", "bias"):
            self.register_buffer(name, torch.zeros(0))

    @torch.no_grad()
    def learn(self, lesson: Lesson) -> float:
        """Returns what `refit` does."""
        pools, targets = self.pools(), lesson.targets.cpu()
        known = len(pools[0].sums.counts) if pools else 0
        classes = torch.zeros_like(targets, dtype=torch.long) if self._scores else targets
        class_count = max(known, int(classes.max()) + 1)

        def sums_of(rows: Tensor) -> Sums:
            values = self._expand(self.encoder(lesson.inputs(rows)).cpu().double())
            if self._scores:
                scores = targets[rows].double() / lesson.difficulty.cpu()[rows]
                values = torch.column_stack([values, scores])
            return Sums.of(values, classes[rows], class_count)

        chunks = in_order(len(lesson), _ROWS_AT_ONCE, "Summing", lesson.progress)
        sources = [*range(known), *[-1] * (class_count - known)]
        pools = [Pool(count, sums.with_classes(sources)) for count, sums in pools]
        return self.refit([*pools, Pool(1, reduce(add, map(sums_of, chunks)))])

    def pools(self) -> list[Pool]:
        width = sum(self._parts) + self._scores
        stored = zip(self.pool_lessons.tolist(), self.packed_sums.cpu(), strict=True)
        return [Pool(count, Sums.unpacked(vector, width)) for count, vector in stored]

    def refit(self, pools: Sequence[Pool]) -> float:
        """Replaces all that is stored. For scores, returns the mean squared error to expect."""
        room = max(int(self.options.forget_room * 1e6 // pools[0].sums.packed_bytes), 1)
        joined = max(len(pools) - room + 1, 1)
        pools = [_together(pools[:joined]), *pools[joined:]]
        total = _together(pools).sums
        origin = total.centre[: self.encoder.width] * self._products
        if self._products:
            total = recentred(total, self.encoder.width)
        fit = (fit_scores if self._scores else fit_labels)(total, self._parts)
        self.packed_sums = torch.stack([pool.sums.packed() for pool in pools])
        self.pool_lessons = torch.tensor([pool.lessons for pool in pools])
        self.origin, self.centre, self.weights, self.bias = (
            origin,
            fit.centre,
            fit.weights,
            fit.bias,
        )
        return fit.error

    def forward(self, inputs: Tensor) -> Tensor:
        if not len(self.weights):  # a benchmark asks before the first lesson
            return inputs.new_zeros(len(inputs))
        features = self.encoder(inputs).to(self.origin)
        outputs = (self._expand(features - self.origin) - self.centre) @ self.weights + self.bias
        return outputs.squeeze(1) if self._scores else (_CAUTION * outputs).softmax(1)

    def remembered(self) -> dict[str, int]:
        return {"separate_sums": len(self.pool_lessons)}

    def _expand(self, features: Tensor) -> Tensor:
        return with_products(features) if self._products else features


def _together(pools: Sequence[Pool]) -> Pool:
    return Pool(sum(pool.lessons for pool in pools), reduce(add, (pool.sums for pool in pools)))
