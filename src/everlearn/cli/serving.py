"""`serve`."""

import os
import secrets
import socket
import webbrowser
from contextlib import suppress
from threading import Thread
from typing import Annotated
from urllib.parse import quote

from typer import Option

from everlearn.cli import arguments
from everlearn.cli.terminal import show
from everlearn.errors import EverlearnError, reason
from everlearn.store import folder as store

_SHORTEST_TOKEN, _SECONDS_TO_STOP = 16, 5


def serve(
    model: arguments.ModelFolder,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")] = 8765,
    host: Annotated[str, Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    browser: Annotated[bool, Option(help="Open the page.")] = True,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Another name by which the server is reached."),
    ] = None,
    encoder: arguments.EncoderName = None,
    device: arguments.Device = "auto",
) -> None:
    """Teach, try and correct a model in a browser, and answer other programs over HTTP."""
    if not store.holds_model(model):
        with store.exclusive(model):  # which refuses a folder of other things
            pass
    if len(token := os.environ.get("EVERLEARN_TOKEN", "")) in range(1, _SHORTEST_TOKEN):
        raise EverlearnError(f"EVERLEARN_TOKEN must have at least {_SHORTEST_TOKEN} characters.")
    with _listening(host, port) as listener:
        import uvicorn

        from everlearn.serve.app import create_app
        from everlearn.serve.guard import is_loopback
        from everlearn.serve.served import Served

        (bound, port, *_), names = listener.getsockname(), [*(allow_host or ())]
        is_private = is_loopback(bound) and not names
        made = "" if token or is_private else secrets.token_urlsafe(24)
        names += [] if is_private else [host, socket.gethostname()]
        (served := Served(model, encoder, device)).warm_up()
        shown = (
            socket.gethostname()
            if bound in ("0.0.0.0", "::")
            else f"[{host}]"
            if ":" in host
            else host
        )
        address = f"http://{shown}:{port}/"
        show(
            f"Serving {model} at {address}{f'#token={made}' if made else ''}\nPress Ctrl+C to stop."
        )
        if browser:
            secret = f"#token={quote(token or made)}" if token or made else ""
            Thread(target=webbrowser.open, args=[address + secret], daemon=True).start()
        config = uvicorn.Config(
            create_app(served, names, token or made),
            access_log=False,
            log_level="error",
            ws="none",
            timeout_graceful_shutdown=_SECONDS_TO_STOP,
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError, UnicodeError) as error:
        raise EverlearnError(
            f"cannot listen on {host}, port {port}: {reason(error)}. Choose another --port or "
            "--host."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms
    return listener
