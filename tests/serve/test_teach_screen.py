"""Putting a lesson together in a browser."""

import numpy as np
import pytest
from bodies import course, cycles, squatting
from browsing import (
    card,
    check_and_teach,
    difference,
    drop,
    files_in,
    info,
    npy,
    png,
    press,
    set_many,
    settled,
    start,
    teach,
)
from playwright.sync_api import expect
from recordings import movement, write_openpose, write_plain
from synthetic import (
    coloured_images,
    grey_frames,
    scored_features,
    write_feature_table,
    write_image_folder,
    write_table,
    write_video,
)

from everlearn import Learner

pytestmark = pytest.mark.xdist_group("browser")
RED = [png(picture) for picture in coloured_images(["red"], 6)[0]]


def squat(degrees):
    return squatting(cycles(1), degrees)


def test_a_first_lesson_from_a_folder_accounts_for_every_file(opened, tmp_path):
    page, folder = opened(width=360), write_image_folder(tmp_path / "week", ["red", "green"], 3)
    for key in ("Tab", "Space", "Tab", "Enter"):
        page.keyboard.press(key)
    odd = {'week/red/aux."1".png': RED[5], "week/red/broken.png": b"?", "week/notes.txt": "Tuesday"}
    drop(page, files_in(folder) | odd)
    drop(page, dict(list(files_in(folder).items())[:1]))
    expect(page.locator(".account")).to_have_text("10 files: 8 on 8 cards, 2 left out")
    expect(page.locator("details").first).to_contain_text("week/notes.txt: it is no picture")
    set_many(page, "Label", "lime", cards="Labelled “green” (3)")
    set_many(page, "Person or object", "p1", "Fill in the empty ones")
    press(page, "Check this lesson")
    expect(page.locator(".flagged .file")).to_have_text("broken.png")
    press(page.locator(".flagged"), "Go on without it")
    assert difference(page, 'class "red"') == ["none", "4"]
    assert not (tmp_path / "model").exists()
    teach(page)
    expect(page.locator(".good")).to_contain_text("1 card was not taught")
    expect(page.locator(".good")).not_to_contain_text("delete")
    expect(page.locator(".file")).to_have_text(["broken.png"])
    found = info(tmp_path)
    assert (found["classes"], found["lessons"][0]["with_subject"]) == (["lime", "red"], 7)


def test_two_files_of_one_name_are_each_taught_with_their_own_score(opened, tmp_path):
    page = start(opened(encoder=None), "score")
    drop(page, {"marks.csv": "path,score\nanna/ex0.npy,9\nben/ex0.npy,2\ncleo/ex0.npy,5\n"})
    drop(page, {"cleo/ex0.npy": npy(squat(60))})
    drop(page, {"ex0.npy": npy(squat(90))})
    drop(page, {"ex0.npy": npy(squat(30))})
    card(page, "ben/ex0.npy").get_by_label("Which file").select_option(label="ex0 (2).npy")
    card(page, "anna/ex0.npy").get_by_label("Which file").select_option(label="ex0.npy")
    expect(page.locator(".account")).to_have_text("4 files: 3 on 3 cards, 1 table")
    check_and_teach(page)
    expect(page.locator(".good")).to_contain_text("you can delete your own copies")
    with pytest.raises(ValueError, match="already taught"):
        Learner.load(tmp_path / "model").learn([squat(90), squat(30), squat(60)], [9.0, 2.0, 5.0])


def test_typed_work_outlasts_a_sheet_and_is_discarded_only_when_asked(opened):
    page = start(opened(), "score")
    drop(page, {"a.png": RED[0], "b.png": RED[1]})
    card(page, "a.png").get_by_label("Score").fill("7")
    drop(page, {"marks.csv": "path,score\na.png,1\nb.png,2\n"})
    expect(card(page, "b.png").get_by_label("Score")).to_have_value("2")
    expect(card(page, "a.png").get_by_label("Score")).to_have_value("7")
    press(page, "Remove this table")
    press(page, "Start over")
    press(page.get_by_role("dialog"), "Cancel")
    expect(card(page, "a.png").get_by_label("Score")).to_have_value("7")
    leaving = "() => !dispatchEvent(new Event('beforeunload', {cancelable: true}))"
    assert page.evaluate(leaving)
    press(page, "Start over")
    press(page, "Discard it")
    expect(page.locator(".card")).to_have_count(0)
    assert not page.evaluate(leaving)


def test_a_slip_shows_on_its_card_with_a_way_on(opened, tmp_path):
    page = start(opened(), "score")
    rows = [f"{n}.png,{score}" for n, score in enumerate([3, 4, -999, 2, 5, "5,5"])]
    sheet = {"marks.csv": "\n".join(["path,score", *rows])}
    drop(page, sheet | {f"{n}.png": picture for n, picture in enumerate(RED)})
    expect(page.locator(".flagged .file")).to_have_text("5.png")
    press(page, "Check this lesson")
    expect(page.get_by_role("alert")).to_contain_text("5.png")
    expect(card(page, "5.png")).to_contain_text("is a comma unquoted?")
    card(page, "5.png").get_by_label("Score").fill("5,5")
    press(page, "Check this lesson")
    expect(card(page, "2.png")).to_contain_text("-999")
    press(card(page, "2.png"), "Go on with it as it is")
    teach(page)
    found = info(tmp_path)
    assert (found["accepted"], found["score_range"]) == ({"missing-code": ["score"]}, [-999, 5.5])


