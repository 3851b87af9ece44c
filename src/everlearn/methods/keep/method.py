"""`keep`: add each lesson's statistics to the earlier ones, and fit all that was ever taught."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

from everlearn.encoders.encoder import Encoder
from everlearn.errors import EverlearnError
from everlearn.lessons.lesson import Lesson
from everlearn.methods.base import BaseMethod, Learnt
from everlearn.methods.keep.fitting import expected_accuracy, fit_lda, fit_ridge
from everlearn.methods.keep.options import KeepLabel, KeepScore
from everlearn.methods.keep.products import moved, recentred, with_products
from everlearn.methods.statistics.groups import Pool, packed, total, unpacked
from everlearn.store.tensors import buffer
from everlearn.tasks.base import Task
from everlearn.tasks.registry import TASKS

_MOST_FEATURES = 8192
_MOST_FEATURES_FOR_PRODUCTS = 64
_ROWS_AT_ONCE = 1024
# Real features have heavier tails than the Gaussians that the logits assume. Chosen on held-out
# training rows. Saved models' confidences depend on it.
LOGIT_SCALE = 0.4


class Keep(BaseMethod):
    """Ridge regression for scores and LDA for labels. It follows the `Additive` protocol."""

    pool_sizes: Tensor = buffer("pool_sizes", 0, dtype=torch.float64)
    pool_numbers: Tensor = buffer("pool_numbers", 0, dtype=torch.float64)
    origin: Tensor = buffer("origin", 0, dtype=torch.float64)
    centre: Tensor = buffer("centre", 0, dtype=torch.float64)
    weights: Tensor = buffer("weights", 0, dtype=torch.float64)
    bias: Tensor = buffer("bias", 0, dtype=torch.float64)

    def __init__(self, encoder: Encoder, options: KeepLabel) -> None:
        super().__init__(encoder)
        if not encoder.options.descriptors:
            raise EverlearnError("keep needs descriptors=true: it rests on fixed features.")
        if encoder.width > _MOST_FEATURES:
            raise EverlearnError(
                f"keep takes up to {_MOST_FEATURES:,} features, as it stores their products, "
                f"but here there are {encoder.width:,}. Use fewer, or another --method."
            )
        self.options, self._score_count = options, TASKS[options.task_name].score_count
        self._products = options.products and encoder.width <= _MOST_FEATURES_FOR_PRODUCTS
        self._parts = [*encoder.parts]
        if self._products:
            self._parts.append(encoder.width * (encoder.width + 1) // 2)

    @torch.no_grad()
    def learn(self, lesson: Lesson, task: Task) -> Learnt:
        def chunk(rows: Tensor) -> tuple[Tensor, Tensor]:
            features = self.encoder(lesson.inputs(rows)).cpu().double()
            return lesson.rows_and_classes(self._expand(features), rows)

        chunks = map(chunk, lesson.in_order(_ROWS_AT_ONCE, "Summing"))
        return self.refit([*self.pools(), Pool.of(chunks, len(lesson))], task)

    def pools(self) -> list[Pool]:
        return unpacked(self.pool_sizes, self.pool_numbers, sum(self._parts) + self._score_count)

    def refit(self, pools: Sequence[Pool], task: Task) -> Learnt:
        pools = self._within_room(pools)
        summed, width = total(pools), self.encoder.width
        self.novelty.fit(summed, width)
        origin = summed.centre[:width] * self._products
        if self._products:
            summed = recentred(summed, width)
        if isinstance(self.options, KeepScore):
            fit = fit_ridge(summed, self._parts, self.options.stretch)
        else:
            fit = fit_lda(summed, self._parts)
        self.pool_sizes, self.pool_numbers = packed(pools)
        self.origin, self.centre = origin, fit.centre
        self.weights, self.bias = fit.weights, fit.bias
        fits: list[float | None] = []
        for pool in pools:
            fits += [self._fit_of(pool)] if pool.lessons == 1 else [None] * pool.lessons
        return Learnt(task.with_error(fit.error), fits)

    def predict_from_features(self, features: Tensor) -> Tensor:
        if not len(self.weights):  # a benchmark asks before the first lesson
            return features.new_zeros(features.shape[0])
        outputs = self._linear(features.cpu().double())
        return outputs.squeeze(1) if self._score_count else (LOGIT_SCALE * outputs).softmax(1)

    def remembered(self) -> dict[str, int]:
        return {"separate_sums": len(self.pool_sizes)}

    def _within_room(self, pools: Sequence[Pool]) -> Sequence[Pool]:
        sizes = accumulate(pool.bytes for pool in reversed(pools))
        joined = sum(size > self.options.forget_room * 1e6 for size in sizes)
        if joined < 2:
            return pools
        lessons = sum(pool.lessons for pool in pools[:joined])
        return [Pool.packing(total(pools[:joined]), lessons), *pools[joined:]]

    def _expand(self, features: Tensor) -> Tensor:
        return with_products(features) if self._products else features

    def _linear(self, features: Tensor) -> Tensor:
        return (self._expand(features - self.origin) - self.centre) @ self.weights + self.bias

    def _fit_of(self, pool: Pool) -> float:
        """On its own samples: the root mean squared error, or an estimate of the accuracy."""

        def change(rows: Tensor) -> Tensor:
            rows = moved(rows, self.origin) if self._products else rows
            outputs = rows[:, : len(self.weights)] @ self.weights
            return outputs - rows[:, len(self.weights) :] if self._score_count else outputs

        means = change(pool.means) + self._linear(torch.zeros_like(self.origin)[None])
        covariance = pool.scatter.mapped(change, pool.means.shape[1]) / pool.counts.sum()
        if self._score_count:
            return float((means.square() + covariance).clamp(min=0).sqrt())
        accuracies = expected_accuracy(means, covariance, pool.classes)
        return float(pool.counts @ accuracies / pool.counts.sum())
