"""Finding repetitions in synthetic skeletons, sensor recordings and videos."""

import csv
from pathlib import Path

import numpy as np
import pytest
from bodies import course, cycles, filmed, sensed, squatting
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import write_table, write_video

from everlearn import EverlearnError, repetitions
from everlearn.motion.joints import SKELETONS

# With idle ends, a pause, and a pace that halves.
DEPTHS, MARKS = course(
    90, cycles(1, 30), cycles(1, 36), 70, cycles(1, 44), cycles(1, 52), 0.6 * cycles(1, 60), 120
)


def spans(found):
    return [(each.start, each.end) for each in found]


def assert_cut_at(found, marks, unit=1.0):
    assert len(found) == len(marks)
    for (start, end), (first, stop) in zip(np.array(spans(found)) / unit, marks, strict=True):
        assert (min(end, stop) - max(start, first)) / (max(end, stop) - min(start, first)) > 0.7


@pytest.mark.parametrize("make", [squatting, sensed, filmed])
def test_each_repetition_is_found_despite_idle_time_a_pause_and_a_change_of_pace(make):
    assert_cut_at(repetitions([make(DEPTHS)]), MARKS)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    steps=st.integers(12, 150),
    pauses=st.lists(st.sampled_from([0, 0, 20, 200]), min_size=2, max_size=9),
    scale=st.sampled_from([1e-3, 1.0, 1e3]),
    coordinates=st.sampled_from([slice(0, 3), slice(1, 3)]),
)
def test_any_number_at_any_pace_in_any_unit(steps, pauses, scale, coordinates):
    parts = [part for pause in pauses for part in (cycles(1, steps), pause)]
    depths, marks = course(pauses[-1], *parts)
    assert_cut_at(repetitions(scale * (squatting(depths)[..., coordinates] + 3)), marks)


def test_an_acceleration_that_peaks_twice_in_a_repetition_is_counted_once():
    phases = np.arange(480) * np.pi / 30
    channels = np.column_stack([np.sin(2 * phases), np.sin(2 * phases + 0.3), np.sin(phases)])
    channels[:, :2] += 0.3 * np.sin(phases)[:, None]
    assert len(repetitions(channels + np.random.default_rng(0).normal(0, 0.1, (480, 3)))) in (7, 8)


def test_a_single_repetition_is_found():
    depths, marks = course(60, cycles(1), 30)
    assert_cut_at(repetitions(squatting(depths)), marks)


def test_walking_in_and_away_is_no_repetition():
    depths, marks = course(150, cycles(1), cycles(1), cycles(1), cycles(1), 150)
    joints, strides = squatting(depths), 0.25 * np.sin(np.arange(120) * np.pi / 15)
    legs = np.array([0] * 13 + [0.5, -0.5, 1, -1])
    for steps, way in ((slice(0, 120), (-3, 0)), (slice(-120, None), (0, 3))):
        joints[steps, :, 2] += np.linspace(*way, 120)[:, None] + strides[:, None] * legs
    assert_cut_at(repetitions(joints), marks)


def test_lying_down_for_a_set_and_getting_up_is_not_taken_for_one_repetition():
    depths, marks = course(130, cycles(1), cycles(1), cycles(1), 130)
    joints = squatting(depths, 60)
    tilt = np.interp(np.arange(len(depths)), [40, 90, 290, 340], [0, 1.5, 1.5, 0])[:, None]
    turned = (joints[..., 1] + 1j * joints[..., 2]) * np.exp(1j * tilt)
    assert_cut_at(repetitions(np.stack([turned.real, turned.imag], axis=2)), marks)


def test_left_and_right_each_count_unless_the_example_has_both():
    lifts, _ = course(30, cycles(6), 30)
    left = squatting(0 * lifts, raised=90 * lifts)
    right = left[:, [0, *np.arange(1, 17).reshape(8, 2)[:, ::-1].ravel()]] * [-1, 1, 1]
    is_left = (np.arange(len(lifts)) - 30) // 40 % 2 == 0
    joints = np.where(is_left[:, None, None], left, right)
    assert len(repetitions(joints)) == 6
    assert len(repetitions(joints, like=joints[30:110])) == 3


def test_there_is_none_at_rest(caplog):
    random, still = np.random.default_rng(0), np.zeros(400)
    sway = 0.006 * np.sin(np.arange(400) / 15)[:, None, None] * squatting(still)[..., 1:2]
    grainy = (filmed(still) + random.normal(0, 3, (400, 32, 32, 3))).astype(np.uint8)
    drifting = random.normal(size=(400, 6)).cumsum(0)
    at_rest = [squatting(still) + sway, sensed(still), grainy, drifting, np.ones((50, 3))]
    assert [repetitions([each]) for each in at_rest] == [[]] * 5
    assert "no repetition was found" in caplog.text


@pytest.mark.parametrize("shape", [(1, 3), (2, 17, 2), (9, 1), (12, 25, 3), (30, 200)])
def test_short_and_wide_inputs_are_no_trouble(shape):
    found = repetitions([np.random.default_rng(0).normal(size=shape)])
    assert all(0 <= each.start < each.end <= shape[0] for each in found)


@pytest.mark.parametrize("make", [squatting, sensed, filmed])
def test_an_example_settles_where_a_repetition_begins(make):
    depths, _ = course(40, cycles(5), 40)
    from_the_bottom = [(60 + 40 * number, 100 + 40 * number) for number in range(4)]
    example = make(np.roll(cycles(1, 50), 25))
    assert_cut_at(repetitions([make(depths)], like=example), from_the_bottom)


