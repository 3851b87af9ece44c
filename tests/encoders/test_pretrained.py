"""Every family of pretrained networks, on small copies with random weights."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from synthetic import answers, coloured_images, grey_frames
from transformers import AutoModel

from everlearn import EverlearnError, Learner
from everlearn.encoders.adapters import Adapter
from everlearn.encoders.assembly import plan_encoder
from everlearn.encoders.backbone import Block, stage_outputs
from everlearn.encoders.encoder import Encoder
from everlearn.encoders.options import EncoderOptions
from everlearn.encoders.pretrained import load_backbone


def class_token(model, pixels):
    return model(pixels).last_hidden_state[:, 0]


def pooled(model, pixels):
    return getattr(model, "vision_model", model)(pixels).pooler_output.flatten(1)


LIBRARY_FEATURES = {
    **dict.fromkeys(["vit", "dinov2", "dinov2_with_registers", "dinov3_vit"], class_token),
    **dict.fromkeys(["clip", "clip_vision_model", "siglip", "siglip_vision_model"], pooled),
    **dict.fromkeys(["resnet", "regnet", "convnext", "convnextv2"], pooled),
}
TIMM = ["timm:test_resnet", "timm:test_vit", "timm:test_efficientnet", "timm:test_convnext"]
TIMM_TRANSFORMERS = ["timm:vit_small_patch16_dinov3", "timm:test_vit2", "timm:test_vit3"]
DEPTHS = ["frozen", "adapters", "last", "all"]


def features_and_pixels(folder, *frames):
    backbone = load_backbone(str(folder))[0]
    pixels = torch.randn(2, *frames, 3, backbone.pixels.size, backbone.pixels.size)
    return stage_outputs(backbone.stages, pixels)[-1], pixels


@pytest.mark.parametrize("family", LIBRARY_FEATURES)
def test_features_equal_those_of_transformers(family, tiny_encoder):
    features, pixels = features_and_pixels(tiny_encoder(family))
    model = AutoModel.from_pretrained(tiny_encoder(family))
    torch.testing.assert_close(features, LIBRARY_FEATURES[family](model, pixels))


@pytest.mark.parametrize("family", [*TIMM, *TIMM_TRANSFORMERS])
def test_features_equal_those_of_timm(family, tiny_encoder):
    features, pixels = features_and_pixels(tiny_encoder(family))
    model = timm.create_model(f"local-dir:{tiny_encoder(family)}", pretrained=True, num_classes=0)
    torch.testing.assert_close(features, model.eval()(pixels))


def test_xclips_frames_average_to_its_own_video_features(tiny_encoder):
    frames, pixels = features_and_pixels(tiny_encoder("xclip"), 2)
    expected = AutoModel.from_pretrained(tiny_encoder("xclip")).get_video_features(pixels)
    torch.testing.assert_close(frames.mean(1), expected.pooler_output)


def test_videomaes_moments_average_to_its_own_tokens_clip_by_clip(tiny_encoder):
    moments, pixels = features_and_pixels(tiny_encoder("videomae"), 4)
    model = AutoModel.from_pretrained(tiny_encoder("videomae"))
    expected = [model(clip).last_hidden_state.mean(1) for clip in pixels.split(2, dim=1)]
    torch.testing.assert_close(moments, torch.stack(expected, dim=1))


@pytest.mark.parametrize("family", ["siglip", "dinov3_vit", *TIMM_TRANSFORMERS])
def test_the_last_block_is_one_real_block(family, tiny_encoder):
    plan = plan_encoder(str(tiny_encoder(family)), "image", None, EncoderOptions(depth="last"))
    encoder = Encoder(plan)
    assert len(plan.blocks) >= 6
    assert encoder.split == len(plan.blocks)
    assert 0 < len(encoder.vector()) < sum(each.numel() for each in encoder.parameters()) / 2


def test_a_model_of_the_first_edition_keeps_its_transformer_in_one_block(tiny_encoder):
    name = str(tiny_encoder(TIMM_TRANSFORMERS[0]))
    plans = [
        plan_encoder(name, "image", None, EncoderOptions(depth="last", descriptor_version=version))
        for version in (1, 2)
    ]
    assert [len(plan.blocks) for plan in plans] == [1, 6]
    assert Encoder(plans[0]).fingerprint == Encoder(plans[1]).fingerprint


@pytest.mark.parametrize("family", ["siglip", "dinov3_vit", TIMM_TRANSFORMERS[0], "videomae"])
def test_keep_takes_the_newer_families_and_prompts_refuse_them(family, tiny_encoder):
    inputs, labels = coloured_images(["red", "blue"])
    inputs = [np.stack([each] * 2) for each in inputs] if family == "videomae" else inputs
    learner = Learner(encoder=tiny_encoder(family)).learn(inputs, labels)
    assert [each.label for each in learner.predict(inputs)] == [*labels]
    with pytest.raises(EverlearnError, match="prompt methods need"):
        Learner(method="l2p", encoder=tiny_encoder(family)).learn(inputs, labels)


@pytest.mark.parametrize("depth", DEPTHS)
@pytest.mark.parametrize(
    ("family", "kind"),
    [
        *(
            (family, "image")
            for family in ("dinov2", "clip", "siglip", "dinov3_vit", "resnet", *TIMM[:2])
        ),
        *((family, "video") for family in ("dinov2", "resnet", "xclip", "videomae")),
    ],
)
def test_each_family_trains_at_each_depth_and_reopens(family, kind, depth, tiny_encoder, tmp_path):
    inputs = coloured_images(["red", "blue"], each=2)[0]
    if kind == "video":
        inputs = [grey_frames([start, 100, 200]) for start in (0, 50, 150, 250)]
    options = {"depth": depth, "epochs": 1, "size": 16 if family == "videomae" else 32, "frames": 2}
    learner = Learner("score", "magr", encoder=tiny_encoder(family), options=options)
    learner.learn(inputs, [1, 2, 3, 4]).learn(inputs, [2, 3, 4, 5]).save(tmp_path)
    assert answers(Learner.load(tmp_path), inputs) == answers(learner, inputs)

    first, second = map(safetensors.torch.load_file, tmp_path.glob("*.safetensors"))
    encoder_keys = [key for key in first if key.startswith("encoder.")]
    moved = {key.split(".")[1] for key in encoder_keys if not torch.equal(first[key], second[key])}
    neck = {"neck"} if kind == "video" else set()
    assert (
        moved
        == {
            "frozen": set(),
            "adapters": {"adapters"},
            "last": neck or {"tuned"},
            "all": neck | {"tuned"},
        }[depth]
    )


def test_an_adapter_has_the_papers_size():
    adapter = Adapter(Block(0, torch.nn.Identity(), 768), bottleneck=5)
    assert sum(weight.numel() for weight in adapter.parameters()) == 8454


def test_adapters_start_as_no_change_and_act_beside_attention(vit):
    encoder = Encoder(plan_encoder(str(vit), "image", None, EncoderOptions(depth="adapters")))
    plain, pixels = AutoModel.from_pretrained(vit), torch.randint(256, (2, 3, 16, 16))
    view = encoder.reader.view(pixels, augment=False)
    with torch.no_grad():
        torch.testing.assert_close(encoder(encoder.stem(pixels)), class_token(plain, view))
        for weight in encoder.trainable().values():
            weight.normal_()
        hidden = plain.embeddings(view)
        for number, layer in enumerate(plain.layers):
            normed = layer.layernorm_before(hidden)
            hidden = hidden + layer.attention(normed)[0]
            if number < 5:
                a = encoder.adapters[number]
                hidden = hidden + a.scale * a.up(torch.nn.functional.gelu(a.down(normed)))
            hidden = hidden + layer.mlp(layer.layernorm_after(hidden))
        expected = plain.layernorm(hidden)[:, 0]
        torch.testing.assert_close(encoder(encoder.stem(pixels)), expected, atol=1e-4, rtol=1e-4)


def test_pixels_are_scaled_as_the_encoder_was_pretrained(vit):
    encoder = Encoder(plan_encoder(str(vit), "image", None, EncoderOptions(depth="frozen")))
    white = encoder.reader.view(torch.full((1, 3, 16, 16), 255), augment=False)
    assert white[0, :, 0, 0].tolist() == pytest.approx([0.5 / 0.2, 0.6 / 0.25, 0.7 / 0.3])


def test_a_moved_encoder_can_be_pointed_to_but_not_swapped(tiny_encoder, tmp_path):
    images, labels = coloured_images(["red", "blue"])
    shutil.copytree(tiny_encoder("vit"), tmp_path / "old")
    learner = Learner(encoder=tmp_path / "old").learn(images, labels)
    learner.save(model := tmp_path / "model")
    moved = (tmp_path / "old").rename(tmp_path / "new")
    with pytest.raises(EverlearnError, match=r"cannot be loaded.*pass encoder="):
        Learner.load(model)
    assert answers(Learner.load(model, encoder=moved), images) == answers(learner, images)
    with pytest.raises(EverlearnError, match="differs in its weights"):
        Learner.load(model, encoder=tiny_encoder("vit", seed=1))
    (moved / "preprocessor_config.json").write_text("{}")
    with pytest.raises(EverlearnError, match="differs in its preprocessing"):
        Learner.load(model, encoder=moved)


def test_an_encoder_that_lacks_weights_is_refused(vit, tmp_path):
    shutil.copytree(vit, tmp_path, dirs_exist_ok=True)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 7}))
    with pytest.raises(EverlearnError, match="lacks some of its weights"):
        Learner(encoder=tmp_path).learn(coloured_images(["red"]))


def test_an_encoder_for_another_kind_of_input_is_refused(tiny_encoder):
    with pytest.raises(EverlearnError, match="cannot read an image"):
        Learner(encoder=tiny_encoder("xclip")).learn(coloured_images(["red"]))
    with pytest.raises(EverlearnError, match="cannot read a row of features"):
        Learner(encoder=tiny_encoder("vit")).learn(np.eye(2), [0.5, 1.5])


def test_loading_prints_nothing_and_leaves_the_librarys_own_bar_on(vit, capfd, tmp_path):
    vit = shutil.copytree(vit, tmp_path / "copy")
    capfd.readouterr()
    Learner(encoder=vit).learn(coloured_images(["red"]))
    assert tuple(capfd.readouterr()) == ("", "")
    AutoModel.from_pretrained(vit)
    assert "Loading weights" in capfd.readouterr().err
