from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import multivariate_normal
from synthetic import (
    answers,
    close_to,
    coloured_images,
    files_of,
    grey_frames,
    labelled_features,
    scored_features,
    write_table,
)

from everlearn import EverlearnError, Learner
from everlearn.data.sample import Sample
from everlearn.methods.keep.fit.ridge import Design

APART = [{"separate": "sample"}, {"separate": "sample", "products": True}, {"products": True}]
MEMORIES = st.sampled_from([{}, *APART])
TASKS = st.sampled_from(["score", "label"])


def taught(*lessons, task=None, encoder=None, **options):
    learner = Learner(task, "keep", encoder, options=options)
    for lesson in lessons:
        learner.learn(lesson)
    return learner


def awkward_data(task, seed, count, has_rare_values=True):
    """With a constant, a year and a tiny unit. Rare values are a flag and, by the seed, gaps."""
    random = np.random.default_rng(seed)
    plain = random.normal(size=(count + 8, 2))
    year, flag = random.integers(2020, 2026, count + 8), random.random(count + 8) < 0.15
    inputs = np.column_stack([plain * [1, 1e-6], np.full(count + 8, 0.1), year, flag])
    scores = 50 + 10 * plain[:, 0] * plain[:, 1] + 5 * plain[:, 0] + random.normal(size=count + 8)
    if not has_rare_values:
        inputs = inputs[:, :4]
    elif seed % 2:
        inputs[random.random(inputs.shape) < [0.1, 0, 0, 0.05, 0]] = np.nan
    targets = scores if task == "score" else np.digitize(scores, [42, 50, 58]).astype(str)
    return inputs[:count], targets[:count], inputs[count:]


def cut(inputs, targets, seed, pieces):
    """Sorted first, so that each lesson has its own scores or classes."""
    random = np.random.default_rng(seed)
    edges = np.sort(random.choice(np.arange(1, len(inputs)), pieces - 1, replace=False))
    parts = np.split(np.argsort(targets), edges)
    return [(inputs[parts[i]], targets[parts[i]]) for i in random.permutation(pieces)]


def assert_alike(found, wanted, test):
    own, others = answers(found, test), answers(wanted, test)
    # Sums of tiny lessons may not yet test themselves, and such a model is at most 75% sure.
    are_tested = {bool(each.info()["held_out"]) for each in (found, wanted)}
    if "classes" in found.info() and len(are_tested) > 1:
        own, others = ([(a, min(b, 0.75), c) for a, b, c in each] for each in (own, others))
    # Scores range over about 50, so this is well within 1e-4 of the range.
    assert own == [close_to(answer, 1e-3) for answer in others]


@settings(max_examples=24)
@given(TASKS, st.integers(0, 999), st.integers(12, 60), st.integers(2, 6), MEMORIES)
def test_any_split_in_any_order_gives_the_joint_fit(task, seed, count, pieces, options):
    inputs, targets, test = awkward_data(task, seed, count, "separate" in options)
    split = taught(*cut(inputs, targets, seed, pieces), **options)
    assert_alike(split, taught((inputs, targets), **options), test)


@settings(max_examples=12)
@given(TASKS, st.integers(0, 999), st.integers(1, 3), MEMORIES)
def test_merging_gives_the_joint_fit(task, seed, first_site, options):
    inputs, targets, test = awkward_data(task, seed, 40, "separate" in options)
    lessons = cut(inputs, targets, seed, 5)
    parts = lessons[:first_site], lessons[first_site:4], lessons[4:]
    sites = [taught(*part, **options) for part in parts]
    merged = sites[0].merge(*sites[1:])
    assert_alike(merged, taught((inputs, targets), **options), test)
    assert len({lesson["name"] for lesson in merged.info()["lessons"]}) == 5


