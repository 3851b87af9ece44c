"""Recordings as motion tools write them, with their faults."""

import json
import re
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from recordings import (
    EVERY_WRITER,
    as_quaternions,
    movement,
    steps_of,
    write_deeplabcut,
    write_dot,
    write_hands,
    write_opencap,
    write_openpose,
    write_plain,
    write_qualisys,
    write_quaternions,
    write_rows,
    write_sensors,
    write_sleap,
    write_trc,
    write_vicon,
    write_with_units,
    write_xsens,
)

from everlearn import EverlearnError, Learner
from everlearn.data.options import ReadingOptions
from everlearn.motion.files import read_recording

SIZES = np.linspace(1, 9, 12)
OLD = {"reader_version": 2}
AT_30 = {"rate": 30}


def flat(values, tolerance=1e-6):
    return pytest.approx(values.reshape(len(values), -1), abs=tolerance)


def write_columns(path, **columns):
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def wave(steps=60, rate=30):
    return np.sin(2 * np.arange(steps) / rate)


@pytest.fixture(scope="module")
def scorer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    files = [write_trc(folder / f"{s}.trc", movement(s, 91, rate=15), 30) for s in SIZES]
    learner = Learner().learn(files, SIZES)
    return learner, learner.predict(write_trc(folder / "new.trc", movement(4.4, 91, rate=15), 30))


MILLIMETRES = {"mm": 1, "cm": 10, "m": 1000, "Meters": 1000}
WITH_UNITS = ("markers.trc", "opencap.trc", "units.csv")
WITH_RATES = (*WITH_UNITS, "plain.csv", "vicon.csv", "angles.mot", "qualisys.tsv", "xsens.txt")


@pytest.mark.parametrize("name", [*WITH_RATES, "long.tsv", "deeplabcut.csv", "sleap.csv"])
@settings(max_examples=4, phases=[Phase.generate])
@given(
    order=st.permutations(range(5)),
    unit=st.sampled_from([*MILLIMETRES]),
    rate=st.sampled_from([100, 60, 50, 120, 30]),
)
def test_one_movement_gets_one_score_in_any_format_order_unit_and_rate(
    name, order, unit, rate, scorer, tmp_path_factory
):
    """A format that states no unit or rate is written in the model's."""
    (learner, (wanted,)), path = scorer, tmp_path_factory.mktemp("any") / name
    stated = {"rate": rate} if name in WITH_RATES else {}
    stated |= {"unit": unit} if name in WITH_UNITS else {}
    rate, scale = stated.get("rate", 30), MILLIMETRES[stated.get("unit", "mm")]
    joints = movement(4.4, 3 * rate + 1, rate=rate / 2)[:, order] / scale
    text = EVERY_WRITER[name](path, joints, **stated).read_text()
    path.write_text(re.sub(r"j(\d)", lambda found: f"j{order[int(found[1])]}", text))
    assert learner.predict(path)[0].score == pytest.approx(wanted.score, abs=0.02)
    assert wanted.score == pytest.approx(4.4, abs=0.2)


@pytest.mark.parametrize(("name", "said"), [("a.trc", "TRC"), ("a.mot", "endheader")])
def test_a_known_format_is_never_read_as_a_plain_table(name, said, tmp_path):
    with pytest.raises(EverlearnError, match=said):
        steps_of(write_plain(tmp_path / name, movement()))


@pytest.mark.parametrize("names", [False, True])
@pytest.mark.parametrize("times", [False, True])
@pytest.mark.parametrize("types", [False, True])
def test_qualisys_with_any_of_its_options(names, times, types, tmp_path):
    lost, wanted = movement(), movement()
    lost[4, 2], wanted[4, 2] = np.nan, (wanted[3, 2] + wanted[5, 2]) / 2
    path = write_qualisys(tmp_path / "a.tsv", lost, 10, names, times, types)
    assert steps_of(path, write_trc(tmp_path / "a.trc", movement() / 10, unit="cm")) == flat(
        wanted / 10
    )


def test_vicon_after_hundreds_of_events(tmp_path):
    text = (path := write_vicon(tmp_path / "a.csv", movement())).read_text()
    events = "Events\n100\nSubject,Context,Name,Time (s)\n" + "S1,Left,Foot Strike,0.2\n" * 300
    path.write_text(f"{events}\n{text}")
    assert steps_of(path) == flat(movement())


