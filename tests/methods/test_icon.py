import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import rel_entr, softmax
from synthetic import answers, coloured_images, labelled_features

from everlearn import Learner
from everlearn.encoders.vit import ClassToken
from everlearn.methods.icon.cast import cast_loss, cluster_shifts
from everlearn.methods.icon.classifier import distillation_loss, growth_threshold


def in_domain(domain, classes, seed=0):
    """Each domain puts each class somewhere else."""
    inputs, labels = labelled_features([name + domain for name in classes], seed=seed)
    return inputs, [label[0] for label in labels]


CELLS = [("1", "ab"), ("1", "cd"), ("2", "abc"), ("1", "ab"), ("2", "d"), ("3", "ade"), ("1", "bc")]


def taught(method="icon", cells=CELLS, **options):
    learner = Learner("label", method, options=options)
    for seed, cell in enumerate(cells):
        learner.learn(in_domain(*cell, seed))
    return learner


def saved_state(learner, folder):
    learner.save(folder)
    states = [safetensors.torch.load_file(file) for file in folder.glob("*.safetensors")]
    return max(states, key=lambda state: len(state["shifts"]))


def adapters(state):
    order = ("scale", "down.weight", "down.bias", "up.weight", "up.bias")
    return torch.cat([state[f"encoder.adapters.{i}.{k}"].flatten() for i in (0, 1) for k in order])


@pytest.mark.parametrize(
    ("earlier", "now", "threshold"),
    [(0.95, 0.85, 0.78), (0.95, 0.80, 0.92), (0.5, 0.9, 0), (0, 0, 0)],
)
def test_the_dynamic_threshold_gives_the_specifications_values(earlier, now, threshold):
    found = growth_threshold(torch.tensor([float(earlier)]), torch.tensor([float(now)]), 10, 0)
    assert float(found) == pytest.approx(threshold)


@given(st.integers(0, 999), st.integers(1, 4))
def test_the_cast_loss_agrees_with_a_plain_calculation(seed, count):
    shift, *others = np.random.default_rng(seed).normal(size=(count + 1, 6))
    distances = [np.linalg.norm(shift - other) for other in others]
    inner = cosine = 0
    for other, distance in zip(others, distances, strict=True):
        term = distance / sum(distances) * (shift @ other)
        inner, cosine = inner + term, cosine + term / np.linalg.norm(shift) / np.linalg.norm(other)
    for form, value in {
        "inner": abs(inner),
        "cosine": cosine,
        "absolute-cosine": abs(cosine),
    }.items():
        loss = cast_loss(torch.tensor(shift), torch.tensor(np.array(others)), form)
        assert float(loss) == pytest.approx(value)


@pytest.mark.parametrize("form", ["inner", "cosine"])
def test_a_zero_shift_has_no_loss_and_no_gradient(form):
    loss = cast_loss(torch.zeros(3, requires_grad=True), torch.ones(2, 3), form)
    assert (float(loss), loss.requires_grad) == (0, False)


def test_cast_steers_away_from_the_other_clusters_only():
    shifts = torch.tensor([[1.0, 0], [1.1, 0], [0, 5], [0, 5.1]])
    assert cluster_shifts(shifts[:2], 2) is None
    assert torch.equal(cluster_shifts(shifts, 2).unlike(torch.tensor([0.5, 0])), shifts[2:])
    assert torch.equal(cluster_shifts(shifts, 1).unlike(torch.tensor([0.5, 0])), shifts)


@given(st.integers(0, 999))
def test_distillation_agrees_with_a_plain_calculation(seed):
    random = np.random.default_rng(seed)
    student, teacher = random.normal(size=(2, 3, 5))
    included = random.random((3, 5)) < 0.7
    included[:, 0] = True
    rows = [
        rel_entr(softmax(s[keep]), softmax(t[keep])).sum()
        for s, t, keep in zip(student, teacher, included, strict=True)
    ]
    loss = distillation_loss(*map(torch.tensor, (student, teacher, included)))
    assert float(loss) == pytest.approx(np.mean(rows))


