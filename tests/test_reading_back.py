"""Trying to read a table's rows back from a saved model, by every route that is known.

Each route must find rows in a model with `products=true`, so that finding none means something.
"""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from synthetic import files_of, labelled_features, rows_where, write_visits

from everlearn import EverlearnError, Learner
from everlearn.lessons.fingerprints import inputs_of, shortened
from everlearn.methods.keep.expansion import Expansion, polynomial_terms
from everlearn.methods.keep.memory.files import entry_in
from everlearn.store import folder as store

WIDTH, SIZES = 32, [1, 3, 8, 25, 200]


def table(count, seed, width=WIDTH):
    inputs = np.random.default_rng(seed).normal(size=(count, width)).astype(np.float32)
    ids = np.array([f"{seed}-{number}" for number in range(count)])
    return {"x": inputs, "score": inputs[:, :3].sum(1).astype(float), "id": ids}


def saved(folder, *lessons, **options):
    learner = Learner(options=options)
    for lesson in lessons:
        learner.learn(lesson).save(folder)
    return folder


def states(folder):
    """The entries of the present state, and of that for undo."""
    return [[entry_in(blob) for blob in each.entries] for each in store.read(folder) if each]


def from_means_and_pairs(entry):
    """A mean of one is its row. Two rows lie on either side of theirs, along the scatter."""
    for moments in entry.groups.values():
        means = (moments.means[:, : len(entry.origin)] + entry.origin).numpy()
        yield from means
        for row in moments.scatter[:, : len(entry.origin)].numpy():
            yield from itertools.chain(means + row / 2**0.5, means - row / 2**0.5)


def from_columns(entry):
    """The covariances of a column in which only one row differs point at that row."""
    moments = entry.feature_moments
    scatter, mean = moments.densified().scatter.numpy(), entry.feature_mean.numpy()
    steps = np.sqrt(np.diag(scatter) / (1 - 1 / max(len(entry), 2))).clip(1e-30)[:, None]
    return [*(mean + scatter / steps), *(mean - scatter / steps)]


def from_products(entry):
    """The rows are the only points whose products lie in the span of the stored ones.

    The subspace power method (Kileel and Pereira, 2019) climbs to them from random starts.
    """
    width, moments = len(entry.origin), entry.groups[0]
    pairs = [t for t in Expansion(width, polynomial_terms(width)).products if len(t) == 2]
    if moments.columns < width + len(pairs):
        return []
    mean = torch.cat([torch.ones(1), moments.centre[: width + len(pairs)]]).numpy()
    second = len(entry) * np.outer(mean, mean)
    second[1:, 1:] += moments.densified().scatter[: len(mean) - 1, : len(mean) - 1].numpy()
    places = np.zeros((width + 1, width + 1), int)
    places[0], places[:, 0] = np.arange(width + 1), np.arange(width + 1)
    for place, (j, k) in enumerate(pairs, width + 1):
        places[j + 1, k + 1] = places[k + 1, j + 1] = place
    span = np.linalg.qr(np.linalg.eigh(second)[1][places.ravel(), -len(entry) :])[0]
    points = np.random.default_rng(0).normal(size=(24, width + 1))
    for _ in range(300):
        squares = (points[:, :, None] * points[:, None]).reshape(len(points), -1)
        nearest = (squares @ span @ span.T).reshape(len(points), width + 1, -1)
        points = (nearest @ points[:, :, None])[..., 0] + 0.1 * points
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points[:, 1:] / points[:, :1] + entry.origin.numpy()


def from_the_difference(folder):
    """The present state less the earlier one is the last lesson."""
    sums = [
        (sum(map(len, entries)), sum(len(e) * e.feature_mean.numpy() for e in entries))
        for entries in states(folder)
    ]
    return [(sums[0][1] - sums[1][1]) / (sums[0][0] - sums[1][0])] if len(sums) > 1 else []


def read_back(folder, rows):
    """How many of these rows are found."""
    guesses = from_the_difference(folder)
    for entry in itertools.chain(*states(folder)):
        guesses += [*from_means_and_pairs(entry), *from_columns(entry), *from_products(entry)]
    content = b"".join(files_of(folder).values())
    distances = np.nanmax(np.abs(np.array(guesses)[:, None] - rows), axis=2).min(0)
    is_stored = [row.tobytes() in content or row.astype(float).tobytes() in content for row in rows]
    return int(((distances < 0.02) | is_stored).sum())


@pytest.mark.parametrize("size", SIZES)
def test_no_row_of_a_lesson_of_any_size_is_read_back(size, tmp_path):
    first, lesson = table(12, 0), table(size, 1)
    assert read_back(saved(tmp_path / "products", first, lesson, products=True), lesson["x"]) > 0
    every = np.concatenate([first["x"], lesson["x"]])
    assert read_back(saved(tmp_path / "default", first, lesson), every) == 0


