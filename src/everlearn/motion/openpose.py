"""OpenPose's folder, with a JSON file for each frame. It does not say who is who."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from everlearn.data import limits
from everlearn.data.options import ReadingOptions
from everlearn.data.values import json_of
from everlearn.errors import BadSampleError, reason
from everlearn.findings import note
from everlearn.motion.cells import Numbers
from everlearn.motion.channels import measurements
from everlearn.motion.joints import SKELETONS
from everlearn.motion.recording import Recording

_FILE = re.compile(r"(?!\.).*?(\d{1,15})(_keypoints)?\.json", re.IGNORECASE)
_OTHER_VIEW = re.compile(r".*_keypoints_\d+\.json", re.IGNORECASE)
_PARTS = ("pose", "hand_left", "hand_right")
_BODY_25 = SKELETONS["openpose"]
_BODIES = {25: _BODY_25, 18: [*_BODY_25[:8], *_BODY_25[9:19]]}
_MOST_PEOPLE, _LEAST_CONFIDENCE = 50, 0.1


def holds_poses(children: Sequence[Path]) -> bool:
    """Rendered pictures may lie beside the files. Pictures with a JSON file each are no poses."""
    found = [match for child in children if (match := _FILE.fullmatch(child.name))]
    is_alone = len(found) == sum(not child.name.startswith(".") for child in children)
    return bool(found) and (is_alone or any(match[2] for match in found))


def read_openpose(folder: Path, reading: ReadingOptions) -> Recording:
    """With several cameras, each further view has a numbered file with the same 3D points."""
    every = [(int(m[1]), path) for path in folder.iterdir() if (m := _FILE.fullmatch(path.name))]
    files = sorted(each for each in every if not _OTHER_VIEW.fullmatch(each[1].name)) or sorted(
        every
    )
    if len({number for number, _ in files}) < len(files):
        raise BadSampleError("it holds the frames of several videos. Give each its own folder")
    frames, titles, count = [], list[str](), 0
    for _, path in files:
        try:
            limits.POSE_FILE_BYTES.check(path.stat().st_size if path.is_file() else 2**62)
            people = [_person(each) for each in json_of(path.read_bytes())["people"][:_MOST_PEOPLE]]
        except (
            ValueError,
            KeyError,
            TypeError,
            AttributeError,
            RecursionError,
            OverflowError,
        ) as error:
            raise BadSampleError(
                f"{path.name} is not as OpenPose writes it: {reason(error)}"
            ) from error
        titles = titles or next((names for names, _ in people), [])
        if any(names != titles for names, _ in people):
            raise BadSampleError(f"{path.name} has other keypoints than the frames before it")
        limits.RECORDING_NUMBERS.check(count := count + len(titles) * max(len(people), 1))
        frames.append([points for _, points in people if (points[:, -1] > 0).any()])
    if not any(frames):
        raise BadSampleError("nobody is seen in any of its frames")
    rows = [
        np.zeros(len(titles)) if points is None else points.ravel() for points in _followed(frames)
    ]
    if len(files) < len(every) and not titles[2].endswith("_z"):
        note("read-as", "it has the views of several cameras, and the first one is read")
    names, values, _ = measurements(titles, np.array(rows), reading, (), _LEAST_CONFIDENCE)
    return Recording(names, values, np.array([number for number, _ in files], float))


def _person(entry: Any) -> tuple[list[str], Numbers]:
    """The columns' names, and (joints, coordinates and a confidence). 3D is preferred."""
    suffix, axes = ("_3d", "xyzc") if entry.get("pose_keypoints_3d") else ("_2d", "xyc")
    titles, points = [], []
    for part in _PARTS:
        key = f"{part}_keypoints"
        points.append(
            np.array(entry.get(key + suffix, entry.get(key, [])), float).reshape(-1, len(axes))
        )
        count = len(points[-1])
        joints = (part == "pose" and _BODIES.get(count)) or [f"{part} {i}" for i in range(count)]
        titles += [f"{joint}_{axis}" for joint in joints for axis in axes]
    return titles, np.nan_to_num(np.concatenate(points)).clip(-1e16, 1e16)


def _followed(frames: Sequence[Sequence[Numbers]]) -> list[Numbers | None]:
    """From where somebody is largest and clearest, the nearest person in each next frame."""
    if max(map(len, frames)) > 1:
        cause = "it has several people in some frames, and the largest and clearest one is followed"
        note("read-as", cause)
    everyone = [(number, person) for number, people in enumerate(frames) for person in people]
    start, chosen = max(everyone, key=lambda each: _prominence(each[1]))
    followed: list[Numbers | None] = [None] * len(frames)
    apart = _size(chosen) / 2  # anything nearer is a piece of the same body, found twice
    for numbers in (range(start, len(frames)), range(start, -1, -1)):
        last, others = chosen, list[Numbers]()
        for number in numbers:
            # One who is nearer to where somebody else last stood is that somebody.
            likely = [
                p
                for p in frames[number]
                if all(_distance(p, last) <= _distance(p, o) for o in others)
            ]
            followed[number] = own = min(likely, key=lambda p: _distance(p, last), default=None)
            last = last if own is None else own
            others = [
                p for p in frames[number] if p is not own and _distance(p, last) > apart
            ] or others
    return followed


def _seen(person: Numbers) -> Numbers:
    return person[person[:, -1] > 0, :-1]


def _size(person: Numbers) -> float:
    return float(np.linalg.norm(np.ptp(_seen(person), axis=0)))


def _prominence(person: Numbers) -> float:
    return _size(person) * float(person[:, -1].sum())


def _distance(first: Numbers, second: Numbers) -> float:
    return float(np.linalg.norm(_seen(first).mean(0) - _seen(second).mean(0)))