def test_nodes_grow_for_a_new_domain_but_not_for_a_familiar_one():
    def extra_nodes(cells, **options):
        return taught(cells=cells, **options).info()["remembered"]["extra_nodes"]

    inputs, labels = in_domain("1", "ab")
    swapped = Learner("label", "icon").learn(inputs, labels).learn(inputs, labels[::-1])
    assert swapped.info()["remembered"]["extra_nodes"] == 2
    assert extra_nodes([("1", "ab"), ("1", "ab")]) == 0
    assert extra_nodes([("1", "ab"), ("2", "cd")]) == 0
    assert extra_nodes(CELLS) > 0 == extra_nodes(CELLS, growth=False)


def test_the_dynamic_threshold_sees_a_partial_drop_that_the_static_one_misses():
    inputs, labels = in_domain("1", "ab")
    partly_swapped = labels[:6] + ["b"] * 6 + ["a"] * 6 + labels[18:]
    for threshold, grown in (("dynamic", 2), ("static", 0)):
        learner = Learner("label", "icon", options={"threshold": threshold}).learn(inputs, labels)
        assert learner.learn(inputs, partly_swapped).info()["remembered"]["extra_nodes"] == grown


def test_icon_keeps_overlapping_classes_and_domains_that_fine_tuning_forgets():
    icon, finetune = (
        np.mean([learner.evaluate(in_domain(*cell, seed=99))["accuracy"] for cell in CELLS])
        for learner in (taught("icon"), taught("finetune"))
    )
    assert icon > 0.9
    assert icon > finetune + 0.1


def test_the_moving_average_and_the_shift_follow_their_formulas(tmp_path):
    # One step per lesson, so the average has taken exactly one update.
    options = {"epochs": 1, "head_only_epochs": 0, "batch_size": 99, "ema_decay": 0.75}
    first = adapters(saved_state(taught(cells=CELLS[:1], **options), tmp_path / "1"))
    state = saved_state(taught(cells=CELLS[:2], **options), tmp_path / "2")
    assert not torch.equal(adapters(state), first)
    torch.testing.assert_close(state["average"], 0.75 * first + 0.25 * adapters(state))
    torch.testing.assert_close(state["shifts"][1], adapters(state) - first)


def test_adapters_rest_in_head_only_epochs_from_the_second_lesson_on(tmp_path):
    shifts = saved_state(taught(cells=CELLS[:2], epochs=3, head_only_epochs=3), tmp_path)["shifts"]
    assert [bool(shift.any()) for shift in shifts] == [True, False]


@pytest.mark.parametrize(
    "change",
    [
        {"cast": False},
        {"cast_similarity": "cosine"},
        {"clusters": 1},
        {"growth": False},
        {"distillation": False},
        {"distilled_nodes": "unselected"},
        {"distilled_nodes": "original"},
        {"ema": False},
        {"probe": "lesson"},
        {"node_start": "random"},
    ],
    ids=str,
)
def test_each_ablation_takes_effect(change):
    inputs = in_domain("2", "abcde")[0]
    assert answers(taught(**change), inputs) != answers(taught(), inputs)


def test_a_training_step_runs_the_backbone_once(vit):
    passes, at_each_step = [], []
    hook = torch.nn.modules.module.register_module_forward_hook(
        lambda module, *_: passes.append(module) if isinstance(module, ClassToken) else None
    )

    def progress(activity, done, total):
        if activity == "Training":
            at_each_step.append(len(passes))

    options = {"epochs": 3, "head_only_epochs": 1, "clusters": 1, "batch_size": 4}
    learner = Learner("label", "icon", vit, options=options, progress=progress)
    with hook:
        for seed in range(3):
            at_each_step.clear()
            learner.learn(coloured_images(["red", "green"], seed=seed))
    assert np.diff(at_each_step).tolist() == [0, 0, 1, 1, 1, 1]
