"""Who may ask. A page from another site must not reach the model through a user's browser."""

import ipaddress
import secrets
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; media-src blob:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


@dataclass
class Guard:
    app: ASGIApp
    names: Collection[str]
    """By which the server may be called, besides loopback and the address that was reached."""
    token: str
    ticket: str | None = None
    """Stands for the token once, in the address that opens the browser, which `ps` shows to all."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await self._answerer(scope)(scope, receive, send_with_headers)

    def _answerer(self, scope: Scope) -> ASGIApp:
        if scope["type"] == "lifespan":
            return self.app
        if refusal := self._refusal(scope):
            return JSONResponse({"detail": refusal[1]}, refusal[0])
        if self.ticket and secrets.compare_digest(scope["query_string"], self.ticket.encode()):
            self.ticket = None
            return RedirectResponse(f"/#token={quote(self.token)}")
        return self.app

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers, name = Headers(scope=scope), ""
        host = headers.get("host", "").lower()
        with suppress(ValueError):
            name = "" if "@" in host else urlsplit(f"//{host}").hostname or ""
        if not (is_loopback(name) or name in (*self.names, scope["server"][0])):
            return 403, (
                "this server does not go by that name. Use the address that it printed, or have it "
                "started with this name allowed."
            )
        if headers.get("origin", f"http://{host}").lower() not in (
            f"http://{host}",
            f"https://{host}",
        ):
            return 403, "requests from other sites' pages are refused."
        if not scope["path"].startswith("/api/"):
            return None
        # A browser sends no Origin for a picture or a link.
        if headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            return 403, "requests from other sites' pages are refused."
        given = headers.get("authorization", "").encode("latin-1")
        if not secrets.compare_digest(given, f"Bearer {self.token}".encode()):
            return 401, (
                "this server needs its token. Open the address that it printed, or send "
                '"Authorization: Bearer TOKEN".'
            )
        return None