@pytest.mark.parametrize("between", ["\t      ", "  "])
def test_opensim_with_a_simm_header_and_in_either_unit(between, tmp_path):
    def write(name, in_degrees, knee):
        facts = (
            f"Coordinates\ninDegrees={in_degrees}\nname x\ndatarows 60\nrange 0.0 2.0\nendheader"
        )
        rows = (between.join(map(str, (i / 30, i, angle))) for i, angle in enumerate(knee))
        (tmp_path / name).write_text("\n".join([facts, "time\tpelvis_tx\tknee_r", *rows]))
        return tmp_path / name

    first = write("a.mot", "yes", 50 * wave())
    found = steps_of(write("b.mot", "no", np.radians(50 * wave())), first)
    assert found == flat(np.c_[np.arange(60), 50 * wave()])


def test_a_quaternion_and_its_negative_are_one_rotation(tmp_path):
    path = write_quaternions(tmp_path / "a.sto", movement())
    parts = as_quaternions(movement())
    assert steps_of(path) == flat(parts)
    flipped = parts[:, 0] * np.where(np.arange(20) % 7 < 4, -1, 1)[:, None]
    path = write_columns(tmp_path / "a.csv", **{f"q{i}": flipped[:, i] for i in range(4)})
    assert steps_of(path) == flat(parts[:, 0])


def test_openpose_with_a_file_for_each_view(tmp_path):
    folder = write_openpose(tmp_path / "views", movement())
    for path in [*folder.iterdir()]:
        for view in (1, 2):
            path.with_stem(f"{path.stem}_{view}").write_bytes(path.read_bytes())
    assert steps_of(folder) == flat(movement())
    min(folder.iterdir()).write_text(json.dumps({"people": []}).replace("}", ', "people": []}'))
    with pytest.raises(EverlearnError, match="a key stands twice"):
        steps_of(folder)


@pytest.mark.parametrize("score", [0.9, 0.3, "nan"])
def test_sleaps_scores_are_no_channels(score, tmp_path):
    path = write_sleap(tmp_path / "a.csv", movement(axes=2), score=float(score))
    assert steps_of(path) == flat(movement(axes=2))


@pytest.mark.parametrize("write", [write_sleap, write_deeplabcut])
def test_one_who_has_no_coordinates_was_not_seen(write, tmp_path):
    once = movement() + 100
    once[1:] = np.nan
    text = (path := write(tmp_path / "a.csv", movement(), once)).read_text()
    path.write_text(text.replace("7.0,7.0,7.0,0.01", ",,,1"))
    assert steps_of(path) == flat(movement())


def test_a_joint_at_zero_under_its_threshold_was_never_seen(tmp_path, caplog):
    hidden = movement()
    hidden[:, 2] = np.nan
    path = write_deeplabcut(tmp_path / "a.csv", hidden)
    path.write_text(path.read_text().replace("7.0,7.0,7.0", "0,0,0"))
    assert steps_of(path, options=OLD)[:, 6:9].tolist() == [[0, 0, 0]] * 20
    hidden[:, 2] = np.nanmean(hidden, 1)
    assert steps_of(path) == flat(hidden)
    assert "never seen" in caplog.text


@pytest.mark.parametrize("code", [0, -1, -999, 9999])
def test_a_code_for_a_lost_point_is_a_gap(code, tmp_path):
    lost, wanted = movement(), movement()
    lost[4, 2], wanted[4, 2] = code, (wanted[3, 2] + wanted[5, 2]) / 2
    assert steps_of(write_plain(tmp_path / "a.csv", lost)) == flat(wanted)
    passing = code + np.arange(-10.0, 10)[:, None, None] * np.ones((5, 3))
    assert steps_of(write_plain(tmp_path / "b.csv", passing)) == flat(passing)


def test_an_empty_column_is_left_out(tmp_path):
    path = write_columns(tmp_path / "a.csv", a=wave(), spare=np.nan, b=-wave())
    assert steps_of(path) == flat(np.c_[wave(), -wave()])
    plane = movement()
    plane[..., 2] = np.nan
    assert steps_of(write_plain(tmp_path / "b.csv", plane)) == flat(movement()[..., :2])


