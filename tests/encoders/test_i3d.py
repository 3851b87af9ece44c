import os
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from synthetic import answers, grey_frames

from everlearn import EverlearnError, Learner
from everlearn.data.sample import Sample
from everlearn.encoders.assembly import plan_encoder
from everlearn.encoders.backbone import stage_outputs
from everlearn.encoders.encoder import Encoder
from everlearn.encoders.i3d import clip_starts, i3d
from everlearn.encoders.options import EncoderOptions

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


def frozen(checkpoint, **options):
    options = EncoderOptions(depth="frozen", **options)
    return Encoder(plan_encoder(f"i3d:{checkpoint}", "video", None, options))


def test_clips_start_where_the_paper_says():
    assert clip_starts(103) == [0, 10, 20, 30, 40, 50, 60, 70, 80, 87]
    assert clip_starts(160) == list(range(0, 145, 16))


def test_the_network_has_the_specifications_size_and_shapes(checkpoint):
    stages = torch.nn.ModuleList(i3d(checkpoint, "magr").stages).eval()
    assert sum(weight.numel() for weight in stages.parameters()) == 12_287_264
    outputs = stage_outputs(stages.to("meta"), torch.zeros(2, 103, 3, 224, 224, device="meta"))
    assert outputs[0].shape == (2, 10, 3, 16, 224, 224)
    assert outputs[-2].shape == (2, 10, 1024, 2, 7, 7)
    assert outputs[-1].shape == (2, 1024)


@pytest.mark.parametrize(("recipe", "epsilon"), [("deepmind", 1e-3), ("magr", 1e-5)])
def test_the_stem_pads_two_before_and_three_after(recipe, epsilon, checkpoint, weights):
    clip = torch.randn(1, 3, 8, 8, 8)
    padded = torch.zeros(1, 3, 13, 13, 13)
    padded[..., 2:10, 2:10, 2:10] = clip
    expected = torch.conv3d(padded, weights["conv3d_1a_7x7.conv3d.weight"], stride=2).relu()
    found = i3d(checkpoint, recipe).stages[1].eval()(clip[None])[0]
    torch.testing.assert_close(found, expected / (1 + epsilon) ** 0.5, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("with_gradients", [False, True])
def test_a_block_agrees_with_a_plain_calculation(with_gradients, checkpoint, weights):
    maps = torch.randn(2, 832, 2, 3, 4).relu().requires_grad_(with_gradients)

    def unit(name, inputs):
        kernel = weights[f"mixed_5c.branch_{name}.conv3d.weight"]
        return (torch.conv3d(inputs, kernel, padding="same") / 1.001**0.5).relu()

    pooled = torch.max_pool3d(torch.nn.functional.pad(maps, (1,) * 6), 3, 1)
    middle = (unit(f"{branch}.1", unit(f"{branch}.0", maps)) for branch in "12")
    expected = torch.cat([unit("0", maps), *middle, unit("3.1", pooled)], dim=1)
    found = i3d(checkpoint, "deepmind").blocks[-1].site.eval()(maps)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "clips", "black"),
    [
        ({}, (1, 3, 64, 160, 160), -1),
        ({"i3d_recipe": "magr"}, (10, 3, 16, 224, 224), -0.485 / 0.229),
        ({"descriptor_version": 2}, (10, 3, 16, 224, 224), -0.485 / 0.229),
    ],
)
def test_only_magrs_recipe_and_earlier_models_take_ten_clips(options, clips, black, checkpoint):
    plan = plan_encoder(f"i3d:{checkpoint}", "video", None, EncoderOptions(**options))
    frame = torch.zeros(1, 1, 3, *plan.reader.canvas, dtype=torch.uint8)
    cut = plan.backbone[0](plan.reader.view(frame, False).expand(1, plan.reader.frames, -1, -1, -1))
    assert (cut.shape[1:], float(cut[0, 0, 0, 0, 0, 0])) == (clips, pytest.approx(black))


@pytest.mark.parametrize("recipe", ["deepmind", "magr"])
def test_keep_describes_several_depths_in_two_spans_of_time(recipe, checkpoint):
    encoder = frozen(checkpoint, descriptors=True, size=32, frames=16, i3d_recipe=recipe)
    frames = torch.randint(256, (1, 16, 3, *encoder.reader.canvas), dtype=torch.uint8)
    stages = torch.nn.ModuleList(i3d(checkpoint, recipe).stages).eval()
    outputs = stage_outputs(stages, encoder.reader.view(frames, False))
    maps = [torch.cat([*outputs[stage][0]], dim=1) for stage in (7, 10, 13, 16)]
    expected = [each.mean((1, 2, 3)) for each in maps] + [
        summary(half, (2, 3)).mean(1)
        for each in maps[:3]
        for summary in (torch.mean, torch.amax)
        for half in each.chunk(2, dim=1)
    ]
    assert [*map(len, expected)] == encoder.parts
    torch.testing.assert_close(encoder.stem(frames)[0], torch.cat(expected).sqrt())


def test_a_model_of_the_second_edition_keeps_its_one_mean(checkpoint):
    assert frozen(checkpoint, descriptors=True, descriptor_version=2).parts == [1024]


def test_a_model_from_before_the_recipes_merges_with_a_new_one(checkpoint):
    options = {"descriptor_version": 2, "frames": 16, "size": 32}
    videos = np.random.default_rng(0).integers(0, 256, (2, 2, 16, 8, 8, 3), np.uint8)
    new, earlier = (
        Learner(encoder=f"i3d:{checkpoint}", options=options).learn(each, [1.0, 2.0])
        for each in videos
    )
    del earlier._model.record.options["i3d_recipe"]
    assert [lesson["n"] for lesson in new.merge(earlier).info()["lessons"]] == [2, 2]


def test_the_real_weights_name_three_actions(real_data):
    if not (path := os.environ.get("EVERLEARN_I3D")):
        pytest.skip("EVERLEARN_I3D does not name I3D's real weights, as a .safetensors file")
    encoder, tensors = frozen(path), load_file(path)
    weight, bias = (tensors[f"conv3d_0c_1x1.conv3d.{name}"] for name in ("weight", "bias"))
    classes = {
        "diving/videos/001.mp4": 329,  # springboard diving
        "pushups/videos/000.mp4": 260,  # push up
        "formats/videos/flipping_a_pancake.mkv": 129,
    }
    for video, number in classes.items():
        feature = encoder.stem(encoder.reader.read(Sample("", "", real_data / video))[None])[0]
        assert (weight.flatten(1) @ feature + bias).softmax(0)[number] > 0.5, video


@pytest.mark.parametrize(
    ("method", "depth"),
    [("keep", "frozen"), *(("magr", depth) for depth in ("frozen", "adapters", "last", "all"))],
)
def test_videos_are_scored_at_each_depth(method, depth, checkpoint, tmp_path):
    videos = [grey_frames([0, 90]), grey_frames([200, 10])]
    options = {"depth": depth, "size": 16, "frames": 20, "bfloat16": "never"}
    options |= {"epochs": 1} if method == "magr" else {}
    learner = Learner("score", method, f"i3d:{checkpoint}", options=options).learn(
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
        i3d(tmp_path / "altered.pth", "deepmind")


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"weight": Touch()}, tmp_path / "model.pth")
    with pytest.raises(EverlearnError, match="not a plain file of named tensors"):
        i3d(tmp_path / "model.pth", "deepmind")
    assert not (tmp_path / "ran").exists()