@settings(max_examples=8)
@given(TASKS, st.integers(0, 999), st.integers(0, 3), st.sampled_from(APART))
def test_forgetting_leaves_the_model_that_would_have_been(task, seed, withdrawn, options):
    inputs, targets, test = awkward_data(task, seed, 40, "separate" in options)
    lessons = cut(inputs, targets, seed, 4)
    forgetful = taught(*lessons, **options).forget(f"lesson-{withdrawn + 1}")
    never = taught(*lessons[:withdrawn], *lessons[withdrawn + 1 :], **options)
    assert_alike(forgetful, never, test)
    known = "classes" if task == "label" else "score_range"
    assert forgetful.info()[known] == never.info()[known]


def test_one_picture_of_each_class_is_judged_by_the_encoders_own_feature(shallow_vit):
    pictures = np.random.default_rng(0).integers(0, 256, (42, 4, 4, 3), np.uint8)
    learner = taught((pictures[:2], ["0", "1"]), encoder=shallow_vit)
    encoder, main = learner._model.encoder, learner._model.additive.layout.main
    read = [encoder.reader.read(Sample("", "", picture)) for picture in pictures]
    features = torch.nn.functional.normalize(encoder.stem(torch.stack(read))[:, main])
    nearest = (features[2:] @ features[:2].T).argmax(1).tolist()
    assert [int(each.label) for each in learner.predict(pictures[2:])] == nearest


def test_recordings_at_different_rates_give_one_model_in_either_order(tmp_path):
    def lesson(rate, sizes):
        times = np.arange(0, 2, 1 / rate)
        rows = (
            zip(times, size * np.sin(3 * times), np.cos(size * times), strict=True)
            for size in sizes
        )
        names = (tmp_path / f"{rate}-{size}.csv" for size in sizes)
        header = ["time", "knee", "hip"]
        return [write_table(n, header, r) for n, r in zip(names, rows, strict=True)], sizes

    slow, quick, test = lesson(25, [1.0, 3, 5, 7]), lesson(60, [2.0, 4, 6, 8]), lesson(50, [4.5])[0]
    assert_alike(taught(slow, quick), taught(quick, slow), test)
    assert_alike(taught(slow).merge(taught(quick)), taught(quick, slow), test)


def test_with_many_samples_labels_follow_bayes_rule():
    random, centres = np.random.default_rng(0), np.array([[0.0, 0], [2, 0], [1, 3]])
    counts, covariance = np.array([12_000, 2_000, 1_000]), [[1, 0.5], [0.5, 2]]
    classes = np.repeat([0, 1, 2], counts)
    inputs = centres[classes] + random.multivariate_normal([0, 0], covariance, len(classes))
    test = inputs[::300]
    likelihoods = np.array([multivariate_normal(c, covariance).logpdf(test) for c in centres]).T
    for priors, log_priors in (("taught", np.log(counts)), ("equal", 0)):
        found = taught((inputs, classes), task="label", priors=priors).probabilities(test)
        assert found == pytest.approx(softmax(likelihoods + log_priors, axis=1), abs=0.06)


def test_products_fit_what_no_straight_line_can_and_the_intervals_cover():
    inputs, scores, _ = awkward_data("score", 0, 900)
    lesson, test = (inputs[:300], scores[:300]), (inputs[300:], scores[300:])
    curved, straight = (taught(lesson, products=on).evaluate(test) for on in (True, False))
    assert curved["rmse"] < 1.2 < 5 < straight["rmse"]
    assert 0.85 <= curved["coverage"] <= 0.95


def test_the_difficulty_is_divided_out_and_multiplied_back():
    inputs, quality = scored_features(60, 20, 30)
    difficulty = np.random.default_rng(1).uniform(1, 4, 60)
    dives = {"x": inputs, "score": quality * difficulty, "difficulty": difficulty}
    scores = [row[0] for row in answers(taught(dives, difficulty=True), dives)]
    plain = [row[0] for row in answers(taught((inputs, quality)), inputs)]
    assert scores == pytest.approx(plain * difficulty, rel=1e-5)


@pytest.mark.parametrize("family", ["vit", "dinov2_with_registers", "resnet", "timm:test_resnet"])
def test_images_are_described_alike_whatever_the_seed(family, tiny_encoder):
    lessons = [coloured_images(names, each=6) for names in (["red", "green"], ["blue"])]
    sites = [
        Learner("label", "keep", tiny_encoder(family), seed=seed, options={"size": 32}).learn(
            lesson
        )
        for seed, lesson in enumerate(lessons)
    ]
    test = coloured_images(["red", "green", "blue"], seed=1)
    assert sites[0].merge(sites[1]).evaluate(test)["accuracy"] == 1


