"""The manual's commands and code, run as they are printed, on synthetic files."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from synthetic import assert_same_answers, grey_frames, write_image_folder, write_table, write_video

from everlearn import Learner
from everlearn.encoders.names import DEFAULT_ENCODERS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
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


def run_page(page, everlearn, capsys):
    printed = []
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", read(ROOT / page), re.DOTALL):
        if language == "python":
            exec(code, {})
            printed.append(capsys.readouterr().out)
        for line in re.findall(r"^everlearn (.*)", code, re.MULTILINE):
            outcome = everlearn(*shlex.split(line, comments=True))
            printed.append(outcome.out + outcome.err)
    assert printed
    assert all(printed)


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
