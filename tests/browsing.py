"""Using the page as a person does, in Chromium and in Firefox."""

import base64
import csv
import io
import mimetypes
import time

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from everlearn import Learner

expect.set_options(timeout=60_000)
MARKUP = "=<img src=x onerror=alert(1)>"
CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--disable-background-networking"),
    *("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"),
]
FIREFOX_SETTINGS = {
    "media.navigator.streams.fake": True,
    "media.navigator.permission.disabled": True,
    "ui.primaryPointerCapabilities": 6,  # a mouse, which a machine without a screen lacks
}
_CHOOSE = """(input, files) => {
    const data = new DataTransfer();
    for (const [path, type, content] of files) {
        const bytes = Uint8Array.from(atob(content), (each) => each.charCodeAt(0));
        const file = new File([bytes], path.split("/").at(-1), { type });
        data.items.add(file);
    }
    input.files = data.files;
    files.forEach(([path], place) =>
        Object.defineProperty(input.files[place], "webkitRelativePath", { value: path }));
    input.dispatchEvent(new Event("change"));
}"""


def png(pixels, kind="PNG"):
    Image.fromarray(pixels).save(content := io.BytesIO(), kind)
    return content.getvalue()


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def settled(page):
    expect(page.locator("progress")).to_have_count(0)


def drop(page, files, into="input[webkitdirectory]"):
    """`files` has the content for each path, which may lie in folders."""
    encoded = [
        [
            path,
            mimetypes.guess_type(path)[0] or "",
            base64.b64encode(content.encode() if isinstance(content, str) else content).decode(),
        ]
        for path, content in files.items()
    ]
    page.locator(into).evaluate(_CHOOSE, encoded)
    settled(page)


def files_in(folder):
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder.parent).as_posix(): path.read_bytes() for path in paths}


def card(page, path):
    return page.locator(".card").filter(has=page.get_by_title(path, exact=True))


def start(page, task):
    page.get_by_text({"label": "To name what it sees", "score": "To give a score"}[task]).click()
    press(page, "Continue")
    page.locator(".drop").wait_for()
    return page


def set_many(page, box, value, by="Set in all of these", cards=None):
    if not page.get_by_label("Which box").is_visible():
        page.get_by_text("change many cards").click()
    if cards:
        page.get_by_label("Which cards").select_option(label=cards)
    page.get_by_label("Which box").select_option(label=box)
    page.get_by_label("Value for many").fill(value)
    press(page, by)


def teach(page):
    press(page, "Teach it")
    expect(page.get_by_role("heading", name="Taught")).to_be_visible()


def check_and_teach(page):
    press(page, "Check this lesson")
    teach(page)


def difference(place, what):
    """The figures before and after a change."""
    (row := place.get_by_role("row").filter(has_text=what)).wait_for()
    return row.get_by_role("cell").all_inner_texts()[1:]


def downloaded(page, name):
    """From the folder, as Firefox tells its driver of no download."""
    before, deadline = {*page.downloads.iterdir()}, time.monotonic() + 180
    press(page, name)
    while time.monotonic() < deadline:
        page.wait_for_timeout(100)
        new = [*{*page.downloads.iterdir()} - before]
        if (
            len(new) == 1
            and new[0].suffix not in (".part", ".crdownload")
            and new[0].stat().st_size
        ):
            return new[0].read_bytes()
    raise TimeoutError


def downloaded_answers(page):
    return list(
        csv.DictReader(downloaded(page, "Download as CSV").decode("utf-8-sig").splitlines())
    )


def info(tmp_path):
    return Learner.load(tmp_path / "model").info()
