"""The manual's commands and code, run as they are printed, on synthetic files."""

import csv
import re
import shlex
import shutil
import sys
from enum import Enum
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
from synthetic import assert_same_answers, grey_frames, write_image_folder, write_table, write_video

from everlearn import Learner
from everlearn.encoders.names import DEFAULT_ENCODERS

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
GUIDES = ["scoring-videos", "labelling-images", "usage", "trust", "building-on-it"]


@pytest.fixture
def users_folder(tmp_path, monkeypatch, shallow_vit):
    monkeypatch.chdir(tmp_path)
    for kind in ("image", "video"):
        monkeypatch.setitem(DEFAULT_ENCODERS, kind, str(shallow_vit))
    for offset, table in enumerate(("week1", "week2", "held_out")):
        levels = range(20 + 9 * offset, 220, 50)
        rows = [(write_video(Path(f"{n}.mp4"), grey_frames([n, n + 20])), n / 2) for n in levels]
        write_table(Path(f"{table}.csv"), ["path", "score"], rows)
    write_video(Path("new.mp4"), grey_frames([90, 110]))
    write_image_folder(Path("photos/week1"), ["red", "green"])
    write_image_folder(Path("sketches/week2"), ["green", "blue"], seed=1)
    write_image_folder(Path("held_out"), ["red", "blue"], seed=2)
    for name in ("a.jpg", "b.png"):
        shutil.copy("held_out/red/0.png", name)


@pytest.mark.usefixtures("users_folder")
@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in GUIDES)])
def test_the_commands_and_code_run(page, everlearn, capsys):
    run_page(page, everlearn, capsys)


def test_the_clinics_tutorial_ends_with_the_model_of_the_rows_that_should_stay(
    everlearn, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    run_page("docs/a-clinics-three-months.md", everlearn, capsys)
    header, *north = Path("north-3.csv").read_text().splitlines()
    rows = [*north, *Path("south-3.csv").read_text().splitlines()[1:]]
    assert len(rows) == 3 * 11 + 3 * 12
    Path("all.csv").write_text("\n".join([header, *rows]))
    fresh = Learner().learn("all.csv", subject_column="patient", id_column="visit")
    assert_same_answers(Learner.load("region-march"), fresh, "all.csv")
    assert Path("patients.html").read_text().count("recordings, from 2026-01") == 11


def test_the_tutorial_on_poses_runs_with_a_stand_in_for_the_pose_tool(
    everlearn, capsys, tmp_path, monkeypatch
):
    """The stand-in finds nobody in a black frame, and else swings a knee by its brightness."""

    def detect(picture, milliseconds):
        knee = picture.mean() / 255 * np.sin(milliseconds / 200)
        places = [(i % 3 + knee * (i == 2), i, i % 2) for i in range(6)]
        points = [SimpleNamespace(x=x, y=y, z=z, visibility=0.9) for x, y, z in places]
        return SimpleNamespace(pose_world_landmarks=[points] * int(picture.max() > 9))

    tool = MagicMock(Image=lambda image_format, data: data)
    names = ["HEAD", "HIP", "KNEE", "ANKLE", "HEEL", "TOE"]
    tool.tasks.vision.PoseLandmark = Enum("PoseLandmark", names)
    tool.tasks.vision.PoseLandmarker.create_from_options().__enter__().detect_for_video = detect
    monkeypatch.setitem(sys.modules, "mediapipe", tool)
    monkeypatch.chdir(tmp_path)
    Path("clips").mkdir()
    levels = {str(number): 30 + 20 * number for number in range(10)} | {"new": 120}
    for name, level in levels.items():
        write_video(Path(f"clips/{name}.mp4"), grey_frames([0, *[level] * 12]))
    rows = [(f"clips/{number}.csv", number, f"p{number}") for number in range(10)]
    write_table(Path("scores.csv"), ["path", "score", "subject"], rows)
    run_page("docs/from-phone-videos.md", everlearn, capsys)
    (answer,) = Learner.load("squats").explain("clips/new.csv")
    assert answer["score"] == pytest.approx(4.5, abs=0.5)
    assert answer["reasons"][0]["part"] == "knee"


def run_page(page, everlearn, capsys):
    blocks = re.findall(r"```(sh|python)\n(.*?)```", read(ROOT / page), re.DOTALL)
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, {})
            assert not re.search(r"\b(None|nan)\b", capsys.readouterr().out)
        for line in re.findall(r"^everlearn (.*)", code, re.MULTILINE):
            run_and_check(shlex.split(line, comments=True), everlearn)


def run_and_check(words, everlearn):
    """A change must be in the saved model's log, and an answer be that of the saved model."""
    command, model = words[0], Path(words[1])
    before = Learner.load(model).info()["log"] if (model / "manifest.json").exists() else []
    outcome = everlearn(*words)
    if "--output" in words:
        assert len(read(Path(words[words.index("--output") + 1])).splitlines()) > 1
    elif command == "predict":
        rows = [*csv.DictReader(outcome.out.splitlines())]
        task = Learner.load(model).info()["task"]
        (wanted, *_) = Learner.load(model).predict_rows(words[2])
        assert rows[0][task] == wanted[task] or float(rows[0][task]) == pytest.approx(
            wanted[task], rel=1e-3
        )
    elif command in ("learn", "correct", "forget", "rename", "merge"):
        after = Learner.load(model).info()["log"] if model.exists() else []
        assert (after == before) == ("--check" in words)
    else:
        assert re.search(r"\d", outcome.out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", read(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def read(page):
    return page.read_text("utf-8")
