"""Several scores at once, on synthetic marks."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import scored_features, write_table

from everlearn import EverlearnError, Learner

PLAIN = {"products": False}


def marks(count, seed=0, missing=0.25):
    """Two raters of one skill, and a time in other units. The first rater misses nobody."""
    inputs, skill = scored_features(count, seed=seed)
    random = np.random.default_rng(seed)
    scores = np.column_stack([skill, skill, 900 - 3 * skill]) + random.normal(0, 6, (count, 3))
    scores[random.random((count, 3)) < [0, missing, missing]] = np.nan
    return inputs, scores


def as_array(learner, inputs):
    rows = learner.predict(inputs)
    return np.array([[(p.score, p.low, p.high) for p in row.scores.values()] for row in rows])


def sheet(path, inputs, scores, names=("Ann", "Bo", "Time")):
    cells = np.column_stack([inputs, scores]).round(3).astype(object)
    cells[cells != cells] = ""
    return write_table(path, [*"abcdef", *names], cells.tolist())


def test_each_score_is_what_a_model_of_it_alone_would_give():
    (inputs, scores), test = marks(60), marks(5, seed=1)[0]
    found = as_array(Learner(options=PLAIN).learn(inputs, scores), test)
    for column in range(3):
        rows = ~np.isnan(scores[:, column])
        alone = Learner(options=PLAIN).learn(inputs[rows], scores[rows, column]).predict(test)
        # Subjects are counted over all the rows, which moves the penalties a little.
        assert found[:, column, 0] == pytest.approx([answer.score for answer in alone], abs=0.5)


@settings(max_examples=4)
@given(st.integers(0, 99), st.sampled_from([{"separate": "sample"}, {"products": True}]))
def test_order_merging_and_forgetting_stay_exact(seed, options):
    (inputs, scores), test = marks(45, seed), marks(4, seed=100)[0]
    first, second, third = ((inputs[i::3], scores[i::3]) for i in range(3))
    site = Learner(options=options).learn(third).learn(first)
    other = (
        Learner(options=options)
        .learn(marks(9, seed=101, missing=0))
        .learn(second)
        .forget("lesson-1")
    )
    wanted = as_array(Learner(options=options).learn(inputs, scores), test)
    assert as_array(site.merge(other), test) == pytest.approx(wanted, abs=1e-3)


def test_the_commands_name_each_score_and_set_the_model_beside_the_raters(everlearn, tmp_path):
    model, page = tmp_path / "model", tmp_path / "page.html"
    columns = [f"--target-column={name}" for name in ("Ann", "Bo", "Time")]
    learnt = everlearn("learn", model, sheet(tmp_path / "a.csv", *marks(60)), *columns)
    assert not learnt.err
    assert 'for "Time" it misses by' in learnt.out
    inputs, scores = marks(20, seed=2)
    everlearn("learn", model, sheet(tmp_path / "b.csv", inputs, scores[:, :1], ["ann"]))
    inputs, scores = marks(200, seed=1)
    test = sheet(tmp_path / "test.csv", inputs, scores)

    predicted = everlearn("predict", model, test)
    header, *rows = csv.reader(io.StringIO(predicted.out))
    assert not predicted.err
    assert header[:7] == ["input", "Ann", "Ann_low", "Ann_high", "Bo", "Bo_low", "Bo_high"]
    each = everlearn("evaluate", model, test, "--json").json()["per_target"]
    errors = np.abs(np.array([row[1:10:3] for row in rows], float) - scores)
    assert [own["mae"] for own in each.values()] == pytest.approx(np.nanmean(errors, 0), rel=1e-3)
    assert all(0.75 < own["coverage"] < 0.995 for own in each.values())
    between = np.nanmean(np.abs(scores[:, 0] - scores[:, 1]))
    assert each["Bo"]["other_raters_mae"] == pytest.approx(between, rel=1e-3)
    assert "other_raters_mae" not in each["Time"]
    assert "coverage" in everlearn("evaluate", model, test).out
    assert "Time " in everlearn("info", model).out
    everlearn("report", model, "--data", test, "--output", page)
    assert f"<td>Bo</td><td>{each['Bo']['mae']:.3g}</td><td>{between:.3g}</td>" in page.read_text()


def test_what_cannot_be_learnt_is_refused(tmp_path):
    inputs, scores = marks(12)
    table, names = sheet(tmp_path / "a.csv", inputs, scores), ["Ann", "Bo"]
    for learner, data, columns, cause in (
        (Learner(method="magr"), table, names, "magr learns one score"),
        (Learner("label"), table, names, "must be scores"),
        (Learner(), table, ["Ann", "Cy"], 'has no column "cy"'),
        (Learner().learn(table, target_column=names), table, "Time", "learns the scores Ann, Bo"),
        (
            Learner(),
            (inputs, scores * [1, np.nan, 1]),
            None,
            'no sample would have the score "score_2"',
        ),
        (Learner(), (inputs, scores * np.nan), None, "all its scores are missing"),
    ):
        with pytest.raises(EverlearnError, match=cause):
            learner.learn(data, target_column=columns)
