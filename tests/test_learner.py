import numpy as np
import pytest
import torch
from synthetic import (
    answers,
    close_to,
    coloured_images,
    grey_frames,
    labelled_features,
    scored_features,
    write_image_folder,
    write_table,
    write_video,
)

from everlearn import EverlearnError, Learner

ONCE = {"epochs": 1}


def test_classes_are_their_names():
    learner = Learner().learn(labelled_features(["cat", "dog"]))
    learner.learn(labelled_features(["ant", "dog"], seed=1))
    assert learner.info()["classes"] == ["cat", "dog", "ant"]
    assert learner.evaluate(labelled_features(["ant", "cat", "dog"], seed=2))["accuracy"] == 1


def test_the_task_follows_from_the_data_and_keep_is_the_default():
    scorer = Learner().learn(scored_features(5)).info()
    labeller = Learner().learn(labelled_features(["a"])).info()
    assert (scorer["task"], scorer["method"]) == ("score", "keep")
    assert (labeller["task"], labeller["method"]) == ("label", "keep")


def test_whole_numbers_need_a_task():
    with pytest.raises(EverlearnError, match="may be scores or labels"):
        Learner().learn(np.eye(3), [1, 2, 3])


def test_the_seed_decides_the_result():
    inputs, scores = scored_features(10)
    first, again, other = (
        answers(Learner(method="magr", options=ONCE, seed=seed).learn(inputs, scores), inputs)
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_the_callers_random_state_and_gradient_mode_are_left_alone():
    state = torch.get_rng_state()
    with torch.no_grad():
        Learner(method="magr", options=ONCE).learn(scored_features(10))
        assert not torch.is_grad_enabled()
    assert torch.equal(torch.get_rng_state(), state)


def test_a_loss_that_overflows_abandons_the_lesson():
    inputs, scores = scored_features(10)
    learner = Learner(method="magr", options={"epochs": 1, "batch_size": 10, "learning_rate": 1e3})
    before = answers(learner.learn(inputs, scores), inputs)
    with pytest.raises(EverlearnError, match="stopped being finite"):
        learner.learn(scored_features(200))
    assert answers(learner, inputs) == before


def test_skipped_inputs_keep_their_place_among_predictions():
    inputs, scores = scored_features(4)
    learner = Learner(method="magr", options=ONCE).learn(inputs, scores)
    inputs[1, 0] = np.inf
    predictions = learner.predict(inputs, skip_bad=True)
    assert [p.score is None for p in predictions] == [False, True, False, False]
    assert learner.evaluate(inputs, scores, skip_bad=True)["n"] == 3


def test_progress_counts_up_to_its_total():
    reports = []
    learner = Learner(
        method="magr", options={"epochs": 2, "batch_size": 5}, progress=lambda *r: reports.append(r)
    )
    learner.learn(scored_features(11))
    assert [r[1:] for r in reports if r[0] == "Training"] == [(step, 6) for step in range(7)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "magir"}, 'nearest is "magr"'),
        ({"task": "label", "method": "magr"}, "does not do the label task"),
        ({"method": "magr", "options": {"epocs": 3}}, 'nearest is "epochs"'),
        ({"method": "magr", "options": {"epochs": 0}}, "epochs=0"),
        ({"task": "label", "options": {"epochs": 3}}, "keep has no option .* method='icon'"),
        ({"task": "rank"}, 'unknown task "rank"'),
        ({"device": "abacus"}, 'device "abacus" cannot be used'),
        ({"seed": -1}, "seed -1"),
    ],
)
def test_bad_settings_are_refused_at_once(arguments, message):
    with pytest.raises(EverlearnError, match=message):
        Learner(**arguments)


def test_an_untaught_learner_says_so():
    with pytest.raises(EverlearnError, match="no lesson yet"):
        Learner().predict(np.eye(2))


def test_images_can_be_scored(vit):
    levels = np.random.default_rng(0).permutation(np.arange(10, 250, 6))
    learner = Learner(encoder=vit).learn(grey_frames(levels), levels / 10)
    assert learner.evaluate(grey_frames(levels + 3), (levels + 3) / 10)["spearman"] > 0.8


def test_images_are_labelled_by_their_folder(vit, tmp_path):
    learner = Learner(encoder=vit).learn(write_image_folder(tmp_path / "a", ["red", "green"]))
    learner.learn(write_image_folder(tmp_path / "b", ["blue"]))
    assert learner.evaluate(coloured_images(["red", "green", "blue"], seed=1))["accuracy"] == 1


def test_videos_can_be_scored(vit, tmp_path):
    rows = [
        (write_video(tmp_path / f"{end}.mp4", grey_frames(np.linspace(0, end, 9))).name, end)
        for end in range(20, 250, 15)
    ]
    table = write_table(tmp_path / "fades.csv", ["path", "score"], rows)
    assert Learner(encoder=vit).learn(table).evaluate(table)["spearman"] > 0.8


def test_videos_that_differ_only_in_the_order_of_frames_can_be_labelled(vit, tmp_path):
    for label, step in (("brighter", 1), ("darker", -1)):
        (tmp_path / label).mkdir()
        for end in (180, 200, 220):
            frames = grey_frames(np.linspace(0, end, 8)[::step])
            write_video(tmp_path / label / f"{end}.mp4", frames)
    assert Learner(encoder=vit).learn(tmp_path).evaluate(tmp_path)["accuracy"] == 1


def test_sequences_of_varying_length_can_be_scored():
    random = np.random.default_rng(0)

    def swings(count):
        sizes = random.uniform(1, 5, count)
        clocks = [np.linspace(0, 12, random.integers(30, 90)) for _ in sizes]
        moves = [s * np.sin(t[:, None] + np.arange(3)) for s, t in zip(sizes, clocks, strict=True)]
        return moves, sizes

    assert Learner().learn(swings(40)).evaluate(swings(20))["spearman"] > 0.9


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("method", ["keep", "icon"])
def test_a_model_taught_on_a_gpu_predicts_the_same_on_a_cpu(method, vit, tmp_path):
    images, labels = coloured_images(["red", "green"])
    learner = Learner("label", method, vit, device="cuda").learn(images[::2], labels[::2])
    learner.learn(images, labels)
    learner.save(tmp_path)
    on_cpu = answers(Learner.load(tmp_path, device="cpu"), images)
    assert answers(learner, images) == [close_to(row, 1e-2) for row in on_cpu]