@pytest.mark.parametrize("size", SIZES)
def test_the_hashes_of_a_table_of_grades_cannot_be_tried_one_by_one(size, tmp_path):
    possible = np.array(list(itertools.product(range(4), repeat=4)), float)
    known = Learner(options={"separate": "sample"}).learn(possible, possible.sum(1))
    hashes = known._model.ledger.roster.row_hash

    def grades(count, seed):
        rows = possible[np.random.default_rng(seed).integers(len(possible), size=count)]
        return table(count, seed) | {"x": rows, "score": rows.sum(1)}

    def identified(**options):
        folder = saved(tmp_path / str(len(options)), grades(30, 0), grades(size, 1), **options)
        rosters = [entry.roster for entry in states(folder)[0]]
        rows = [pair for r in rosters for pair in zip(r.row_hash, r.input_bits, strict=True)]
        fits = (inputs_of(shortened(hashes, bits)) == inputs_of(own) for own, bits in rows)
        assert options or all(
            row["digest"] is None for row in store.read(folder)[0].record.model_dump()["lessons"]
        )
        return sum(each.sum() == 1 for each in fits)

    assert (identified(products=True), identified()) == (30 + size, 0)


@pytest.mark.parametrize("rarity", ["tick", "gap", "lone value", "missing score", "class"])
@pytest.mark.parametrize("is_first", [True, False])
def test_a_row_that_is_the_only_one_of_its_kind_is_hidden_too(rarity, is_first, tmp_path):
    def lesson(seed, is_rare):
        data = table(30, seed, width=6)
        if rarity == "tick":
            data["x"][:, 0] = np.arange(30) < (1 if is_rare else 10)
        if rarity == "gap" and is_rare:
            data["x"][0, 0] = np.nan
        if rarity == "lone value" and is_rare:
            data["x"][1:, 0] = np.nan
        if rarity == "missing score":
            data["score"] = np.column_stack([data["score"], data["x"][:, 4]])
            data["score"][: int(is_rare), 1] = np.nan
        if rarity == "class":
            data["label"] = np.where(np.arange(30) < (1 if is_rare else 10), "rare", "usual")
            del data["score"]
        return data

    rare = lesson(1, True)
    lessons = [rare] if is_first else [lesson(0, False), rare]
    if rarity == "class" and is_first:
        with pytest.raises(EverlearnError, match='"rare" has fewer than 3 rows'):
            saved(tmp_path / "default", *lessons)
    else:
        assert read_back(saved(tmp_path / "default", *lessons), rare["x"]) == 0
    if rarity not in ("gap", "lone value"):  # no model sums the rows with gaps apart
        assert read_back(saved(tmp_path / "products", *lessons, products=True), rare["x"]) > 0


def test_a_model_too_small_to_hide_its_rows_answers_but_is_not_saved(everlearn, tmp_path):
    data, model = table(12, 0, width=3), tmp_path / "model"
    few = write_visits(tmp_path / "few.csv", rows_where(data, slice(9)))
    for flags in ([], ["--check"]):
        assert "separate=sample" in everlearn("learn", model, few, *flags, status=2).err
    assert not model.exists()
    learner = Learner().learn(few)
    assert len(learner.predict(few)) == 9
    learner.learn(write_visits(tmp_path / "all.csv", data)).save(model)
    assert (read_back(model, data["x"]), store.read(model)[1]) == (0, None)
    assert (
        "the rows themselves"
        in everlearn("learn", tmp_path / "rows", few, "--set=separate=sample").out
    )


def test_a_small_lesson_says_nothing_of_its_targets_and_leaves_no_state_for_undo(tmp_path):
    inputs, labels = labelled_features(["a", "b"])
    learner = Learner().learn(inputs[1:], labels[1:]).learn(inputs[:1], labels[:1])
    assert "classes" not in learner.info()["lessons"][1]
    with pytest.raises(EverlearnError, match="nor a change to a table's sums"):
        learner.undo()
    with pytest.raises(EverlearnError, match="rows="):
        learner.forget("lesson-2")


@pytest.mark.parametrize("change", ["replace", "repeat", "merge"])
def test_no_change_leaves_two_sums_that_differ_by_a_row(change, tmp_path):
    data = table(31, 0, width=6)
    folder = saved(tmp_path, rows_where(data, slice(30)))
    learner = Learner.load(folder)
    if change == "merge":
        learner.merge(Learner.load(folder).learn(data))
    else:
        learner.learn(data, **{change: "lesson-1" if change == "replace" else True})
    learner.save(folder)
    assert [len(entries) for entries in states(folder)] == [1]


@pytest.mark.parametrize("case", ["format-1/keep-features", "format-3/keep-features"])
def test_an_old_model_says_what_it_holds_and_can_shed_it(case, everlearn, tmp_path):
    here = Path(__file__).parent / "saved" / case
    model = shutil.copytree(here / "model", tmp_path / "model")
    assert "rows of its table may be worked out" in everlearn("info", model).out
    everlearn("forget", model, "--products")
    assert "and no row" in everlearn("info", model).out
    ((first, second),) = states(model)
    assert (first.groups[0].columns, second.roster.row_hash.any()) == (7, False)
    assert Learner.load(model).evaluate(here / "next-lesson.npz")["spearman"] > 0.5
    assert "nothing was changed" in everlearn("forget", model, "--products").out
