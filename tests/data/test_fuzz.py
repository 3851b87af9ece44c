"""Damaged files give a model or an EverlearnError. FUZZ_ROUNDS asks for a longer run."""

import os
import random
from collections import Counter

import numpy as np
import openpyxl
import pytest
from PIL import Image
from recordings import EVERY_WRITER, movement
from synthetic import coloured_images, grey_frames, write_video

from everlearn import EverlearnError, Learner

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 40))
TOKENS = [*b'" , ; \t \n \r \0 - 1e99 nan : .. / \\ score path label \xef\xbb\xbf \xff'.split(b" ")]
TOKENS += ["²".encode(), "٣".encode(), b"9" * 5000]


def write_samples(folder):
    np.save(folder / "steps.npy", np.arange(24.0).reshape(8, 3))
    np.savez(folder / "rows.npz", x=np.eye(3), label=["a", "b", "a"], domain=[1, 2, 1])
    (folder / "rows.csv").write_text('Title\nid;a;b;score\n1;1,5;2;"3"\n2;2,5;1;4\n3;1;1;5\n')
    (folder / "paths.csv").write_text("path,label,start,end\nsteps.npy,a,1,0:05\nsteps.npy,b,,\n")
    (folder / "paths.jsonl").write_text('{"file_name": "steps.npy", "label": "a"}\n' * 2)
    book = openpyxl.Workbook()
    for row in (["a", "score"], [1, 2], [3, 4]):
        book.active.append(row)
    book.active["A2"].number_format = "000"
    book.active.merge_cells("B2:B3")
    book.save(folder / "rows.xlsx")
    for name in ("a.jpg", "a.png", "a.gif", "a.tif"):
        Image.fromarray(coloured_images(["red"])[0][0]).save(folder / name)
    for name in ("a.mp4", "a.mkv", "a.avi"):
        write_video(folder / name, grey_frames(range(0, 200, 20)))


def mutated(content, draws):
    content = bytearray(content)
    for _ in range(draws.randint(1, 3)):
        at, choice = draws.randrange(len(content) + 1), draws.random()
        if choice < 0.5:
            content[at : at + 1] = draws.randbytes(1)
        elif choice < 0.9:
            content[at : at + draws.randint(0, 4)] = draws.choice(TOKENS)
        else:
            del content[at:]
    return bytes(content)


@pytest.mark.parametrize(
    "name",
    [
        *("rows.csv", "paths.csv", "paths.jsonl", "rows.xlsx", "rows.npz", "steps.npy"),
        *("a.jpg", "a.png", "a.gif", "a.tif", "a.mp4", "a.mkv", "a.avi"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_is_read_or_named(name, vit, tmp_path):
    write_samples(tmp_path)
    original, draws, outcomes = tmp_path / name, random.Random(name), Counter()
    is_lesson = original.stem in ("rows", "paths")
    if not is_lesson:
        learner = Learner(encoder=vit if original.stem == "a" else None, options={"frames": 2})
        learner.learn([original], [1.0])
    for number in range(ROUNDS):
        damaged = original.with_stem(f"damaged{number}")
        damaged.write_bytes(mutated(original.read_bytes(), draws))
        try:
            Learner().learn(damaged) if is_lesson else learner.predict(damaged)
            outcomes["read"] += 1
        except EverlearnError as error:
            outcomes["named" if damaged.name in str(error) else str(error)] += 1
        damaged.unlink()
    assert outcomes["named"]
    assert set(outcomes) <= {"read", "named"}


@pytest.mark.parametrize("name", EVERY_WRITER)
@pytest.mark.filterwarnings("error")
def test_a_damaged_recording_is_read_or_named(name, tmp_path):
    path, draws = tmp_path / name, random.Random(name)
    EVERY_WRITER[name](path, movement(steps=4, joints=2))
    learner, outcomes = Learner().learn([path], [1.0]), Counter()
    damaged = min(path.iterdir()) if path.is_dir() else path
    original = damaged.read_bytes()
    for _ in range(ROUNDS):
        damaged.write_bytes(mutated(original, draws))
        try:
            outcomes["read" if np.isfinite(learner.predict(path)[0].score) else "no number"] += 1
        except EverlearnError as error:
            outcomes["named" if name in str(error) else str(error)] += 1
    assert outcomes["named"]
    assert set(outcomes) <= {"read", "named"}
