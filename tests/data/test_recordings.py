import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import (
    WRITERS,
    movement,
    steps_of,
    write_deeplabcut,
    write_openpose,
    write_plain,
    write_rows,
    write_trc,
)
from synthetic import answers, close_to, write_table

from everlearn import EverlearnError, Learner
from everlearn.data import limits

SIZES = np.linspace(1, 9, 8)
TEXTS = [name for name in WRITERS if "." in name]


def flat(joints):
    return pytest.approx(joints.reshape(len(joints), -1), abs=1e-6)


def taught(folder, write=write_plain, name="plain.csv", options=None):
    rows = [(write(folder / f"{size:.1f}-{name}", movement(size)).name, size) for size in SIZES]
    return Learner(options=options).learn(
        write_table(folder / "scores.csv", ["path", "score"], rows)
    )


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_model_of_its_arrays(name, tmp_path, caplog):
    learner = taught(tmp_path, WRITERS[name], name)
    of_arrays = Learner().learn([movement(size) for size in SIZES], SIZES)
    (wanted,) = answers(of_arrays, [movement(4.4)])
    assert answers(learner, WRITERS[name](tmp_path / name, movement(4.4))) == [close_to(wanted)]
    assert wanted[0] == pytest.approx(4.4, abs=0.5)
    assert learner.info()["options"]["coordinates"] == 3
    assert not caplog.records


@pytest.mark.parametrize("name", WRITERS)
def test_a_lost_joint_is_bridged(name, tmp_path):
    lost, wanted = movement(), movement()
    lost[4, 2], wanted[4, 2] = np.nan, (wanted[3, 2] + wanted[5, 2]) / 2
    assert steps_of(WRITERS[name](tmp_path / name, lost)) == flat(wanted)


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize(
    ("separator", "mark"), [(";", ","), (";", "."), ("\t", ","), (",", "."), ("|", ".")]
)
@pytest.mark.parametrize(("start", "ending"), [("", "\r\n"), ("\ufeff", "\r"), ("", "\n\n")])
def test_separators_decimal_marks_and_line_endings_change_nothing(
    name, separator, mark, start, ending, tmp_path
):
    text = (path := WRITERS[name](tmp_path / name, movement())).read_text()
    text = re.sub("[,\t]", separator, text).replace(".", mark).replace("\n", ending)
    path.write_bytes((start + text).encode())
    assert steps_of(path) == flat(movement())


@pytest.mark.parametrize("name", TEXTS)
def test_a_separator_at_the_end_of_each_row_changes_nothing(name, tmp_path):
    text = (path := WRITERS[name](tmp_path / name, movement())).read_text()
    path.write_text(text.replace("\n", "\t\n" if "\t" in text else ",\n"))
    assert steps_of(path) == flat(movement())


@given(order=st.permutations(range(17)))
def test_channels_are_matched_by_name(order, tmp_path_factory):
    first = write_plain((folder := tmp_path_factory.mktemp("order")) / "a.csv", movement())
    table = pd.read_csv(first).iloc[:, order].rename(columns=lambda n: n.replace("_", " ").title())
    table.to_csv(folder / "b.csv", index=False)
    assert steps_of(folder / "b.csv", first) == flat(movement())


def test_a_missing_channel_is_named_and_a_further_one_is_left_out(tmp_path, caplog):
    learner = taught(tmp_path)
    with pytest.raises(EverlearnError, match=r"few\.csv: it lacks 3 of .* j4_x"):
        learner.predict(write_plain(tmp_path / "few.csv", movement()[:, :4]))
    wanted = answers(learner, write_plain(tmp_path / "same.csv", movement()))
    more = np.concatenate([movement(), movement()[:, :1]], 1)
    assert answers(learner, write_plain(tmp_path / "more.csv", more)) == wanted
    assert re.search(r"more\.csv: .*ignored: j5_x", caplog.text)


def test_other_rates_and_units_are_brought_to_the_models(tmp_path):
    first = write_trc(tmp_path / "slow.trc", movement())
    fast = write_trc(tmp_path / "fast.trc", movement(steps=58, rate=30) / 1000, 30, "m")
    assert steps_of(fast, first) == pytest.approx(movement().reshape(20, -1), abs=0.001)
    with pytest.raises(ValueError, match="it is in volts, but the model takes mm"):
        steps_of(write_trc(tmp_path / "odd.trc", movement(), unit="volts"), first)


