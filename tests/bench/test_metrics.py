import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from everlearn.bench.metrics import label_metrics, score_metrics


def test_score_metrics_give_the_specifications_values():
    rows = [
        [0.9229, 0.3182],
        [0.9161, -0.0008, 0.0534],
        [0.9041, 0.1309, -0.0384, 0.3407],
        [0.9022, 0.2663, -0.0444, 0.3005, 0.0106],
        [0.9096, 0.2828, 0.1505, 0.3065, 0.0709, 0.2713],
        [0.9106, 0.2836, 0.3913, 0.3430, 0.0649, 0.3083],
    ]
    matrix = [row + [None] * (6 - len(row)) for row in rows]
    metrics = score_metrics(matrix, [0.0164, -0.0015, 0.1068, -0.0486, 0.3019, -0.0710])
    expected = {"rho_fwt": 0.1413, "rho_aft": 0.0106, "rho_aft_range": 0.1579}
    assert metrics == pytest.approx(expected | {"rho_aft_peak": 0.0037}, abs=1e-4)


@given(st.integers(0, 999), st.integers(2, 6))
def test_label_metrics_agree_with_a_plain_calculation(seed, count):
    full = np.tril(np.random.default_rng(seed).uniform(0.01, 1, (count, count)))
    metrics = label_metrics([[cell or None for cell in row] for row in full])
    assert metrics == pytest.approx(
        {
            "accuracy": full[-1].mean(),
            "forgetting": (full.max(0) - full[-1])[:-1].mean(),
            "backward_transfer": (full[-1] - full.diagonal())[:-1].mean(),
        }
    )


def test_one_lesson_has_no_forgetting():
    assert label_metrics([[0.5]]) == {
        "accuracy": 0.5,
        "forgetting": None,
        "backward_transfer": None,
    }


def test_an_undefined_test_set_is_left_out():
    matrix = [[0.8, None, None], [0.7, None, 0.3], [0.5, None, 0.6]]
    metrics = score_metrics(matrix, [0.0, None, 0.1])
    assert (metrics["rho_aft"], metrics["rho_fwt"]) == pytest.approx((0.3, 0.2))


def test_a_steady_negative_correlation_is_no_forgetting():
    matrix = [[0.5, -0.3, None, None], *[[0.5, -0.3, -0.4, None]] * 2, [0.5, -0.3, -0.4, 0.1]]
    assert score_metrics(matrix, [0.0] * 4)["rho_aft"] == 0
