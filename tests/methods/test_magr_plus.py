import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rig import Rig, array, unit_rows
from scipy.special import rel_entr, softmax
from synthetic import scored_features

from everlearn.methods.magr.options import MagrPlusOptions
from everlearn.methods.magr.plus import scaled_graph_loss

LOW, HIGH = scored_features(20, 0, 40), scored_features(20, 60, 100, seed=1)


@given(st.integers(0, 999), st.sampled_from([0, 2, 3, 4]), st.sampled_from([1, 1000]))
def test_the_graph_loss_agrees_with_a_plain_calculation_in_any_unit(seed, old, unit):
    *features, scores = np.random.default_rng(seed).normal(size=(5, 8))
    features = np.transpose(features)
    directions = unit_rows(features)
    matrices, terms = (1 - directions @ directions.T, np.abs(scores[:, None] - scores)), []
    halves = (range(old), range(old, 8)) if old else ()
    for rows, columns in [(range(8), range(8)), *((r, c) for r in halves for c in halves)]:
        divergences = []
        for place, row in enumerate(rows):
            lines = (matrix[row, columns] for matrix in matrices)
            others = (np.arange(len(columns)) != place) | (len(rows) != len(columns))
            a, s = (softmax(((x.min() - x) / np.ptp(x) / 0.2)[others]) for x in lines)
            divergences.append((rel_entr((a + s) / 2, a) + rel_entr((a + s) / 2, s)).sum() / 2)
        terms.append(np.mean(divergences))
    tensors = torch.tensor(features), torch.tensor(unit * scores)
    loss = scaled_graph_loss(*tensors, old, MagrPlusOptions())
    assert float(loss) == pytest.approx(np.mean(terms), 1e-3)


@pytest.mark.parametrize(
    ("options", "epoch", "trained"),
    [
        ({}, 3, {"encoder"}),
        ({}, 4, {"projector"}),
        ({}, 6, {"projector"}),
        ({}, 7, {"projector", "head"}),
        ({"staged": False}, 0, {"encoder", "projector", "head"}),
        ({"depth": "frozen"}, 0, {"head"}),
        ({"projector": "none"}, 4, set()),
    ],
)
def test_each_stage_trains_its_own_parts(options, epoch, trained):
    rig = Rig("magr++", LOW, epochs=10, **options)
    batch = rig.begin(HIGH)
    rig.method.epoch = epoch
    rig.method.loss(batch).backward()
    rig.method.before_step()
    weights = rig.method.trained_weights().items()
    assert {name.partition(".")[0] for name, each in weights if each.grad is not None} == trained


@pytest.mark.parametrize("epoch", [4, 7])
def test_the_graph_trains_the_projector_in_both_later_stages(epoch):
    def gradient(weight):
        rig = Rig("magr++", LOW, epochs=10, graph_weight=weight)
        batch = rig.begin(HIGH)
        rig.method.epoch = epoch
        rig.method.loss(batch).backward()
        return array(rig.method.projector.second.weight.grad)

    assert np.abs(gradient(1) - gradient(0)).max() > 1e-3


def test_the_shallow_block_is_held_and_the_deep_one_is_not():
    def moves(weight):
        options = {"epochs": 20, "learning_rate": 0.003, "encoder_slowdown": 1}
        rig = Rig("magr++", LOW, steady_weight=weight, **options)
        inputs, shallow = rig.inputs(HIGH[0]), rig.encoder.blocks[0].stage + 1

        def outputs():
            return array(rig.encoder(inputs, shallow).softmax(1)), array(rig.encoder(inputs))

        before = outputs()
        rig.teach(HIGH)
        return [np.abs(now - then).mean() for now, then in zip(outputs(), before, strict=True)]

    free, held = moves(0), moves(1e3)
    assert held[0] < free[0] / 3
    assert held[1] > free[1] / 3
