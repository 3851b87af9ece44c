import json
import os
import pickle
import shutil
import socket

import pytest
from huggingface_hub import constants
from synthetic import coloured_images

from everlearn import EverlearnError, Learner


def test_a_cached_encoder_needs_no_connection_and_a_missing_one_is_explained(
    vit, tmp_path, monkeypatch
):
    repository, revision = tmp_path / "models--example--cached", "0" * 40
    shutil.copytree(vit, repository / "snapshots" / revision)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(revision)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    attempts, lesson = [], coloured_images(["red"], each=1)

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    assert Learner(encoder="example/cached").learn(lesson).info()["classes"] == ["red"]
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(EverlearnError, match=r"hf download.*that folder, pass encoder="):
        Learner(encoder="example/absent").learn(lesson)
    assert not attempts


def test_a_model_asks_for_the_revision_that_it_was_taught_with(tiny_encoder, tmp_path, monkeypatch):
    repository, lesson = tmp_path / "models--example--moving", coloured_images(["red", "blue"])
    (repository / "refs").mkdir(parents=True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    def publish(seed):
        shutil.copytree(tiny_encoder("vit", seed), repository / "snapshots" / (str(seed) * 40))
        (repository / "refs" / "main").write_text(str(seed) * 40)

    publish(0)
    learner = Learner(encoder="example/moving").learn(lesson)
    learner.save(tmp_path / "model")
    publish(1)
    opened = Learner.load(tmp_path / "model")
    assert opened.predict(lesson[0]) == learner.predict(lesson[0])
    assert opened.info()["options"]["revision"] == "0" * 40


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_an_encoders_pickle_is_not_run(vit, tmp_path):
    folder = shutil.copytree(vit, tmp_path / "encoder")
    (folder / "model.safetensors").unlink()
    (folder / "pytorch_model.bin").write_bytes(pickle.dumps(Trap(str(tmp_path / "ran")), 2))
    with pytest.raises(EverlearnError, match="cannot be loaded"):
        Learner(encoder=folder).learn(coloured_images(["red"]))
    assert not (tmp_path / "ran").exists()


def test_an_encoders_code_is_not_run(vit, tmp_path):
    folder = shutil.copytree(vit, tmp_path / "encoder")
    (folder / "own.py").write_text(f"import os; os.mkdir({str(tmp_path / 'ran')!r})")
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {"AutoModel": "own.Model", "AutoConfig": "own.Config"}
    (folder / "config.json").write_text(json.dumps(config))
    Learner(encoder=folder).learn(coloured_images(["red"]))
    assert not (tmp_path / "ran").exists()
