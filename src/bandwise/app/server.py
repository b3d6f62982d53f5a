"""Serving the labelling page on this computer."""

import asyncio
import socket
import threading
import webbrowser
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Annotated

import uvicorn
from fastapi import FastAPI, HTTPException, Path, Response
from fastapi.responses import FileResponse
from nicegui import ui

from bandwise.app.features import SIDE, Viewport
from bandwise.app.guard import HOST, Guard
from bandwise.app.page import Page
from bandwise.app.session import Session
from bandwise.data.grid import Window
from bandwise.errors import BandwiseError

_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 3 3">'
    '<path fill="#16628c" d="M0 0h1v3H0z"/>'
    '<path fill="#4ba35a" d="M1 0h1v3H1z"/><path fill="#e3a018" d="M2 0h1v3H2z"/></svg>'
)
_PAINTERS = 2
_Count = Annotated[int, Path(ge=0, le=1 << 24)]


def _application(session: Session, painters: Executor) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.get("/picture/{cube}/{look}/{level}/{row}/{column}")
    async def picture(
        cube: Annotated[int, Path(ge=0, lt=len(session.names))],
        look: Annotated[str, Path(pattern=r"^(mnf|clusters|[0-9]{1,5}(-[0-9]{1,5}){0,2})$")],
        level: Annotated[int, Path(ge=-16, le=0)],
        row: _Count,
        column: _Count,
    ) -> Response:
        view = Viewport(cube, 2**-level, Window(row * SIDE, column * SIDE, SIDE, SIDE))
        tile = await asyncio.wrap_future(painters.submit(session.pictures.tile, look, view))
        return Response(tile, media_type="image/png")

    @app.get("/report")
    def report() -> FileResponse:
        if not session.finish.written:
            raise HTTPException(404, "There is no report yet. Press Finish.")
        return FileResponse(
            session.finish.out / "report.html", headers={"Cache-Control": "no-store"}
        )

    @ui.page("/", title="Bandwise", favicon=_ICON, reconnect_timeout=30)
    def page() -> None:
        Page(session)

    ui.run_with(
        app, favicon=_ICON, tailwind=False, gzip_middleware_factory=None, show_welcome_message=False
    )
    return app


def serve(session: Session, port: int, ready: Callable[[str], object], *, browser: bool) -> None:
    """Until Ctrl-C. `ready` is given the page's address once it is listening."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise BandwiseError(
            f"Cannot listen on port {port} ({error.strerror}). Leave out --port to get a free one."
        ) from error
    # A browser asks for six tiles at once, and each thread that makes one keeps its memory.
    painters = ThreadPoolExecutor(_PAINTERS, "bandwise-picture")
    with listener, closing(session), painters, suppress(KeyboardInterrupt):
        guard = Guard(_application(session, painters), listener.getsockname()[1])
        options = uvicorn.Config(
            guard,
            log_level="warning",
            ws="wsproto",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        ready(guard.address)
        if browser:
            threading.Thread(target=webbrowser.open, args=[guard.address], daemon=True).start()
        uvicorn.Server(options).run([listener])
