"""`keep`: add each lesson's statistics to the earlier ones, and fit all that was ever taught."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from everlearn.checks.features import Numbers
from everlearn.encoders.encoder import Encoder
from everlearn.errors import EverlearnError
from everlearn.lessons.folds import FOLDS, NEVER_TESTED
from everlearn.lessons.lesson import Lesson
from everlearn.methods.base import BaseMethod, Learnt, Sums
from everlearn.methods.keep import estimates
from everlearn.methods.keep.expansion import Expansion, pair_terms, polynomial_terms
from everlearn.methods.keep.fitting import Fit, Fitter, layout_of
from everlearn.methods.keep.labels import LOGIT_SCALE, LabelFitter
from everlearn.methods.keep.options import KeepLabel, KeepScore
from everlearn.methods.keep.scores import ScoreFitter
from everlearn.methods.keep.summing import ROWS_AT_ONCE, Summer, cell_groups, pooled, within_room
from everlearn.methods.statistics.cells import Cells, StoredCells, Tag
from everlearn.methods.statistics.pools import Pool, Reordering, StoredPools, count_subjects
from everlearn.stats.moments import Moments, by_fold, joined
from everlearn.stats.novelty.angular import AngularNovelty
from everlearn.stats.novelty.mahalanobis import watched_columns
from everlearn.stats.novelty.per_feature import PerFeatureNovelty
from everlearn.store.tensors import buffer, stored
from everlearn.tasks.base import Task

_MOST_FEATURES = 8192


class Keep(BaseMethod):
    """Ridge regression for scores and LDA for labels. It follows the `Additive` protocol."""

    pools: StoredPools = stored("pools")
    cells: StoredCells = stored("cells")
    ranges: PerFeatureNovelty = stored("ranges")
    cones: AngularNovelty = stored("cones")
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
        self.options = options
        self.pools, self.cells = StoredPools(), StoredCells()
        self.ranges, self.cones = PerFeatureNovelty(), AngularNovelty()
        main = encoder.main_part if options.held_out else None
        edges = [0, *accumulate(encoder.parts)]
        self._main = None if main is None else slice(edges[main], edges[main + 1])
        is_table = encoder.reader.kind == "features" and options.held_out
        terms = (polynomial_terms if is_table else pair_terms)(plain)
        is_described = self._main or (encoder.width > plain and encoder.reader.kind == "sequence")
        terms = terms if options.products and not is_described else []
        # Descriptors have no digits to spare, and are too many to store in float64.
        self._dtype = torch.float32 if is_described else torch.float64
        self._expansion = Expansion(encoder.width, terms)
        layout = layout_of(encoder, main, [*map(len, terms)])
        self._fitter: Fitter = (
            ScoreFitter(layout, options.held_out, options.stretch)
            if isinstance(options, KeepScore)
            else LabelFitter(layout, options.held_out, options.priors == "equal", self._expansion)
        )

    @torch.no_grad()
    def learn(self, lesson: Lesson, task: Task) -> Learnt:
        def chunks(chosen: Tensor, activity: str) -> Iterator[tuple[Tensor, Tensor]]:
            parts = (
                lesson.in_order(ROWS_AT_ONCE, activity) if activity else chosen.split(ROWS_AT_ONCE)
            )
            for rows in parts:
                yield rows, self.extract_features(lesson.inputs(rows)).cpu().double()

        assert lesson.roster
        held_out, grain, earlier = self.options.held_out, self.options.separate, self.sums()
        folds = (lesson.slots % FOLDS).masked_fill(lesson.tuned, NEVER_TESTED) * held_out
        summer = Summer(
            lesson, lesson.roster, chunks, folds, self._expansion.with_scores(task.score_count)
        )
        place = sum(len(each.lessons) for each in earlier)
        new = (
            summer.pool(place, held_out)
            if grain == "lesson"
            else summer.cells(place, grain == "sample")
        )
        fits, aligned = self._fitted(sums := [*earlier, new], task)
        if not any(fit.without for fit in fits):
            return self._settled(sums, fits, aligned, task)
        tested = chunks(torch.arange(len(lesson)), "Testing")
        unseen = estimates.held_out_outputs(fits, ((r, self._terms(x)) for r, x in tested), folds)
        for score, (fit, outputs) in enumerate(zip(fits, unseen, strict=True)):
            own = aligned[-1].for_score(score, len(fits))
            aligned[-1].audit[score] = estimates.audit(
                self._fitter, fit, own, lesson, outputs, score
            )
        learnt = self._settled(sums, fits, aligned, task)
        return learnt._replace(unseen=self._answers(torch.cat(unseen, dim=1)))

    def sums(self) -> list[Sums]:
        return [*self.pools.read(), *self.cells.read()]

    def refit(self, sums: Sequence[Sums], task: Task) -> Learnt:
        return self._settled(sums, *self._fitted(sums, task), task)

    def reordering(self, features: list[int], scores: list[int]) -> Reordering | None:
        every = [*range(self.encoder.width)]
        if features != sorted(features) and (
            len(features) < len(every) or len(self.encoder.backbone)
        ):
            return None  # some features were computed from the columns in their places
        return self._expansion.with_scores(len(scores)).reordering(
            [*features, *every[len(features) :]], scores
        )

    def bytes_with(self, sizes: Sequence[int], task: Task) -> int:
        columns = self._expansion.with_scores(task.score_count).columns(False)
        rows = sum(min(size, columns + 1) for size in sizes if size > 1)
        numbers = len(self.cells.numbers) + rows * columns + len(sizes) * self.encoder.width
        tags = len(self.cells.integers) + len(self.cells.targets) + len(sizes) * (len(Tag) + 4)
        return numbers * self._dtype.itemsize + 8 * tags

    def extract_features(self, inputs: Tensor) -> Tensor:
        features = self.encoder(inputs)
        if self._main is None:
            return features
        before, main, after = features.tensor_split([self._main.start, self._main.stop], dim=1)
        return torch.cat([before, main / main.norm(dim=1, keepdim=True).clamp(min=1e-12), after], 1)

    def predict_from_features(self, features: Tensor) -> Tensor:
        if not len(self.weights):  # a benchmark asks before the first lesson
            return features.new_zeros(features.shape[0])
        outputs = (self._terms(features) - self.centre) @ self.weights + self.bias
        if isinstance(self.options, KeepLabel) and self.options.held_out and not self._main:
            # Logits grow with the distance from all that was taught, where they mean least.
            outputs = outputs / self.novelty_of(features).cpu().clamp(min=1)[:, None]
        return self._answers(outputs)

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
        return (self.pools if self.options.separate == "lesson" else self.cells).counts()

    def _fitted(self, sums: Sequence[Sums], task: Task) -> tuple[list[Fit], list[Pool]]:
        """Takes on a fit for each score, or for the labels. Also gives the sums as fitted."""
        task.require_examples()
        expansion = self._expansion.with_scores(task.score_count)
        pools = [pooled(each, expansion, self.options.held_out) for each in sums]
        aligned = expansion.for_fitting(pools)
        self.origin, ranks, count = aligned[0].origin, task.class_ranks(), max(task.score_count, 1)
        # In the order of their names, so that the order in which classes came leaves no trace.
        groups = by_fold(group for pool in aligned for group in pool.renumbered(ranks).groups)
        whole = replace(
            aligned[0], groups=groups, slots=torch.stack([p.slots for p in pools]).any(0)
        )
        shares = (whole.for_score(score, count) for score in range(count))
        fits = [
            self._fitter.fit(by_fold(own.groups), count_subjects([own])).reordered(ranks)
            for own in shares
        ]
        models, self.centre = [fit.model for fit in fits], fits[0].model.centre
        self.weights = torch.cat([model.weights for model in models], dim=1)
        self.bias = torch.cat([m.bias + (self.centre - m.centre) @ m.weights for m in models])
        self._fit_novelty(groups, fits)
        return fits, aligned

    def _fit_novelty(self, groups: Sequence[Moments], fits: Sequence[Fit]) -> None:
        width = self.encoder.plain_width
        columns = (
            torch.arange(self.encoder.width)[self._main] if self._main else watched_columns(width)
        )
        folds = by_fold(group.narrowed(columns, self.origin[columns]) for group in groups)
        if self._main:
            self.cones.fit(folds)
            return
        self.novelty.fit_on(joined(folds).summed(), columns, folds)
        if self.options.held_out:
            sensitivities = torch.stack([self._fitter.sensitivities(fit).abs() for fit in fits])
            self.ranges.fit(groups, self.origin[:width], sensitivities.amax(0))

    def _settled(
        self, sums: Sequence[Sums], fits: Sequence[Fit], aligned: Sequence[Pool], task: Task
    ) -> Learnt:
        """Stores the sums, and reports on the fits."""
        expansion = self._expansion.with_scores(task.score_count)
        if pools := [each for each in sums if isinstance(each, Pool)]:
            room = self.options.forget_room * 1e6 / self._dtype.itemsize
            self.pools.write(pools := within_room(pools, room, expansion), self._dtype)
        else:
            self.cells.write([each for each in sums if isinstance(each, Cells)], self._dtype)
        for each, pool in zip(sums, aligned, strict=True):
            if isinstance(each, Cells):
                products = self.centre[self.encoder.width :]
                shares = chain.from_iterable(cell_groups(each, self.origin, expansion))
                cells = ((expansion.filled(g, products), difficulty) for g, difficulty in shares)
                pool.audit[:] = estimates.audit_of_cells(self._fitter, fits, pool, cells)
        errors, held_out = [], []
        for score, fit in enumerate(fits):
            own = [pool.for_score(score, len(fits)) for pool in aligned]
            independent = count_subjects(own) if fit.without else sum(pool.count for pool in own)
            errors.append((fit.mean_square, independent if self.options.held_out else None))
            held_out.append(estimates.estimate(self._fitter, fit, own))
        added = {lesson for pool in pools if len(pool.lessons) > 1 for lesson in pool.lessons}
        on_own_samples: list[float | None] = [None] * sum(len(each.lessons) for each in sums)
        for pool in aligned:
            if pool.lessons[0] not in added and len(fits) == 1:
                outputs = joined([*map(fits[0].model.outputs, pool.groups)])
                on_own_samples[pool.lessons[0]] = self._fitter.training_fit(outputs)
        return Learnt(task.with_errors(errors), on_own_samples, held_out)

    def _centred(self, features: Tensor) -> Tensor:
        centred = features.cpu().double() - self.origin
        return torch.where(centred != centred, 0, centred)  # a gap counts as the mean

    def _terms(self, features: Tensor) -> Tensor:
        return self._expansion(self._centred(features))

    def _answers(self, outputs: Tensor) -> Tensor:
        if isinstance(self.options, KeepScore):
            return outputs[:, 0] if len(self.bias) == 1 else outputs
        return ((1.0 if self.options.held_out else LOGIT_SCALE) * outputs).softmax(1)
