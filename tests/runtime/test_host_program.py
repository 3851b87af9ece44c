"""The library leaves the settings of the program that uses it as they were, and ignores them."""

import os
import subprocess
import sys
from importlib.metadata import version

import pytest
import torch
from huggingface_hub import constants
from PIL import Image
from synthetic import coloured_images, scored_features, write_image_folder
from transformers import AutoModel

import everlearn as package
from everlearn import Learner
from everlearn.runtime.workers import cluster


def test_importing_and_reading_leave_pillows_limit_alone(shallow_vit, tmp_path, monkeypatch):
    code = "from PIL import Image; a = Image.MAX_IMAGE_PIXELS; import everlearn.data.images; "
    subprocess.run([sys.executable, "-c", code + "assert a == Image.MAX_IMAGE_PIXELS"], check=True)
    folder = write_image_folder(tmp_path, ["red", "green"])
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert Learner(encoder=shallow_vit).learn(folder).evaluate(folder)["accuracy"] == 1
    assert Image.MAX_IMAGE_PIXELS == 10


def test_the_hub_is_told_nothing_of_the_user_from_python_either(shallow_vit, monkeypatch):
    load, seen = AutoModel.from_pretrained, []

    def noting(*arguments, **named):
        seen.append(constants.HF_HUB_DISABLE_TELEMETRY)
        return load(*arguments, **named)

    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(AutoModel, "from_pretrained", noting)
    Learner(encoder=shallow_vit).learn(coloured_images(["red"]))
    assert (seen, constants.HF_HUB_DISABLE_TELEMETRY) == ([True], False)


def test_a_card_without_kernels_gives_way_to_the_cpu(monkeypatch, caplog):
    zeros = torch.zeros

    def on_an_old_card(*arguments, device=None, **named):
        if str(device) == "cuda":
            raise RuntimeError("no kernel image is available for execution on the device")
        return zeros(*arguments, device=device, **named)

    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch, "zeros", on_an_old_card)
    (lesson,) = Learner().learn(scored_features(12)).info()["lessons"]
    assert lesson["arithmetic"].endswith("on cpu")
    assert "The CPU is used instead" in caplog.text
    with pytest.raises(package.EverlearnError, match="no kernel image"):
        Learner(device="cuda")


def test_local_workers_share_the_cores_from_their_start(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 6)
    for library in ("OMP", "MKL"):  # a user's own setting would hold
        monkeypatch.delenv(f"{library}_NUM_THREADS", raising=False)
    before = dict(os.environ)
    with cluster(2, None) as workers:
        assert [*workers.map(os.getenv, ["OMP_NUM_THREADS", "MKL_NUM_THREADS"])] == ["3", "3"]
    assert {key: os.environ.get(key) for key in before} == before


def test_the_version_is_the_same_everywhere(everlearn):
    assert everlearn("--version").out == f"everlearn {package.__version__}\n"
    assert version("everlearn") == package.__version__
