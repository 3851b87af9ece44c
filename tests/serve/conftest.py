import socket
import tempfile
import threading
import time
from contextlib import ExitStack

import httpx
import pytest
import uvicorn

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
