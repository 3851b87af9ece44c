"""What the second descriptors see that the first do not, on synthetic inputs."""

import numpy as np
import pytest
import torch
from sklearn.datasets import make_friedman1, make_moons
from synthetic import coloured_images, grey_frames

from everlearn import Learner
from everlearn.encoders.movement import Movement
from everlearn.encoders.random_features import Sketch
from everlearn.encoders.sequence import Padded
from everlearn.encoders.summaries import SecondOfImages


def by_version(lesson, test, figure, **arguments):
    learners = (Learner(options={"descriptor_version": v}, **arguments) for v in (1, 2))
    return [learner.learn(lesson).evaluate(test)[figure] for learner in learners]


def test_a_sketch_keeps_inner_products():
    rows = torch.randn(2, 5000, generator=torch.Generator().manual_seed(0)) + 1
    sketched = Sketch(0, 5000, 900)(rows)
    assert (sketched @ sketched.T).numpy() == pytest.approx((rows @ rows.T).numpy(), rel=0.15)


def test_texture_and_extremes_follow_their_formulas_and_ignore_where_a_defect_lies():
    places = torch.randn(1, 8, 8, 6, generator=torch.Generator().manual_seed(0))
    summary = SecondOfImages({5 / 6: 3}, {3: places}, 4, 224)
    texture, extremes, _ = summary.rest({3: places.roll(3, dims=1)}, torch.ones(1, 4))
    patches = places.numpy().reshape(64, 6)
    units = (
        (patches - patches.mean(0)) @ np.random.RandomState(103).standard_normal((6, 6)) / 6**0.5
    )
    assert texture[0].numpy() == pytest.approx(np.sqrt(np.mean(units.clip(0) ** 2, 0)), abs=1e-5)
    assert extremes[0].numpy() == pytest.approx([*patches.max(0), *patches.min(0)])


def test_tiny_images_get_a_smaller_size_by_themselves(tiny_encoder):
    def size(side, **options):
        lesson = coloured_images(["red"], each=1, side=side)
        learner = Learner(encoder=tiny_encoder("timm:test_resnet"), options=options).learn(lesson)
        return learner.info()["options"]["size"]

    assert [size(28), size(100), size(28, size=64)] == [112, 160, 64]


def described(channels, coordinates):
    return lambda steps: Movement(channels, coordinates)(Padded.whole(steps))


def test_a_skeleton_is_described_alike_from_any_place_and_at_any_size():
    poses = torch.randn(1, 40, 6, 3, generator=torch.Generator().manual_seed(0)).double()
    moved = 170 * poses + torch.tensor([300.0, -20, 5])
    for coordinates, alike in ((3, True), (0, False)):
        describe = described(18, coordinates)
        assert (
            torch.allclose(describe(poses.flatten(2)), describe(moved.flatten(2)), atol=1e-3)
            == alike
        )
    assert Learner().learn(poses.numpy(), [1.0]).info()["options"]["coordinates"] == 3


def test_the_quantiles_are_those_of_position_and_speed():
    steps = torch.linspace(0, 10, 201).double()[None, :, None]
    positions, speeds = described(1, 0)(steps)[0, :8].abs().split([5, 3])
    assert sorted(positions) == pytest.approx([0.5, 2.5, 5, 7.5, 9.5], abs=0.06)
    assert speeds.numpy() == pytest.approx(0.05**0.25, abs=1e-4)


def test_kernels_see_how_two_channels_move_together():
    def recordings(count, seed):
        random = np.random.default_rng(seed)
        clock = np.arange(60) / 3 + random.uniform(0, 7, (count, 1))
        lags = np.arange(count) % 2 * np.pi
        waves = np.stack([np.sin(clock), np.sin(clock + lags[:, None])], axis=2)
        return waves + random.normal(0, 0.2, waves.shape), np.where(lags, "opposed", "together")

    first, second = by_version(recordings(40, 0), recordings(60, 1), "accuracy")
    assert first < 0.8 < 0.95 < second


def test_a_class_with_two_opposite_looks_in_a_table_too_wide_for_powers():
    def embeddings(count, seed):
        random, looks = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(2, 1100))
        classes, signs = np.arange(count) % 2, random.choice([-1, 1], (count, 1))
        return signs * looks[classes] + random.normal(0, 0.5, (count, 1100)), classes.astype(str)

    first, second = by_version(embeddings(60, 0), embeddings(60, 1), "accuracy")
    assert first < 0.8 < 0.95 < second


def test_tables_get_curved_fits_on_request():
    options = {"products": True}
    inputs, labels = make_moons(900, noise=0.15, random_state=7)
    assert (
        Learner("label", options=options)
        .learn(inputs[:400], labels[:400])
        .evaluate(inputs[400:], labels[400:])["accuracy"]
        > 0.96
    )
    inputs, scores = make_friedman1(900, 65, noise=1, random_state=7)
    error = (
        Learner(options=options)
        .learn(inputs[:400], scores[:400])
        .evaluate(inputs[400:], scores[400:])["rmse"]
    )
    assert 1 - error**2 / scores[400:].var() > 0.78


def test_further_frames_are_taken_where_the_picture_changes(shallow_vit):
    def with_a_flash(seed):
        levels = np.full(32, 40)
        levels[12] = np.random.default_rng(seed).integers(60, 250)
        return grey_frames(levels, side=16), float(levels[12])

    lesson, test = (
        tuple(map(np.stack, zip(*map(with_a_flash, r), strict=True)))
        for r in (range(20), range(20, 30))
    )
    learners = (
        Learner(encoder=shallow_vit, options={"frames": 8} | o) for o in ({"motion_frames": 0}, {})
    )
    even, following = (learner.learn(lesson).evaluate(test)["mae"] for learner in learners)
    assert following < even / 2
