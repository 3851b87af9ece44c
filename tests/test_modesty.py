"""An answer claims no more than the model knows. All data is synthetic."""

import csv
import io

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, norm
from synthetic import files_of, labelled_features, scored_features, write_feature_table

from everlearn import EverlearnError, Learner

GRAINS = pytest.mark.parametrize("separate", ["lesson", "sample"])


@pytest.fixture(scope="module", params=["keep", "magr"])
def scorer(request):
    return Learner("score", request.param).learn(scored_features(100, 10, 50))


@given(row=st.lists(st.floats(-1e6, 1e6), min_size=6, max_size=6))
def test_answers_stay_near_the_taught_range_and_span_it_when_unfamiliar(scorer, row):
    (answer,), (low, high) = scorer.predict([row]), scorer.info()["score_range"]
    leeway = 0.2 * (high - low) + 1e-9
    assert low - leeway <= answer.low <= answer.score <= answer.high <= high + leeway
    assert answer.unfamiliar == (answer.strangeness > 1)
    assert not answer.unfamiliar or (answer.low <= low and answer.high >= high)


def test_scores_beyond_the_range_keep_their_order_and_are_marked():
    learner = Learner().learn(scored_features(100, 10, 50))
    answers = learner.predict(np.outer([30, 52, 70, 200, 5000], np.linspace(-1, 1, 6)) / 25)
    assert np.all(np.diff([each.score for each in answers]) > 0)
    assert [each.unfamiliar for each in answers] == [False, False, True, True, True]


@pytest.mark.parametrize("method", ["keep", "magr"])
def test_a_scale_can_be_set_cleared_and_undone_after_teaching(method):
    learner = Learner("score", method).learn(scored_features(60, 10, 50))
    far = [[-30.0, -18, -6, 6, 18, 30]]
    (before,) = learner.predict(far)
    assert learner.set(scale="5..51").predict(far)[0].high == 51
    with pytest.raises(EverlearnError, match="outside the model's scale"):
        learner.learn(scored_features(10, 52, 60))
    assert learner.undo().predict(far) == [before]
    assert learner.set(scale=(0, 50)).set(scale="").predict(far)[0].high == before.high
    for options, cause in (({"scale": "20..30"}, "does not hold"), ({"difficulty": True}, "fixed")):
        with pytest.raises(EverlearnError, match=cause):
            learner.set(**options)


def test_a_later_lesson_may_bring_a_scale_and_strangeness_comes_last(everlearn, tmp_path):
    model = tmp_path / "model"
    first, later = (
        write_feature_table(tmp_path / f"{seed}.csv", *scored_features(30, seed=seed))
        for seed in (0, 1)
    )
    everlearn("learn", model, first)
    everlearn("learn", model, later, "--set", "scale=0..100")
    assert everlearn("info", model, "--json").json()["options"]["scale"] == "0..100"
    everlearn("set", model, "scale=0..120")
    rows = [*csv.DictReader(io.StringIO(everlearn("predict", model, first, "--with", "score").out))]
    assert [*rows[0]] == [
        "input",
        "score",
        "low",
        "high",
        "unfamiliar",
        "given_score",
        "strangeness",
    ]


def parts(count, defects=0.2, seed=0, apart=2.0, spread=1.0):
    """Good parts around 0, and defects around `apart` in the first of four columns."""
    random = np.random.default_rng(seed)
    labels = np.where(random.random(count) < defects, "defect", "good")
    inputs = random.normal(size=(count, 4))
    inputs[:, 0] = np.where(labels == "defect", apart + spread * inputs[:, 0], inputs[:, 0])
    return inputs, labels


def test_priors_set_later_give_the_model_that_had_them_from_the_start():
    lesson, (inputs, _) = parts(400, 0.05), parts(100, seed=1)
    learner = Learner().learn(lesson)
    before, wanted = (
        learner.probabilities(inputs),
        Learner(options={"priors": "equal"}).learn(lesson),
    )
    assert learner.set(priors="equal").probabilities(inputs) == pytest.approx(
        wanted.probabilities(inputs), abs=0.02
    )
    assert learner.probabilities(inputs)[:, 0].mean() > 2 * before[:, 0].mean()
    assert learner.undo().learn(parts(20, 0.5, seed=2)).info()["options"]["priors"] == "taught"


@pytest.mark.parametrize("method", ["keep", "finetune"])
def test_a_model_of_one_class_gives_no_confidence_and_says_why(method, everlearn, tmp_path, caplog):
    inputs, labels = labelled_features(["good"], each=30)
    learner = Learner("label", method).learn(inputs, labels)
    near, far = learner.predict([inputs[0], inputs[0] + 50])
    assert (near.confidence, near.unfamiliar, far.confidence, far.unfamiliar) == (
        None,
        False,
        None,
        True,
    )
    assert 'knows only the class "good"' in caplog.text
    assert learner.evaluate(inputs, labels)["calibration_error"] is None
    learner.report(tmp_path / "report.html", (inputs, labels))
    learner.save(tmp_path / "model")
    assert "will miss small differences" in everlearn("info", tmp_path / "model").out
    learner.learn(labelled_features(["bad"], each=30))
    assert learner.predict(inputs[:1])[0].confidence > 0.5


@pytest.mark.parametrize(
    ("each", "subjects", "is_sure"), [(4, 8, False), (30, 3, False), (30, 60, True)]
)
def test_a_model_that_cannot_test_itself_is_never_sure(each, subjects, is_sure):
    inputs, labels = labelled_features(["a", "b"], each)
    named = {"x": inputs, "label": labels, "subject": np.arange(2 * each) % subjects}
    learner = Learner(options={"separate": "sample"}).learn(named)
    answers, chances = learner.predict(inputs), learner.probabilities(inputs)
    assert [answer.label for answer in answers] == [*labels]
    assert (max(answer.confidence for answer in answers) > 0.751) == is_sure
    assert chances.max(1) == pytest.approx([answer.confidence for answer in answers])
    assert chances.sum(1) == pytest.approx(1)