def test_a_sheets_encoding_and_columns_are_chosen_from_lists(opened, tmp_path):
    page = start(opened(), "score")
    rows = [f"D:\\clinic\\é{n}.png;{n + 1};{4 - n};2,5;squat" for n in range(3)]
    sheet = "\n".join(["Photo;Form;Pace;difficulty;domain", *rows]).encode("cp1252")
    drop(page, {"marks.csv": sheet} | {f"é{n}.png": RED[n] for n in range(3)})
    expect(page.get_by_role("alert")).to_contain_text("not UTF-8")
    page.get_by_label("Saved as").select_option("cp1252")
    for name in ("Form", "Pace", "Each score is a mark times a difficulty"):
        settled(page)
        page.get_by_role("checkbox", name=name).click()
    expect(card(page, "é1.png").get_by_label("Pace")).to_have_value("3")
    expect(card(page, "é1.png").get_by_label("Difficulty")).to_have_value("2.5")
    expect(card(page, "é1.png").get_by_label("Exercise")).to_have_value("squat")
    page.get_by_label("Site").fill("north")
    check_and_teach(page)
    found = info(tmp_path)
    assert found["score_ranges"] == {"Form": [1, 3], "Pace": [2, 4]}
    assert (found["site"], found["options"]["difficulty"]) == ("north", True)


def test_a_sheet_for_testing_is_not_taught_unasked(opened, tmp_path):
    page = start(opened(), "label")
    sheets = {
        "set/train.csv": "path,label\n0.png,a\n1.png,b\n",
        "set/test.csv": "path,label\n2.png,a\n",
    }
    drop(page, sheets | {f"set/{n}.png": RED[n] for n in range(3)})
    press(page.locator(".panel", has_text="set/train.csv"), "Use this sheet")
    press(page, "Check this lesson")
    press(page, "Go on without it")
    teach(page)
    assert info(tmp_path)["lessons"][0]["n"] == 2


def test_a_table_shows_findings_on_its_rows_and_asks_about_storage(opened, tmp_path):
    page, (features, scores) = start(opened(encoder=None), "score"), scored_features(30)
    scores[13] = -999
    table = write_feature_table(tmp_path / "week.csv", features, scores)
    page.locator("input[multiple]").set_input_files(table)
    page.get_by_label("may keep the rows").check()
    press(page, "Check this lesson")
    expect(page.locator("tr.flagged td").first).to_have_text("15")
    table.write_text("The page goes on with the table that it shows.")
    press(page.locator("tr.flagged"), "Go on with it as it is")
    teach(page)
    found = info(tmp_path)
    assert (found["options"]["separate"], found["lessons"][0]["n"]) == ("sample", 30)


def test_a_file_that_is_deleted_after_it_was_chosen_is_named(opened, tmp_path):
    page = start(opened(), "label")
    (picture := tmp_path / "gone.png").write_bytes(RED[0])
    page.locator("input[multiple]").set_input_files(picture)
    page.locator(".card").get_by_label("Label").fill("red")
    picture.unlink()
    press(page, "Check this lesson")
    expect(page.get_by_role("alert")).to_contain_text("gone.png has been changed, moved or deleted")


def test_recordings_and_folders_of_poses_are_drawn_and_taught(opened, tmp_path):
    page = start(opened(encoder=None), "score")
    drop(page, {"walk.csv": write_plain(tmp_path / "walk.csv", movement()).read_bytes()})
    expect(card(page, "walk.csv").locator("canvas")).to_be_visible()
    press(page, "Remove")
    for size in (1, 2):
        (tmp_path / str(size)).mkdir()
        drop(page, files_in(write_openpose(tmp_path / f"{size}/take", movement(size, 12))))
    for path, score in (("take", "1"), ("take (2)", "2")):
        card(page, path).get_by_label("Score").fill(score)
    expect(page.locator(".account")).to_have_text("24 files: 24 on 2 cards")
    check_and_teach(page)
    assert info(tmp_path)["lessons"][0]["n"] == 2


