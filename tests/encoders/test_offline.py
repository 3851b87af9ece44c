import json
import os
import pickle
import shutil
import subprocess
import sys

import pytest
from synthetic import coloured_images

from everlearn import EverlearnError, Learner

SCRIPT = """
import os, socket, sys
import numpy as np
from huggingface_hub import constants
from everlearn import EverlearnError, Learner

def teach(name):
    return Learner(encoder=name).learn(np.zeros((1, 8, 8, 3), "uint8"), ["a"]).info()["classes"]

socket.getaddrinfo = socket.socket.connect = lambda *_, **__: os._exit(3)
print(teach("example/cached"))
constants.HF_HUB_OFFLINE = True
try:
    teach("example/absent")
except EverlearnError as error:
    print(error)
"""


def test_a_cached_encoder_needs_no_connection_and_a_missing_one_is_explained(vit, tmp_path):
    repository, revision = tmp_path / "models--example--cached", "0" * 40
    shutil.copytree(vit, repository / "snapshots" / revision)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(revision)
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "0"}
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True)
    assert printed.startswith("['a']\n")
    assert "hf download" in printed
    assert "pass that folder as --encoder" in printed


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
