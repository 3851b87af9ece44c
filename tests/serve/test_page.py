"""Each screen in real Chromium. Without one on PATH these skip, unless NEED_CHROMIUM is set."""

import csv
import os
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from synthetic import coloured_images, grey_frames, write_image_folder, write_table, write_video

from everlearn import Learner

pytestmark = pytest.mark.xdist_group("browser")
expect.set_options(timeout=60_000)
MARKUP = "=<img src=x onerror=alert(1)>"
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--disable-background-networking"),
    *("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"),
]


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        (pytest.fail if os.environ.get("NEED_CHROMIUM") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def opened(browser, serve, shallow_vit, uploads):
    """No test may see a script fail, a request go elsewhere or an upload stay."""
    page, faults, addresses = browser.new_page(), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on("request", lambda request: addresses.append(request.url.removeprefix("blob:")))

    def open_page(place="", width=1200, token="#token=secret"):
        page.set_viewport_size({"width": width, "height": 800})
        address = serve(shallow_vit).base_url
        page.goto(f"{address}/{token}")
        if place:
            page.wait_for_function("() => sessionStorage.token")
            page.goto(f"{address}/{place}")
        return page

    yield open_page
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.close()
    assert (faults, uploads()) == ([], [])
    assert all(address.startswith(("http://127.0.0.1:", "data:")) for address in addresses)


@pytest.fixture
def colours(tmp_path, shallow_vit):
    """Teaches a model, and gives new pictures: two red, two green and two blue."""
    pixels, labels = coloured_images(["red", "green"], 8)
    learner = Learner(encoder=shallow_vit, options={"separate": "sample"})
    subjects = [f"p{i % 8}" for i in range(16)]
    lesson = {
        "x": pixels,
        "label": [MARKUP if label == "green" else "red" for label in labels],
        "subject": subjects,
        "id": range(16),
    }
    learner.learn(lesson).learn(coloured_images(["red"], 2, seed=3)).save(tmp_path / "model")
    paths = [tmp_path / f"{number}.png" for number in range(6)]
    for path, picture in zip(
        paths, coloured_images(["red", "green", "blue"], 2, 1)[0], strict=True
    ):
        Image.fromarray(picture).save(path)
    return paths


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def choose(page, files, by="Choose files"):
    with page.expect_file_chooser() as chooser:
        press(page, by)
    chooser.value.set_files(files)


def start(page, task):
    page.get_by_text(task).click()
    page.get_by_text("No", exact=True).click()
    press(page, "Continue")


def check_and_teach(page):
    press(page, "Check this lesson")
    press(page, "Teach it")
    expect(page.get_by_role("heading", name="Taught")).to_be_visible()


def info(tmp_path):
    return Learner.load(tmp_path / "model").info()


@pytest.mark.parametrize("width", [1200, 360])
def test_a_first_lesson_from_a_folder_with_its_check(width, opened, tmp_path):
    page, folder = opened(width=width), write_image_folder(tmp_path / "week", ["red", "green"], 3)
    (folder / "red/broken.png").write_bytes(b"not a picture")
    expect(page.get_by_role("heading", name="Start a new model")).to_be_visible()
    for key in ("Tab", "Space", "Tab", "ArrowDown", "Tab", "Enter"):
        page.keyboard.press(key)
    choose(page, folder, "Choose a folder")
    page.get_by_label("Person or object for many").fill("p1")
    press(page, "Fill in the empty cards")
    press(page, "Check this lesson")
    expect(page.locator(".flagged")).to_contain_text("broken.png")
    press(page, "Go on without it")
    expect(page.get_by_text("Nothing is saved yet")).to_be_visible()
    assert not (tmp_path / "model").exists()
    page.locator(".flagged").get_by_role("button", name="Remove").click()
    check_and_teach(page)
    found = info(tmp_path)
    assert (found["classes"], found["options"]["separate"]) == (["green", "red"], "sample")
    assert found["lessons"][0]["with_subject"] == 6


def test_a_stopped_lesson_offers_a_button_for_each_way_on(opened, tmp_path):
    page = opened()
    start(page, "To give a score")
    files = sorted(write_image_folder(tmp_path / "week", ["red"], 6).rglob("*.png"))
    rows = [*zip(files, [3, 4, -999, 2, 5, 1], strict=True), ("gone.png", 3)]
    choose(page, [write_table(tmp_path / "marks.csv", ["path", "score"], rows), *files])
    press(page, "Check this lesson")
    press(page, "Go on without it")
    expect(page.get_by_role("alert")).to_contain_text("row 4")
    expect(page.get_by_role("alert")).not_to_contain_text("accept")
    press(page, "Go on with it as it is")
    press(page, "Teach it")
    expect(page.get_by_role("heading", name="Taught")).to_be_visible()
    assert info(tmp_path)["accepted"] == {"missing-code": ["score"]}


def test_clips_are_cut_on_a_timeline_and_scored(opened, tmp_path):
    page = opened()
    start(page, "To give a score")
    choose(page, write_video(tmp_path / "long.webm", grey_frames(range(0, 240, 6)), codec="libvpx"))
    press(page, "Cut clips")
    expect(slider := page.get_by_label("Moment in seconds")).to_have_attribute("max", "4")
    for moment, step in (
        ("0", "Start a"),
        ("1", "End the"),
        ("2.5", "Start a"),
        ("3.5", "End the"),
    ):
        slider.fill(moment)
        press(page, f"{step} clip here")
    press(page, "Use these clips")
    for card, score in zip(page.locator(".card").all(), ("2", "7,5"), strict=True):
        card.get_by_label("Score").fill(score)
    check_and_teach(page)
    table = write_table(
        tmp_path / "t.csv", ["path", "start", "end", "score"], [("long.webm", 2.5, 3.5, 7.5)]
    )
    with pytest.raises(ValueError, match="already taught"):
        Learner.load(tmp_path / "model").learn(table)


def test_a_spreadsheet_is_dropped_with_its_files(opened, tmp_path):
    page, files = opened(), sorted(write_image_folder(tmp_path / "week", ["red"], 3).rglob("*.png"))
    start(page, "To give a score")
    table = write_table(
        tmp_path / "marks.csv",
        ["Photo", "Mark"],
        [(path, i + 1) for i, path in enumerate(files)],
        ";",
    )
    choose(page, [table, *files])
    press(page, "Check this lesson")
    expect(page.get_by_role("alert")).to_contain_text("marks.csv")
    page.get_by_label("Column of scores").fill("Mark")
    check_and_teach(page)
    assert info(tmp_path)["score_range"] == [1, 3]


@pytest.mark.parametrize(
    ("steps", "kind"),
    [(["Take a picture"], "image"), (["Record a clip", "Stop recording"], "video")],
)
def test_the_camera(steps, kind, opened, tmp_path):
    start(page := opened(), "To name what it sees")
    for step in ("Use the camera", *steps):
        press(page, step)
        page.wait_for_timeout(600)
    press(page, "Done")
    page.locator(".card").get_by_label("Label").fill("test card")
    check_and_teach(page)
    assert info(tmp_path)["kind"] == kind


def test_trying_shows_answers_and_why_as_text_and_downloads_them(colours, opened, tmp_path):
    page = opened(width=360)
    dropped = page.evaluate_handle(
        """files => { const data = new DataTransfer();
        for (const [name, bytes] of files)
            data.items.add(new File([new Uint8Array(bytes)], name, {type: "image/png"}));
        return data; }""",
        [[f"{path.stem}<b>.png", [*path.read_bytes()]] for path in colours[::2]],
    )
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": dropped})
    expect(page.locator(".file")).to_have_text([f"{n}<b>.png" for n in (0, 2, 4)])
    expect(page.locator(".answer").nth(1)).to_have_text(MARKUP)
    expect(page.locator(".card").last).to_contain_text("Unlike anything taught")
    press(page, "Why?")
    expect(page.locator(".heat i")).to_have_count(25)
    page.keyboard.press("Escape")
    with page.expect_download() as download:
        press(page, "Download as CSV")
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [row["label"] for row in rows][:2] == ["red", f"'{MARKUP}"]


def test_a_review_becomes_the_next_lesson(colours, opened, tmp_path):
    choose(page := opened("#review"), colours)
    expect(first := page.locator(".card").first).to_contain_text("Unlike anything taught")
    first.get_by_label("The right label").fill("blue")
    page.locator(".card").last.get_by_label("Confirmed").check()
    press(page, "Make 2 examples the next lesson")
    page.get_by_label("Person or object for many").fill("p9")
    press(page, "Fill in the empty cards")
    check_and_teach(page)
    assert ("blue" in info(tmp_path)["classes"], info(tmp_path)["lessons"][-1]["n"]) == (True, 2)


def test_the_model_is_edited_and_downloaded(colours, opened, tmp_path):
    def confirm(name, verb):
        press(page, name)
        page.get_by_role("dialog").get_by_role("button", name=verb).click()
        expect(page.get_by_role("heading", name="Done")).to_be_visible()

    page = opened("#model", width=360)
    expect(page.get_by_text("by guessing")).to_be_visible()
    confirm("Undo the last lesson", "Undo it")
    page.get_by_label("New name").fill("green")
    confirm("Rename", "Rename it")
    expect(page.get_by_text("Renamed a class")).to_be_visible()
    page.get_by_label("Person or object").fill("p1")
    confirm("Withdraw", "Withdraw them")
    expect(page.get_by_text("Withdrew 2 samples")).to_be_visible()
    found = info(tmp_path)
    assert (sorted(found["classes"]), [row["n"] for row in found["lessons"]]) == (
        ["green", "red"],
        [14],
    )
    for name, content in (
        ("Download the report", b"<!doctype html>"),
        ("Export as ONNX", b"probabilities"),
    ):
        with page.expect_download(timeout=180_000) as download:
            press(page, name)
        assert content in download.value.path().read_bytes()


def test_a_page_left_open_does_not_undo_a_colleagues_lesson(colours, opened, tmp_path):
    page = opened("#model")
    press(page, "Undo the last")
    colleague = Learner.load(tmp_path / "model").learn(coloured_images(["blue"], 2))
    colleague.save(tmp_path / "model")
    page.get_by_role("dialog").get_by_role("button", name="Undo it").click()
    expect(page.get_by_role("alert")).to_contain_text("has changed")
    assert len(info(tmp_path)["lessons"]) == 3


def test_a_token_comes_from_the_address_and_a_refusal_is_shown(opened):
    expect((page := opened(token="")).get_by_role("alert")).to_contain_text("needs its token")
    page.goto(f"{page.url}#token=secret")
    expect(page.get_by_role("heading", name="Start a new model")).to_be_visible()
    assert "secret" not in page.url