@pytest.mark.parametrize(
    ("title", "stamp"),
    [
        ("seconds_elapsed", lambda s: s),
        ("Time (ms)", lambda s: 1000 * s),
        ("timestamp", lambda s: 1_790_000_000_000 + round(1000 * s)),
        ("time", lambda s: 1_790_000_000_000_000_000 + round(1e9 * s)),
        ("Time", lambda s: f"2026-03-01 10:00:{s:06.3f}"),
        ("Time", lambda s: f"10:00:{s:06.3f}"),
    ],
)
def test_a_sensors_clock_sets_the_rate_and_is_no_feature(title, stamp, tmp_path):
    def write(name, title, stamp, rate):
        rows = ([stamp(i / rate), 3 * i / rate, 1, 2] for i in range(2 * rate + 1))
        return write_rows(tmp_path / name, [["My sensor"], [title, "AccX", "AccY", "AccZ"], *rows])

    found = steps_of(write("b.csv", title, stamp, 50), write("a.csv", "t", float, 10))
    assert found[:20] == pytest.approx(np.array([[0.3 * i, 1, 2] for i in range(20)]), abs=1e-4)


def test_start_and_end_cut_a_recording_by_its_clock(tmp_path):
    path = write_plain(tmp_path / "long.csv", movement())
    assert steps_of(path, start=0.5, end=1.2) == flat(movement()[5:12])


def test_of_several_people_one_is_followed_and_that_is_said(tmp_path, caplog):
    near, wanted = movement(axes=2) * 3, movement(axes=2) * 3
    far = movement(2, axes=2) + 400
    near[7], wanted[7] = np.nan, (near[6] + near[8]) / 2
    crowd = write_openpose(tmp_path / "crowd", near, far)
    far[::2] = np.nan
    cage = write_deeplabcut(tmp_path / "cage.csv", near, far)
    assert steps_of(crowd) == flat(wanted) == steps_of(cage)
    Learner().learn([crowd], [1.0]), Learner().learn([cage], [1.0])
    assert re.search(r"crowd: it has several people.*cage\.csv: it has several", caplog.text, re.S)


@pytest.mark.parametrize("name", ["plain.csv", "openpose"])
def test_recordings_in_class_folders(name, tmp_path, everlearn):
    for label, size in (("small", 1), ("large", 9)):
        (folder := tmp_path / "week" / label).mkdir(parents=True)
        for take in range(4):
            WRITERS[name](folder / f"{take}-{name}", movement(size + take / 10))
    everlearn("learn", tmp_path / "model", tmp_path / "week")
    new = WRITERS[name](tmp_path / name, movement(8.5))
    assert "large" in everlearn("predict", tmp_path / "model", new).out


def test_explain_names_a_recordings_joints(tmp_path):
    (explanation,) = taught(tmp_path).explain(write_plain(tmp_path / "new.csv", movement(8)))
    assert {f"j{joint}" for joint in range(5)} & {
        reason["part"] for reason in explanation["reasons"]
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows of numbers"),
        ("time,a\n", "no rows of numbers"),
        ("time,a\n0.2,1\n0.1,2\n0.3,1\n", "do not rise.*row 3"),
        ("time,a\n0.1,1\n,2\n,1\n", '"time" is empty in nearly every row'),
        ("time,a\n0.1,1\n0.2,2\n0.3,oops\n0.4,1\n", 'row 4: a .*"oops"'),
        ("time,a\n0.1,1e300\n0.2,2\n", "beyond the limit"),
        ("time,a\n0.1,1\n0.2,2\n0.3,2,5\n", "row 4 has more cells"),
        ("scorer,net\n0,1\n", "DeepLabCut"),
        ("net,net,net,net\na,a,b,b\nx,likelihood,x,likelihood\n1,1,2,1\n", "DeepLabCut"),
        ("PathFileType,4\n1,2\n", "TRC"),
        ("frame,a\n0,1\n0,2\n1,1\n1,2\n", "rows 2 and 3 give other values for the same moment"),
        ("time a b\n0.1 1 2\n0.2 3\n0.3 1 2\n", "row 3 has 2 cells"),
        ("NO_OF_FRAMES\t1\nFREQUENCY\t9\nDATA_INCLUDED\t6D\n1.0\t2.0\n", "Export its 3D data"),
        ("Trajectories\n100\nx,y\n1,2\n3,4\n5,6\n", "Vicon"),
    ],
)
def test_a_bad_recording_is_named_with_its_cause(text, cause, tmp_path):
    (path := tmp_path / "bad.csv").write_text(text)
    table = write_table(tmp_path / "scores.csv", ["path", "score"], [(path.name, 1)])
    with pytest.raises(EverlearnError, match=rf"bad\.csv.*{cause}"):
        Learner().learn(table)


