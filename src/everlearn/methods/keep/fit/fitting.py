"""`fit`: a ledger's predictor, and what it can say of itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from everlearn.lessons.roster import Mask, Rows
from everlearn.methods.keep.fit import auditing, tallying
from everlearn.methods.keep.fit.labels import LabelRegression
from everlearn.methods.keep.fit.observations import Observations
from everlearn.methods.keep.fit.regression import Regression
from everlearn.methods.keep.fit.scores import ScoreRegression
from everlearn.methods.keep.layout import Layout
from everlearn.methods.keep.memory.entries import Audit, LessonSums
from everlearn.methods.keep.memory.ledger import Ledger
from everlearn.methods.keep.options import KeepLabel, KeepScore
from everlearn.methods.keep.predictor import Predictor
from everlearn.stats.moments import Moments, joined
from everlearn.stats.novelty.mahalanobis import watched_columns
from everlearn.tasks.base import Expectation
from everlearn.tasks.verdicts import Estimate


@dataclass(frozen=True)
class Fit:
    ledger: Ledger
    """With the audits of any rows that were at hand."""
    predictor: Predictor
    estimates: Sequence[Estimate | None]
    errors: Sequence[Expectation]
    unseen: Tensor | None
    """(n, outputs) for the rows at hand, each without its subject. NaN where that is not known."""


def fit(
    ledger: Ledger,
    layout: Layout,
    options: KeepLabel | KeepScore,
    classes: Sequence[str],
    at_hand: tuple[Rows, Mask] | None = None,
    fewest_audited: int = 1,
) -> Fit:
    """`classes` has the order of the outputs. The mask tells which rows `at_hand` are new."""
    observations, regressions = _regressions(ledger, layout, options)
    audits: Mapping[LessonSums, Audit] = {entry: entry.audit for entry in ledger.sums}
    trials: Sequence[auditing.Trial] = ()
    changed = dict[LessonSums, LessonSums]()
    if at_hand and ledger.sums and options.held_out:
        probe = auditing.Probe.of(*at_hand, ledger, observations)
        trials = [auditing.Trial.of(probe, each) for each in regressions]
        last = np.flatnonzero(np.isin(ledger.roster.key, probe.keys[probe.is_new]))[-1:]
        for entry, *_ in ledger.locate(last):
            assert isinstance(entry, LessonSums)
            limits = auditing.limits_for_twins(probe, trials, regressions, entry)
            of_twins: dict[str, Any] = {} if limits is None else {"variance_limits": limits}
            is_whole = np.isin(entry.roster.key, probe.keys).mean() > 0.5
            if is_whole and (excess := auditing.novelty_excess(probe, observations.layout)):
                of_twins["novelty_excess"] = excess
            if of_twins:
                ledger = ledger.replaced({entry: replace(entry, **of_twins)})
                observations, regressions = _regressions(ledger, layout, options)
                trials = [auditing.Trial.of(probe, each) for each in regressions]
        audits = auditing.audits_after(ledger, probe, trials, regressions, fewest_audited)
        for entry, _, rows in ledger.locate(np.flatnonzero(np.isin(ledger.roster.key, probe.keys))):
            assert isinstance(entry, LessonSums)
            own, is_whole = replace(entry, audit=audits[entry]), len(rows) == len(entry)
            changed[entry] = tallying.tallied(
                own, is_whole, trials, regressions, audits, fewest_audited
            )
    errors = [
        Expectation(
            float(each.design.mean_target),
            each.mean_square(audits),
            each.subjects if options.held_out else None,
        )
        for each in regressions
        if isinstance(each, ScoreRegression)
    ]
    numbers = {name: number for number, name in enumerate(observations.classes)}
    order = [numbers[name] for name in classes] or list(range(len(regressions)))
    predictor = _predictor(observations, regressions, audits, order, errors)
    unseen = at_hand and _unseen(at_hand[0], observations, regressions, trials)[:, order]
    ledger = tallying.without_lost_classes(ledger.replaced(changed))  # type: ignore[arg-type]
    wholes = [each.estimate(audits) if options.held_out else None for each in regressions]
    estimates = [
        whole and tallying.with_parts(whole, each, audits, ledger.sums)
        for whole, each in zip(wholes, regressions, strict=True)
    ]
    return Fit(ledger, predictor, estimates, errors, unseen)


def _regressions(
    ledger: Ledger, layout: Layout, options: KeepLabel | KeepScore
) -> tuple[Observations, list[Regression]]:
    observations = Observations.of(ledger, layout, options.held_out)
    kind = ScoreRegression if isinstance(options, KeepScore) else LabelRegression
    targets = range(max(observations.samples.scores.shape[1], 1))
    return observations, [kind(observations, target, options) for target in targets]


def _predictor(
    observations: Observations,
    regressions: Sequence[Regression],
    audits: Mapping[LessonSums, Audit],
    order: list[int],
    errors: Sequence[Expectation],
) -> Predictor:
    layout, origin, predictor = observations.layout, observations.origin, Predictor()
    models = [regression.model(audits) for regression in regressions]
    predictor.origin = origin
    predictor.weights = torch.cat([model.weights for model in models], dim=1)[:, order]
    predictor.bias = torch.cat([model.bias for model in models])[order]
    predictor.penalties = 1 / torch.stack([each.solution.variances for each in regressions])
    if layout.main:
        predictor.angular.fit(_folds(observations, torch.arange(layout.width)[layout.main], order))
        return predictor
    columns = watched_columns(layout.plain_width)
    folds = _folds(observations, columns, order)
    statistics = joined(folds).summed()
    excesses = (entry.novelty_excess * len(entry) / statistics.count for entry in observations.sums)
    predictor.mahalanobis.fit_on(statistics, columns, folds, max(excesses, default=0))
    if regressions[0].options.held_out:
        plain = slice(layout.plain_width)
        sensitivities = predictor.weights[plain].std(1, correction=0)
        if errors:
            doubts = torch.tensor(
                [max(square, 1e-200) for _, square, _ in errors], dtype=torch.float64
            )
            sensitivities = (predictor.weights[plain].abs() / doubts.sqrt()).amax(1)
        deviations, count = _deviations(observations, plain)
        predictor.per_feature.fit(origin[plain], deviations, count, sensitivities)
    return predictor


def _folds(observations: Observations, columns: Tensor, order: list[int]) -> list[Moments]:
    """These features' moments, with the classes in the outputs' order. Sums have no folds."""
    samples, origin = observations.samples, observations.origin[columns]
    parts = samples.moments_by_fold(samples.terms[:, columns].double() + origin)
    if observations.total:
        parts = [joined([*parts, observations.total.narrowed(columns, origin)])]
    places = torch.tensor(order).argsort() if len(observations.classes) > 1 else torch.tensor([0])
    return [joined([replace(part, classes=places[part.classes])]) for part in parts]


def _deviations(observations: Observations, columns: slice) -> tuple[Tensor, float]:
    terms = observations.samples.terms[:, columns]
    squares, count = terms.square().sum(0).double(), float(len(terms))
    if total := observations.total:
        squares += (total.within_squares + total.counts @ total.means.square())[columns]
        count += total.count
    return (squares / max(count - 1, 1)).sqrt(), count


def _unseen(
    rows: Rows,
    observations: Observations,
    regressions: Sequence[Regression],
    trials: Sequence[auditing.Trial],
) -> Tensor:
    columns = []
    for target, regression in enumerate(regressions):
        scores, keys = observations.samples.scores, observations.keys
        keys = keys[~scores[:, target].isnan().numpy()] if scores.shape[1] else keys
        keys, outputs = keys[regression.tested.numpy()], regression.finished(regression.held_out)
        if trials:
            keys = np.concatenate([keys, trials[target].keys])
            outputs = torch.cat([outputs, trials[target].outputs])
        column = outputs.new_full((len(rows), outputs.shape[1]), torch.nan)
        _, own, found = np.intersect1d(rows.roster.key, keys, return_indices=True)
        column[own] = outputs[found]
        columns.append(column)
    return torch.cat(columns, dim=1)
