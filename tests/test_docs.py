"""The manual's commands and code, run as they are printed, on synthetic files."""

import csv
import doctest
import inspect
import re
import runpy
import shlex
import shutil
import sys
from dataclasses import is_dataclass
from enum import Enum
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
from bodies import squatting
from synthetic import assert_same_answers, grey_frames, write_image_folder, write_table, write_video

import everlearn as package
from everlearn import Learner, extending
from everlearn.encoders.names import DEFAULT_ENCODERS
from everlearn.methods.registry import METHODS
from everlearn.motion.joints import SKELETONS

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
GUIDES = ["scoring-videos", "labelling-images", "usage", "trust", "building-on-it"]
REFERENCE = SimpleNamespace(**runpy.run_path(str(ROOT / "docs/reference.py")))
PUBLIC = dict(REFERENCE.public())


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
    """The stand-in finds nobody in a black frame, and else someone squatting by its brightness."""

    def detect(picture, milliseconds):
        depth = np.sin(np.pi * np.array([milliseconds / 1200])) ** 2
        (places,) = squatting(depth, picture.mean() / 2, seed=milliseconds)
        points = [SimpleNamespace(x=x, y=y, z=z, visibility=0.9) for x, y, z in places]
        return SimpleNamespace(pose_world_landmarks=[points] * int(picture.max() > 9))

    tool = MagicMock(Image=lambda image_format, data: data)
    names = [name.upper().replace(" ", "_") for name in SKELETONS["coco"]]
    tool.tasks.vision.PoseLandmark = Enum("PoseLandmark", names)
    tool.tasks.vision.PoseLandmarker.create_from_options().__enter__().detect_for_video = detect
    monkeypatch.setitem(sys.modules, "mediapipe", tool)
    monkeypatch.chdir(tmp_path)
    Path("sets").mkdir()
    levels = {f"{number}.mp4": 90 + 20 * number for number in range(7)} | {"new.MOV": 160}
    for name, level in levels.items():
        write_video(Path("sets", name), grey_frames([0, *[level] * 24]))

    def with_a_rater(*words):
        outcome = everlearn(*words)
        if words[0] == "repetitions":
            header, *found = csv.reader(read(Path("repetitions.csv")).splitlines())
            rows = [(*row, row[0][6], f"p{row[0][6]}") for row in found if "new" not in row[0]]
            write_table(Path("scores.csv"), [*header, "score", "subject"], rows)
        return outcome

    run_page("docs/from-phone-videos.md", with_a_rater, capsys)
    assert len(read(Path("repetitions.csv")).splitlines()) == 1 + 2 * 8
    answers = list(csv.DictReader(read(Path("answers.csv")).splitlines()))
    assert [float(row["score"]) for row in answers] == pytest.approx([3.5, 3.5], abs=1)
    assert float(answers[1]["left_knee_range"]) == pytest.approx(80, abs=10)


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


def test_the_reference_is_built_from_the_present_docstrings():
    assert read(REFERENCE.PAGE) == REFERENCE.page(), "run `make reference`"


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_docstring_has_its_parameters_and_an_example_and_no_flag(name):
    thing = PUBLIC[name]
    parts = REFERENCE.sections(thing)
    entries = REFERENCE.entries(parts.get("Args") or parts.get("Attributes", ""))
    described = {word for names, _ in entries for word in names}
    assert not re.search(r"--\w", thing.__doc__)
    if inspect.ismodule(thing):
        assert described == {each for each in thing.__all__ if f"extending.{each}" not in PUBLIC}
        return
    assert ">>> " in parts["Example"]
    if is_dataclass(thing):
        assert described >= set(inspect.signature(thing).parameters)
    elif thing is not package.EverlearnError:
        assert described == {each.name for each in REFERENCE.parameters(thing)}


def test_the_references_examples_run_and_give_what_they_show(tmp_path, monkeypatch, shallow_vit):
    """Each starts from the files and names that the head of the page describes."""
    monkeypatch.setitem(DEFAULT_ENCODERS, "image", str(shallow_vit))
    (files := tmp_path / "files").mkdir()
    monkeypatch.chdir(files)
    write_the_examples_files()
    x = np.random.default_rng(0).normal(size=(40, 3))
    names = {name: getattr(home, name) for home in (package, extending) for name in home.__all__}
    names |= {"x": x, "scores": 5 + x.sum(1), "labels": np.where(x[:, 0] > 0, "cat", "dog")}
    try:
        for name, thing in PUBLIC.items():
            monkeypatch.chdir(shutil.copytree(files, tmp_path / name))
            known = names | {"learner": Learner.load("model")}
            test = doctest.DocTestParser().get_doctest(thing.__doc__, known, name, None, 0)
            for example in test.examples:
                if not example.want and "print(" in example.source:
                    example.want, example.options = "...", {doctest.ELLIPSIS: True}
            assert not doctest.DocTestRunner().run(test).failed, name
    finally:
        METHODS.pop("plain", None)


def write_the_examples_files():
    def squats(name, degrees, count=1):
        depths = np.sin(np.pi * np.arange(30 * count + 1) / 30) ** 2
        np.save(name, squatting(depths, degrees, seed=degrees))
        return name

    for week, numbers in enumerate((range(8), range(8, 16)), 1):
        rows = [
            (squats(f"{n}.npy", degrees), degrees / 15, degrees, f"visit-{n}", f"p{n % 8}")
            for n in numbers
            for degrees in [50 + 8 * (n % 8) + week]
        ]
        write_table(Path(f"week{week}.csv"), ["path", "score", "depth", "id", "subject"], rows)
    visits = [(squats("set.npy", 90, 3), "2026-03-02"), (squats("later.npy", 70, 3), "2026-04-06")]
    write_table(Path("sets.csv"), ["path", "date", "subject"], [(*row, "p20") for row in visits])
    squats("new.npy", 80)
    Learner().learn("week1.csv").save("model")
    Learner().learn("week2.csv").save("other-site")
    photos = write_image_folder(Path("photos/week1"), ["red", "green"], each=16)
    for colour, animal in (("red", "cat"), ("green", "dog")):
        (photos / colour).rename(photos / animal)
    shutil.copy(photos / "cat/0.png", "a.jpg")
    Learner().learn(photos).save("animals")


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
