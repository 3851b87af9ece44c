"""Writers of synthetic recordings, laid out as each tool lays them out."""

import json

import numpy as np

from everlearn.data.content import read_numbers
from everlearn.data.inspection import inspect
from everlearn.data.options import ReadingOptions
from everlearn.data.sample import Sample, Source


def steps_of(path, first=None, options=None, **cut):
    """As a model would read it, had `first`, or else this, been its first input."""
    options, source = options or {}, Source("", None, [Sample("", "", first or path)], 1)
    reading = ReadingOptions(**inspect(source, options).defaults | options)
    return read_numbers(Sample("", "", path, **cut), "sequence", reading)


def movement(size=1.0, steps=20, joints=5, axes=3, rate=10):
    """(steps, joints, axes): each joint swings about a place of its own."""
    places = np.random.default_rng(0).uniform(50, 90, (joints, axes))
    return (places + size * np.sin(places + np.arange(steps)[:, None, None] / rate)).round(5)


def write_rows(path, rows, separator=","):
    text = "\n".join(separator.join(map(str, row)) for row in rows)
    path.write_text(text.replace("nan", "") + "\n", "utf-8")
    return path


def names_of(joints, axes="xyz"):
    return [f"j{joint}_{axis}" for joint in range(joints.shape[1]) for axis in axes]


def rows_of(joints):
    return enumerate(joints.reshape(len(joints), -1).tolist())


def with_confidence(joints):
    """A joint that is NaN is put somewhere wrong, with a confidence near zero."""
    lost = np.isnan(joints).any(2, keepdims=True)
    return np.concatenate([np.where(lost, 7.0, joints), np.where(lost, 0.01, 0.9)], 2)


def write_plain(path, joints, rate=10):
    header = ["frame", "time", *names_of(joints)]
    return write_rows(path, [header, *([i, i / rate, *row] for i, row in rows_of(joints))])


def write_mediapipe(path, joints):
    header = ["Timestamp (ms)", *names_of(joints, ["x", "y", "z", "visibility"])]
    return write_rows(path, [header, *([100 * i, *r] for i, r in rows_of(with_confidence(joints)))])


def write_long(path, joints):
    rows = [[i, f"j{j}", *xyz] for i, step in enumerate(joints) for j, xyz in enumerate(step)]
    return write_rows(path, [["frame", "landmark", "x", "y", "z"], *rows], "\t")


def write_deeplabcut(path, joints, *others):
    axes = [*"xyz"[: joints.shape[2]], "likelihood"]
    names = [name.split("_") for name in names_of(joints, axes)]
    owners = [f"mouse{i}" for i in range(1 + len(others)) for _ in names]
    parts, coords = zip(*names * (1 + len(others)), strict=True)
    header = [["scorer", *["net"] * len(parts)], ["bodyparts", *parts], ["coords", *coords]]
    header[1:1] = [["individuals", *owners]] if others else []
    everyone = np.concatenate([with_confidence(each) for each in (*others, joints)], 1)
    return write_rows(path, [*header, *([i, *row] for i, row in rows_of(everyone))])


def write_trc(path, joints, rate=10, unit="mm"):
    count = joints.shape[1]
    header = [
        ["PathFileType", 4, "(X/Y/Z)", "walk.trc"],
        ["DataRate", "CameraRate", "NumFrames", "NumMarkers", "Units"],
        [rate, rate, len(joints), count, unit],
        ["Frame#", "Time", *(cell for j in range(count) for cell in (f"j{j}", "", ""))],
        ["", "", *(f"{axis}{j + 1}" for j in range(count) for axis in "XYZ")],
        [],
    ]
    rows = ([i + 1, round(i / rate, 3), *row] for i, row in rows_of(joints))
    return write_rows(path, [*header, *rows], "\t")


def write_vicon(path, joints, rate=10):
    count = joints.shape[1]
    plate = [["Devices"], [1000], ["", "", "Plate"], ["Frame", "Sub Frame", "Fz"], ["", "", "N"]]
    header = [
        *(*plate, [1, 0, 700], [1, 1, 701], [], ["Trajectories"], [rate]),
        ["", "", *(cell for j in range(count) for cell in (f"Walker:j{j}", "", ""))],
        ["Frame", "Sub Frame", *"XYZ" * count],
        ["", "", *["mm"] * 3 * count],
    ]
    return write_rows(path, [*header, *([i + 1, 0, *row] for i, row in rows_of(joints))])


def write_mot(path, joints, rate=10):
    header = [["Coordinates"], ["version=1"], [f"nRows={len(joints)}"], ["endheader"]]
    rows = ([i / rate, *row] for i, row in rows_of(joints))
    return write_rows(path, [*header, ["time", *names_of(joints)], *rows], "\t")


def write_openpose(folder, joints, *others):
    """OpenPose lists people in no fixed order, and writes zeros for a joint that it lost."""
    folder.mkdir()
    for frame, people in enumerate(zip(joints, *others, strict=True)):
        points = [np.nan_to_num(np.c_[each, ~np.isnan(each[:, 0]) * 0.8]) for each in people]
        key = f"pose_keypoints_{joints.shape[2]}d"
        seen = [{key: each.ravel().tolist()} for each in points if each.any()]
        content = {"version": 1.3, "people": seen[:: 1 if frame % 3 else -1]}
        (folder / f"clip_{frame:012}_keypoints.json").write_text(json.dumps(content))
    return folder


def write_opencap(path, joints, rate=10, unit="mm"):
    """Spaces stand in its first row, and a tab ends the others."""
    _, *rest = write_trc(path, joints, rate, unit).read_text().splitlines()
    path.write_text("PathFileType  4\t(X/Y/Z) walk.trc\n" + "\t\n".join(rest) + "\t\n")
    return path