def test_each_hand_has_its_channels(tmp_path, caplog):
    right, left = movement(), movement(3) + 100
    both, one = write_hands(tmp_path / "a.csv", right, left), write_hands(tmp_path / "b.csv", right)
    assert steps_of(both) == flat(np.concatenate([right, left], 1))
    assert steps_of(both, one) == flat(right)
    with pytest.raises(EverlearnError, match=r"lacks 15 .* left_0_x"):
        steps_of(one, both)
    (other := tmp_path / "c.csv").write_text(one.read_text().replace("Right", "LEFT"))
    assert steps_of(other, one) == flat(right)
    assert "its left hand is read, unmirrored" in caplog.text


@pytest.mark.parametrize("tag", ["handedness", "label", "sensor", "whose"])
@pytest.mark.parametrize("clock", ["frame", "time", "both", "staggered", "none"])
def test_rows_that_take_turns_are_put_side_by_side(tag, clock, tmp_path):
    steps, lag = np.arange(60).repeat(2), np.tile([0, 0.004], 60)
    clocks = {
        "frame": {"frame": steps},
        "time": {"time": steps / 30},
        "both": {"": np.arange(120), "frame": steps, "time": steps / 30 + lag},
        "staggered": {"time": steps / 30 + lag},
        "none": {},
    }[clock]
    wanted, sides = np.c_[wave(), 5 + wave()], {tag: ["Right", "Left"] * 60}
    path = write_columns(tmp_path / "a.csv", **clocks, **sides, x=wanted.ravel(), y=1)
    assert steps_of(path)[:, ::2] == flat(wanted)


def test_rows_of_one_moment_are_never_overwritten(tmp_path, caplog):
    rows = [[i, 1 + i] for i in range(20)]
    path = write_rows(tmp_path / "a.csv", [["frame", "a"], *sorted([*rows, [3, 4], [9, 500]])])
    assert steps_of(path) == flat(np.arange(1.0, 21))
    assert "rows that disagree" in caplog.text
    two = np.c_[wave(), 5 + wave()].ravel()
    with pytest.raises(EverlearnError, match="no column tells them apart"):
        steps_of(write_columns(tmp_path / "b.csv", time=np.arange(60).repeat(2) / 30, a=two))