def test_an_example_picks_its_exercise_and_one_that_fits_nothing_is_said_to(caplog):
    depths, _ = course(cycles(6), 140)
    lifts, marks = course(260, cycles(1), cycles(1), cycles(1))
    example = squatting(np.zeros(40), raised=90 * cycles(1))
    assert_cut_at(repetitions(squatting(depths, raised=90 * lifts), like=example), marks)
    assert len(repetitions(squatting(depths), like=example)) == 6
    assert "nothing in it looks like the example" in caplog.text
    with pytest.raises(EverlearnError, match="another kind than the example"):
        repetitions(sensed(depths), like=example)


@pytest.mark.parametrize("skeleton", ["coco", "h36m", "kinect", "openpose", "mediapipe"])
def test_the_usual_skeletons_are_recognised_and_give_their_joints_ranges(skeleton):
    found = repetitions(squatting(cycles(3), 80, skeleton, noise=5e-4, raised=50 * cycles(3)))
    # The trunk stays upright, so the hip bends by half as much as the knee.
    wanted = {"shoulder": (50, 0), "elbow": (0, 0), "hip": (40, 40), "knee": (80, 80)}
    for joint, degrees in wanted.items():
        ranges = [found[1].ranges[f"{side} {joint}"] for side in ("left", "right")]
        assert ranges == pytest.approx(degrees, abs=2)


def test_a_confidence_is_no_depth_and_unrelated_points_are_no_body():
    joints = squatting(cycles(3), 80, noise=5e-4)[..., 1:]
    sure = np.random.default_rng(0).uniform(0.6, 1, (120, 17, 1))
    assert repetitions(np.dstack([joints, sure]))[1].ranges["left knee"] == pytest.approx(80, abs=2)
    assert repetitions(joints[:, np.random.default_rng(0).permutation(17)])[1].ranges == {}


@pytest.mark.parametrize(
    "spelling", ["{side}_{joint}", "{S}{Joint}", "{Joint}{Side}", "{joint}_{s}"]
)
def test_a_recordings_joints_are_known_by_name_and_its_times_are_seconds(spelling, tmp_path):
    def spelt(side, joint):
        forms = {"side": side, "s": side[0], "joint": joint}
        return spelling.format(**forms, **{k.title(): v.title() for k, v in forms.items()})

    header = [f"{spelt(*name.split())}_{axis}" for name in SKELETONS["coco"][5:] for axis in "xyz"]
    places = squatting(DEPTHS, 80, noise=5e-4)[:, 5:].reshape(len(DEPTHS), -1)
    rows = np.column_stack([100 + np.arange(len(places)) / 50, places]).round(4).tolist()
    found = repetitions(write_table(tmp_path / "set.csv", ["time", *header], rows))
    assert_cut_at(found, MARKS, unit=1 / 50)
    assert found[2].ranges["right knee"] == pytest.approx(80, abs=2)


def test_a_video_file_and_a_part_of_it_are_cut_in_seconds(tmp_path):
    video = write_video(tmp_path / "set.mov", filmed(DEPTHS), rate=30)
    assert_cut_at(repetitions(video), MARKS, unit=1 / 30)
    table = write_table(tmp_path / "part.csv", ["path", "start", "end"], [("set.mov", 6, 15)])
    assert_cut_at(repetitions(table), MARKS[2:], unit=1 / 30)


def test_the_table_is_ready_to_be_scored_and_taught(everlearn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()
    for name, depths in {"<b>": DEPTHS, "rest": 0 * DEPTHS}.items():
        np.save(f"{name}.npy", squatting(depths))
    write_table(Path("sets.csv"), ["path", "who"], [("<b>.npy", "p1"), ("rest.npy", "p2")])
    flags = "--output", "out/cuts.csv", "--plot", "cuts.html", "--with", "who", "--angles"
    assert "Found 5 repetitions" in everlearn("repetitions", "sets.csv", *flags).err
    with Path("out/cuts.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[:4] == ["path", "start", "end", "who"]
    assert float(rows[0]["left_knee_range"]) == pytest.approx(90, abs=4)
    scored = [(row["path"], row["start"], row["end"], number) for number, row in enumerate(rows)]
    table = write_table(Path("out/scores.csv"), ["path", "start", "end", "score"], scored)
    everlearn("learn", "model", table)
    assert everlearn("info", "model", "--json").json()["lessons"][0]["n"] == 5
    page = Path("cuts.html").read_text()
    assert page.count("data:image/svg+xml") >= 2
    assert "&lt;b&gt;.npy" in page
    assert everlearn("repetitions", "rest.npy").out == "path,start,end\n"


def test_what_cannot_repeat_is_refused_or_skipped(everlearn, tmp_path):
    np.save(row := tmp_path / "row.npy", np.ones(5))
    np.save(good := tmp_path / "set.npy", sensed(DEPTHS))
    assert "in which nothing can repeat" in everlearn("repetitions", row, good, status=2).err
    assert len(everlearn("repetitions", row, good, "--skip-bad").out.splitlines()) == 6
    assert "is an input" in everlearn("repetitions", good, "--output", good, status=2).err
    assert "must be one" in everlearn("repetitions", good, "--like", tmp_path, status=2).err


def test_times_stay_the_files_own_where_nobody_is_in_view_for_a_while(tmp_path):
    channels = sensed(DEPTHS).round(3).astype(object)
    channels[165:220] = ""
    rows = [[step / 30, *row] for step, row in enumerate(channels)]
    found = repetitions(write_table(tmp_path / "set.csv", ["time", *"pqrs"], rows))
    assert_cut_at(found, MARKS, unit=1 / 30)
