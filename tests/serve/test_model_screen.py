"""Looking at a model and changing it, in a browser."""

import pytest
from browsing import difference, downloaded, drop, files_in, info, press
from playwright.sync_api import expect
from synthetic import coloured_images, visits, write_visits

from everlearn import Learner

pytestmark = pytest.mark.xdist_group("browser")


def confirm(page, what, verb):
    """Gives the figures of the preview, which the report must repeat."""
    previewed = difference(page.get_by_role("dialog"), what)
    press(page.get_by_role("dialog"), verb)
    expect(page.get_by_role("heading", name="Done")).to_be_visible()
    assert difference(page.locator(".notice"), what) == previewed
    return previewed


def test_each_edit_is_previewed_and_reported_in_numbers(colours, opened, tmp_path):
    page = opened("Model", width=360)
    expect(page.get_by_text("by guessing")).to_be_visible()
    press(page, "Undo the last lesson")
    assert confirm(page, "Examples in all", "Undo it") == ["18", "16"]
    page.get_by_label("New name").fill("green")
    press(page, "Rename")
    assert confirm(page, 'class "green"', "Rename it") == ["none", "8"]
    page.get_by_label("Class that passes").select_option("green")
    press(page, "Set when to ask")
    assert confirm(page, "may pass", "Set it") == ["none", "5%"]
    page.get_by_label("Id", exact=True).fill("12")
    page.get_by_label("The right label").select_option("red")
    page.get_by_role("button", name="Correct", exact=True).click()
    assert confirm(page, 'class "red"', "Correct it") == ["8", "9"]
    page.get_by_label("Person or object").fill("p1")
    press(page, "Withdraw")
    expect(page.get_by_role("dialog")).to_contain_text("This cannot be undone")
    assert info(tmp_path)["lessons"][0]["n"] == 16
    assert confirm(page, "Examples in all", "Withdraw them") == ["16", "14"]
    assert (info(tmp_path)["lessons"][0]["n"], info(tmp_path)["options"]["passing"]) == (
        14,
        "green",
    )


def test_sites_are_merged_and_then_chosen_from_a_list(opened, tmp_path):
    for seed, (site, folder) in enumerate((("north", "model"), ("south", "other"))):
        data = visits(24, seed)
        table = write_visits(tmp_path / f"{site}.csv", data | {"form": data["score"] / 10})
        learner = Learner(options={"separate": "sample"})
        learner.learn(table, site=site, name="May", target_column=["score", "form"])
        learner.save(tmp_path / folder)
    page = opened("Model", encoder=None)
    drop(page, files_in(tmp_path / "other"))
    assert confirm(page, "from south", "Merge it") == ["none", "24"]
    correcting = page.get_by_role("form", name="Correct an example")
    correcting.get_by_label("Id", exact=True).fill(data["id"][0])
    correcting.get_by_label("The right form").fill("5")
    press(correcting, "Correct")
    assert confirm(page, "corrected", "Correct it") == ["none", "1"]
    withdrawing = page.get_by_role("form", name="Withdraw a person")
    withdrawing.get_by_label("Person or object").fill("person-0")
    withdrawing.get_by_label("Site").select_option("south")
    press(withdrawing, "Withdraw")
    assert confirm(page, "from south", "Withdraw them") == ["24", "21"]
    assert [lesson["n"] for lesson in info(tmp_path)["lessons"]] == [24, 21]


def test_the_report_and_the_onnx_file_are_downloaded(opened, tmp_path):
    Learner().learn(visits(24)).save(tmp_path / "model")
    page = opened("Model", encoder=None)
    for name, content in (("Download the report", b"<!doctype html>"), ("Export as", b"score")):
        assert content in downloaded(page, name)


def test_a_page_left_open_does_not_undo_a_colleagues_lesson(colours, opened, tmp_path):
    page = opened("Model")
    press(page, "Undo the last")
    page.get_by_role("dialog").wait_for()
    Learner.load(tmp_path / "model").learn(coloured_images(["blue"], 2)).save(tmp_path / "model")
    press(page.get_by_role("dialog"), "Undo it")
    expect(page.get_by_role("alert")).to_contain_text("has changed")
    expect(page.locator(".lessons li")).to_have_count(3)
    assert len(info(tmp_path)["lessons"]) == 3


def test_a_token_comes_from_the_address_and_a_refusal_is_shown(opened):
    expect((page := opened(token="")).get_by_role("alert")).to_contain_text("needs its token")
    page.evaluate("location.hash = 'token=secret'")
    expect(page.get_by_role("heading", name="Start a new model")).to_be_visible()
    assert "secret" not in page.evaluate("location.href")
