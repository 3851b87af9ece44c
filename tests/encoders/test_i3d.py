from pathlib import Path

import pytest
import torch
from synthetic import answers, grey_frames

from everlearn import EverlearnError, Learner
from everlearn.encoders.backbone import stage_outputs
from everlearn.encoders.i3d import clip_starts, i3d

BLOCKS = {
    "3b": (192, 64, 96, 128, 16, 32, 32),
    "3c": (256, 128, 128, 192, 32, 96, 64),
    "4b": (480, 192, 96, 208, 16, 48, 64),
    "4c": (512, 160, 112, 224, 24, 64, 64),
    "4d": (512, 128, 128, 256, 24, 64, 64),
    "4e": (512, 112, 144, 288, 32, 64, 64),
    "4f": (528, 256, 160, 320, 32, 128, 128),
    "5b": (832, 256, 160, 320, 32, 128, 128),
    "5c": (832, 384, 192, 384, 48, 128, 128),
}


@pytest.fixture(scope="module")
def weights():
    """Random numbers under the names and shapes of the Kinetics checkpoint."""
    units = {
        "conv3d_1a_7x7": (64, 3, 7),
        "conv3d_2b_1x1": (64, 64, 1),
        "conv3d_2c_3x3": (192, 64, 3),
    }
    for block, (given, a, b, c, d, e, k) in BLOCKS.items():
        branches = {"0": (a, given, 1), "1.0": (b, given, 1), "1.1": (c, b, 3)}
        branches |= {"2.0": (d, given, 1), "2.1": (e, d, 3), "3.1": (k, given, 1)}
        units |= {f"mixed_{block}.branch_{name}": shape for name, shape in branches.items()}
    assert len(units) == 57
    torch.manual_seed(0)
    state = {
        "conv3d_0c_1x1.conv3d.weight": torch.zeros(400, 1024, 1, 1, 1),
        "conv3d_0c_1x1.conv3d.bias": torch.zeros(400),
    }
    for unit, (out, given, side) in units.items():
        kernel = torch.empty(out, given, side, side, side)
        state[f"{unit}.conv3d.weight"] = torch.nn.init.kaiming_normal_(kernel)
        for name, value in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            state[f"{unit}.batch3d.{name}"] = torch.full((out,), float(value))
    return state


@pytest.fixture(scope="module")
def checkpoint(weights, tmp_path_factory):
    torch.save(weights, path := tmp_path_factory.mktemp("i3d") / "model_rgb.pth")
    return path


def test_clips_start_where_the_paper_says():
    assert clip_starts(103) == [0, 10, 20, 30, 40, 50, 60, 70, 80, 87]
    assert clip_starts(160) == list(range(0, 145, 16))


def test_the_network_has_the_specifications_size_and_shapes(checkpoint):
    stages = torch.nn.ModuleList(i3d(checkpoint).stages).eval()
    assert sum(weight.numel() for weight in stages.parameters()) == 12_287_264
    outputs = stage_outputs(stages.to("meta"), torch.zeros(2, 103, 3, 224, 224, device="meta"))
    assert outputs[0].shape == (2, 10, 3, 16, 224, 224)
    assert outputs[-2].shape == (2, 10, 1024, 2, 7, 7)
    assert outputs[-1].shape == (2, 1024)


def test_the_stem_pads_two_before_and_three_after(checkpoint, weights):
    clip = torch.randn(1, 3, 8, 8, 8)
    padded = torch.zeros(1, 3, 13, 13, 13)
    padded[..., 2:10, 2:10, 2:10] = clip
    expected = torch.conv3d(padded, weights["conv3d_1a_7x7.conv3d.weight"], stride=2).relu()
    found = i3d(checkpoint).stages[1].eval()(clip[None])[0]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("depth", ["frozen", "adapters", "last", "all"])
def test_videos_are_scored_at_each_depth(depth, checkpoint, tmp_path):
    videos = [grey_frames([0, 90]), grey_frames([200, 10])]
    options = {"depth": depth, "epochs": 1, "size": 16, "frames": 20, "bfloat16": "never"}
    learner = Learner("score", "magr", f"i3d:{checkpoint}", options=options).learn(
        videos, [1.0, 2.0]
    )
    learner.save(tmp_path)
    first, second = answers(Learner.load(tmp_path), videos)
    assert first != second
    assert [first, second] == answers(learner, videos)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mixed_5c.branch_0.batch3d.bias": None}, "is missing"),
        ({"mixed_6a.weight": torch.zeros(1)}, "is unknown"),
        ({"mixed_5c.branch_0.batch3d.bias": torch.zeros(1)}, "has the wrong shape"),
    ],
)
def test_loading_is_strict(change, message, weights, tmp_path):
    altered = {key: value for key, value in (weights | change).items() if value is not None}
    torch.save(altered, tmp_path / "altered.pth")
    with pytest.raises(EverlearnError, match=f"{next(iter(change))} {message}"):
        i3d(tmp_path / "altered.pth")


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"weight": Touch()}, tmp_path / "model.pth")
    with pytest.raises(EverlearnError, match="not a plain file of named tensors"):
        i3d(tmp_path / "model.pth")
    assert not (tmp_path / "ran").exists()