def test_a_sets_repetitions_are_proposed_adjusted_and_taught(opened, tmp_path):
    page = start(opened(encoder=None), "score")
    depths, spans = course(30, cycles(1), 10, 0.8 * cycles(1), 10, cycles(1), 30)
    drop(page, {"set.npy": npy(squatting(depths))})
    (canvas := page.locator(".card canvas")).scroll_into_view_if_needed()
    drawn = canvas.evaluate("canvas => canvas.toDataURL()")
    page.wait_for_function("was => document.querySelector('canvas').toDataURL() !== was", arg=drawn)
    press(page, "Cut clips")
    starts = [page.get_by_label(f"Clip {n} starts at").input_value() for n in (1, 2, 3)]
    assert np.array(starts, float) == pytest.approx([first for first, _ in spans], abs=10)
    for key in ("End", "Backspace", "Backspace", "2", "0"):
        page.get_by_label("Clip 1 starts at").press(key)
    page.locator(".track b.end").last.hover()
    page.mouse.down()
    page.mouse.move(1190, 400)
    page.mouse.up()
    press(page, "Use these clips")
    expect(page.locator(".card").first).to_contain_text("frames 20 to")
    expect(page.locator(".card").last).to_contain_text("to 200")
    for each, score in zip(page.locator(".card").all(), "969", strict=True):
        each.get_by_label("Score").fill(score)
    check_and_teach(page)
    expect(page.locator(".good")).to_contain_text("Only the clips were taught")
    assert info(tmp_path)["lessons"][0]["n"] == 3


@pytest.mark.parametrize(("name", "codec"), [("long.webm", "libvpx"), ("long.avi", "mpeg4")])
def test_a_video_plays_and_its_cuts_outlast_esc(name, codec, opened, tmp_path):
    page = start(opened(), "score")
    video = write_video(tmp_path / name, grey_frames(range(0, 240, 6)), codec=codec)
    drop(page, {name: video.read_bytes()})
    press(page, "Cut clips")
    expect(page.get_by_text("No repetition was found")).to_be_visible()
    press(page, "Play")
    page.wait_for_function("() => document.querySelector('[type=range]').value > 0.2")
    for moment, step in (
        ("0", "Start a"),
        ("1", "End the"),
        ("2.5", "Start a"),
        ("3.5", "End the"),
    ):
        page.get_by_label("Moment in seconds").fill(moment)
        press(page, f"{step} clip here")
    page.keyboard.press("Escape")
    press(page.get_by_role("dialog", name="Discard your work?"), "Cancel")
    press(page, "Use these clips")
    for each, score in zip(page.locator(".card").all(), ("2", "7,5"), strict=True):
        each.get_by_label("Score").fill(score)
    check_and_teach(page)
    row = name, 2.5, 3.5, 7.5
    table = write_table(tmp_path / "t.csv", ["path", "start", "end", "score"], [row])
    with pytest.raises(ValueError, match="already taught"):
        Learner.load(tmp_path / "model").learn(table)


@pytest.mark.parametrize(
    ("steps", "kind"), [(["Take a picture"], "image"), (["Record a clip"], "video")]
)
def test_the_camera_keeps_what_it_took(steps, kind, opened, tmp_path):
    page = start(opened(), "label")
    for step in ("Use the camera", *steps):
        press(page, step)
        page.wait_for_timeout(700)
    page.keyboard.press("Escape")
    press(page, "Remove")
    press(page.get_by_role("dialog", name="Discard your work?"), "Cancel")
    page.locator(".card").get_by_label("Label").fill("test card")
    check_and_teach(page)
    assert info(tmp_path)["kind"] == kind


def test_without_a_live_camera_the_phones_own_is_asked_for(opened):
    page = opened()
    page.add_init_script("delete Navigator.prototype.mediaDevices")
    page.reload()
    start(page, "score")
    expect(page.locator("input[capture=environment][accept='video/*']")).to_have_count(1)
    for picture in RED[:2]:
        drop(page, {"image.png": picture}, "input[capture=environment][accept='image/*']")
    expect(page.locator(".file")).to_have_text(["image (2).png", "image.png"])
    assert page.locator(".card").first.get_by_label("Score").get_attribute("inputmode") is None


@pytest.mark.parametrize("lost", [1, 4])
def test_a_lost_reply_is_not_called_a_failure_and_nothing_is_taught_twice(lost, opened, tmp_path):
    page = start(opened(), "label")
    drop(page, {"red/a.png": RED[0]})
    press(page, "Check this lesson")
    page.evaluate(
        """lost => { const real = fetch; window.fetch = async (address, options) => {
            const reply = await real(address, options);
            if (address.endsWith("commit") && lost-- > 0) throw new TypeError("lost");
            return reply; } }""",
        lost,
    )
    press(page, "Teach it")
    if lost > 1:
        expect(page.get_by_text("It is not known whether this was saved")).to_be_visible()
        press(page, "Ask again")
    expect(page.get_by_role("heading", name="Taught")).to_be_visible()
    assert len(info(tmp_path)["lessons"]) == 1


def test_of_two_tabs_neither_loses_its_lesson(opened, tmp_path):
    tabs = [start(opened(), "label") for _ in range(2)]
    for page, name, picture in zip(tabs, ("pear", "melon"), RED, strict=False):
        drop(page, {f"{name}/a.png": picture})
        press(page, "Check this lesson")
        expect(page.get_by_text("Nothing is saved yet")).to_be_visible()
    teach(tabs[1])
    press(tabs[0], "Teach it")
    expect(tabs[0].get_by_role("alert")).to_contain_text("Nothing was saved")
    check_and_teach(tabs[0])
    assert sorted(info(tmp_path)["classes"]) == ["melon", "pear"]
