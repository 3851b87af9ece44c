"""`correct` and `rename`, on synthetic data."""

import numpy as np
import pytest
from synthetic import (
    answers,
    assert_same_answers,
    coloured_images,
    labelled_features,
    together,
    visits,
    write_table,
    write_visits,
)

from everlearn import EverlearnError, Learner

DATA, PROBE = visits(32), visits(6, seed=9)["x"]
BY_SAMPLE = {"separate": "sample"}


def changed(data, key, **cells):
    values = data[key].copy()
    for row, value in cells.items():
        values[int(row[1:])] = value
    return data | {key: values}


@pytest.mark.parametrize(
    "text",
    [
        "id,score\nvisit-0-3,41.5\nvisit-0-4,7\n",
        "Corrections, March\n\nScore;Note;ID\n41,5;typo;VISIT-0-3\n\n7;;visit-0-4\n7;;visit-0-4\n",
    ],
)
def test_mistyped_scores_are_corrected_from_a_table(text, everlearn, tmp_path):
    model, table = tmp_path / "model", tmp_path / "fixes.csv"
    wrong = write_visits(tmp_path / "a.csv", changed(DATA, "score", r3=415000.25))
    everlearn("learn", model, wrong, "--set=separate=sample", "--accept=wild-score")
    table.write_text(text)
    assert "Corrected 2 samples." in everlearn("correct", model, table).out
    right = Learner(options=BY_SAMPLE).learn(changed(DATA, "score", r3=41.5, r4=7))
    assert_same_answers(Learner.load(model), right, PROBE)
    assert Learner.load(model).info()["score_range"] == right.info()["score_range"]
    assert "nothing was changed" in everlearn("correct", model, table).out


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("id,score\nvisit-0-3,4\nnone,5\n", 'no id "none"'),
        ("id,score\nvisit-0-3,4\nvisit-0-3,5\n", "row 2 gives"),
        ("id,score\nvisit-0-3,high\n", 'row 2: score "high" is not a number'),
        ("id,score\nvisit-0-3,400\n", "outside the model's scale"),
        ("id,score\n,4\n", "the id is empty"),
        ("id,score\n", "is empty"),
        ("name,score\nvisit-0-3,4\n", 'no "id" column'),
        ("id,label\nvisit-0-3,good\n", 'no "score" column'),
    ],
)
def test_a_bad_table_corrects_nothing(text, reason, tmp_path):
    learner = Learner(options=BY_SAMPLE | {"scale": "0..100"}).learn(DATA)
    before, table = learner.info(), tmp_path / "fixes.csv"
    table.write_text(text)
    with pytest.raises(EverlearnError, match=reason):
        learner.correct(table)
    assert learner.info() == before


def test_a_model_of_sums_names_the_ways_out():
    with pytest.raises(EverlearnError, match=r"replace=.*'separate': 'sample'"):
        Learner().learn(DATA).correct({"visit-0-3": 4})


def test_the_models_own_column_names_serve_for_corrections(everlearn, tmp_path):
    model, named = (
        tmp_path / "model",
        {"x": DATA["x"], "rating": DATA["score"], "visit": np.arange(32)},
    )
    flags = "--task=score", "--target-column=rating", "--id-column=Visit", "--set=separate=sample"
    everlearn("learn", model, write_visits(tmp_path / "a.csv", named), *flags)
    everlearn("correct", model, write_table(tmp_path / "b.csv", ["visit", "rating"], [(3, 200)]))
    info = Learner.load(model).info()
    assert (info["score_range"][1], info["columns"]) == (200, ["speed", "angle", "reach"])


def test_a_growing_sheet_neither_doubles_nor_undoes_a_correction(caplog):
    learner = Learner(options=BY_SAMPLE).learn(DATA).correct({"id": ["visit-0-3"], "score": [50.0]})
    right, later = changed(DATA, "score", r3=50), visits(8, seed=1)
    learner.check(together(right, later))
    assert "corrected" not in caplog.text
    learner.learn(together(DATA, later))
    assert "item 3: its score was corrected in the model, and that correction stands" in caplog.text
    assert_same_answers(learner, Learner(options=BY_SAMPLE).learn(together(right, later)), PROBE)


def test_one_of_several_scores_is_corrected_or_added_and_the_others_stay(tmp_path):
    scores = np.column_stack([DATA["score"], 100 - DATA["score"]])
    wrong = scores.copy()
    wrong[3, 1], wrong[4, 1] = np.nan, 900
    learner = Learner("score", options=BY_SAMPLE).learn(
        DATA | {"score": wrong}, accept="wild-score"
    )
    rows = [(f"visit-0-{row}", scores[row, 1]) for row in (3, 4)]
    learner.correct(write_table(tmp_path / "fixes.csv", ["id", "score_2"], rows))
    assert_same_answers(
        learner, Learner("score", options=BY_SAMPLE).learn(DATA | {"score": scores}), PROBE
    )


def test_a_corrected_score_keeps_its_difficulty_unless_that_is_given_too():
    data, options = DATA | {"difficulty": np.linspace(2, 3, 32)}, {"difficulty": True}
    learner = Learner(options=BY_SAMPLE | options).learn(data).correct({"visit-0-3": 50.0})
    learner.correct({"id": ["visit-0-4"], "score": [60.0], "difficulty": [4.0]})
    right = changed(changed(data, "score", r3=50, r4=60), "difficulty", r4=4)
    assert_same_answers(learner, Learner(options=BY_SAMPLE | options).learn(right), data)


@pytest.mark.parametrize("method", ["keep", "icon", "ncm", "derpp", "joint"])
def test_every_method_renames_a_class_and_learns_on_under_the_new_name(
    method, shallow_vit, everlearn, tmp_path
):
    model, probe = tmp_path / "model", coloured_images(["red", "green"], seed=1)[0]
    pictures, labels = coloured_images(["red", "green"])
    learner = Learner("label", method, shallow_vit).learn(
        pictures, np.where(labels == "red", "secret", labels)
    )
    learner.save(model)
    assert "Renamed a class." in everlearn("rename", model, "secret", "red").out
    renamed = Learner.load(model)
    assert [row[0] for row in answers(renamed, probe)] == [
        row[0].replace("secret", "red") for row in answers(learner, probe)
    ]
    more = renamed.learn(np.concatenate([pictures, probe]), np.concatenate([labels, labels])).info()
    assert (sorted(more["classes"]), more["lessons"][-1]["n"]) == (["green", "red"], 8)
    if method != "keep":
        assert "the method keep can" in everlearn("rename", model, "red", "green", status=2).err


def test_classes_are_joined_in_sums_too():
    lessons = [
        labelled_features(classes, seed=3 + i)
        for i, classes in enumerate((["cat", "Cat"], ["Cat", "dog"]))
    ]
    learner = (
        Learner()
        .learn(lessons[0], accept="look-alike-labels")
        .learn(lessons[1])
        .rename("Cat", "cat")
    )
    inputs, labels = map(np.concatenate, zip(*lessons, strict=True))
    assert_same_answers(learner, Learner().learn(inputs, np.char.lower(labels)), inputs + 1, 1e-4)
    assert [row["new_classes"] for row in learner.info()["lessons"]] == [["cat"], ["dog"]]


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        (("cot", "x"), 'nearest is "cat"'),
        (("cat", " "), "another name"),
        (("cat", "cat"), "another name"),
    ],
)
def test_a_rename_that_means_nothing_is_refused(names, reason):
    with pytest.raises(EverlearnError, match=reason):
        Learner(options=BY_SAMPLE).learn(labelled_features(["cat", "dog"])).rename(*names)
