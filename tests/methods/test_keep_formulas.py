"""`keep`'s arithmetic, against the same done by refitting on the samples themselves."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.optimize import approx_fprime, minimize
from scipy.stats import multivariate_normal
from sklearn.linear_model import Ridge
from sklearn.preprocessing import PolynomialFeatures

from everlearn.methods.keep.expansion import Expansion, polynomial_terms
from everlearn.methods.keep.fit import penalties
from everlearn.methods.keep.fit.calibration import Discriminant
from everlearn.methods.keep.fit.observations import Samples, count_subjects
from everlearn.methods.keep.fit.ridge import Design
from everlearn.methods.keep.layout import Layout
from everlearn.stats.moments import Moments, subtracted

COUNT, VARIANCES = 60, np.array([2.0, 0.3])


def moments_of(rows, classes=None):
    return Moments.of(torch.tensor(rows), torch.tensor(classes or [0] * len(rows)))


def problem(width, buckets=12, summed=0, classes=0):
    """Two blocks, scaled as the design scales them. The last rows are in it only as sums."""
    random = np.random.default_rng(0)
    inputs = random.normal(size=(COUNT, width))
    scores = inputs @ (random.normal(size=width) * np.repeat([1, 0.2], width // 2))
    scores += random.normal(0, 0.5, COUNT)
    labels = scores.argsort().argsort() ** 2 * classes // COUNT**2
    in_own_units = inputs * np.geomspace(1e-3, 1e3, width) + 5
    samples = Samples(
        *map(torch.tensor, (in_own_units, labels, scores[:, None][:, : 1 - bool(classes)])),
        difficulty=torch.ones(COUNT),
        buckets=torch.arange(COUNT) % buckets,
        domains=np.full(COUNT, "", object),
    )
    layout = Layout(
        [width // 2] * 2, [1, 1], [0, 1], Expansion(width, []), width, width, None, False
    )
    rows = np.column_stack([in_own_units, scores])[COUNT - summed :]
    sums = moments_of(rows).compacted() if summed else None
    design = Design(layout, samples[torch.arange(COUNT - summed)], sums, classes)
    scaled = (inputs - inputs.mean(0)) / inputs.std(0) / (width // 2) ** 0.5
    return scaled, labels if classes else scores, samples, design


def refitted(inputs, scores, buckets, variances):
    """Each bucket's answers from a ridge regression on the other buckets."""
    scaled, answers = inputs * np.repeat(variances**0.5, inputs.shape[1] // 2), np.empty(COUNT)
    for rows in (buckets == bucket for bucket in set(buckets)):
        answers[rows] = Ridge(1.0).fit(scaled[~rows], scores[~rows]).predict(scaled[rows])
    return answers


@pytest.mark.parametrize("summed", [0, 25], ids=["samples", "samples and sums"])
@pytest.mark.parametrize(("width", "buckets"), [(10, 12), (10, 3), (200, 12)])
def test_held_out_answers_are_those_of_refitting_without_each_bucket(width, buckets, summed):
    inputs, scores, samples, design = problem(width, buckets, summed)
    solution = design.solve(torch.tensor(VARIANCES))
    wanted = refitted(inputs, scores, samples.buckets.numpy(), VARIANCES)
    assert solution.held_out(samples)[:, 0].numpy() == pytest.approx(wanted, abs=1e-6)
    if not summed:
        found = solution.held_out_of_own(torch.arange(COUNT))
        assert found[:, 0].numpy() == pytest.approx(wanted, abs=1e-6)


def test_the_search_follows_the_gradient_of_the_held_out_error():
    inputs, scores, samples, design = problem(40)

    def error(logs):
        answers = refitted(inputs, scores, samples.buckets.numpy(), np.exp(logs))
        return np.square(answers - scores).sum()

    together, logs = samples.buckets[:, None] == samples.buckets, np.log(VARIANCES)
    found, gradient = penalties._held_out_error(
        design.kernels, torch.tensor(VARIANCES), design.targets, together
    )
    assert found == pytest.approx(error(logs))
    assert gradient.numpy() == pytest.approx(approx_fprime(logs, error, 1e-6), rel=1e-3)
    chosen = penalties.by_held_out_error(design, samples, 1).numpy()
    assert error(np.log(chosen)) < 0.8 * error(np.zeros(2))
    assert chosen[0] > 3 * chosen[1]


def test_sums_get_the_variances_of_the_greatest_evidence():
    inputs, scores, _, design = problem(10, summed=COUNT)

    def surprise(logs):
        *variances, noise = np.exp(logs)
        covariance = noise * (np.eye(COUNT) + inputs * np.repeat(variances, 5) @ inputs.T)
        # Centring took one degree of freedom.
        return -multivariate_normal(cov=covariance).logpdf(scores - scores.mean()) - logs[2] / 2

    best, solution = np.exp(minimize(surprise, np.zeros(3)).x[:2]), penalties.by_evidence(design)
    assert solution.variances.numpy() == pytest.approx(best, rel=0.1)
    prior = np.diag(1 / np.repeat(solution.variances.numpy(), 5))
    hat = inputs @ np.linalg.solve(inputs.T @ inputs + prior, inputs.T)
    assert float(solution.degrees_of_freedom.sum()) == pytest.approx(np.trace(hat))
    residuals = scores - scores.mean() - hat @ scores
    assert float(solution.residual_squares) == pytest.approx(residuals @ residuals)


@pytest.mark.parametrize("width", [10, 200])
def test_the_discriminant_is_regularised_lda(width):
    inputs, labels, samples, design = problem(width, classes=3)
    solution = design.solve(torch.tensor(VARIANCES))
    lda = Discriminant.of(solution.penalised_squares, design.mean_target, COUNT)
    outputs = solution.outputs(design.standardised(samples.terms)) - design.mean_target
    means = np.stack([inputs[labels == label].mean(0) for label in range(3)])
    within = (inputs - means[labels]).T @ (inputs - means[labels])
    directions = COUNT * np.linalg.solve(
        within + np.diag(1 / VARIANCES.repeat(width // 2)), means.T
    )
    wanted = inputs @ directions - np.diag(means @ directions) / 2
    assert (outputs @ lda.to_logits + lda.intercepts).numpy() == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("width", [4, 90], ids=["dense", "in rows"])
def test_subtracting_rows_gives_the_moments_of_the_others_and_notices_strangers(width):
    rows = np.random.default_rng(0).normal(size=(30, width)) * np.geomspace(1e-4, 1e4, width)
    classes, whole = [0, 1, 2] * 10, moments_of(rows, [0, 1, 2] * 10).compacted()
    rest, shortfall = subtracted(whole, moments_of(rows[:5], classes[:5]))
    wanted, norms = moments_of(rows[5:], classes[5:]).summed(), torch.tensor(rows.std(0))
    assert shortfall < 1e-9
    assert (rest.summed().means - wanted.means).div(norms).abs().max() < 1e-9
    assert (rest.summed().scatter - wanted.scatter).div(norms.outer(norms)).abs().max() < 1e-9
    assert subtracted(whole, moments_of(4 * rows[:5], classes[:5]))[1] > 0.1


def test_moving_the_origin_gives_the_polynomials_about_the_new_one():
    inputs, expansion = (
        np.random.default_rng(0).normal(size=(50, 2)),
        Expansion(2, polynomial_terms(2)),
    )
    old, new = torch.tensor([[0.5, -1.0], [2.0, 3.0]], dtype=torch.float64)
    moved = expansion.moved(moments_of(expansion(torch.tensor(inputs), old).numpy()), old, new)
    wanted = PolynomialFeatures(6, include_bias=False).fit_transform(inputs - new.numpy())
    assert sorted(moved.means[0]) == pytest.approx(sorted(wanted.mean(0)))
    assert sorted(moved.within_squares) == pytest.approx(sorted(50 * wanted.var(0)))


@pytest.mark.parametrize("subjects", [10, 100, 500])
def test_subjects_are_counted_from_their_buckets(subjects):
    class Roster(SimpleNamespace):
        def __len__(self):
            return len(self.bucket)

    buckets = np.random.default_rng(0).integers(250, size=subjects).repeat(3)
    roster = Roster(bucket=buckets, has_subject=buckets >= 0)
    assert count_subjects(roster) == pytest.approx(subjects, rel=0.12)
