import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata
from synthetic import answers, scored_features

from everlearn import EverlearnError, Learner
from everlearn.tasks.regressor import Moments, Regressor


def test_the_regressor_has_the_papers_size():
    assert sum(weight.numel() for weight in Regressor(1024, True).parameters()) == 295_554


def test_the_training_loss_is_the_squared_error_of_a_draw():
    torch.manual_seed(0)
    head, count = Regressor(2, standardise=False), 50_000
    for layer, bias in ((head.mean, 3.0), (head.log_variance, np.log(4))):
        torch.nn.init.zeros_(layer.weight)
        torch.nn.init.constant_(layer.bias, bias)
    loss = head.replay_loss(
        torch.ones(count, 2), torch.full((count,), 5.0), torch.full((count,), 2)
    )
    assert loss.item() == pytest.approx((2 * 3 - 5) ** 2 + 2**2 * 4, rel=0.03)
    assert head(torch.ones(2, 2)).tolist() == [3, 3]


@given(st.lists(st.lists(st.integers(-99, 99), min_size=1), min_size=1))
def test_running_moments_equal_those_of_all_the_values(lessons):
    moments = Moments()
    for values in lessons:
        moments.add(torch.tensor(values).float())
    pooled = np.concatenate(lessons)
    assert float(moments.mean) == pytest.approx(pooled.mean(), abs=1e-3)
    assert float(moments.variance) == pytest.approx(pooled.var(), rel=1e-3, abs=1e-3)


def test_a_new_range_of_scores_moves_no_prediction_by_itself():
    inputs, scores = scored_features(10, 0, 10)
    learner = Learner("score", "finetune", options={"learning_rate": 1e-30}).learn(inputs, scores)
    before = np.array(answers(learner, inputs))[:, 0]
    after = np.array(answers(learner.learn(scored_features(10, 80, 100)), inputs))[:, 0]
    assert after == pytest.approx(before, abs=1e-3)


def test_the_metrics_agree_with_a_plain_calculation():
    learner = Learner(method="magr", options={"epochs": 2}).learn(scored_features(30))
    inputs, scores = scored_features(25, seed=1)
    scores = scores.round(-1)  # with ties
    predicted, low, high, _ = np.array(answers(learner, inputs)).T
    assert learner.evaluate(inputs, scores) == pytest.approx(
        {
            "n": 25,
            "spearman": np.corrcoef(rankdata(predicted), rankdata(scores))[0, 1],
            "mae": np.mean(abs(predicted - scores)),
            "rmse": np.sqrt(np.mean((predicted - scores) ** 2)),
            "relative_l2": 100 * np.mean(((predicted - scores) / (max(scores) - min(scores))) ** 2),
            "coverage": np.mean((low <= scores) & (scores <= high)),
        }
    )


def test_metrics_that_constant_scores_leave_undefined_are_none():
    inputs, scores = scored_features(5)
    metrics = (
        Learner(method="magr", options={"epochs": 1})
        .learn(inputs, scores)
        .evaluate(inputs, np.ones(5))
    )
    assert (metrics["spearman"], metrics["relative_l2"]) == (None, None)


def test_intervals_cover_about_nine_in_ten():
    learner = Learner(method="magr").learn(scored_features(150)).learn(scored_features(50, seed=1))
    assert 0.82 < learner.evaluate(scored_features(500, seed=2))["coverage"] < 0.97


def test_difficulty_multiplies_the_predicted_execution():
    inputs, execution = scored_features(60, 10, 100)
    difficulty = np.random.default_rng(0).uniform(1, 4, 60)
    learner = Learner(method="magr", options={"difficulty": True})
    for half in (slice(30), slice(30, None)):
        scores = (execution * difficulty)[half]
        learner.learn({"x": inputs[half], "score": scores, "difficulty": difficulty[half]})
    once, twice = (
        np.array(answers(learner, {"x": inputs, "difficulty": np.full(60, d)})) for d in (1, 2)
    )
    assert twice == pytest.approx(2 * once)
    assert np.mean(abs(once[:, 0] - execution)) < 6
    with pytest.raises(EverlearnError, match="needs a difficulty"):
        learner.predict(inputs)


@pytest.mark.parametrize("method", ["keep", "magr", "slca", "joint"])
def test_scores_far_from_zero_keep_their_digits(method, everlearn, tmp_path):
    options = {} if method == "keep" else {"epochs": 2, "width": 8}
    lessons, (inputs, _) = [scored_features(20, seed=s) for s in (0, 1)], scored_features(5)
    near, far = (Learner("score", method, options=options) for _ in range(2))
    for x, y in lessons:
        near.learn(x, y), far.learn(x, 1e9 + y)
    far.save(tmp_path / "model")
    np.savez(tmp_path / "new", x=inputs)
    rows = everlearn("predict", tmp_path / "model", tmp_path / "new.npz").out.splitlines()[1:]
    printed = np.array([row.split(",")[1:4] for row in rows], float)
    assert printed - 1e9 == pytest.approx(np.array(answers(near, inputs))[:, :3], abs=0.05)
    assert (
        f"scores {1e9 + min(min(y) for _, y in lessons):.2f}"[:-1]
        in everlearn("info", tmp_path / "model").out
    )
