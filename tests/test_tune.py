"""`tune`, on a tiny random network and synthetic pictures."""

import shutil

import numpy as np
import pytest
from synthetic import answers, close_to, coloured_images, scored_features

from everlearn import EverlearnError, Learner, tune

pytestmark = pytest.mark.xdist_group("tune")


def stripes(count, seed):
    """Faint stripes of any phase, across or down, on any grey: random features barely see them."""
    random, wave = np.random.default_rng(seed), np.arange(16) * np.pi / 2
    lines = 25 * np.sin(wave + random.uniform(0, 7, (count, 1, 1))) * np.ones((16, 1))
    across = np.arange(count) % 2 == 0
    pixels = np.where(across[:, None, None], lines, lines.swapaxes(1, 2))[..., None]
    pixels = (
        pixels + random.uniform(60, 190, (count, 1, 1, 3)) + random.normal(0, 8, (count, 16, 16, 3))
    )
    subjects = [f"{seed}-{number // 2}" for number in range(count)]
    return {
        "x": pixels.astype(np.uint8),
        "label": np.where(across, "across", "down"),
        "subject": subjects,
    }


@pytest.fixture(scope="module")
def tuned(shallow_vit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned") / "encoder"
    options = {
        "depth": "all",
        "augment": False,
        "epochs": 15,
        "pretrained_rate": 3e-3,
        "bfloat16": "never",
    }
    return folder, tune(folder, stripes(240, 0), encoder=shallow_vit, options=options)


def test_it_helps_and_says_so_and_any_model_can_use_the_folder(tuned, shallow_vit, tmp_path):
    folder, outcome = tuned
    assert (outcome["verdict"], outcome["by"]) == ("helped", "subject")
    assert outcome["tuned_on"] + outcome["n"] == 240
    elsewhere = shutil.copytree(folder, tmp_path / "copy")
    plain, adapted = (
        Learner(encoder=each).learn(stripes(60, 1)) for each in (shallow_vit, elsewhere)
    )
    before, after = (each.evaluate(stripes(200, 2))["accuracy"] for each in (plain, adapted))
    assert after > before + 0.1
    assert after == pytest.approx(outcome["after"], abs=0.1)
    with pytest.raises(EverlearnError, match="encoder's weights"):
        plain.merge(adapted)


def test_what_tuned_the_encoder_never_counts_as_held_out(tuned, caplog):
    folder, outcome = tuned
    lesson = stripes(240, 0)
    assert Learner(encoder=folder).learn(lesson).info()["held_out"]["n"] == outcome["n"]
    same_people = stripes(240, 3) | {"subject": lesson["subject"]}
    assert Learner(encoder=folder).learn(same_people).info()["held_out"]["n"] == outcome["n"]
    Learner(encoder=folder).learn(stripes(20, 4)).evaluate(lesson)
    assert f"was taught {outcome['tuned_on']} of these 240" in caplog.text
    with pytest.raises(EverlearnError, match="was tuned with size=16"):
        Learner(encoder=folder, options={"size": 32}).learn(lesson)


def test_lessons_on_it_are_exact(tuned):
    lesson, test = stripes(60, 0), stripes(6, 5)["x"]
    halves = [
        {key: rows[part] for key, rows in lesson.items()} for part in (slice(25), slice(25, 60))
    ]
    merged = (
        Learner(encoder=tuned[0]).learn(halves[1]).merge(Learner(encoder=tuned[0]).learn(halves[0]))
    )
    joint = Learner(encoder=tuned[0]).learn(lesson)
    assert answers(merged, test) == [close_to(answer, 2e-3) for answer in answers(joint, test)]


def test_the_command_says_when_it_made_no_difference(everlearn, shallow_vit, tmp_path):
    pictures, labels = coloured_images(["red", "blue"], each=25)
    np.savez(tmp_path / "easy.npz", x=pictures, label=labels)
    command = (
        "tune",
        tmp_path / "out",
        tmp_path / "easy.npz",
        "--encoder",
        shallow_vit,
        "--set=epochs=1",
    )
    assert "from 100% to 100%.\nThat is no clear difference" in everlearn(*command).out
    assert "already exists" in everlearn(*command, status=2).err


def test_what_cannot_tune_is_refused_and_leaves_no_folder(shallow_vit, tmp_path):
    for data, cause in (
        (scored_features(50), "only images or videos"),
        (stripes(6, 0), "too few subjects"),
    ):
        with pytest.raises(EverlearnError, match=cause):
            tune(tmp_path / "out", data, encoder=shallow_vit)
    assert not (tmp_path / "out").exists()
