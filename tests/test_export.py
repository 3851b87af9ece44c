import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from bodies import course, cycles, filmed, sensed, squatting
from synthetic import coloured_images, labelled_features, scored_features, write_image_folder

from everlearn import EverlearnError, Learner

SHAPES = {"features": (5,), "sequence": (9, 3), "image": (16, 16, 3), "video": (8, 16, 16, 3)}


def inputs_of(kind, count, seed):
    random = np.random.default_rng(seed)
    if kind in ("image", "video"):
        return random.integers(0, 256, (count, *SHAPES[kind]), np.uint8)
    return random.normal(size=(count, *SHAPES[kind])).astype(np.float32)


def exported(learner, folder):
    assert learner.export(folder / "model.onnx") < 1e-3
    return onnxruntime.InferenceSession(folder / "model.onnx")


@pytest.mark.parametrize(
    ("task", "method", "kind"),
    [
        *(("score", "keep", kind) for kind in ("features", "video")),
        *(("label", "keep", kind) for kind in ("sequence", "image")),
        *(("score", "magr", kind) for kind in ("sequence", "video")),
        *(("label", "icon", kind) for kind in ("features", "image")),
    ],
)
def test_the_file_answers_as_the_model_does(task, method, kind, shallow_vit, tmp_path):
    is_visual = kind in ("image", "video")
    options = {"frames": 2 if method == "keep" else 8} | (
        {} if method == "keep" else {"epochs": 4, "learning_rate": 0.01}
    )
    learner = Learner(task, method, shallow_vit if is_visual else None, options=options)
    for lesson in range(2):
        learner.learn(inputs_of(kind, 12, seed=lesson), lesson + np.arange(12) % 3)
    session, new = exported(learner, tmp_path), inputs_of(kind, 5, seed=2)
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert (about["task"], about["kind"]) == (task, kind)
    for batch in (new, new[:1], *(new[:, :steps] for steps in (1, 2, 4) if kind == "sequence")):
        *answers, strangeness = session.run(None, {"inputs": batch})
        live = learner.predict(batch)
        assert (strangeness > 1).tolist() == [prediction.unfamiliar for prediction in live]
        if task == "score":
            expected = np.array([(p.score, p.low, p.high) for p in live]).T
        else:
            expected = learner.probabilities(batch)[None]
            assert about["classes"] == ["0", "1", "2", "3"]
        assert np.array(answers) == pytest.approx(expected, abs=1e-3)
    assert b"everlearn/" not in (tmp_path / "model.onnx").read_bytes()


@pytest.mark.parametrize(
    "recorded",
    [
        lambda depths: squatting(depths).astype(np.float32),
        lambda depths: sensed(depths).astype(np.float32),
        filmed,
    ],
    ids=["skeleton", "sensor", "video"],
)
def test_the_file_gives_a_motionless_input_the_lowest_score(recorded, shallow_vit, tmp_path):
    sizes, is_video = np.linspace(0.5, 1, 12), recorded is filmed
    steps, difficulty = 16 if is_video else 41, np.linspace(2, 1.5, 12)
    options = {"frames": 4, "size": 32, "difficulty": True}
    learner = Learner(encoder=shallow_vit if is_video else None, options=options)
    taught = np.stack([recorded(size * cycles(1, steps)) for size in sizes])
    learner.learn({"x": taught, "score": 10 * sizes, "difficulty": difficulty})
    batch = np.stack([recorded(np.ones(steps)), recorded(0.9 * cycles(1, steps))])
    feed = {
        "inputs": batch if is_video else batch.reshape(2, steps, -1),
        "difficulty": np.float32([2, 1.6]),
    }
    scores, strangeness = exported(learner, tmp_path).run(["score", "strangeness"], feed)
    assert scores[0] == pytest.approx(5)
    assert strangeness[0] >= 10
    assert scores[1] == pytest.approx(9, abs=0.5)


def test_the_difficulty_is_a_second_input(tmp_path):
    inputs, scores = scored_features(20)
    arrays = {"x": inputs, "score": scores, "difficulty": np.linspace(1, 3, 20)}
    learner = Learner(options={"difficulty": True}).learn(arrays)
    feed = {"inputs": np.float32(inputs), "difficulty": np.float32(arrays["difficulty"])}
    (high,) = exported(learner, tmp_path).run(["high"], feed)
    assert high == pytest.approx([p.high for p in learner.predict(arrays)], abs=1e-3)


class Fickle(torch.nn.Module):
    def forward(self, features):
        return features + float(torch.compiler.is_exporting())


def test_a_graph_that_answers_otherwise_is_not_written(tmp_path):
    learner = Learner(encoder=Fickle()).learn(*scored_features(20))
    with pytest.raises(EverlearnError, match="differs from the model"):
        learner.export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_export_does_not_replace_a_file_of_another_kind(everlearn, tmp_path):
    Learner().learn(*labelled_features(["a", "b"])).save(tmp_path)
    assert (
        "not an everlearn model"
        in everlearn("export", tmp_path, tmp_path / "manifest.json", status=2).err
    )


def test_the_example_predicts_without_torch(everlearn, shallow_vit, tmp_path):
    colours = ["red", "green", "blue"]
    Learner(encoder=shallow_vit).learn(*coloured_images(colours)).save(tmp_path / "model")
    everlearn("export", tmp_path / "model", tmp_path / "model.onnx")
    folder = write_image_folder(tmp_path / "new", colours, each=1, seed=1)
    files = [next((folder / colour).iterdir()) for colour in colours]
    example = Path(__file__).parents[1] / "examples" / "predict_onnx.py"
    script = f"import runpy, sys; sys.modules['torch'] = None; runpy.run_path({str(example)!r})"
    command = [sys.executable, "-c", script, tmp_path / "model.onnx", *files]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert [line.split(": ")[1].split(",")[0] for line in lines] == colours


def test_several_scores_gaps_and_a_scale_are_exported(tmp_path):
    inputs, scores = scored_features(30)
    inputs[::4, 1] = np.nan
    learner = Learner(options={"scale": "0..100"}).learn(
        inputs, np.column_stack([scores, 100 - scores])
    )
    found = exported(learner, tmp_path).run(
        ["score", "low", "high"], {"inputs": np.float32(inputs)}
    )
    live = [
        [(p.score, p.low, p.high) for p in row.scores.values()] for row in learner.predict(inputs)
    ]
    assert np.stack(found, axis=2) == pytest.approx(np.array(live), abs=1e-3)


def test_the_descriptors_of_large_pictures_and_of_skeletons_are_exported(shallow_vit, tmp_path):
    pictures = Learner(encoder=shallow_vit, options={"size": 120}).learn(
        coloured_images(["red", "blue"])
    )
    assert pictures.export(tmp_path / "model.onnx") < 1e-3
    degrees = np.linspace(40, 110, 12)
    poses = Learner().learn([squatting(cycles(2), each) for each in degrees], degrees)
    # With unlike idle times in one batch, and further from the camera.
    courses = course(30, cycles(2), 10)[0], course(cycles(1), 40, cycles(1))[0]
    batch = np.stack([squatting(depths, 70) + 2 for depths in courses]).astype(np.float32)
    (scores,) = exported(poses, tmp_path).run(["score"], {"inputs": batch.reshape(2, 120, -1)})
    assert scores == pytest.approx([each.score for each in poses.predict(list(batch))], rel=1e-3)
