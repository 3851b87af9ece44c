"""Try and Review, in a browser."""

import numpy as np
import pytest
from bodies import course, cycles, filmed, squatting
from browsing import (
    MARKUP,
    card,
    check_and_teach,
    downloaded_answers,
    drop,
    info,
    npy,
    png,
    press,
    set_many,
    settled,
)
from playwright.sync_api import expect
from synthetic import coloured_images, scored_features, visits, write_video, write_visits

from everlearn import Learner

pytestmark = pytest.mark.xdist_group("browser")


def test_each_file_has_its_own_answer_or_reason_as_text(colours, opened):
    page, (red, _, green, _, blue, _) = opened(width=360), colours
    strays = {"Batch/notes.txt": "Tuesday", "Batch/bad.png": b"?"}
    earlier = {"Batch/answers.csv": "input,label,unfamiliar,strangeness\nold.png,red,false,1\n"}
    drop(page, {"Batch/IMG_1.png": red, "Batch/<b>.png": blue} | strays | earlier)
    drop(page, {"IMG_1.png": green})
    expect(card(page, "IMG_1.png")).to_be_in_viewport()
    expect(card(page, "IMG_1.png").locator(".answer")).to_have_text(MARKUP)
    expect(card(page, "Batch/IMG_1.png").locator(".answer")).to_have_text("red")
    expect(card(page, "Batch/<b>.png")).to_contain_text("Unlike anything taught")
    expect(card(page, "Batch/bad.png")).to_contain_text("No answer")
    expect(page.locator(".account")).to_have_text("6 files: 4 on 4 cards, 2 left out")
    rows = {row["input"]: row for row in downloaded_answers(page)}
    assert (rows["IMG_1.png"]["label"], len(rows)) == (f"'{MARKUP}", 6)
    assert {name for name, row in rows.items() if row["error"]} == {*strays, *earlier}


def test_whatever_files_are_called_each_gets_the_answer_to_its_own_content(opened, tmp_path):
    (learner := Learner().learn(*scored_features(20))).save(tmp_path / "model")
    page, random = opened(encoder=None), np.random.default_rng(0)
    folders = ["", "0/", "a/", "A/", "a/0/", "con/", 'x"y/']
    names = ["x", "X", "x (2)", "x_y", 'x"y', "x:y", "nul", "é", "e\u0301", " x", "%22", "長" * 90]
    paths = [f"{folder}{name}.npy" for folder in folders for name in names]
    wanted = []
    for some in np.split(scored_features(60, seed=1)[0], 3):
        chosen = random.choice(paths, 20, replace=False).tolist()
        drop(page, dict(zip(chosen, map(npy, some), strict=True)))
        wanted += zip((each.score for each in learner.predict(some)), chosen, strict=True)
    expect(page.locator(".account")).to_have_text("60 files: 60 on 60 cards")
    found = sorted((float(row["score"]), row["input"]) for row in downloaded_answers(page))
    assert len({name for _, name in found}) == 60
    for (score, name), (own_score, path) in zip(found, sorted(wanted), strict=True):
        assert score == pytest.approx(own_score)
        assert name.startswith(path.removesuffix(".npy"))


def test_a_picture_that_the_browser_cannot_show_is_shown_and_explained(colours, opened):
    drop(page := opened(), {"scan.tif": png(coloured_images(["red"], 1)[0][0], "TIFF")})
    expect(page.locator(".thumbnail img")).to_be_visible()
    press(page, "Why?")
    expect(page.locator(".heat i")).to_have_count(25)
    expect(page.get_by_role("dialog")).to_contain_text("It says “red”")


def test_answers_of_an_earlier_model_are_marked_and_never_mixed(colours, opened, tmp_path):
    drop(page := opened(), {"a.png": colours[0]})
    Learner.load(tmp_path / "model").rename("red", "ruby").save(tmp_path / "model")
    drop(page, {"b.png": colours[1]})
    expect(card(page, "a.png")).to_contain_text("An earlier answer")
    expect(card(page, "b.png")).not_to_contain_text("An earlier answer")
    assert [row["label"] for row in downloaded_answers(page)] == ["ruby", "ruby"]
    Learner.load(tmp_path / "model").rename("ruby", "rose").save(tmp_path / "model")
    press(card(page, "a.png"), "Why?")
    expect(page.get_by_role("dialog")).to_contain_text("It says “rose”")
    expect(card(page, "a.png").locator(".answer")).to_have_text("rose")


