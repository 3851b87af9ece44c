"""`keep`'s arithmetic on statistics, against the same done on the samples themselves."""

import numpy as np
import pytest
import torch
from scipy.optimize import approx_fprime, minimize
from scipy.stats import multivariate_normal
from sklearn.linear_model import Ridge
from sklearn.preprocessing import PolynomialFeatures

from everlearn.methods.keep.expansion import Expansion, polynomial_terms
from everlearn.methods.keep.penalties import Targets, held_out_error, maximise_evidence
from everlearn.methods.keep.ridge import Design
from everlearn.methods.statistics.pools import Pool, count_subjects
from everlearn.stats.moments import Moments


def group_of(rows, fold=0):
    return Moments.of(torch.tensor(rows), torch.zeros(len(rows), dtype=torch.long), fold)


def regression(count, width, folds):
    """Standardised features in two parts, centred scores, and their statistics."""
    random = np.random.default_rng(0)
    inputs = random.normal(size=(count, width))
    weights = random.normal(size=width) * np.repeat([1, 0.2], width // 2)
    scores = inputs @ weights + random.normal(0, 0.5, count)
    inputs, scores = (inputs - inputs.mean(0)) / inputs.std(0) / count**0.5, scores - scores.mean()
    shares = [np.arange(count) % folds == fold for fold in range(folds)]
    in_own_units = inputs * np.geomspace(1e-3, 1e3, width) + 5
    design = Design([group_of(in_own_units[r]) for r in shares], [width // 2] * 2, one_unit=False)
    sums = [
        (inputs[r].T @ scores[r, None], [scores[r].sum()], scores[r] @ scores[r]) for r in shares
    ]
    targets = Targets(*(torch.tensor(np.array(each)) for each in zip(*sums, strict=True)))
    return inputs, scores, shares, design, targets


@pytest.mark.parametrize(
    "width", [10, 200, 400], ids=["among features", "among samples", "within their span"]
)
def test_the_held_out_error_and_its_slopes_are_those_of_refitting_without_each_fold(width):
    inputs, scores, folds, design, targets = regression(60, width, 5)
    design, turned = design.within_span()
    targets = targets.mapped(turned)
    assert (sum(design.parts) < width) == (width == 400)

    def refitted(logs):
        scaled = inputs / np.repeat(np.exp(logs / 2), width // 2)
        fits = ((Ridge(1.0).fit(scaled[~rows], scores[~rows]), rows) for rows in folds)
        return sum(np.square(fit.predict(scaled[rows]) - scores[rows]).sum() for fit, rows in fits)

    logs = np.log([0.1, 2.0])
    error, slopes = held_out_error(design, targets, torch.tensor(np.exp(logs)))
    assert float(error) == pytest.approx(refitted(logs))
    assert slopes.numpy() == pytest.approx(approx_fprime(logs, refitted, 1e-6), rel=1e-3)


def test_without_folds_the_penalties_are_those_of_the_greatest_evidence():
    inputs, scores, _, design, targets = regression(60, 10, 1)

    def surprise(logs):
        *penalties, noise = np.exp(logs)
        covariance = noise * (np.eye(60) + inputs / np.repeat(penalties, 5) @ inputs.T)
        # Centring took one degree of freedom.
        return -multivariate_normal(cov=covariance).logpdf(scores) - np.log(noise) / 2

    best, evidence = (
        np.exp(minimize(surprise, np.zeros(3)).x[:2]),
        maximise_evidence(design, targets),
    )
    assert evidence.penalties.numpy() == pytest.approx(best, rel=1e-2)
    smoother = inputs @ np.linalg.solve(inputs.T @ inputs + np.diag(np.repeat(best, 5)), inputs.T)
    foreseen = np.sum((scores - smoother @ scores) ** 2) / (1 - (np.trace(smoother) + 1) / 60) ** 2
    assert evidence.held_out_squares == pytest.approx(foreseen, rel=1e-3)


def test_moving_the_origin_gives_the_polynomials_about_the_new_one():
    inputs, expansion = (
        np.random.default_rng(0).normal(size=(50, 2)),
        Expansion(2, polynomial_terms(2)),
    )
    old, new = torch.tensor([[0.5, -1.0], [2.0, 3.0]], dtype=torch.float64)
    group = group_of(expansion(torch.tensor(inputs) - old).numpy())
    (moved,) = expansion.moved(Pool((0,), 0, [group], old, None, None), new)
    wanted = PolynomialFeatures(6, include_bias=False).fit_transform(inputs - new.numpy())
    assert sorted(moved.means[0]) == pytest.approx(sorted(wanted.mean(0)))
    assert sorted(moved.within_squares) == pytest.approx(sorted(50 * wanted.var(0)))


@pytest.mark.parametrize("subjects", [10, 100, 500])
def test_subjects_are_counted_from_their_slots(subjects):
    slots = torch.tensor(np.random.default_rng(0).integers(250, size=subjects))
    pool = Pool(
        (0,), 0, [group_of(np.zeros((999, 1)))], None, slots.bincount(minlength=250) > 0, None
    )
    assert count_subjects([pool]) == pytest.approx(subjects, rel=0.12)