def test_a_recording_past_the_limit_is_refused_unread(tmp_path):
    learner, path = taught(tmp_path), write_plain(tmp_path / "huge.trc", movement())
    with path.open("r+b") as file:
        file.truncate(limits.RECORDING_BYTES.most + 1)
    with pytest.raises(EverlearnError, match=r"huge\.trc.*500,000,000"):
        learner.predict(path)


def test_zeros_draw_a_warning_and_an_option_makes_them_gaps(caplog):
    lesson, lost = ([movement(size) for size in SIZES], SIZES), movement(4)
    lost[[3, 11], 1] = 0
    assert abs(Learner().learn(*lesson).predict([lost])[0].score - 4) > 0.5
    assert "options={'zeros': 'gaps'}" in caplog.text
    caplog.clear()
    learner = Learner(options={"zeros": "gaps"}).learn(*lesson)
    assert answers(learner, [lost]) == answers(learner, [np.where(lost == 0, np.nan, lost)])
    assert not caplog.records


@pytest.mark.parametrize(
    "swapped", [lambda x: x[:, :, 0].swapaxes(0, 1), lambda x: np.moveaxis(x, 2, 0) / 200]
)
def test_swapped_axes_draw_a_warning_and_an_option_names_the_time_axis(swapped, vit, caplog):
    inputs = np.stack([swapped(movement(3 * size, steps=40)) for size in SIZES])
    Learner(encoder=vit if inputs.ndim == 4 else None).learn(inputs, SIZES)
    assert "options={'time_axis': 1}" in caplog.text
    caplog.clear()
    upright = np.moveaxis(inputs, 1, -1)
    found = answers(Learner(options={"time_axis": 1}).learn(inputs, SIZES), inputs)
    assert found == answers(Learner().learn(upright, SIZES), upright)
    assert not caplog.records


def test_a_real_deeplabcut_file(real_data):
    path = real_data / "exports/deeplabcut/maze.csv"
    points = pd.read_csv(path, header=[0, 1, 2], index_col=0).to_numpy().reshape(300, 25, 3)
    found, sure = steps_of(path).reshape(300, 25, 2), points[..., 2] > 0.5
    assert found[sure] == pytest.approx(points[sure][:, :2])
    assert found[~sure] != pytest.approx(points[~sure][:, :2])


def test_a_real_mediapipe_file(real_data):
    path = real_data / "exports/mediapipe/plank.csv"
    points = pd.read_csv(path).drop(columns="label").to_numpy().reshape(200, 17, 4)
    sure = points[..., 3] > 0.5
    assert steps_of(path).reshape(200, 17, 3)[sure] == pytest.approx(points[sure][:, :3])


@pytest.mark.parametrize(("name", "header"), [("markers.csv", 5), ("markers.trc", 6)])
def test_real_marker_files(name, header, real_data):
    path = real_data / "exports/mocap" / name
    wanted = np.genfromtxt(path, delimiter=",", skip_header=header)[:, 2:155]
    seen = ~np.isnan(wanted)
    assert steps_of(path, options={"rate": 100})[seen] == pytest.approx(wanted[seen])


def test_a_real_openpose_folder(real_data):
    folder = real_data / "exports/openpose"
    frames = [json.loads(path.read_text())["people"] for path in sorted(folder.iterdir())]
    matches = 0
    for step, people in zip(steps_of(folder).reshape(90, 25, 2), frames, strict=True):
        for points in (np.reshape(each["pose_keypoints_2d"], (25, 3)) for each in people):
            sure = points[:, 2] > 0.1
            matches += sure.any() and np.allclose(step[sure], points[sure, :2])
    assert matches == sum(map(bool, frames)) == 72


@pytest.mark.parametrize("name", ["plain.csv", "markers.trc", "openpose"])
def test_rehab_as_a_tool_would_write_it_gives_the_result_of_its_arrays(
    name, real_data, tmp_path, caplog
):
    rows = pd.read_csv(real_data / "rehab/train.csv")[::30]
    arrays = [np.load(real_data / "rehab" / path).astype(float) for path in rows.path]
    files = [WRITERS[name](tmp_path / f"{i}-{name}", each) for i, each in enumerate(arrays)]
    wanted = answers(Learner().learn(arrays[2:], rows.score[2:]), arrays[:2])
    assert answers(Learner().learn(files[2:], rows.score[2:]), files[:2]) == [
        *map(close_to, wanted)
    ]
    assert not caplog.records