@GRAINS
def test_one_exercise_that_cannot_be_scored_shows_in_the_headline(separate, everlearn, tmp_path):
    random = np.random.default_rng(0)
    inputs, is_lunge = random.normal(size=(300, 3)), np.arange(300) % 3 == 0
    inputs[is_lunge, 0], inputs[:, 1] = 0, is_lunge
    scores = 10 * inputs[:, 0] + 40 * is_lunge + random.normal(0, 3, 300)
    named = {"x": inputs, "score": scores, "domain": np.where(is_lunge, "lunge", "squat")}
    Learner(options={"separate": separate}).learn(named).save(tmp_path / "model")
    figures = everlearn("info", tmp_path / "model", "--json").json()["held_out"]
    verdicts = {name: own["verdict"] for name, own in figures["per_domain"].items()}
    assert verdicts == {"lunge": "no better than guessing", "squat": "useful"}
    assert figures["verdict"] == "useful in part"
    lunges = scores[is_lunge]
    assert figures["per_domain"]["lunge"]["guess_mae"] == pytest.approx(
        abs(lunges - lunges.mean()).mean()
    )
    assert 'weakest for the domain "lunge"' in everlearn("info", tmp_path / "model").out


def test_a_second_score_that_cannot_be_learnt_shows_in_the_headline():
    inputs, scores = scored_features(100)
    both = np.column_stack([scores, np.random.default_rng(5).normal(size=100)])
    assert (
        Learner().learn({"x": inputs, "score": both}).info()["held_out"]["verdict"]
        == "useful in part"
    )


@GRAINS
def test_a_rare_class_that_passes_as_the_commonest_is_counted(separate, everlearn, tmp_path):
    inputs, labels = parts(1000, 0.05, apart=1)
    learner = Learner(options={"separate": separate}).learn(inputs, labels)
    learner.rename("good", "fine").save(tmp_path / "model")
    figures, defects = learner.info()["held_out"], int((labels == "defect").sum())
    assert figures["per_class"]["defect"]["verdict"] == "no better than guessing"
    found = figures["per_class"]["defect"]["accuracy"]
    passed = round(defects * (1 - found))
    assert figures["commonest"] == {"label": "fine", "others": defects, "passed": passed}
    assert passed > 0.8 * defects
    assert f'{passed} are taken for "fine"' in everlearn("info", tmp_path / "model").out


@GRAINS
@pytest.mark.parametrize(("misses", "spread"), [(0.05, 1), (0.1, 1), (0.1, 2)])
def test_the_share_of_misses_is_the_one_asked_for(misses, spread, separate):
    learner = Learner(options={"separate": separate}).learn(parts(3000, spread=spread))
    test = parts(3000, seed=1, spread=spread)
    asking = learner.set(passing="good", misses=misses).info()["held_out"]["asking"]
    found, defects = learner.evaluate(test), (test[1] == "defect").sum()
    # The threshold is itself an estimate from as many defects, which doubles the variance.
    assert found["missed"] == pytest.approx(
        misses, abs=2.5 * binom.std(defects, misses) * 2**0.5 / defects
    )
    assert found["held_back"] == pytest.approx(norm.sf(2 + spread * norm.ppf(misses)), abs=0.1)
    for key in ("asked", "held_back"):
        assert asking[key] == pytest.approx(found[key], abs=0.04)


def test_the_threshold_follows_later_lessons_even_of_one_class_each():
    (inputs, labels), test = parts(2000), parts(3000, seed=1)
    learner = Learner(options={"passing": "good", "misses": "10%"})
    for name in ("defect", "good"):
        learner.learn(inputs[labels == name], labels[labels == name])
    assert learner.info()["held_out"]["per_class"]["defect"]["is_estimated"]
    assert learner.evaluate(test)["missed"] == pytest.approx(0.1, abs=0.05)


def test_with_too_few_defects_every_pass_is_checked(everlearn, tmp_path):
    inputs, labels = parts(100, 0.1, apart=8)
    Learner().learn(inputs, labels).save(model := tmp_path / "model")
    assert 'check every "good"' in everlearn("set", model, "passing=good", "misses=0.01").out
    answers = Learner.load(model).predict(inputs)
    assert [each.ask_a_person for each in answers] == [each.label == "good" for each in answers]
    assert "nearest is" in everlearn("set", model, "passing=god", status=2).err
    everlearn("set", model, "passing=")
    assert "ask_a_person" not in Learner.load(model).predict_rows(inputs)[0]


def test_asking_survives_a_renaming_and_an_export(tmp_path):
    learner = Learner(options={"passing": "good"}).learn(parts(500))
    inputs = np.vstack([parts(50, seed=1)[0], [-40, 0, 0, 0]]).astype(np.float32)
    asked = [each.ask_a_person for each in learner.predict(inputs)]
    assert asked[-1]  # as it is unfamiliar
    assert 5 < sum(asked) < 45
    assert [each.ask_a_person for each in learner.rename("good", "ok").predict(inputs)] == asked
    learner.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert session.run(["ask_a_person"], {"inputs": inputs})[0].tolist() == asked


def test_a_forgotten_class_leaves_no_name_among_the_counted_answers(tmp_path):
    inputs, labels = parts(300, 0.5, apart=0.5)
    learner = Learner().learn(inputs[labels == "defect"], labels[labels == "defect"], name="gone")
    learner.learn(inputs[labels == "good"], labels[labels == "good"]).forget("gone").save(tmp_path)
    assert not any(b"defect" in content for content in files_of(tmp_path).values())