def test_a_coarse_clock_and_a_changing_activity_leave_one_recording(tmp_path):
    phase = ["up"] * 25 + ["down"] * 35
    path = write_columns(tmp_path / "a.csv", time=np.arange(60) // 10, phase=phase, a=wave())
    assert steps_of(path) == flat(wave())


def test_a_trial_that_starts_afresh_is_no_wrap(tmp_path):
    path = write_columns(tmp_path / "a.csv", frame=[*range(60)] * 2, a=wave(120))
    with pytest.raises(EverlearnError, match="goes back in row 62"):
        steps_of(path)
    joints = {"joint": ["hip"] * 60 + ["knee"] * 60}
    write_columns(path, frame=[*range(60)] * 2, **joints, a=wave(120))
    assert steps_of(path) == flat(wave(120).reshape(2, 60).T)


@settings(max_examples=15)
@given(facing=st.floats(-120, 210), turns=st.integers(-2, 2), lowest=st.sampled_from([-180, 0]))
def test_wraps_and_whole_turns_make_no_difference(facing, turns, lowest, tmp_path_factory):
    angles, folder = facing + 10 * np.c_[wave(), -wave(), wave()], tmp_path_factory.mktemp("turn")
    for written in ((angles - lowest) % 360 + lowest, angles + 360 * turns):
        assert steps_of(write_dot(folder / "a.csv", written)) == flat(angles)


@pytest.mark.parametrize(
    ("name", "turn"), [("yaw", 2 * np.pi), ("trunk", 360), ("a (rad)", 2 * np.pi)]
)
def test_an_angle_is_known_by_its_wraps(name, turn, tmp_path):
    angle = turn * (0.48 + 0.05 * wave())
    switch = 350.0 * (wave() > 0)
    columns = {name: (angle + turn / 2) % turn - turn / 2, "load": switch}
    assert steps_of(write_columns(tmp_path / "a.csv", **columns)) == flat(np.c_[angle, switch])


def test_counters_and_clocks_wrap(tmp_path):
    angles = np.c_[wave(), wave(), wave()]
    assert steps_of(write_dot(tmp_path / "a.csv", angles, first=2**32 - 10**6)) == flat(angles)
    path = write_xsens(tmp_path / "b.txt", movement())
    assert steps_of(path) == flat(movement())
    assert read_recording(path, ReadingOptions()).pace == pytest.approx((10, None))
    times = pd.date_range("2026-03-31 23:59:59", periods=60, freq="40ms")
    for form in ("%H:%M:%S.%f", "%d/%m/%Y %I:%M:%S.%f %p"):
        path = write_columns(tmp_path / "c.csv", time=times.strftime(form), a=wave())
        assert steps_of(path, options={"rate": 25}) == flat(wave())


def test_xsens_ticks_and_gyroscopes_differ_by_device(tmp_path):
    def write(name, fact, tick, turning):
        rows = ([i, 5 + round(i / 50 / tick), each] for i, each in enumerate(turning))
        return write_rows(
            tmp_path / name, [[fact], ["PacketCounter", "SampleTimeFine", "Gyr_X"], *rows]
        )

    dot, mt = write("a.csv", "sep=,", 1e-6, wave()), write("b.txt", "// MTi", 1e-4, wave())
    assert steps_of(mt, dot, {"rate": 50}) == flat(np.degrees(wave()))


def test_each_channel_is_converted_from_its_own_unit(tmp_path):
    first = write_columns(tmp_path / "a.csv", **{"acc (m/s^2)": wave(), "turn [rad/s]": wave()})
    other = write_columns(tmp_path / "b.csv", **{"Turn (°/s)": wave(), "Acc (g)": wave()})
    assert steps_of(other, first) == flat(np.c_[9.80665 * wave(), np.radians(wave())])


def test_names_above_their_axes(tmp_path):
    header = [["", "j0", "", "", "j1", "", ""], ["time", *"XYZ" * 2]]
    rows = ([i / 10, *step.ravel()] for i, step in enumerate(movement(joints=2)))
    first = write_with_units(tmp_path / "a.csv", movement(joints=2))
    path = write_rows(tmp_path / "b.csv", [*header, *rows])
    assert steps_of(path, first) == flat(movement(joints=2))


@pytest.mark.parametrize("row", [0, 7, 59])
def test_an_empty_time_and_thousands_are_read(row, tmp_path):
    times, force = np.arange(60) / 30, np.arange(970, 1030)
    times[row] = np.nan
    grouped = [f"{each:,}" for each in force]
    path = write_columns(tmp_path / "a.csv", time=times, a=wave(), force=grouped)
    assert steps_of(path) == flat(np.c_[wave(), force])


@pytest.mark.parametrize("pause", [2, 60, 40_000])
def test_a_pause_is_cut_out_at_once(pause, tmp_path, caplog):
    times = np.arange(60) / 30 + pause * (np.arange(60) >= 40)
    path = write_columns(tmp_path / "a.csv", time=times, a=wave())
    tracemalloc.start()
    found, peak = steps_of(path), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found, peak < 5e6) == (flat(wave()), True)
    assert "long pause" in caplog.text
    assert steps_of(path, start=times[50] - 0.01) == flat(wave()[50:])
    timed = read_recording(path, ReadingOptions()).timed_steps(ReadingOptions(), None, None)
    assert timed[2] == pytest.approx(times)


def test_a_long_absence_is_a_pause_and_a_long_gap_is_named(tmp_path, caplog):
    absent = np.concatenate([movement()[:8], np.full((50, 5, 3), np.nan), movement()[8:]])
    assert steps_of(write_deeplabcut(tmp_path / "a.csv", absent)) == flat(movement())
    steps_of(write_columns(tmp_path / "b.csv", a=wave(), b=np.r_[wave(30), [np.nan] * 30]))
    assert "missing for over a third" in caplog.text


def test_a_clock_in_a_wrong_unit_is_refused_before_it_is_stretched(tmp_path):
    path = write_columns(tmp_path / "a.csv", time_s=33 * np.arange(60), a=wave())
    with pytest.raises(EverlearnError, match="33 s apart"):
        steps_of(path, options=AT_30)


