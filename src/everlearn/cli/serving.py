"""`serve`."""

import os
import secrets
import socket
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import Annotated

from typer import Option, get_app_dir

from everlearn.cli import arguments
from everlearn.cli.terminal import show, tell
from everlearn.errors import EverlearnError, reason
from everlearn.runtime.files import replacing
from everlearn.store import folder as store
from everlearn.store.manifest import holds_model

_SHORTEST_TOKEN, _SECONDS_TO_STOP = 16, 5
_USUAL_PORT = 8765


def serve(
    model: arguments.ModelFolder,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")] = _USUAL_PORT,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    browser: Annotated[bool, Option(help="Open the page.")] = True,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Another name by which the server is reached."),
    ] = None,
    encoder: arguments.EncoderName = None,
    device: arguments.Device = "auto",
) -> None:
    """Teach, try and correct a model in a browser, and answer other programs over HTTP."""
    if not holds_model(model):
        with store.exclusive(model):  # which refuses a folder of other things
            pass
    chosen = os.environ.get("EVERLEARN_TOKEN", "")
    if 0 < len(chosen) < _SHORTEST_TOKEN:
        raise EverlearnError(f"EVERLEARN_TOKEN must have at least {_SHORTEST_TOKEN} characters.")
    token, ticket = chosen or secrets.token_urlsafe(24), secrets.token_urlsafe(24)
    with _listening(host, port) as listener, _published(token, listener.getsockname()[1]):
        import uvicorn

        from everlearn.serve.app import create_app
        from everlearn.serve.guard import is_loopback
        from everlearn.serve.model_cache import ModelCache

        bound, port, *_ = listener.getsockname()
        names = list(allow_host or ())
        if names or not is_loopback(bound):
            names += [host, socket.gethostname()]
        served = ModelCache(model, encoder, device)
        served.warm_up()
        address = f"http://{_shown(host, bound)}:{port}/"
        # A token that the user chose outlasts this run, so it stays out of logs.
        show(f"Serving {model} at {address}{'' if chosen else f'#token={token}'}")
        show("Press Ctrl+C to stop.")
        if browser:
            Thread(target=webbrowser.open, args=[f"{address}?{ticket}"], daemon=True).start()
        config = uvicorn.Config(
            create_app(served, token, names, ticket if browser else None),
            access_log=False,
            log_level="error",
            ws="none",
            timeout_graceful_shutdown=_SECONDS_TO_STOP,
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def token(
    port: Annotated[int, Option(min=1, max=65535, help="The server's port.")] = _USUAL_PORT,
) -> None:
    """Print the token of a server that you are running on this computer."""
    try:
        show(_token_file(port).read_text("utf-8"))
    except FileNotFoundError:
        raise EverlearnError(f"you have no server on port {port}. Name its --port.") from None


def _token_file(port: int) -> Path:
    """A home folder may be shared between computers."""
    return Path(get_app_dir("everlearn", roaming=False), f"{socket.gethostname()}-{port}.token")


@contextmanager
def _published(token: str, port: int) -> Iterator[None]:
    """Lets the user's own programs, and nobody else's, read the token while the server runs."""
    path = _token_file(port)
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with replacing(path) as partial:
            partial.touch(0o600)
            partial.write_text(token, "utf-8")
    except OSError as error:
        cause = f"{path} cannot be written: {reason(error)}"
        tell(f"warning: `everlearn token` cannot be used, as {cause}.")
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()


def _shown(host: str, bound: str) -> str:
    if bound in ("0.0.0.0", "::"):
        return socket.gethostname()
    return f"[{host}]" if ":" in host else host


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
