"""Standing about, and where the person stands, are no part of a movement. All is synthetic."""

import numpy as np
import pytest
import torch
from bodies import course, cycles, filmed, sensed, squatting
from synthetic import write_table, write_video

from everlearn import Learner
from everlearn.data import content
from everlearn.encoders.movement import Movement
from everlearn.encoders.sequence import Padded, movement_statistics

DEGREES = np.linspace(40, 110, 30)
COUNTED = {"idle": "counted", "place": "counted"}


def taught(make, **options):
    sets = [make(cycles(3, 30 + seed % 7), degrees, seed) for seed, degrees in enumerate(DEGREES)]
    return Learner(options=options).learn(sets, DEGREES)


def skeleton(depths, degrees, seed=99):
    return squatting(depths, degrees, seed=seed)


def sensor(depths, degrees, seed=99):
    return sensed(depths * degrees / 90, seed)


def scores(learner, *inputs):
    return [answer.score for answer in learner.predict(list(inputs))]


@pytest.fixture(scope="module")
def squats():
    return taught(skeleton)


@pytest.mark.parametrize("make", [skeleton, sensor])
def test_idle_time_at_the_ends_and_between_repetitions_leaves_the_score(make):
    plain = make(cycles(3, 33), 90)
    idle = make(course(150, cycles(2, 33), 100, cycles(1, 33), 150)[0], 90)
    ignored, counted = (scores(taught(make, **how), plain, idle) for how in ({}, COUNTED))
    assert ignored[0] == pytest.approx(90, abs=2)
    assert np.ptp(ignored) < np.ptp(counted) / 5


def test_a_position_that_is_held_on_the_way_still_counts():
    def holding(steps, seed):
        down, up = np.split(cycles(1), 2)
        return squatting(np.concatenate([down, np.ones(steps), up]), seed=seed)

    holds = np.arange(0, 90, 3)
    learner = Learner().learn([holding(steps, steps) for steps in holds], holds.astype(float))
    assert scores(learner, holding(20, 100), holding(70, 101)) == pytest.approx([20, 70], abs=6)


def test_where_the_person_stands_and_how_large_they_look_leave_the_score(squats):
    near = skeleton(cycles(3, 33), 90)
    far = 0.6 * near + [1, 0, 0.5]
    assert np.ptp(scores(squats, near, far)) < 1e-2
    assert np.ptp(scores(taught(skeleton, place="counted"), near, far)) > 5


@pytest.mark.parametrize("coordinates", [0, 3])
def test_filling_a_sequence_up_does_not_change_its_description(coordinates):
    steps = torch.randn(1, 23, 18, generator=torch.Generator().manual_seed(0)).double()
    filled = torch.cat([steps, steps[:, -1:].expand(-1, 9, -1)], dim=1)
    padded = Padded(filled, (torch.arange(32) < 23).double()[None, :, None])
    for describe in (movement_statistics, Movement(18, coordinates)):
        assert torch.allclose(describe(padded), describe(Padded.whole(steps)), atol=1e-4)
    stretched = torch.nn.functional.interpolate(steps.mT, 50, mode="linear").mT
    assert torch.allclose(padded.resampled(filled, 50).double(), stretched, atol=1e-4)


def test_idle_ends_of_a_video_leave_the_score(shallow_vit, tmp_path):
    reaches = np.linspace(0.4, 1, 12)
    clips = np.stack([filmed(cycles(1, 24), reach) for reach in reaches])
    idle = filmed(course(70, cycles(1, 24), 50)[0], 0.8)
    files = [
        write_video(tmp_path / f"{number}.mp4", frames)
        for number, frames in enumerate((filmed(cycles(1, 24), 0.8), idle))
    ]

    def shifts(**options):
        learner = Learner(encoder=shallow_vit, options={"frames": 24, "motion_frames": 0} | options)
        learner.learn(clips, reaches)
        return np.ptp(scores(learner, *files)), abs(scores(learner, idle)[0] - 0.8)

    assert max(shifts()) < min(shifts(idle="counted")) / 2


def test_a_recording_is_parsed_once_for_all_its_clips(tmp_path, monkeypatch):
    for name in "ab":
        rows = np.column_stack([np.arange(400) / 30, sensed(cycles(10))])
        write_table(tmp_path / f"{name}.csv", ["time", *"pqrs"], rows.tolist())
    clips = [(f"{name}.csv", start, start + 1.3, start) for start in range(10) for name in "ab"]
    table = write_table(tmp_path / "clips.csv", ["path", "start", "end", "score"], clips)
    learner, parsed, parse = Learner().learn(table), [], content.read_recording
    monkeypatch.setattr(
        content, "read_recording", lambda path, how: parsed.append(path.name) or parse(path, how)
    )
    assert len(learner.predict(table)) == 20
    assert parsed == ["a.csv", "b.csv"]
