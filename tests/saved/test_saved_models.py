"""Models saved by earlier releases, from synthetic data. Add folders here; never change one."""

import json
import pickle
import runpy
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from synthetic import answers, close_to, coloured_images, rows_where

from everlearn import EverlearnError, Learner
from everlearn.store import records
from everlearn.store.migrations import FORMAT

HERE = Path(__file__).parent
RECIPES = runpy.run_path(str(HERE / "make.py"))["CASES"]
CASES = sorted(str(path.parent.relative_to(HERE)) for path in HERE.glob("*/*/expected.json"))


def opened(case, folder):
    encoder = HERE / "format-1/tiny-vit" if case.endswith(("images", "videos")) else None
    return Learner.load(folder, encoder=encoder)


def assert_answers(learner, case, moment):
    expected = json.loads((HERE / case / "expected.json").read_text())[moment]
    assert answers(learner, HERE / case / "inputs.npz") == [close_to(row, 2e-3) for row in expected]


def data_of(case):
    return RECIPES[Path(case).name][0]


def assert_as_afresh(learner, case, lessons):
    """Once it has changed, it has the present fit of all that it was taught."""
    info, inputs = learner.info(), HERE / case / "inputs.npz"
    if case.startswith("format-1"):  # whose data is not kept, so its earlier answers must do
        expected = json.loads((HERE / case / "expected.json").read_text())["after_next_lesson"]
        assert [row[:1] for row in answers(learner, inputs)] == [
            close_to(r[:1], 1) for r in expected
        ]
        return
    # The earlier formats held each subject as sums.
    options = info["options"] | ({"separate": "lesson"} if case.endswith("subjects") else {})
    fresh = Learner(info["task"], encoder=info["encoder"], options=options)
    for lesson in lessons:
        fresh.learn(lesson)
    # Sums fill their gaps for good.
    tolerance = 2.5 if case.endswith(("subjects", "scores")) else 2e-3
    inputs = data_of(case)(1)["x"][1:5]
    found, wanted = ([row[:1] for row in answers(each, inputs)] for each in (learner, fresh))
    assert found == [close_to(row, tolerance) for row in wanted]


def test_every_format_has_a_model_of_each_main_method():
    wanted = {f"format-{n + 1}/{m}" for n in range(FORMAT) for m in ("keep", "magr", "icon")}
    assert {Path(case).as_posix().rpartition("-")[0] for case in CASES} >= wanted


@pytest.mark.parametrize("case", CASES)
def test_it_answers_as_when_it_was_saved_and_can_go_back(case):
    learner = opened(case, HERE / case / "model")
    assert_answers(learner, case, "saved")
    assert_answers(learner.undo(), case, "after_undo")


@pytest.mark.parametrize("case", CASES)
def test_it_goes_on_learning(case, tmp_path):
    folder, lesson = tmp_path / "model", HERE / case / "next-lesson.npz"
    learner = opened(case, shutil.copytree(HERE / case / "model", folder))
    before = learner.evaluate(lesson)
    learner.learn(lesson).save(folder)
    learner = opened(case, folder)
    after = learner.evaluate(lesson)
    assert len(learner.info()["lessons"]) == 3
    if "keep" in case:
        assert_as_afresh(learner, case, map(data_of(case), range(3)))
    elif "rmse" in after:
        assert after["rmse"] < before["rmse"]
    else:
        assert after["accuracy"] > before["accuracy"]


@pytest.mark.parametrize("method", ["keep", "icon"])
@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_pickled_learner_answers_as_it_did_and_goes_on_in_a_folder(number, method, tmp_path):
    pickled = (HERE / f"format-{number}/learners.pickle").read_bytes()
    learner, inputs, expected = pickle.loads(pickled)[method]
    targets = ["low", "high", "low"] if method == "icon" else [0.0, 1.0, 2.0]
    more = np.random.default_rng(1).normal(size=(12, 3))
    learner.learn(more, targets * 4).save(tmp_path / "model")
    earlier = Learner.load(tmp_path / "model").undo()
    for prediction, then in zip(earlier.predict(inputs), expected, strict=True):
        assert {key: asdict(prediction)[key] for key in then} == pytest.approx(then, abs=2e-3)
    if method == "icon":
        assert earlier.info()["options"]["realign"] == (number >= 3)


def test_a_pickle_of_a_newer_format_is_refused(monkeypatch):
    learner = opened("features", HERE / "format-1/keep-features/model")
    with monkeypatch.context() as patched:
        patched.setattr(records, "FORMAT", FORMAT + 1)
        pickled = pickle.dumps(learner)
    with pytest.raises(EverlearnError, match="saved by a newer everlearn"):
        pickle.loads(pickled)


def test_an_earlier_icon_goes_on_without_realigning():
    learner = opened("icon-images", HERE / "format-2/icon-images/model")
    options = learner.learn(HERE / "format-2/icon-images/next-lesson.npz").info()["options"]
    assert (options["realign"], options["encoder_slowdown"]) == (False, 1)


def test_a_tuned_encoder_gives_the_features_that_it_gave(tmp_path, monkeypatch):
    # The confidences stand for the features, so the cap on those of a small model is lifted.
    monkeypatch.setattr("everlearn.tasks.label._SUREST_UNTESTED", 1.0)
    folder = shutil.copytree(HERE / "format-2/tuned-encoder", tmp_path / "encoder")
    description = json.loads((folder / "tuned.json").read_text())
    description["base"] = str(HERE / "format-1" / description["base"])
    (folder / "tuned.json").write_text(json.dumps(description))
    learner = Learner(method="ncm", encoder=folder).learn(coloured_images(["red", "green"]))
    expected = json.loads((folder / "nearest-means.json").read_text())
    assert answers(learner, coloured_images(["green", "blue"], seed=3)[0]) == [
        close_to(row, 2e-3) for row in expected
    ]


@pytest.mark.parametrize("case", ["format-2/keep-subjects", "format-2/keep-samples"])
def test_its_subjects_can_still_be_withdrawn(case):
    lessons = [rows_where(each, each["subject"] != 3) for each in map(data_of(case), range(2))]
    assert_as_afresh(opened(case, HERE / case / "model").forget(subject=3), case, lessons)


@pytest.mark.parametrize("case", [case for case in CASES if "keep" in case][:4])
def test_a_later_copy_adds_only_its_new_lesson(case):
    learner, later = (opened(case, HERE / case / "model") for _ in range(2))
    learner.merge(later.learn(HERE / case / "next-lesson.npz"))
    assert_as_afresh(learner, case, map(data_of(case), range(3)))
    assert [entry["action"] for entry in learner.info()["log"]] == ["learn"] * 3 + ["merge"]
