import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rig import Rig, array
from synthetic import coloured_images, labelled_features

from everlearn import EverlearnError, Learner
from everlearn.methods.baselines.inflora import widened

LESSONS = [coloured_images(["red", "yellow"]), coloured_images(["blue", "green"])]
OPTIONS = {"adapter_width": 2, "epochs": 3, "learning_rate": 0.05, "encoder_slowdown": 1}
HARD = LESSONS[1][0], np.array([*"abababab"])


def first_attention(rig, images):
    """Its inputs and its keys, a row for each token."""
    seen = []
    hook = rig.encoder.blocks[0].site.k_proj.register_forward_hook(
        lambda _, inputs, keys: seen.extend([inputs[0], keys])
    )
    rig.features(images)
    hook.remove()
    return [array(each.flatten(0, 1)) for each in seen]


def leading(rows, count):
    directions = np.linalg.svd(rows)[2][:count]
    return directions.T @ directions


@given(st.integers(0, 999), st.floats(0.3, 0.99))
def test_the_fewest_directions_are_guarded_that_hold_the_share(seed, share):
    rows = np.random.default_rng(seed).normal(size=(20, 6)) * np.arange(1, 7)
    used, moments = np.diag([0.0, 0, 0, 1, 0, 0]), rows.T @ rows
    options = (used + leading(moments - moments @ used, count) for count in range(6))
    enough = share * (np.linalg.eigvalsh(moments) ** 2).sum()
    wanted = next(each for each in options if ((moments @ each) ** 2).sum() >= enough)
    found = widened(torch.tensor(used), torch.tensor(moments), share)
    assert array(found) == pytest.approx(wanted, abs=1e-6)


def test_a_lesson_trains_in_its_inputs_leading_directions_outside_the_guarded(shallow_vit):
    rig = Rig("inflora", LESSONS[0], encoder=shallow_vit, guarded_energy=0.8, **OPTIONS)
    guarded, (tokens, before) = array(rig.method.used[0]), first_attention(rig, HARD[0])
    rig.teach(HARD)
    branch = rig.encoder.adapters[0]
    down, up = array(branch.down), array(branch.up)
    assert guarded.trace() > 0.9
    moments = tokens.T @ tokens
    assert 3 * down.T @ down == pytest.approx(leading(moments - moments @ guarded, 2), abs=1e-3)
    assert up.any()
    change = first_attention(rig, HARD[0])[1] - before
    assert change == pytest.approx(tokens @ down.T @ up[:16].T, abs=1e-4)


def test_guarding_keeps_an_earlier_lessons_features_in_place(shallow_vit):
    def drift(share):
        rig = Rig("inflora", LESSONS[0], encoder=shallow_vit, guarded_energy=share, **OPTIONS)
        before = rig.features(LESSONS[0][0])
        rig.teach(HARD)
        return np.abs(rig.features(LESSONS[0][0]) - before).mean()

    assert 0 < drift(0.95) < drift(0) / 3


def test_lora_changes_timms_keys_and_values_but_not_its_queries(tiny_encoder):
    rig = Rig("inflora", HARD, encoder=tiny_encoder("timm:test_vit"), **OPTIONS)
    projection = rig.encoder.blocks[0].site.qkv
    tokens = torch.arange(float(projection.in_features))[None, None]
    queries, *others = (projection(tokens) - projection.forward(tokens)).chunk(3, dim=2)
    assert not queries.any()
    assert all(each.any() for each in others)


def test_it_needs_a_vision_transformer():
    with pytest.raises(EverlearnError, match="needs images and a vision transformer"):
        Learner("label", "inflora").learn(labelled_features(["a", "b"]))
