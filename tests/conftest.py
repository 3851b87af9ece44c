import gc
import json
import logging
import multiprocessing
import pickle
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from simulated_device import SimulatedDevice

from everlearn.cli.app import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")
# These networks are too small to share between threads.
torch.set_num_threads(1)
# The libraries' million objects would be searched for garbage again and again.
gc.set_threshold(100_000, 20, 100)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """Gives the folder of a small network with random weights, saved by its own library."""
    root = tmp_path_factory.mktemp("encoders", numbered=False)

    def folder_of(family, seed=0):
        folder = root / f"{family.replace(':', '-')}-{seed}"
        if not folder.exists():
            torch.manual_seed(seed)
            (_save_timm if family.startswith("timm:") else _save_transformers)(family, folder)
        return folder

    return folder_of


@pytest.fixture(scope="session", autouse=True)
def quick_loading(tmp_path_factory):
    """transformers reads each of `tiny_encoder`'s folders once, and later hands out copies."""
    from transformers import AutoModel

    load, root = AutoModel.from_pretrained, tmp_path_factory.getbasetemp() / "encoders"
    pickled = cache(lambda *arguments, **named: pickle.dumps(load(*arguments, **named)))

    def from_pretrained(name, **named):
        is_tiny = Path(name).parent == root
        return pickle.loads(pickled(name, **named)) if is_tiny else load(name, **named)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(AutoModel, "from_pretrained", from_pretrained)
        yield


@pytest.fixture(scope="session")
def vit(tiny_encoder):
    return tiny_encoder("vit")


@pytest.fixture(scope="session")
def shallow_vit(tiny_encoder):
    """For tests whose time goes with the number of layers, and that need no depth."""
    return tiny_encoder("shallow-vit")


@pytest.fixture
def second_device(monkeypatch):
    """Meanwhile `device="mps"` works, as a simulation."""
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 8 << 30)
    with SimulatedDevice() as device:
        yield device


def _save_transformers(family, folder):
    from transformers import AutoConfig, AutoModel

    layers = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 32}
    vision = layers | {"num_hidden_layers": 6, "image_size": 16, "patch_size": 8}
    text = layers | {"num_hidden_layers": 1}
    over_time = {f"mit_{key}": value for key, value in layers.items()} | {"num_frames": 2}
    stages = {"hidden_sizes": [8, 12], "depths": [1, 1], "image_size": 32}
    arguments = {
        "vit": vision | {"initializer_range": 0.2},
        "shallow-vit": vision | {"initializer_range": 0.2, "num_hidden_layers": 2},
        "dinov2": vision,
        "dinov2_with_registers": vision,
        "clip": {"vision_config": vision, "text_config": text},
        "clip_vision_model": vision,
        "siglip": {"vision_config": vision, "text_config": text},
        "siglip_vision_model": vision,
        "dinov3_vit": vision | {"num_register_tokens": 2, "initializer_range": 0.2},
        "videomae": vision | {"num_frames": 2},
        "xclip": {"vision_config": vision | over_time, "text_config": text, "projection_dim": 16},
        "resnet": stages | {"embedding_size": 4},
        "regnet": stages | {"embedding_size": 4, "groups_width": 4},
        "convnext": stages | {"num_stages": 2},
        "convnextv2": stages | {"num_stages": 2},
    }[family]
    config = AutoConfig.for_model(family.removeprefix("shallow-"), **arguments)
    AutoModel.from_config(config).save_pretrained(folder)
    scaling = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.25, 0.3]}
    (folder / "preprocessor_config.json").write_text(json.dumps(scaling))


def _save_timm(family, folder):
    import timm

    smaller = {"embed_dim": 48, "depth": 6} if "dinov3" in family else {}
    model = timm.create_model(family.removeprefix("timm:"), **smaller)
    timm.models.save_for_hf(model, folder, model_args=smaller, safe_serialization=True)


@pytest.fixture(scope="session")
def in_child():
    """Calls a function in a forked process, which may then be limited or spoilt at will."""

    def call(function):
        receiver, sender = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(target=lambda: sender.send(function()))
        child.start()
        sender.close()
        result = receiver.recv()
        child.join()
        return result

    if sys.platform != "linux":
        pytest.skip("only on Linux is a process that has loaded torch safe to fork")
    return call


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


@pytest.fixture
def everlearn(monkeypatch, capsys):
    """Runs the command line in this process."""
    logger = logging.getLogger("everlearn")
    monkeypatch.setattr(logger, "handlers", [])

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["everlearn", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main()
        outcome = Outcome(ending.value.code, *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    yield run
    logger.setLevel(logging.NOTSET)
