from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from everlearn import EverlearnError
from everlearn.bench.collection import collect, list_own_data
from everlearn.bench.options import SCENARIO_OPTIONS
from everlearn.bench.scenarios import make_stages
from everlearn.data.sample import Request
from everlearn.runtime.progress import silent


def collection(train, test):
    def with_inputs(arrays, sign):
        count = len(next(iter(arrays.values())))
        return arrays | {"x": sign * np.arange(1.0, count + 1)[:, None]}

    return collect(list_own_data(with_inputs(train, 1), with_inputs(test, -1), Request()), silent)


def grid(domains, classes, each=2):
    cells = list(product(map(str, domains), map(str, classes))) * each
    return {"domain": [cell[0] for cell in cells], "label": [cell[1] for cell in cells]}


def stages_of(data, scenario, seed=0, **options):
    return make_stages(data, scenario, SCENARIO_OPTIONS[scenario](**options), seed)


def cells(data, rows):
    return {(data.samples[row].domain, data.samples[row].target) for row in rows}


def scores(data, rows):
    return [data.samples[row].target for row in rows]


def test_the_versatile_order_is_the_specifications():
    data = collection(grid(range(4), range(10)), grid(range(4), range(10)))
    firsts = [min(cells(data, stage.train)) for stage in stages_of(data, "versatile", seed=42)]
    order = " ".join(domain + "abcde"[int(label) // 2] for domain, label in firsts)
    assert order == "3e 1a 2e 0e 1e 2d 3a 3d 1b 2c 3c 2a 0b 2b 0c 3b 1c 1d 0a 0d"


@given(
    st.sampled_from(["class", "domain", "versatile", "irregular"]),
    st.integers(1, 4),
    st.integers(1, 12),
    st.integers(0, 99),
)
def test_each_sample_is_taught_once_and_tested_with_its_own_cell(scenario, domains, classes, seed):
    data = collection(grid(range(domains), range(classes), 3), grid(range(domains), range(classes)))
    stages = stages_of(data, scenario, seed)
    assert sorted(row for stage in stages for row in stage.train) == list(data.train)
    assert {row for stage in stages for row in stage.test} == set(data.test)
    assert all(cells(data, stage.train) == cells(data, stage.test) for stage in stages)
    assert stages == stages_of(data, scenario, seed)


@given(st.integers(1, 6), st.integers(1, 12), st.integers(0, 99))
def test_cross_domain_lessons_share_neither_a_class_nor_a_domain(domains, classes, seed):
    data = collection(*[grid(range(domains), range(classes))] * 2)
    taught = [cells(data, stage.train) for stage in stages_of(data, "cross-domain", seed)]
    assert len({domain for lesson in taught for domain, _ in lesson}) == len(taught)
    assert sorted(label for lesson in taught for _, label in lesson) == list(data.classes)


def test_an_irregular_stream_varies_in_size_and_lets_cells_return():
    data = collection(*[grid(range(4), range(10), each=10)] * 2)
    stages = stages_of(data, "irregular", lessons=6)
    sizes = [len(stage.train) for stage in stages]
    assert len(sizes) == 6
    assert max(sizes) > 2 * min(sizes)
    assert sum(len(cells(data, stage.train)) for stage in stages) > 40


def test_a_domain_that_is_never_taught_tests_every_lesson_of_its_classes():
    data = collection(grid("ab", range(4)), grid("z", range(4)))
    for stage in stages_of(data, "versatile"):
        assert cells(data, stage.test) == {("z", label) for _, label in cells(data, stage.train)}


def test_grades_take_evenly_spaced_shots_and_leave_the_rest_to_the_base():
    data = collection({"score": np.arange(20.0)[::-1]}, {"score": [-5, 0, 9, 9.5, 10, 99]})
    base, low, high = stages_of(data, "grade", grades=2, shots=4, test_shots=2)
    assert scores(data, low.train) == [0, 2, 5, 7]
    assert scores(data, high.train) == [10, 12, 15, 17]
    assert [scores(data, s.test) for s in (base, low, high)] == [[9, 99], [-5, 0], [9.5, 10]]


@given(
    st.lists(st.integers(0, 4), min_size=1, max_size=40),
    st.lists(st.integers(-1, 5), min_size=1, max_size=9),
    st.integers(1, 6),
    st.booleans(),
)
def test_tied_and_scarce_scores_lose_no_sample(train, test, grades, base):
    data = collection({"score": train}, {"score": test})
    stages = stages_of(data, "grade", grades=grades, base=base, shots=3)
    assert sorted(row for stage in stages for row in stage.train) == list(data.train)
    assert sorted(row for stage in stages for row in stage.test) == list(data.test)
    in_order = [score for stage in stages[base:] for score in scores(data, stage.train)]
    assert in_order == sorted(in_order)


def test_test_scores_do_not_move_the_grades():
    train = {"score": np.arange(50.0)}
    usual, shifted = (collection(train, {"score": np.arange(9.0) + up}) for up in (0, 500))
    taught = [[s.train for s in stages_of(data, "grade", shots=4)] for data in (usual, shifted)]
    assert taught[0] == taught[1]


def test_scarcity_thins_the_grades_and_leaves_the_base_and_the_tests():
    data = collection(*[{"score": np.arange(200.0)}] * 2)
    full, thin = stages_of(data, "grade"), stages_of(data, "grade", kept_shots=5)
    assert thin[0] == full[0]
    for whole, part in zip(full[1:], thin[1:], strict=True):
        assert (part.train, part.test) == (whole.train[::4], whole.test)


def test_folds_hold_out_each_subject_once_and_never_touch_the_test_data():
    train = {"score": np.arange(30.0), "subject": np.arange(30) % 6, "domain": np.arange(30) // 15}
    data, held = collection(train, {"score": [1.0]}), []
    for seed in range(3):
        stages = stages_of(data, "domain", seed, folds=3)
        taught, tested = (
            {row % 6 for stage in stages for row in getattr(stage, side)}
            for side in ("train", "test")
        )
        assert not taught & tested
        held += [row for stage in stages for row in stage.test]
    assert sorted(held) == list(data.train)


def test_a_scenario_that_needs_domains_says_so():
    data = collection(*[{"label": list("aabb")}] * 2)
    with pytest.raises(EverlearnError, match="item 0 has no domain"):
        stages_of(data, "versatile")


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({"first_classes": 5, "increment": 2}, [5, 2, 2, 1]),
        ({"first_classes": 4, "groups": 3}, [4, 3, 3]),
        ({"increment": 4}, [4, 4, 2]),
    ],
)
def test_a_first_lesson_and_increments_of_chosen_sizes(options, sizes):
    data = collection(grid([0], range(10)), grid([0], range(10)))
    assert [len(cells(data, s.train)) for s in stages_of(data, "class", **options)] == sizes


@pytest.mark.parametrize("scenario", ["class", "domain"])
def test_on_request_the_seed_shuffles_the_order(scenario):
    data = collection(grid(range(6), range(6)), grid(range(6), range(6)))

    def order(seed, shuffle):
        stages = stages_of(data, scenario, seed, shuffle=shuffle)
        assert sorted(row for stage in stages for row in stage.train) == list(data.train)
        return tuple(stage.name for stage in stages)

    assert [len({order(seed % 3, s) for seed in range(6)}) for s in (False, True)] == [1, 3]
