"""Letting in only the browser that was given the printed address."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HOST = "127.0.0.1"
_HEADERS = {
    # The page can ask nothing of any other address. Vue compiles its templates as it runs.
    "Content-Security-Policy": "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """It stands before every request and socket."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self.app, self._token = app, secrets.token_urlsafe(24)
        self._hosts = {f"{HOST}:{port}", f"localhost:{port}"}
        # A browser keeps one set of cookies for all the ports of a host.
        self._cookie = f"bandwise-{port}"
        self.address = f"http://{HOST}:{port}/?token={self._token}"

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(errors="replace"), self._token.encode())

    def _refusal(self, request: HTTPConnection) -> PlainTextResponse | None:
        host, origin = request.headers.get("host"), request.headers.get("origin")
        if host not in self._hosts or origin not in (None, f"http://{host}"):
            return PlainTextResponse("This page answers only to its own address.", 403)
        if self._is_token(request.query_params.get("token", "")):
            return None
        ours = request.headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        if ours and self._is_token(request.cookies.get(self._cookie, "")):
            return None
        return PlainTextResponse("Open the whole address that `bandwise label` printed.", 401)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        if refusal := self._refusal(HTTPConnection(scope)):
            if scope["type"] == "websocket":  # Closing it unopened answers 403.
                return await send({"type": "websocket.close"})
            return await refusal(scope, receive, send)

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if scope["path"] == "/":
                    cookie = f"{self._cookie}={self._token}; Path=/; HttpOnly; SameSite=Strict"
                    headers.append("Set-Cookie", cookie)
            await send(message)

        return await self.app(scope, receive, marked)
