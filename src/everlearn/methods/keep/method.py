"""`keep`: add each lesson's statistics to the earlier ones, and fit all that was ever taught."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from everlearn.data.oddities import Numbers
from everlearn.encoders.encoder import Encoder
from everlearn.errors import EverlearnError
from everlearn.lessons.folds import FOLDS, SLOTS
from everlearn.lessons.lesson import Lesson
from everlearn.methods.base import BaseMethod, Learnt
from everlearn.methods.keep import estimates
from everlearn.methods.keep.cones import Cones
from everlearn.methods.keep.expansion import Expansion, pair_terms, polynomial_terms
from everlearn.methods.keep.fitting import Fit, Fitter, Layout
from everlearn.methods.keep.labels import LOGIT_SCALE, LabelFitter
from everlearn.methods.keep.options import KeepLabel, KeepScore
from everlearn.methods.keep.ranges import Ranges
from everlearn.methods.keep.scores import ScoreFitter
from everlearn.methods.statistics.groups import Group, by_fold, joined
from everlearn.methods.statistics.novelty import watched_columns
from everlearn.methods.statistics.pools import Pool, StoredPools, count_subjects
from everlearn.store.tensors import buffer, stored
from everlearn.tasks.base import Task
from everlearn.tasks.registry import TASKS

_MOST_FEATURES = 8192
_ROWS_AT_ONCE = 2048
# Before any data, the encoder's own feature is expected to tell this much more than another part,
# and a polynomial's part this much less than the one before.
_MAIN_SHARE, _FADING = 4.0, 0.25


class Keep(BaseMethod):
    """Ridge regression for scores and LDA for labels. It follows the `Additive` protocol."""

    statistics: StoredPools = stored("pools")
    ranges: Ranges = stored("ranges")
    cones: Cones = stored("cones")
    origin: Tensor = buffer("origin", 0, dtype=torch.float64)
    centre: Tensor = buffer("centre", 0, dtype=torch.float64)
    weights: Tensor = buffer("weights", 0, dtype=torch.float64)
    bias: Tensor = buffer("bias", 0, dtype=torch.float64)

    def __init__(self, encoder: Encoder, options: KeepLabel | KeepScore) -> None:
        super().__init__(encoder)
        if not encoder.options.descriptors:
            raise EverlearnError("keep needs descriptors=true: it rests on fixed features.")
        if (plain := encoder.plain_width) > _MOST_FEATURES:
            raise EverlearnError(
                f"keep takes up to {_MOST_FEATURES:,} features, as it stores their products, "
                f"but here there are {plain:,}. Use fewer, or another --method."
            )
        self.options, self._score_count = options, TASKS[options.task_name].score_count
        self.statistics, self.ranges, self.cones = StoredPools(), Ranges(), Cones()
        main = encoder.main_part if options.held_out else None
        edges = [0, *accumulate(encoder.parts)]
        self._main = None if main is None else slice(edges[main], edges[main + 1])
        is_table = encoder.reader.kind == "features" and options.held_out
        terms = (polynomial_terms if is_table else pair_terms)(plain)
        is_described = self._main or (encoder.width > plain and not is_table)
        terms = terms if options.products and not is_described else []
        # Descriptors have no digits to spare, and are too many to store in float64.
        self._dtype = torch.float32 if is_described else torch.float64
        self._expansion = Expansion(encoder.width, terms, self._score_count)
        shares = [_MAIN_SHARE if part == main else 1.0 for part in range(len(encoder.parts))]
        shares += [_FADING**number for number in range(1, len(terms) + 1)]
        layout = Layout([*encoder.parts, *map(len, terms)], shares, main)
        self._fitter: Fitter = (
            ScoreFitter(layout, options.held_out, options.stretch)
            if isinstance(options, KeepScore)
            else LabelFitter(layout, options.held_out, options.priors == "equal", self._expansion)
        )

    @torch.no_grad()
    def learn(self, lesson: Lesson, task: Task) -> Learnt:
        folds = lesson.slots % FOLDS * self.options.held_out
        pools = [*self.pools(), self._pool_of(lesson, folds)]
        fit, aligned = self._fitted(pools, task)
        unseen = None
        if fit.without:
            terms = ((rows, self._terms(each)) for rows, each in self._features(lesson, "Testing"))
            unseen = estimates.held_out_outputs(fit, terms, folds)
            audit = estimates.audit(self._fitter, fit, aligned[-1], lesson, unseen)
            pools[-1], aligned[-1] = (replace(each[-1], audit=audit) for each in (pools, aligned))
            unseen = self._answers(unseen)
        return self._settled(pools, fit, aligned, task)._replace(unseen=unseen)

    def pools(self) -> list[Pool]:
        return self.statistics.read()

    def refit(self, pools: Sequence[Pool], task: Task) -> Learnt:
        return self._settled(pools, *self._fitted(pools, task), task)

    def extract_features(self, inputs: Tensor) -> Tensor:
        features = self.encoder(inputs)
        if self._main is None:
            return features
        before, main, after = features.tensor_split([self._main.start, self._main.stop], dim=1)
        return torch.cat([before, main / main.norm(dim=1, keepdim=True).clamp(min=1e-12), after], 1)

    def predict_from_features(self, features: Tensor) -> Tensor:
        if not len(self.weights):  # a benchmark asks before the first lesson
            return features.new_zeros(features.shape[0])
        return self._answers((self._terms(features) - self.centre) @ self.weights + self.bias)

    def novelty_of(self, features: Tensor) -> Tensor:
        if not len(self.weights):
            return features.new_zeros(features.shape[0])
        if self._main:
            return self.cones(features[:, self._main].cpu().double()).float()
        centred, plain = self._centred(features), slice(self.encoder.plain_width)
        distance = self.novelty((centred + self.origin).float().to(features.device)).cpu()
        if not len(self.ranges.limits):
            return distance
        return distance.maximum(
            self.ranges(centred[:, plain], (features != features)[:, plain].cpu()).float()
        )

    def far_cells(self, table: Numbers) -> NDArray[np.bool_]:
        if len(self.ranges.limits) != table.shape[1] or len(self.encoder.backbone):
            return super().far_cells(table)
        return self.ranges.far_cells(
            torch.from_numpy(table) - self.origin[: table.shape[1]]
        ).numpy()

    def remembered(self) -> dict[str, int]:
        lone = {"lone_samples": count} if (count := self.statistics.lone_samples()) else {}
        return {"separate_sums": len(self.statistics.lessons)} | lone

    def _features(self, lesson: Lesson, activity: str) -> Iterator[tuple[Tensor, Tensor]]:
        for rows in lesson.in_order(_ROWS_AT_ONCE, activity):
            yield rows, self.extract_features(lesson.inputs(rows)).cpu().double()

    def _pool_of(self, lesson: Lesson, folds: Tensor) -> Pool:
        totals = observed = torch.zeros(self.encoder.width, dtype=torch.float64)
        for _, features in self._features(lesson, "Measuring"):
            totals, observed = totals + features.nansum(0), observed + (~features.isnan()).sum(0)
        origin, with_gaps = totals / observed.clamp(min=1), bool(observed.min() < len(lesson))
        groups: list[Group] = []
        for rows, features in self._features(lesson, "Summing"):
            columns = self._expansion.rows(features - origin, lesson.scores[rows], with_gaps)
            for fold in folds[rows].unique().tolist():
                chosen = folds[rows] == fold
                groups.append(Group.of(columns[chosen], lesson.classes[rows][chosen], fold))
            groups = by_fold(groups)
        slots = (lesson.slots.bincount(minlength=SLOTS) > 0) & self.options.held_out
        audit = origin.new_zeros(2, 2)
        return Pool(1, [group.compacted() for group in groups], origin, slots, audit)

    def _fitted(self, pools: Sequence[Pool], task: Task) -> tuple[Fit, list[Pool]]:
        """Takes on the fit, and gives it with the pools as it saw them."""
        aligned = self._expansion.for_fitting(pools)
        self.origin, ranks = aligned[0].origin, task.class_ranks()
        # In the order of their names, so that the order in which classes came leaves no trace.
        folds = by_fold(group for pool in aligned for group in pool.renumbered(ranks).groups)
        fit = self._fitter.fit(folds, count_subjects(pools)).reordered(ranks)
        self.centre, self.weights, self.bias = fit.model.centre, fit.model.weights, fit.model.bias
        columns = watched_columns(self.encoder.plain_width)
        if self._main:
            columns = torch.arange(self.encoder.width)[self._main]
        watched = [
            fold.mapped(lambda rows: rows[:, columns], self.origin[columns]) for fold in folds
        ]
        if self._main:
            self.cones.fit(watched)
            return fit, aligned
        self.novelty.fit_on(joined(watched).summed(), columns, watched)
        if self.options.held_out:
            self.ranges.fit(
                folds, self.origin[: self.encoder.plain_width], self._fitter.sensitivities(fit)
            )
        return fit, aligned

    def _settled(
        self, pools: Sequence[Pool], fit: Fit, aligned: Sequence[Pool], task: Task
    ) -> Learnt:
        """Stores the pools, and reports on the fit."""
        room = self.options.forget_room * 1e6 / self._dtype.itemsize
        beyond = sum(size > room for size in accumulate(pool.size for pool in reversed(pools)))
        fits: list[float | None] = []
        for number, pool in enumerate(aligned):
            if pool.lessons == 1 and (beyond < 2 or number >= beyond):
                fits.append(
                    self._fitter.training_fit(joined([*map(fit.model.outputs, pool.groups)]))
                )
            else:
                fits += [None] * pool.lessons
        if beyond > 1:
            pools = [self._expansion.together(pools[:beyond]), *pools[beyond:]]
        self.statistics.write(pools, self._dtype)
        independent = count_subjects(pools) if fit.without else sum(pool.count for pool in pools)
        task = task.with_error(fit.mean_square, independent if self.options.held_out else None)
        return Learnt(task, fits, estimates.estimate(self._fitter, fit, aligned))

    def _centred(self, features: Tensor) -> Tensor:
        centred = features.cpu().double() - self.origin
        return torch.where(centred != centred, 0, centred)  # a gap counts as the mean

    def _terms(self, features: Tensor) -> Tensor:
        return self._expansion(self._centred(features))

    def _answers(self, outputs: Tensor) -> Tensor:
        if self._score_count:
            return outputs.squeeze(1)
        return ((1.0 if self.options.held_out else LOGIT_SCALE) * outputs).softmax(1)
