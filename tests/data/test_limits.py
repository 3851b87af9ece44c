"""Input past a limit is refused in a process that has little memory and little time."""

import struct
import zipfile
import zlib

import numpy as np
import openpyxl
import psutil
import pytest
from PIL import Image
from synthetic import grey_frames, write_table, write_video

from everlearn import EverlearnError, Learner

REFUSALS = {
    "huge.png": "250,000,000 pixels",
    "huge.avi": "70,000,000 pixels in a frame",
    "endless.avi": "6,000,000 frames",
    "wide.csv": "16,000 features",
    "large.csv": "4,000,000,000 bytes",
    "one-line.csv": "characters in a line",
    "classes.csv": "5,000 classes",
    "rows.npz": "2,000,000 rows",
    "deep.npz": "100,000,000 numbers in one input",
    "bomb.npz": "50,000,000,000 bytes once decompressed",
    "bomb.xlsx": "1,000,000,000 bytes once decompressed",
}


def patched(source, target, marker, offset, replacement):
    content = bytearray(source.read_bytes())
    start = content.index(marker) + offset
    content[start : start + len(replacement)] = replacement
    target.write_bytes(content)


def claiming_npz(path, shape):
    with zipfile.ZipFile(path, "w") as archive:
        for name, size in (("x", shape), ("score", shape[:1])):
            with archive.open(f"{name}.npy", "w") as member:
                header = {"descr": "<f8", "fortran_order": False, "shape": size}
                np.lib.format.write_array_header_1_0(member, header)


@pytest.fixture(scope="module")
def messages(tmp_path_factory, vit, in_child):
    folder = tmp_path_factory.mktemp("limits")
    Image.new("L", (8, 8)).save(png := folder / "small.png")
    header = b"IHDR" + struct.pack(">II", 17_000, 17_000) + bytes([8, 0, 0, 0, 0])
    patched(png, folder / "huge.png", b"IHDR", 0, header + struct.pack(">I", zlib.crc32(header)))
    avi = write_video(folder / "small.avi", grey_frames([0, 9]), codec="ffv1")
    patched(avi, folder / "huge.avi", b"strf", 12, struct.pack("<II", 12_000, 12_000))
    patched(avi, folder / "endless.avi", b"strh", 40, struct.pack("<I", 7_000_000))
    write_table(folder / "wide.csv", ["score", *(f"f{i}" for i in range(17_000))], [[1] * 17_001])
    with (folder / "large.csv").open("wb") as file:
        file.truncate(5 * 10**9)
    (folder / "one-line.csv").write_text("score,a\n" + "1," * 3_000_000)
    write_table(folder / "classes.csv", ["a", "label"], [[0.5, i] for i in range(5001)])
    claiming_npz(folder / "rows.npz", (30_000_000, 1))
    claiming_npz(folder / "deep.npz", (1, 200_000, 1000))
    claiming_npz(folder / "bomb.npz", (1_000_000, 10_000))
    openpyxl.Workbook().save(book := folder / "small.xlsx")
    patched(book, folder / "bomb.xlsx", b"PK\1\2", 24, struct.pack("<I", 2 * 10**9))
    return in_child(lambda: refusals(folder, vit))


def refusals(folder, vit):
    import resource

    pictures = Learner(encoder=vit).learn([folder / "small.png"], [1.0])
    clips = Learner(encoder=vit).learn([folder / "small.avi"], [1.0])
    process, messages = psutil.Process(), {}
    room, used = process.memory_info().vms + 2**29, sum(process.cpu_times()[:2])
    resource.setrlimit(resource.RLIMIT_AS, (room, room))
    resource.setrlimit(resource.RLIMIT_CPU, (int(used) + 20,) * 2)
    for file in (folder / name for name in REFUSALS):
        learner = {".png": pictures, ".avi": clips}.get(file.suffix)
        try:
            learner.predict(file) if learner else Learner().learn(file)
        except EverlearnError as error:
            messages[file.name] = str(error)
    return messages


@pytest.mark.parametrize("name", REFUSALS)
def test_the_refusal_names_the_file_and_the_limit(name, messages):
    assert name in messages[name]
    assert REFUSALS[name] in messages[name]


def test_classes_are_counted_over_all_lessons():
    learner = Learner("label", "ncm", options={"width": 2}).learn(np.ones((5000, 1)), range(5000))
    with pytest.raises(EverlearnError, match="the model is past the limit of 5,000 classes"):
        learner.learn([[1.0]], ["one more"])