def write_qualisys(path, joints, rate=10, names=True, times=True, types=False):
    """A marker that is lost is written as zeros."""
    markers = [f"j{j}" for j in range(joints.shape[1])]
    header = [
        *(
            ["FILE_VERSION", "2.0.0"],
            ["NO_OF_FRAMES", len(joints)],
            ["NO_OF_MARKERS", len(markers)],
        ),
        *(["FREQUENCY", rate], ["TIME_STAMP", "2026-01-05, 10:00:00.000", 1234.5]),
        *(["DATA_INCLUDED", "3D"], ["EVENT", "start", 1, 0.0], ["MARKER_NAMES", *markers]),
    ]
    columns = [f"{marker} {axis}" for marker in markers for axis in [*"XYZ", "Type"][: 3 + types]]
    header += [["Frame", "Time"] * times + columns] * names
    rows = (
        [i + 1, round(i / rate, 5)] * times
        + [cell for xyz in step.tolist() for cell in [*xyz, "Measured"][: 3 + types]]
        for i, step in enumerate(np.nan_to_num(joints))
    )
    return write_rows(path, [*header, *rows], "\t")


def write_sleap(path, joints, *others, score=0.9):
    axes = [*"xyz"[: joints.shape[2]], "score"]
    header = [name.replace("_", ".") for name in names_of(joints, axes)]
    rows = [
        [f"track_{track}", i, score, *np.c_[each, np.full(len(each), score)].ravel().tolist()]
        for i, everyone in enumerate(zip(*others, joints, strict=True))
        for track, each in enumerate(everyone)
    ]
    return write_rows(path, [["track", "frame_idx", "instance.score", *header], *rows])


def write_with_units(path, joints, rate=10, unit="mm"):
    names = names_of(joints)
    header = [["time", *names], ["ms", *[unit] * len(names)]]
    return write_rows(path, [*header, *([1000 * i / rate, *row] for i, row in rows_of(joints))])


def write_xsens(path, joints, rate=10, first=65534):
    """As MT Manager exports a wireless sensor, whose clock columns are empty."""
    facts = [["// Start Time: Unknown"], [f"// Update Rate: {rate:.1f}Hz"]]
    header = ["PacketCounter", "SampleTimeFine", "Year", "UTC_Valid", *names_of(joints)]
    rows = ([f"{(first + i) % 2**16:05}", "", "", "", *row] for i, row in rows_of(joints))
    return write_rows(path, [*facts, header, *rows], "\t")


def write_dot(path, angles, rate=30, first=1000):
    """From (steps, 3) in degrees."""
    header = ["PacketCounter", "SampleTimeFine", "Euler_X", "Euler_Y", "Euler_Z", "Status"]
    rows = ([i, (first + round(1e6 * i / rate)) % 2**32, *row, 0] for i, row in rows_of(angles))
    return write_rows(path, [["sep=,"], ["DeviceTag:", "trunk"], [], header, *rows])


def write_sensors(folder, joints, rate=10):
    """As Sensor Logger does, from the first two joints. The gyroscope's clock lags a little."""
    folder.mkdir(parents=True)
    for j, name in enumerate(("Accelerometer", "Gyroscope")):
        times = np.arange(len(joints)) / rate + j / 1000
        rows = zip(times.tolist(), joints[:, j, ::-1].tolist(), strict=True)
        rows = ([1_790_000_000 * 10**9 + round(1e9 * t), t, *zyx] for t, zyx in rows)
        write_rows(folder / f"{name}.csv", [["time", "seconds_elapsed", *"zyx"], *rows])
    write_rows(folder / "Metadata.csv", [["version", "platform"], [3, "android"]])
    (folder / "Annotation.csv").touch()
    return folder


def write_hands(path, joints, left=None):
    hands = {"Right": joints} | ({} if left is None else {"Left": left})
    rows = [
        [i, hand, j, *point]
        for i in range(len(joints))
        for hand in sorted(hands, reverse=i % 3 != 1)
        for j, point in enumerate(hands[hand][i].tolist())
    ]
    return write_rows(path, [["frame", "hand", "landmark", *"xyz"[: joints.shape[2]]], *rows])


def write_quaternions(path, joints):
    """As OpenSense does. Each joint's coordinates turn into a rotation."""
    header = [["DataRate=10"], ["DataType=Quaternion"], ["endheader"]]
    header.append(["time", *(f"j{j}" for j in range(joints.shape[1]))])
    rows = (
        [i / 10, *(",".join(map(str, each)) for each in step.tolist())]
        for i, step in enumerate(as_quaternions(joints))
    )
    return write_rows(path, [*header, *rows], "\t")


def as_quaternions(joints):
    parts = np.concatenate([joints[..., :1], joints], 2)
    return parts / np.linalg.norm(parts, axis=2, keepdims=True)


WRITERS = {
    "plain.csv": write_plain,
    "mediapipe.csv": write_mediapipe,
    "long.tsv": write_long,
    "deeplabcut.csv": write_deeplabcut,
    "markers.trc": write_trc,
    "vicon.csv": write_vicon,
    "angles.mot": write_mot,
    "openpose": write_openpose,
}
EVERY_WRITER = WRITERS | {
    "opencap.trc": write_opencap,
    "qualisys.tsv": write_qualisys,
    "sleap.csv": write_sleap,
    "units.csv": write_with_units,
    "xsens.txt": write_xsens,
    "sensors": write_sensors,
    "hands.csv": lambda path, joints: write_hands(path, joints, joints + 100),
    "opensense.sto": write_quaternions,
}
