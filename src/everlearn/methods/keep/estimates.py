"""How well `keep` does on subjects that it has not seen, from its folds.

Statistics give a held-out squared error exactly, but a mean absolute error or an accuracy only
if the outputs are Gaussian. So each lesson is audited while its samples are at hand, and what
that assumption got wrong then corrects what it says of the lesson later. A lesson that is stored
as cells is audited from them at every fit, so that no figure outlasts a withdrawn subject.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from everlearn.lessons.lesson import Lesson
from everlearn.methods.keep.fitting import Fit, Fitter
from everlearn.methods.statistics.pools import Pool, count_subjects
from everlearn.stats.moments import Moments
from everlearn.tasks.verdicts import Estimate


def held_out_outputs(
    fits: Sequence[Fit], chunks: Iterable[tuple[Tensor, Tensor]], folds: Tensor
) -> list[Tensor]:
    """(n, outputs) for each fit, from the model without each row's fold, or NaN if there is none.

    A chunk is row numbers and their terms.
    """
    outputs = [fit.model.bias.new_full((len(folds), len(fit.model.bias)), math.nan) for fit in fits]
    for rows, terms in chunks:
        for fit, own in zip(fits, outputs, strict=True):
            for fold, model in fit.without.items():
                chosen = folds[rows] == fold
                own[rows[chosen]] = (terms[chosen] - model.centre) @ model.weights + model.bias
    return outputs


def audit(
    fitter: Fitter, fit: Fit, pool: Pool, lesson: Lesson, unseen: Tensor, score: int
) -> Tensor:
    """As `Pool.audit`. The true errors are in the scores' own units, whatever the difficulty."""
    scores, true = lesson.scores[:, score : score + 1], []
    rows = ~torch.cat([unseen, scores], dim=1).isnan().any(1)
    if not rows.any():
        return scores.new_zeros(2, 2)
    weights = lesson.difficulty.cpu().double()[rows]
    for outputs in (unseen, fit.guess.bias.expand_as(unseen)):
        cells = torch.cat([outputs, scores], dim=1)[rows]
        true.append(
            weights @ fitter.errors(Moments(lesson.classes[rows], weights, cells, cells[:0]))
        )
    return torch.stack([torch.stack(true), _expected(fitter, fit, pool)])


def audit_of_cells(
    fitter: Fitter, fits: Sequence[Fit], pool: Pool, cells: Iterable[tuple[Moments, Tensor]]
) -> Tensor:
    """As `Pool.audit`, from groups with a mean for each cell, and those cells' difficulty."""
    audits = torch.zeros(len(fits), 2, 2, dtype=torch.float64)
    for group, difficulty in cells:
        for score, fit in enumerate(fits):
            for own in replace(pool, groups=[group]).for_score(score, len(fits)).groups:
                if own.fold in fit.without:
                    errors = [
                        fitter.errors(m.outputs(own)) for m in (fit.without[own.fold], fit.guess)
                    ]
                    audits[score, 0] += torch.stack(errors) @ (difficulty * own.counts)
    for score, fit in enumerate(fits):
        audits[score, 1] = _expected(fitter, fit, pool.for_score(score, len(fits)))
    return audits


def estimate(fitter: Fitter, fit: Fit, pools: Sequence[Pool]) -> Estimate | None:
    if not fit.without:
        return None
    errors, slack = torch.zeros(2, dtype=torch.float64), fitter.chance_errors
    for pool in pools:
        true, expected = pool.audit[0] + slack
        errors += ((_expected(fitter, fit, pool) + slack) * true / expected - slack).clamp(min=0)
    count = sum(g.count for pool in pools for g in pool.groups if g.fold in fit.without)
    error, guess_error = (errors / count).tolist()
    return Estimate(round(count), count_subjects(pools), error, guess_error, fit.more_data_helps)


def _expected(fitter: Fitter, fit: Fit, pool: Pool) -> Tensor:
    """(2,) the sum of the errors of the held-out models, and of guessing."""
    errors = [
        [g.counts @ fitter.errors(model.outputs(g)) for model in (fit.without[g.fold], fit.guess)]
        for g in pool.groups
        if g.fold in fit.without
    ]
    return torch.tensor(errors, dtype=torch.float64).view(-1, 2).sum(0)