def test_a_tables_answers_keep_their_ids(opened, tmp_path):
    Learner().learn(write_visits(tmp_path / "a.csv", visits(24))).save(tmp_path / "model")
    asked = write_visits(tmp_path / "b.csv", data := visits(3, seed=1))
    drop(page := opened(encoder=None), {"b.csv": asked.read_bytes()})
    wanted = [each.score for each in Learner.load(tmp_path / "model").predict(asked)]
    rows = downloaded_answers(page)
    assert [row["id"] for row in rows] == [*data["id"]]
    assert [float(row["score"]) for row in rows] == pytest.approx(wanted)


def test_each_repetition_is_scored_and_a_person_is_followed(opened, tmp_path):
    def whole_set(degrees, seed):
        depths = course(30, cycles(1), 0.97 * cycles(1), 1.03 * cycles(1), cycles(1), 30)[0]
        return npy(squatting(depths, degrees, seed=seed))

    angles = np.linspace(40, 110, 24)
    taught = [squatting(cycles(1), each, seed=seed) for seed, each in enumerate(angles)]
    Learner().learn(taught, angles / 10).save(tmp_path / "model")
    page = opened(encoder=None, width=360)
    drop(page, {"may.npy": whole_set(50, 1), "june.npy": whole_set(100, 2)})
    press(page, "Answer for each")
    expect(card(page, "june.npy").locator(".repetitions li")).to_have_count(4)
    settled(page)
    assert float(card(page, "june.npy").locator(".answer").inner_text()) == pytest.approx(10, abs=1)
    press(card(page, "may.npy"), "Why?")
    expect(page.get_by_role("dialog").locator("canvas")).to_be_visible()
    expect(page.get_by_role("dialog")).to_contain_text("it by")
    press(page, "Close")
    page.get_by_label("Follow people over time").check()
    set_many(page, "Person or object", "Anna")
    for name, day in (("may.npy", "2026-05-01"), ("june.npy", "2026-06-01")):
        card(page, name).get_by_label("Date").fill(day)
    press(page, "Show their progress")
    expect(page.get_by_role("row", name="Anna")).to_contain_text("more than noise")
    expect(page.get_by_alt_text("The scores of Anna")).to_be_visible()


def test_why_is_drawn_on_a_clips_timeline_once_its_difficulty_is_known(
    opened, shallow_vit, tmp_path
):
    clips = [filmed(cycles(1, 20), reach) for reach in (0.4, 0.7, 1)]
    learner = Learner(encoder=shallow_vit, options={"difficulty": True})
    learner.learn({"x": clips, "score": [8, 14, 20], "difficulty": [2] * 3}).save(
        tmp_path / "model"
    )
    video = write_video(tmp_path / "dive.webm", clips[1], codec="libvpx")
    drop(page := opened(), {"dive.webm": video.read_bytes()})
    page.get_by_label("Difficulty").fill("2")
    press(page, "Get the answers")
    press(page, "Why?")
    expect(page.locator(".track i").first).to_be_visible()
    expect(page.get_by_role("dialog").get_by_role("cell").first).to_contain_text(" s")


def test_a_review_keeps_its_work_and_becomes_the_next_lesson(colours, opened, tmp_path):
    drop(page := opened("Review"), {f"{n}.png": each for n, each in enumerate(colours[:5])})
    expect(page.locator(".card .file").first).to_have_text("4.png")
    card(page, "4.png").get_by_label("The right label").fill("blue")
    card(page, "0.png").get_by_label("Confirmed").check()
    drop(page, {"5.png": colours[5]})
    press(page, "Make 2 examples the next lesson")
    check_and_teach(page)
    assert ("blue" in info(tmp_path)["classes"], info(tmp_path)["lessons"][-1]["n"]) == (True, 2)


def test_a_review_suggests_each_of_several_scores_in_full(opened, tmp_path):
    angles = np.linspace(40, 110, 12)
    for number, each in enumerate(angles):
        np.save(tmp_path / f"{number}.npy", squatting(cycles(1), each))
    rows = (f"{number}.npy,{47.3 * each},{each / 10}" for number, each in enumerate(angles))
    (tmp_path / "t.csv").write_text("\n".join(["path,work,form", *rows]))
    learner = Learner().learn(tmp_path / "t.csv", target_column=["work", "form"])
    learner.save(tmp_path / "model")
    drop(page := opened("Review", encoder=None), {"a.npy": npy(asked := squatting(cycles(1), 77))})
    work = learner.predict([asked])[0].scores["work"].score
    expect(page.get_by_label("The right work")).to_have_value(str(round(work)))
    expect(page.get_by_label("The right form")).not_to_have_value("")
