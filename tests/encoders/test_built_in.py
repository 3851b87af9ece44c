import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from synthetic import answers, scored_features

from everlearn import Learner
from everlearn.encoders.neck import PoolOverTime, Standardise
from everlearn.encoders.sequence import Padded, movement_statistics


def test_a_movement_is_described_by_position_speed_and_trend():
    described = movement_statistics(Padded.whole(torch.tensor([[[0.0], [1], [5]]]).double()))[
        0
    ].numpy()
    assert described == pytest.approx([2, (14 / 3) ** 0.5, 2.5, 1.5, 5 / 3])
    assert movement_statistics(Padded.whole(torch.tensor([[[7.0]]]))).tolist() == [[7, 0, 0, 0, 0]]


def test_frames_are_pooled_to_their_mean_spread_and_trend():
    pooled = PoolOverTime()(torch.tensor([[[0.0], [1], [5]]]))
    assert pooled[0].tolist() == pytest.approx([2, (14 / 3) ** 0.5, 5 / 3])


@given(st.integers(1, 20))
def test_standardising_does_not_depend_on_the_batches(batch_size):
    values = np.random.default_rng(0).normal(50, 3, (20, 4))
    stage = Standardise(4)
    stage.fit(torch.tensor(values).split(batch_size))
    assert stage.centre.numpy() == pytest.approx(values.mean(0))
    assert stage.scale.numpy() == pytest.approx(values.std(0))


def test_the_units_of_the_features_do_not_matter():
    inputs, scores = scored_features(20)
    converted = inputs * [1, 1e3, 1e-3, 1, 5, 1] + [0, 0, 0, 100, 0, 0]
    usual, other = (
        np.array(answers(Learner(method="magr", options={"epochs": 2}).learn(x, scores), x))
        for x in (inputs, converted)
    )
    assert other == pytest.approx(usual, abs=0.1)