def test_a_video_differs_from_its_reverse(vit):
    clips = [grey_frames(np.linspace(low, 250, 8), side=16) for low in range(0, 100, 10)]
    videos = np.stack([way for clip in clips for way in (clip, clip[::-1])])
    labels = ["dawn", "dusk"] * 10
    learner = taught((videos[:14], labels[:14]), encoder=vit, frames=8)
    assert learner.evaluate(videos[14:], labels[14:])["accuracy"] == 1


def test_the_same_data_in_another_order_needs_a_flag():
    inputs, scores = scored_features(20)
    learner = taught((inputs, scores))
    with pytest.raises(EverlearnError, match='already taught, as "lesson-1"'):
        learner.learn(inputs[::-1], scores[::-1])
    with pytest.raises(EverlearnError, match="would count twice"):
        learner.merge(taught((inputs, scores)))
    assert len(learner.learn(inputs, scores, repeat=True).info()["lessons"]) == 2


def test_a_lesson_too_large_for_the_room_is_stored_as_sums_and_says_so_first(vit, caplog):
    small, large = (coloured_images(["red", "green"], each, seed=each) for each in (3, 20))
    room, said = 1e-6 * taught(small, encoder=vit).info()["bytes"], []

    def progress(activity, *_):
        said.append((activity, "stored as sums" in caplog.text))

    learner = Learner(encoder=vit, options={"forget_room": room}, progress=progress)
    learner.learn(small)
    said.clear()
    learner.learn(large)
    assert {told for activity, told in said if activity == "Encoding"} == {True}
    assert learner.info()["remembered"] == {"samples": 6, "summed_samples": 40}
    test = coloured_images(["red", "green"], seed=1)
    assert learner.evaluate(test)["accuracy"] == 1
    assert_alike(learner.forget("lesson-2"), taught(small, encoder=vit), test[0])


@pytest.mark.parametrize("other", [{"separate": "lesson"}, {"descriptor_version": 2}])
def test_pictures_merge_whatever_their_grain_or_edition(other, vit):
    lessons = [coloured_images(names, each=6) for names in (["red", "green"], ["blue"])]
    ours, theirs = taught(lessons[0], encoder=vit), taught(lessons[1], encoder=vit, **other)
    test = coloured_images(["red", "green", "blue"], seed=1)
    for first, second in ((ours, theirs), (theirs, ours)):
        assert deepcopy(first).merge(second).evaluate(test)["accuracy"] == 1


def test_a_rename_fits_nothing_and_the_penalties_are_stored(monkeypatch, tmp_path):
    learner = taught(labelled_features(["a", "b"]))
    monkeypatch.setattr(Design, "solve", None)
    learner.rename("a", "z").save(tmp_path)
    assert Learner.load(tmp_path).info()["classes"] == ["z", "b"]
    assert Learner.load(tmp_path)._model.method.predictor.penalties.shape == (1, 1)


def test_a_small_lesson_leaves_the_files_of_the_others_as_they_are(vit, tmp_path):
    learner = taught(coloured_images(["red", "green"], each=40), encoder=vit)
    learner.save(tmp_path)
    before = {path.name: path.stat().st_ino for path in tmp_path.glob("state*")}
    learner.learn(coloured_images(["red"], each=2, seed=1)).save(tmp_path)
    assert before.items() <= {path.name: path.stat().st_ino for path in tmp_path.iterdir()}.items()
    assert len(list(tmp_path.glob("state*"))) == 4


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (lambda: taught(labelled_features(["a", "b"])), "differ in their task"),
        (lambda: taught((np.eye(3), [1.0, 2, 3])), "number of features"),
        (lambda: taught(scored_features(9), products=True), r"products \(False and True\)"),
        (lambda: Learner("score", "magr").learn(scored_features(5)), "magr cannot be merged"),
    ],
)
def test_unlike_models_are_not_merged(other, reason):
    learner = taught(scored_features(8))
    before = learner.info()
    with pytest.raises(EverlearnError, match=reason):
        learner.merge(other())
    assert learner.info() == before


