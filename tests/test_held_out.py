"""What a model says of itself, and of each answer, against new synthetic subjects."""

import numpy as np
import pytest
from synthetic import answers, coloured_images, scored_features, write_feature_table

from everlearn import EverlearnError, Learner

GRAINS = pytest.mark.parametrize("grain", ["lesson", "sample"])


def near_twins(subjects, seed, signal=1.0, each=6):
    """Each subject has a look of its own, which its samples share, as they share its score."""
    random = np.random.default_rng(seed)
    looks = random.normal(size=(subjects, 80))
    scores = 50 + 5 * signal * looks[:, :4].sum(1) + random.normal(0, 7, subjects)
    inputs = np.repeat(looks, each, axis=0) + random.normal(0, 0.05, (subjects * each, 80))
    names = np.repeat([f"{seed}-{number}" for number in range(subjects)], each)
    return {"x": inputs, "score": np.repeat(scores, each), "subject": names}


def graded(data):
    return {
        "x": data["x"],
        "label": np.where(data["score"] > 47, "good", "poor"),
        "subject": data["subject"],
    }


@GRAINS
def test_near_twins_fool_neither_the_figure_nor_the_intervals(grain):
    lesson, test = near_twins(100, 0), near_twins(600, 1, each=1)
    learner = Learner(options={"separate": grain}).learn(lesson)
    own, found = learner.info()["held_out"], learner.evaluate(test)
    assert (own["n"], own["by"], own["verdict"]) == (600, "subject", "useful")
    assert own["mae"] == pytest.approx(found["mae"], rel=0.15)
    assert own["guess_mae"] == pytest.approx(
        np.abs(lesson["score"] - lesson["score"].mean()).mean()
    )
    assert 0.85 <= found["coverage"] <= 0.96
    assert np.mean([answer.unfamiliar for answer in learner.predict(test)]) < 0.02
    fooled = Learner(options={"held_out": False}).learn(lesson).evaluate(test)
    assert fooled["coverage"] < 0.7
    assert fooled["mae"] > 1.05 * found["mae"]


@GRAINS
def test_near_twins_fool_neither_the_accuracy_nor_the_confidences(grain):
    lesson, test = graded(near_twins(150, 0)), graded(near_twins(800, 1, each=1))
    learner = Learner(options={"separate": grain}).learn(lesson)
    own, found = learner.info()["held_out"], learner.evaluate(test)
    assert own["accuracy"] == pytest.approx(found["accuracy"], abs=0.08)
    assert own["guess_accuracy"] == pytest.approx(np.mean(lesson["label"] == "good"))
    assert found["calibration_error"] < 0.08
    assert (
        Learner(options={"held_out": False}).learn(lesson).evaluate(test)["calibration_error"] > 0.1
    )


@pytest.mark.parametrize("form", [dict, graded])
def test_features_that_tell_nothing_are_not_called_useful_but_by_chance(form):
    verdicts = [
        Learner(options={"products": False})
        .learn(form(near_twins(40, seed, signal=0)))
        .info()["held_out"]["verdict"]
        for seed in range(6)
    ]
    assert verdicts.count("useful") <= 1
    assert verdicts.count("no better than guessing") >= 4


@GRAINS
def test_the_figure_covers_lessons_that_are_gone_and_survives_merging(grain):
    lessons = [near_twins(30, seed, each=2) for seed in range(3)]
    whole = {key: np.concatenate([lesson[key] for lesson in lessons]) for key in lessons[0]}
    first, second, joint = (Learner(options={"separate": grain}) for _ in range(3))
    merged = first.learn(lessons[0]).learn(lessons[1]).merge(second.learn(lessons[2]))
    found, wanted = merged.info()["held_out"], joint.learn(whole).info()["held_out"]
    assert found["n"] == 180
    # Each lesson of the sums was tested on a model of less data, and so is judged a little harshly.
    assert (
        wanted["mae"] * 0.95 < found["mae"] < wanted["mae"] * (1.2 if grain == "lesson" else 1.001)
    )


def test_it_says_when_more_data_no_longer_helps():
    inputs, scores = scored_features(1500)
    assert Learner().learn(inputs, scores).info()["held_out"]["more_data_helps"] is False
    assert Learner().learn(near_twins(100, 0)).info()["held_out"]["more_data_helps"] is True


def test_learn_info_and_the_report_give_the_verdict_and_no_training_error(everlearn, tmp_path):
    model, page = tmp_path / "model", tmp_path / "page.html"
    few = everlearn(
        "learn", model, write_feature_table(tmp_path / "a.csv", *scored_features(10))
    ).out
    assert "too little data to tell" in few
    assert everlearn("info", model, "--json").json()["held_out"] is None
    table = write_feature_table(tmp_path / "b.csv", *scored_features(60, seed=1))
    texts = [everlearn("learn", model, table).out, everlearn("info", model).out]
    everlearn("report", model, "--output", page)
    own = everlearn("info", model, "--json").json()["held_out"]
    assert own["by"] == "sample"
    for text in (*texts, page.read_text()):
        assert f"misses by {own['mae']:.3g} on average" in text
        assert f"{own['guess_mae']:.3g}: useful." in text
        assert "may flatter" in text
        assert "error then" not in text
    assert (
        "cannot tell how well" in everlearn("learn", tmp_path / "other", table, "--method=magr").out
    )


@pytest.mark.parametrize("count", [3, 10, 20])
def test_intervals_hold_with_few_samples(count):
    covered = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        inputs = random.normal(size=(count + 50, 6))
        scores = inputs @ random.normal(size=6) + random.normal(size=count + 50)
        learner = Learner().learn(inputs[:count], scores[:count])
        covered.append(learner.evaluate(inputs[count:], scores[count:])["coverage"])
    assert 0.85 <= np.mean(covered) < 0.995


