"""`explain` on synthetic inputs, where one known part decides the answer."""

import re

import numpy as np
import pytest
from bodies import cycles, squatting
from synthetic import grey_frames, write_feature_table

from everlearn import EverlearnError, Learner
from everlearn.motion.joints import SKELETONS

RANDOM = np.random.default_rng


def scores_of(learner, inputs):
    return np.array([answer.score for answer in learner.predict(inputs)])


def assert_effects_are_those_of_removing(learner, item, removed, explanation):
    """`removed` has the item without each part, by the part's name."""
    moves = dict(
        zip(
            removed,
            scores_of(learner, [item]) - scores_of(learner, [*removed.values()]),
            strict=True,
        )
    )
    reasons = explanation["reasons"]
    assert {r["part"]: r["effect"] for r in reasons} == pytest.approx(moves, abs=1e-3)
    assert reasons[0]["part"] == max(moves, key=lambda part: abs(moves[part]))
    assert [abs(r["effect"]) for r in reasons] == sorted(
        (abs(r["effect"]) for r in reasons), reverse=True
    )


@pytest.mark.parametrize("method", ["keep", "magr"])
def test_the_columns_of_a_table(method, tmp_path):
    inputs = RANDOM(0).normal(size=(120, 4)).round(2)
    table = write_feature_table(tmp_path / "rows.csv", inputs, inputs @ [1, 0, -6, 2])
    learner, row = Learner("score", method).learn(table), np.ones(4)
    (explanation,) = learner.explain([row])
    removed = {f"f{i}": np.where(np.arange(4) == i, inputs.mean(0), row) for i in range(4)}
    assert_effects_are_those_of_removing(learner, row, removed, explanation)
    assert explanation["reasons"][0]["part"] == "f2"
    assert explanation["score"] == pytest.approx(learner.predict([row])[0].score, abs=1e-4)


def test_the_joints_of_a_skeleton_by_name():
    random, reach, names = RANDOM(0), RANDOM(1).uniform(0, 1, 60), [*"abcdefghijklmnopq"]
    poses = random.normal(size=(17, 2)) + random.normal(0, 0.02, (60, 30, 17, 2))
    poses[:, :, 13, 0] += reach[:, None] * np.sin(np.arange(30) / 3)
    learner, item = Learner().learn(poses, reach), poses[reach.argmax()]
    (explanation,) = learner.explain([item], names=",".join(names))
    is_joint = np.eye(17, dtype=bool)[:, :, None]
    removed = {name: np.where(is_joint[i], item.mean(0), item) for i, name in enumerate(names)}
    assert_effects_are_those_of_removing(learner, item, removed, explanation)
    assert explanation["reasons"][0]["part"] == "n"
    assert learner.explain([item])[0]["reasons"][0]["part"] == "joint 13"
    assert learner.explain([item], names="COCO")[0]["reasons"][0]["part"] == "left knee"
    with pytest.raises(EverlearnError, match="25 names were given, but there are 17 joints"):
        learner.explain([item], names="kinect")


@pytest.mark.parametrize("skeleton", ["kinect", "mediapipe"])
def test_a_known_skeleton_is_explained_by_its_limbs_and_main_joints(skeleton):
    lifts = np.linspace(20, 150, 30)
    sets = [
        squatting(cycles(2, 20), 60, skeleton, seed=seed, raised=lift * cycles(2, 20))
        for seed, lift in enumerate(lifts)
    ]
    (explanation,) = Learner().learn(sets, lifts).explain(sets[-1:])
    parts = [reason["part"] for reason in explanation["reasons"]]
    assert parts[0] in ("left arm", "left wrist")
    assert {"left elbow", "right knee", "head"} <= set(parts)
    assert not re.search("finger|thumb|hand|eye|joint", " ".join(parts))


def test_the_skeletons_have_their_known_sizes():
    sizes = {name: len(set(joints)) for name, joints in SKELETONS.items()}
    known = {"coco": 17, "h36m": 17, "openpose18": 18, "kinect22": 22, "kinect": 25}
    assert sizes == known | {"openpose": 25, "mediapipe": 33}


def test_the_spot_in_a_picture_on_the_command_line(vit, everlearn, tmp_path):
    pictures = RANDOM(0).integers(120, 130, (60, 40, 40, 3), np.uint8)
    pictures[::2, 8:16, 24:32] = 255, 0, 0
    labels = ["<b>spot", "clean"] * 30
    Learner(encoder=vit, options={"size": 40}).learn(pictures, labels).save(tmp_path / "model")
    np.savez(tmp_path / "new.npz", x=pictures[:1])
    command = "explain", tmp_path / "model", tmp_path / "new.npz"
    (explanation,) = everlearn(*command, "--json", "--output", tmp_path / "why.html").json()
    first = explanation["reasons"][0]
    assert (explanation["label"], first["box"]) == ("<b>spot", [0.6, 0.2, 0.8, 0.4])
    assert first["effect"] > 0.5
    assert "row 2, column 4 of 5" in everlearn(*command).out.splitlines()[3]
    page = (tmp_path / "why.html").read_text()
    assert "data:image/jpeg" in page
    assert "<b>" not in page


def test_the_moment_of_a_video(vit, tmp_path):
    flashes = np.linspace(60, 250, 24)
    clips = np.stack([grey_frames([50] * 5 + [level] + [50] * 2, side=16) for level in flashes])
    learner = Learner(encoder=vit, options={"frames": 8}).learn(clips, flashes)
    (explanation,) = learner.explain(clips[-2:-1], tmp_path / "why.html")
    assert explanation["reasons"][0]["span"] == [5 / 8, 6 / 8]
    assert explanation["reasons"][0]["effect"] > 100
    assert (tmp_path / "why.html").read_text().count("data:image/jpeg") == 8


def test_a_moment_is_placed_in_the_whole_clip_though_its_idle_ends_are_left_out(shallow_vit):
    flashes = np.linspace(60, 250, 12)
    clips = np.stack([grey_frames([50, 50, level, level, 50, 50], side=16) for level in flashes])
    learner = Learner(encoder=shallow_vit, options={"frames": 8}).learn(clips, flashes)
    (explanation,) = learner.explain([grey_frames([50] * 70 + [240] * 10 + [50] * 20, side=16)])
    assert all(0.6 < end < 0.9 for reason in explanation["reasons"] for end in reason["span"])
