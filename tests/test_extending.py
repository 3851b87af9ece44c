import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from synthetic import answers, coloured_images, grey_frames, labelled_features
from torch import nn

from everlearn import EverlearnError, Learner
from everlearn.extending import LabelTraining, register
from everlearn.methods.registry import METHODS

EXAMPLES = Path(__file__).parents[1] / "examples"


def percentages(example, capsys):
    runpy.run_path(str(EXAMPLES / example), run_name="__main__")
    return [int(figure) for figure in re.findall(r"(\d+)%", capsys.readouterr().out)]


def test_the_example_method_is_short_and_beats_fine_tuning(capsys):
    try:
        anchor, finetune = percentages("own_method.py", capsys)
    finally:
        METHODS.pop("anchor", None)
    assert anchor > finetune + 10
    assert len((EXAMPLES / "own_method.py").read_text().splitlines()) < 40


def test_the_example_on_magrs_replay_adds_its_loss_and_keeps_its_model(capsys):
    try:
        runpy.run_path(str(EXAMPLES / "own_replay.py"), run_name="__main__")
    finally:
        METHODS.pop("ranked", None)
    ranked, magr, kept = re.findall(r"0\.\d+", capsys.readouterr().out)
    assert kept == ranked != magr


def test_the_example_encoder_labels_digits(capsys):
    assert percentages("own_encoder.py", capsys)[0] >= 92


@pytest.mark.parametrize("name", ["magr", "a:b", "all"])
def test_a_name_that_is_taken_or_unusable_is_refused(name):
    with pytest.raises(EverlearnError, match="is taken, or"):
        register(name, stores="nothing", label=LabelTraining)


def convolutions():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 8, 3))


SWINGS = [size * np.sin(np.arange(20 + size)[:, None] + np.arange(2)) for size in range(1, 9)]
CASES = {
    "images": (convolutions, coloured_images(["red", "blue"])),
    "no weights": (nn.Flatten, coloured_images(["red", "blue"])),
    "videos": (convolutions, ([grey_frames([n, 2 * n]) for n in range(8)], [*"aaaabbbb"])),
    "features": (lambda: nn.Linear(6, 5), labelled_features(["a", "b"])),
    "sequences": (lambda: nn.GRU(2, 5, batch_first=True), (SWINGS, [*"aaaabbbb"])),
}


@pytest.mark.parametrize("method", ["keep", "icon", "finetune"])
@pytest.mark.parametrize("case", CASES)
def test_a_module_of_ones_own_is_taught_saved_and_left_unchanged(case, method, tmp_path):
    make, lesson = CASES[case]
    module = make()
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    options = {"size": 8, "frames": 2} | ({"depth": "all"} if method == "finetune" else {})
    learner = Learner("label", method, module, options=options).learn(lesson)
    learner.save(tmp_path)
    assert answers(Learner.load(tmp_path, encoder=module), lesson[0]) == answers(learner, lesson[0])
    assert module.training
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)


def test_a_model_asks_for_its_own_module_and_refuses_another(tmp_path):
    Learner(encoder=nn.Linear(6, 5)).learn(labelled_features(["a", "b"])).save(tmp_path)
    with pytest.raises(EverlearnError, match="a module of your own, Linear"):
        Learner.load(tmp_path)
    with pytest.raises(EverlearnError, match="differs in its weights"):
        Learner.load(tmp_path, encoder=nn.Linear(6, 5))


def test_a_module_that_does_not_fit_the_inputs_is_explained():
    with pytest.raises(EverlearnError, match=r"Linear must turn a tensor of shape \(batch, 6\)"):
        Learner(encoder=nn.Linear(9, 5)).learn(labelled_features(["a", "b"]))