def test_one_sample_gives_a_wide_interval():
    (answer,) = Learner().learn([[1.0, 2.0]], [34.3]).predict([[1.5, 2.0]])
    assert answer.low < 0 < 100 < answer.high


@pytest.mark.parametrize("method", ["keep", "magr"])
def test_intervals_widen_away_from_what_was_taught(method):
    inputs, scores = scored_features(80)
    learner = Learner("score", method).learn(inputs, scores)
    near, far = learner.predict(inputs[0] + np.array([[0] * 6, [3] * 6]))
    assert far.high - far.low > 1.5 * (near.high - near.low)


@pytest.mark.parametrize("method", ["keep", "magr"])
def test_a_scale_holds_scores_and_intervals_and_refuses_scores_outside(method):
    inputs, scores = scored_features(60, -1, 5)
    ratings, inputs = scores.round().clip(0, 4), 25 * inputs
    bounded, free = (
        Learner("score", method, options=o).learn(inputs, ratings) for o in ({"scale": "0..4"}, {})
    )
    ends = [np.array(answers(each, inputs))[:, :3] for each in (bounded, free)]
    assert (ends[0].min(), ends[0].max()) == (0, 4)
    assert ends[1].min() < 0 < 4 < ends[1].max()
    with pytest.raises(
        EverlearnError, match=r"item 1: score 40 lies outside the model's scale, 0\.\.4"
    ):
        bounded.learn(inputs[:2] + 1, [4.0, 40.0])


def test_learn_suggests_a_scale_for_ratings_alone(everlearn, tmp_path):
    inputs, scores = scored_features(40, 0.5, 5.5)
    for name, column in (("ratings", scores.round()), ("times", scores)):
        table = write_feature_table(tmp_path / f"{name}.csv", inputs, column)
        assert ("set MODEL scale=1..5" in everlearn("learn", tmp_path / name, table).out) == (
            name == "ratings"
        )
    assert (
        "as in 0..4" in everlearn("learn", tmp_path / "m", table, "--set=scale=5..1", status=2).err
    )


def test_a_rare_class_is_not_named_on_weak_evidence():
    def line(count, seed):
        is_bad = np.arange(count) < count / 50
        return np.random.default_rng(seed).normal(2 * is_bad, 1)[:, None], np.where(
            is_bad, "bad", "ok"
        )

    inputs, labels = line(6000, 9)
    chances = np.mean(
        [Learner().learn(line(1000, s)).probabilities(inputs)[:, 0] for s in range(4)], 0
    )
    assert chances[chances > 0.2].mean() == pytest.approx(
        (labels[chances > 0.2] == "bad").mean(), abs=0.12
    )


@pytest.mark.parametrize(("width", "column"), [(3, 2), (1100, 1), (1100, 1099)])
def test_one_wild_or_changed_column_among_many_is_unfamiliar(width, column):
    inputs = np.random.default_rng(0).normal(size=(43, width))
    inputs[:, 0] = 0.1
    learner = Learner().learn(inputs[3:], inputs[3:, 1])
    inputs[1, 0], inputs[2, column] = 1e6, -999
    assert [answer.unfamiliar for answer in learner.predict(inputs[:3])] == [False, True, True]


@pytest.mark.parametrize("known", [["red"], ["red", "green"]])
def test_an_untaught_class_is_unfamiliar_from_the_first_few_images(known, vit):
    learner = Learner(encoder=vit).learn(coloured_images(known, each=5))
    same, other = (coloured_images(names, each=10, seed=1)[0] for names in (known, ["blue"]))
    assert np.mean([answer.unfamiliar for answer in learner.predict(same)]) <= 0.1
    assert all(answer.unfamiliar for answer in learner.predict(other))


def test_with_one_image_per_class_the_nearest_one_is_named(vit):
    names = ["red", "green", "blue", "yellow"]
    learner = Learner(encoder=vit).learn(coloured_images(names, each=1))
    test = coloured_images(names, seed=1)
    assert learner.evaluate(test)["accuracy"] == 1
    assert not any(answer.unfamiliar for answer in learner.predict(test[0]))


@pytest.mark.parametrize("subjects", [2, 4])
def test_twins_of_a_few_subjects_give_little_confidence(subjects):
    confidences = []
    for seed in range(6):
        lesson = near_twins(subjects, seed)
        labels = {
            "x": lesson["x"],
            "label": np.arange(6 * subjects) // 6 % 2,
            "subject": lesson["subject"],
        }
        learner = Learner("label", options={"products": False}).learn(labels)
        confidences += [answer.confidence for answer in learner.predict(near_twins(20, 9, each=1))]
    assert np.mean(confidences) < 0.7


@pytest.mark.parametrize("held_out", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_two_subjects_of_near_twins_are_not_given_each_others_label(seed, held_out):
    lesson = near_twins(2, seed)
    lesson = {"x": lesson["x"], "label": lesson["subject"], "subject": lesson["subject"]}
    learner = Learner(options={"products": False, "held_out": held_out}).learn(lesson)
    assert learner.evaluate(lesson)["accuracy"] == 1


def test_confidence_falls_for_a_row_far_beyond_those_taught():
    inputs, scores = scored_features(80)
    learner = Learner(options={"products": False}).learn(inputs, scores > np.median(scores))
    near, far = learner.predict(inputs[scores.argmax()] * np.array([[1], [1000]]))
    assert far.confidence < 0.6 < 0.95 < near.confidence
