"""The baselines that replay samples, features or statistics, against calculations in NumPy."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rig import Rig, array, cross_entropy, unit_rows
from scipy.optimize import minimize
from scipy.stats import norm
from synthetic import labelled_features, scored_features

from everlearn.methods.baselines.gem import project_gradient
from everlearn.methods.baselines.nc_fscil import simplex
from everlearn.methods.baselines.slca import Gaussians
from everlearn.methods.baselines.topic import neural_gas

FIRST, SECOND = (labelled_features(names, each=4) for names in (["a", "b"], ["c", "d"]))
CLASSES = np.repeat([0, 1], 4)
LOW, HIGH = scored_features(8, 0, 50), scored_features(8, 50, 100, seed=1)
VARIANCE = np.var([*LOW[1], *HIGH[1]])
EVERYTHING = {"memory_size": 8, "replay_size": 8}


def score_loss(predicted, scores):
    return np.mean((predicted - np.asarray(scores)) ** 2) / VARIANCE


def test_mer_adds_the_loss_on_stored_inputs():
    rig = Rig("mer", FIRST, **EVERYTHING)
    batch = rig.begin(SECOND, shake=0.3)
    new, old = rig.logits(SECOND[0]), rig.logits(FIRST[0])
    expected = cross_entropy(new, CLASSES + 2) + cross_entropy(old, CLASSES)
    assert rig.loss(batch) == pytest.approx(expected, rel=1e-4)


def test_mer_keeps_only_a_share_of_each_step():
    def weights(**options):
        return array(Rig("mer", FIRST, **{"learning_rate": 0.1} | options).head.weight)

    start, partial = weights(learning_rate=1e-12), weights(within_rate=0.5, across_rate=0.4)
    assert (weights() - start).any()
    assert partial - start == pytest.approx(0.2 * (weights() - start), abs=1e-5)


def test_feature_mer_replays_features_as_they_once_were():
    rig = Rig("feature-mer", LOW, **EVERYTHING)
    then = torch.tensor(rig.features(LOW[0])).float()
    batch = rig.begin(HIGH)
    stale = array(rig.head(then))
    expected = score_loss(rig.outputs(HIGH[0]), HIGH[1]) + score_loss(stale, LOW[1])
    assert not np.allclose(stale, rig.outputs(LOW[0]), atol=0.1)
    assert rig.loss(batch) == pytest.approx(expected, rel=1e-4)


def test_derpp_replays_both_the_old_logits_and_the_labels():
    rig = Rig("derpp", FIRST, output_weight=0.3, replay_weight=2, **EVERYTHING)
    then = rig.logits(FIRST[0])
    batch = rig.begin(SECOND, shake=0.3)
    new, old = rig.logits(SECOND[0]), rig.logits(FIRST[0])
    replayed = 0.3 * np.mean((old[:, :2] - then) ** 2) + 2 * cross_entropy(old, CLASSES)
    assert rig.loss(batch) == pytest.approx(cross_entropy(new, CLASSES + 2) + replayed, rel=1e-4)


@given(st.integers(0, 999), st.integers(1, 6))
def test_gem_solves_the_quadratic_programme(seed, lessons):
    gradient, *earlier = np.random.default_rng(seed).normal(size=(lessons + 1, 5))
    earlier = np.array(earlier)
    nearest = minimize(
        lambda x: ((x - gradient) ** 2).sum(),
        np.zeros(5),
        constraints={"type": "ineq", "fun": lambda x: earlier @ x},
        tol=1e-10,
    )
    turned = project_gradient(torch.tensor(gradient), torch.tensor(earlier))
    assert array(turned) == pytest.approx(nearest.x, abs=1e-3)


def test_gem_turns_a_step_that_would_harm_a_stored_lesson():
    rig = Rig("gem", LOW, memory_size=8, epochs=5)
    contrary = 2 * rig.outputs(LOW[0]) - LOW[1]
    batch = rig.begin((LOW[0][:6], contrary[:6]), shake=0)
    weights = [weight for weight in rig.method.parameters() if weight.requires_grad]

    def gradient(loss):
        rig.method.zero_grad()
        loss.backward()
        return flat()

    def flat():
        return np.concatenate([array(w.grad).ravel() for w in weights if w.grad is not None])

    stored = gradient(rig.method.replay_loss(rig.method.memory.draw(8)))
    wanted = gradient(rig.method.loss(batch))
    rig.method.before_step()
    assert wanted @ stored < 0
    assert flat() == pytest.approx(
        wanted - stored * (wanted @ stored) / (stored @ stored), abs=1e-4
    )


def test_the_neural_gas_puts_a_node_in_each_cluster():
    torch.manual_seed(0)
    centres = 10 * torch.eye(4)
    nodes = neural_gas(centres.repeat(30, 1) + 0.3 * torch.randn(120, 4), 4)
    assert torch.cdist(centres, nodes).amin(1).max() < 0.5


def test_topic_holds_stored_samples_features_in_place():
    rig = Rig("topic", LOW, memory_size=3, anchor_weight=0.5)
    then, scores = rig.features(LOW[0]), array(rig.method.memory.targets)
    rows = [np.abs(LOW[1] - score).argmin() for score in scores]
    owners = np.linalg.norm(then[:, None] - then[rows], axis=2).argmin(1)
    variances = np.array([then[owners == node].var(0) for node in range(len(rows))])
    variances = variances.clip(0.1 * then.var(0).mean())
    batch = rig.begin(HIGH)
    straying = np.mean((rig.features(LOW[0][rows]) - then[rows]) ** 2 / variances)
    fit = score_loss(rig.outputs(HIGH[0]), HIGH[1]) + score_loss(rig.outputs(LOW[0][rows]), scores)
    assert rig.loss(batch) == pytest.approx(fit + 0.5 * straying, rel=1e-3)


@pytest.mark.parametrize("count", [2, 5])
def test_the_simplex_has_equal_angles(count):
    expected = np.where(np.eye(count), 1, -1 / (count - 1))
    assert array(simplex(count) @ simplex(count).T) == pytest.approx(expected, abs=1e-6)


def test_nc_fscil_draws_each_band_of_scores_to_its_vertex():
    rig = Rig("nc-fscil", LOW, vertices=3, collapse_weight=2, **EVERYTHING)
    batch = rig.begin(HIGH, shake=0)
    inputs, scores = np.vstack([LOW[0], HIGH[0]]), np.concatenate([LOW[1], HIGH[1]])
    bands = np.digitize(scores, norm.ppf([1 / 3, 2 / 3], scores.mean(), scores.std()))
    hidden = rig.head.hidden(torch.tensor(rig.features(inputs)).float())
    cosines = (unit_rows(array(rig.method.embedding(hidden))) * array(simplex(3))[bands]).sum(1)
    expected = 2 * score_loss(rig.outputs(inputs), scores) + np.mean((cosines - 1) ** 2)
    assert rig.loss(batch) == pytest.approx(expected, rel=1e-4)


def test_nc_fscil_freezes_the_encoder_after_the_first_lesson():
    once, twice = Rig("nc-fscil", LOW), Rig("nc-fscil", LOW, HIGH)
    assert np.array_equal(once.features(LOW[0]), twice.features(LOW[0]))


@pytest.mark.parametrize("rank", [1, 3])
def test_slcas_draws_have_the_samples_moments(rank):
    torch.manual_seed(0)
    points = torch.randn(50, 3) @ torch.tensor([[1.0, 1, 0], [0, 1, 2], [0, 0, 1]]) + 5
    gaussians = Gaussians(rank)
    gaussians.add(points)
    drawn = array(gaussians.draw(torch.zeros(100_000, dtype=torch.long)))
    assert drawn.mean(0) == pytest.approx(array(points).mean(0), abs=0.03)
    compared = np.ones((3, 3), bool) if rank == 3 else np.eye(3, dtype=bool)
    expected = np.cov(array(points).T, bias=True)
    assert np.cov(drawn.T)[compared] == pytest.approx(expected[compared], abs=0.08)


def test_slcas_alignment_brings_back_an_earlier_lesson():
    def error(passes):
        rig = Rig("slca", LOW, HIGH, epochs=30, learning_rate=1e-3, alignment_passes=passes)
        return np.abs(rig.outputs(LOW[0]) - LOW[1]).mean()

    assert error(10) < 0.5 * error(0)
