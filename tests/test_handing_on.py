"""`export MODEL FOLDER`: a model that only answers. All the data is synthetic."""

import numpy as np
import pytest
import safetensors.numpy
from synthetic import answers, coloured_images, files_of, labelled_features, visits

from everlearn import EverlearnError, Learner
from everlearn.methods.registry import METHODS


def numbers_in(folder):
    files = folder.glob("*.safetensors")
    return [array for file in files for array in safetensors.numpy.load_file(file).values()]


@pytest.mark.parametrize(
    "method", [n for n, m in METHODS.items() if m.stores in ("features", "raw")]
)
def test_it_answers_alike_and_has_nothing_with_a_row_for_each_sample(method, tmp_path):
    options = {"separate": "sample"} if method == "keep" else {"epochs": 1, "width": 8}
    data = visits(7, width=3)
    if "score" not in METHODS[method].options:
        data["label"] = np.where(data.pop("score") > 50, "high", "low")
    learner = Learner(None, method, options=options).learn(data, name="Ms Smith")
    learner.save(tmp_path / "model")
    learner.export(tmp_path / "out")
    assert answers(Learner.load(tmp_path / "out"), data["x"]) == answers(learner, data["x"])
    assert any(7 in array.shape for array in numbers_in(tmp_path / "model"))
    assert not any(7 in array.shape for array in numbers_in(tmp_path / "out"))
    assert b"Smith" not in b"".join(files_of(tmp_path / "out").values())


def test_it_can_be_asked_but_not_changed(everlearn, vit, tmp_path):
    pictures, labels = coloured_images(["red", "green"])
    Learner(encoder=vit).learn(pictures, labels).save(model := tmp_path / "model")
    for _ in range(2):  # an earlier export may be replaced
        everlearn("export", model, out := tmp_path / "out")
    assert "only gives answers" in everlearn("info", out).out
    everlearn("report", out, "--output", tmp_path / "page.html")
    exported = Learner.load(out)
    assert exported.evaluate(pictures, labels)["accuracy"] == 1
    for change in (
        lambda: exported.learn(pictures, labels),
        lambda: exported.rename("red", "ruby"),
        lambda: Learner.load(model).merge(exported),
    ):
        with pytest.raises(EverlearnError, match="answers only"):
            change()
    assert "was taught" in everlearn("export", out, model, status=2).err
    assert "no earlier model" in everlearn("undo", out, status=2).err


def test_the_mean_of_a_class_of_one_is_left_out(tmp_path, caplog):
    inputs, labels = labelled_features(["b", "c", "a"], each=6)
    learner = Learner(options={"separate": "sample"}).learn(inputs[:12], labels[:12])
    learner.learn(inputs[12:13], labels[12:13]).export(tmp_path)

    def centres(model):
        novelty = model._model.method.predictor.mahalanobis
        return (novelty.centres @ novelty.whitening.inverse() + novelty.origin).numpy()

    assert np.abs(centres(learner) - inputs[12]).max(1).min() < 1e-3
    assert np.abs(centres(Learner.load(tmp_path)) - inputs[12]).max(1).min() > 1
    assert '"a": with fewer than 3 samples' in caplog.text


def test_a_report_does_not_give_the_score_of_a_lesson_of_one(tmp_path):
    learner = Learner(options={"separate": "sample"}).learn(visits(12))
    learner.learn(visits(1, seed=1) | {"score": np.array([43.25])}).report(tmp_path / "page.html")
    assert "43.2" not in (tmp_path / "page.html").read_text()
