import os
import re
import shutil
import socket
import tempfile
import threading
import time
from contextlib import ExitStack

import httpx
import pytest
import uvicorn
from browsing import CHROMIUM_FLAGS, FIREFOX_SETTINGS, MARKUP, png
from playwright.sync_api import expect, sync_playwright
from synthetic import coloured_images

from everlearn import Learner
from everlearn.serve.app import create_app
from everlearn.serve.model_cache import ModelCache


@pytest.fixture
def uploads(tmp_path, monkeypatch):
    """Lists what uploads have left on the disk."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    return lambda: [*folder.glob("everlearn-upload-*")]


@pytest.fixture
def serve(tmp_path, uploads):
    """Serves the folder `model` on loopback, in a thread, and gives a client of it."""

    def start(encoder=None, token="secret", **settings):
        served = ModelCache(tmp_path / "model", encoder and str(encoder), "cpu")
        app = create_app(served, token, **settings)
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        while thread.is_alive() and not server.started:
            time.sleep(0.01)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        client = httpx.Client(base_url=address, timeout=120, trust_env=False)
        client.headers["Authorization"] = f"Bearer {token}"
        return stack.enter_context(client)

    with ExitStack() as stack:
        yield start


@pytest.fixture(scope="session")
def playwright():
    with sync_playwright() as running:
        yield running


@pytest.fixture(scope="session")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="session", params=["chromium", "firefox-esr"])
def browser(request, playwright, downloads):
    """Without it on PATH its tests skip, unless NEED_BROWSERS is set."""
    if not (path := shutil.which(request.param)):
        skip = pytest.fail if os.environ.get("NEED_BROWSERS") else pytest.skip
        skip(f"{request.param} is not on PATH")
    places = {"executable_path": path, "downloads_path": downloads}
    if request.param == "chromium":
        launched = playwright.chromium.launch(args=CHROMIUM_FLAGS, **places)
    else:
        launched = playwright.firefox.launch(
            channel="moz-firefox", firefox_user_prefs=FIREFOX_SETTINGS, **places
        )
    yield launched
    launched.close()


@pytest.fixture
def opened(browser, serve, shallow_vit, downloads):
    """Opens tabs on one server. No test may see a script fail, a flag or a request go elsewhere."""
    pages, faults, addresses, servers = [], [], [], []

    def open_page(place="", width=1200, token="#token=secret", encoder=shallow_vit):
        pages.append(page := browser.new_page(viewport={"width": width, "height": 800}))
        page.downloads = downloads
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: addresses.append(request.url.removeprefix("blob:")))
        servers[:] = servers or [serve(encoder)]
        page.goto(f"{servers[0].base_url}/{token}")
        page.locator("h1").wait_for()
        if place:
            page.get_by_role("link", name=place).click()
            expect(page.get_by_role("link", name=place)).to_have_attribute("aria-current", "page")
        return page

    yield open_page
    for page in pages:
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert not re.search(r"--[a-z]|NaN|undefined|\.jsonl", page.inner_text("body"))
        page.context.close()
    assert faults == []
    assert all(address.startswith(("http://127.0.0.1:", "data:")) for address in addresses)


@pytest.fixture
def colours(tmp_path, shallow_vit):
    """Teaches a model, and gives new pictures: two red, two green and two blue."""
    pixels, labels = coloured_images(["red", "green"], 8)
    lesson = {
        "x": pixels,
        "label": [MARKUP if label == "green" else "red" for label in labels],
        "subject": [f"p{i % 8}" for i in range(16)],
        "id": range(16),
    }
    learner = Learner(encoder=shallow_vit).learn(lesson)
    learner.learn(coloured_images(["red"], 2, seed=3)).save(tmp_path / "model")
    return [png(picture) for picture in coloured_images(["red", "green", "blue"], 2, 1)[0]]