def test_wide_lessons_stay_apart_in_little_room_and_hold_no_sample(tmp_path):
    random = np.random.default_rng(0)
    lessons = [(random.normal(size=(12, 400)), random.normal(size=12)) for _ in range(4)]
    learner = taught(*lessons)
    assert_alike(learner.forget("lesson-1"), taught(*lessons[1:]), lessons[0][0])
    for entry, (inputs, _) in zip(learner._model.ledger.entries, lessons[1:], strict=True):
        # Orthogonal rows are fixed by the scatter, whichever samples gave it.
        rows = entry.groups[0].scatter.numpy()
        assert rows @ rows.T == pytest.approx(np.diag(np.square(rows).sum(1)), abs=1e-8)
        assert rows[:, :3].T @ rows[:, :3] == pytest.approx(11 * np.cov(inputs[:, :3].T), abs=1e-4)


def test_stretching_lets_predictions_reach_rare_scores_and_the_intervals_still_cover():
    random = np.random.default_rng(0)
    scores = random.normal(50, 10, 4000)
    inputs = scores[:, None] + random.normal(0, 10, (4000, 1))
    lesson, test = (inputs[:2000], scores[:2000]), (inputs[2000:], scores[2000:])
    plain, spread, unbiased = (taught(lesson, stretch=s, products=False) for s in (0, 0.5, 1))
    found = [[row[0] for row in answers(model, test[0])] for model in (plain, spread, unbiased)]
    assert np.polyfit(test[1], found[0], 1)[0] == pytest.approx(0.5, abs=0.05)
    assert np.std(found[1]) == pytest.approx(10, abs=0.5)
    assert np.polyfit(test[1], found[2], 1)[0] == pytest.approx(1, abs=0.1)
    assert unbiased.evaluate(test)["coverage"] == pytest.approx(0.9, abs=0.02)


def test_adapting_keeps_colours_apart_and_stays_exact(vit):
    lessons = [coloured_images(names, each=6) for names in (["red", "green"], ["blue", "yellow"])]
    test = coloured_images(["red", "green", "blue", "yellow"], seed=1)
    forwards, backwards = (taught(*lessons[::way], encoder=vit, adapt=True) for way in (1, -1))
    assert forwards.evaluate(test)["accuracy"] == 1
    assert_alike(forwards, backwards, test[0])
    with pytest.raises(EverlearnError, match="option adapt"):
        forwards.merge(taught(coloured_images(["red"], seed=2), encoder=vit))


def test_too_many_features_are_refused_at_once():
    with pytest.raises(EverlearnError, match="up to 8,192 features"):
        taught((np.eye(2, 9000), [1.0, 2]))


def test_the_commands_merge_and_forget_and_leave_nothing_of_the_lesson(everlearn, tmp_path):
    for site, classes in (("a", ["cat", "dog"]), ("b", ["ant", "dog", "secret"])):
        inputs, labels = labelled_features(classes, seed=len(classes))
        np.savez(tmp_path / site, x=inputs, label=labels)
        everlearn(
            "learn", tmp_path / site, tmp_path / f"{site}.npz", "--method=keep", "--name", site
        )
    first, second, merged = (tmp_path / name for name in ("a", "b", "merged"))
    assert "already holds" in everlearn("merge", first, second, first, status=2).err
    assert "4 classes" in everlearn("merge", merged, first, second).out
    assert everlearn("evaluate", merged, tmp_path / "b.npz", "--json").json()["accuracy"] == 1

    assert 'nearest is "b"' in everlearn("forget", merged, "bb", status=2).err
    everlearn("forget", merged, "b")
    assert b"secret" not in b"".join(files_of(merged).values())
    assert_alike(Learner.load(merged), Learner.load(first), inputs)
    assert "only lesson" in everlearn("forget", merged, "a", status=2).err
