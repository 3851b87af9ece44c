"""Counting held-out answers by domain and by class, for single samples and for sums."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from everlearn.methods.keep.fit.auditing import Trial
from everlearn.methods.keep.fit.labels import LabelRegression
from everlearn.methods.keep.fit.observations import Samples
from everlearn.methods.keep.fit.regression import Regression
from everlearn.methods.keep.memory.entries import Audit, LessonSums
from everlearn.methods.keep.memory.ledger import Ledger
from everlearn.tasks.tallies import Answers, DomainErrors
from everlearn.tasks.verdicts import Estimate

Audits = Mapping[LessonSums, Audit]


def tallied(
    entry: LessonSums,
    is_whole: bool,
    trials: Sequence[Trial],
    regressions: Sequence[Regression],
    audits: Audits,
    least: int,
) -> LessonSums:
    """With its rows that are at hand counted afresh if they are all, or else with its new ones.

    A domain's errors on fewer than `least` rows would tell too much of them, and are not kept.
    """
    domains, answers = ([], []) if is_whole else ([entry.domains], [entry.answers])
    for trial, regression in zip(trials, regressions, strict=True):
        own = np.isin(trial.keys, entry.roster.key) & (trial.is_new | is_whole)
        samples, outputs = trial.samples[own], trial.outputs[torch.from_numpy(own)]
        domains.append(_by_domain(regression, samples, outputs))
        answers.append(_answers(regression, audits, samples.classes, outputs))
    gathered = DomainErrors.joined(domains).gathered()
    kept = gathered[gathered.count >= least]
    return replace(entry, domains=kept, answers=Answers.joined(answers).gathered())


def without_lost_classes(ledger: Ledger) -> Ledger:
    """A class that was withdrawn must not live on among the answers that others were given."""
    classes = set(ledger.classes)
    stale = [entry for entry in ledger.sums if not classes.issuperset(entry.answers.answer)]
    return ledger.replaced({entry: replace(entry, answers=Answers()) for entry in stale})


def with_parts(
    estimate: Estimate, regression: Regression, audits: Audits, sums: Sequence[LessonSums]
) -> Estimate:
    samples, outputs = regression.tested_samples, regression.finished(regression.held_out)
    stored = (entry.domains[entry.domains.target == regression.target] for entry in sums)
    rows = DomainErrors.joined([_by_domain(regression, samples, outputs), *stored]).gathered()
    domains = {
        name: Estimate(round(count), min(subjects, estimate.subjects), error / count, guess / count)
        for name, _, count, subjects, error, guess in zip(
            *(column.tolist() for column in vars(rows).values()), strict=True
        )
    }
    if not isinstance(regression, LabelRegression):
        return estimate._replace(domains=domains)
    audited = Answers.joined([Answers(), *(entry.answers for entry in sums)])
    audited = audited[audited.basis == _basis(regression)]
    parts = [_answers(regression, audits, samples.classes, outputs)]
    parts += _completed(audited, regression, audits)
    return estimate._replace(domains=domains, answers=Answers.joined(parts))


def _completed(audited: Answers, regression: LabelRegression, audits: Audits) -> list[Answers]:
    """For a class whose summed rows were mostly not tested by such a model, draws stand in."""
    outputs, classes, weights = regression.stand_ins
    drawn = _answers(
        regression, audits, classes, regression.finished(outputs + regression.design.mean_target)
    )
    drawn = replace(drawn, count=weights.numpy(), basis=np.full(len(drawn), "", object))
    tested = dict.fromkeys(regression.classes, 0.0)
    for label, count in zip(audited.label, audited.count, strict=True):
        tested[label] = tested.get(label, 0) + count
    sizes = np.bincount(classes.numpy(), weights.numpy(), len(regression.classes))
    is_short = np.array([tested[name] for name in regression.classes]) < sizes / 2
    kept = {name for name, short in zip(regression.classes, is_short, strict=True) if not short}
    is_kept = np.array([label in kept for label in audited.label], bool)
    return [audited[is_kept], drawn[is_short[classes.numpy()]]]


def _by_domain(regression: Regression, samples: Samples, outputs: Tensor) -> DomainErrors:
    """A guess of a score knows the domain, or telling exercises apart would pass for skill.

    A domain may have just one class, so there a guess of a label names any class at random.
    """
    errors, rows = regression.errors(samples, outputs).numpy(), []
    names, places = np.unique(samples.domains, return_inverse=True)
    for number, name in enumerate(names):
        if name:
            own = samples[places == number]
            error, guess_error = errors[places == number].sum(0)
            if own.scores.shape[1] and own.scores.max() > own.scores.min():
                guess_error = float((own.scores[:, 0] - own.scores.mean()).abs() @ own.difficulty)
            elif not own.scores.shape[1]:
                guess_error = len(own) * (1 - 1 / len(regression.classes))
            subjects = len(own.buckets.unique())
            rows.append((name, regression.target, len(own), subjects, error, guess_error))
    kinds = [column.dtype for column in vars(DomainErrors()).values()]
    return DomainErrors(*(np.array([row[j] for row in rows], kind) for j, kind in enumerate(kinds)))


def _answers(regression: Regression, audits: Audits, classes: Tensor, logits: Tensor) -> Answers:
    if not isinstance(regression, LabelRegression):
        return Answers()
    names, count = np.array(regression.classes, object), len(classes)
    confidence, answer = (logits / regression.temperature(audits)).softmax(1).max(1)
    basis = np.full(count, _basis(regression), object)
    labels = names[classes.numpy()], names[answer.numpy()]
    return Answers(*labels, confidence.double().numpy(), basis, np.ones(count))


def _basis(regression: LabelRegression) -> str:
    return f"{len(regression.classes)} classes, {regression.options.priors} priors"