@pytest.mark.parametrize("hertz", [16, 29, 31, 59])
def test_a_vibration_does_not_come_back_as_a_slow_movement(hertz, tmp_path):
    times = np.arange(800) / 200
    shaken = np.sin(2 * np.pi * 3 * times) + np.cos(2 * np.pi * hertz * times)
    path = write_columns(tmp_path / "a.csv", time=times, a=shaken, still=0.1)
    found, wanted = steps_of(path), np.sin(2 * np.pi * 3 * np.arange(120) / 30)
    assert found[16:-16, 0] == pytest.approx(wanted[16:-16], abs=0.002)
    assert found[:, 0] == pytest.approx(wanted, abs=0.7)
    assert {*found[:, 1]} == {0.1}
    assert steps_of(path, options=OLD)[:, 0] == pytest.approx(
        np.interp(np.arange(120) / 30, times, shaken)
    )


def test_a_phones_folder_is_one_recording(tmp_path):
    for label, size in (("walk", 1), ("run", 9)):
        for day in range(1, 4):
            take = tmp_path / label / f"2026-03-0{day}_10-00-00"
            write_sensors(take, movement(size + day / 10))
    assert steps_of(take) == flat(movement(9.3)[:, :2])
    learner = Learner().learn(tmp_path)
    assert (learner.info()["classes"], learner.info()["lessons"][0]["n"]) == (["run", "walk"], 6)
    assert [answer.label for answer in learner.predict(take)] == ["run"]


def test_sensors_with_other_rates_are_set_side_by_side(tmp_path):
    for name, rate in (("Accelerometer", 30), ("Gyroscope", 10)):
        times = np.arange(2 * rate + 1) / rate
        write_columns(tmp_path / f"{name}.csv", time=times, x=rate * times)
    assert steps_of(tmp_path) == flat(np.arange(61)[:, None] * [1, 1 / 3])


def test_text_files_in_class_folders_are_recordings_but_notes_are_not(tmp_path):
    for label, size in (("a", 1), ("b", 9)):
        (tmp_path / label).mkdir()
        write_xsens(tmp_path / label / "0.txt", movement(size))
    (tmp_path / "a/notes.txt").write_text("Take 1 was good.\nTake 2 too.\nSee page 3.\n")
    assert Learner().learn(tmp_path).info()["lessons"][0]["n"] == 2


def test_a_model_of_recordings_passes_over_the_videos_beside_them(scorer, tmp_path):
    path = write_plain(tmp_path / "1.csv", movement())
    (tmp_path / "1.mp4").touch()
    assert [answer.input for answer in scorer[0].predict(tmp_path)] == [str(path)]


def test_an_earlier_model_reads_on_the_scale_that_it_was_taught(tmp_path, caplog):
    as_before = partial(steps_of, options=OLD)
    wrapped = (178 + 5 * np.c_[wave(), wave(), wave()] + 180) % 360 - 180
    assert as_before(write_dot(tmp_path / "dot.csv", wrapped))[:, :3] == flat(wrapped)
    first = write_opencap(tmp_path / "a.trc", movement())
    in_metres = write_opencap(tmp_path / "b.trc", movement() / 1000, 30, "m")
    assert as_before(in_metres, first) == flat(movement() / 1000)
    assert as_before(write_sleap(tmp_path / "sleap.csv", movement()))[:, 0] == pytest.approx(0.9)
    assert as_before(write_hands(tmp_path / "hands.csv", movement(), movement(3))).shape == (20, 15)
    times = np.arange(60) / 30 + 5 * (np.arange(60) >= 40)
    assert len(as_before(write_columns(tmp_path / "pause.csv", time=times, a=wave()))) == 210
    for said in ("markers by their order", "reads the last", "takes that for standing still"):
        assert said in caplog.text


def test_an_earlier_model_reads_what_it_once_refused(tmp_path):
    first = write_trc(tmp_path / "a.trc", movement())
    for write, name in ((write_qualisys, "b.tsv"), (write_opencap, "b.trc")):
        assert steps_of(write(tmp_path / name, movement()), first, OLD) == flat(movement())
    times = np.arange(60) / 30 + 40_000 * (np.arange(60) >= 40)
    path = write_columns(tmp_path / "jump.csv", time_s=times, a=wave())
    assert steps_of(path, options=OLD) == flat(wave())
