"""The picture in the middle of the page, with the map, labels and marks over it."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from nicegui import ui

from bandwise.app.features import Place, Viewport, extent
from bandwise.app.live import Overlay
from bandwise.app.snapshot import Snapshot
from bandwise.data.cube import Cube
from bandwise.data.grid import Window
from bandwise.data.screening import screen
from bandwise.report.figures import data_uri

_SCRIPT = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
_OPTIONS = {
    "attributionControl": False,
    "zoomControl": False,
    "doubleClickZoom": False,
    "boxZoom": False,
    "keyboard": False,
    "preferCanvas": True,
    "minZoom": -16,
    "maxZoom": 6,
    "wheelPxPerZoomLevel": 90,
    "zoomSnap": 0.125,
}
_FIRST_VIEW_VALUES = 300_000_000
"""A larger cube opens on a part of itself, so that the first picture never waits for all of it."""
_MOST_VIEW_PIXELS = 2_200_000
_MARGIN = 32
"""A view's edges are rounded out to this many pixels, so that a nudge needs no new map."""
_DOT = 4
"""A label of so few pixels gets a dot too, which shows at any zoom."""


def css(colour: Sequence[int]) -> str:
    return f"#{bytes(colour).hex()}"


class Canvas:
    def __init__(self) -> None:
        ui.add_body_html(f"<script>{_SCRIPT}</script>")
        self.map = ui.leaflet(options=_OPTIONS).classes("canvas")
        self.map.clear_layers()

    def call(self, function: str, *arguments: Any) -> None:
        self.map.client.run_javascript(f"void bandwise.{function}(...{json.dumps(arguments)})")

    def frame(self, cube: Cube) -> None:
        window = cube.grid.window
        if window.pixels * cube.shape[2] > _FIRST_VIEW_VALUES:
            places = screen(cube.source).places
            row, column = places[np.abs(places - np.median(places, axis=0)).sum(axis=1).argmin()]
            side = math.isqrt(_FIRST_VIEW_VALUES // cube.shape[2])
            window = window.part_around(int(row), int(column), side)
        self.call("frame", _corners(window, 1))

    def show_overlay(self, overlay: Overlay | None) -> None:
        if overlay is None:
            return self.call("showOverlay", None)
        corners = _corners(overlay.view.window, overlay.view.step)
        kind = ("final" if overlay.final else "draft") + " confidence" * overlay.confidence
        return self.call("showOverlay", data_uri(overlay.picture, "png"), corners, kind)

    def show_labels(self, snapshot: Snapshot, cube: int) -> None:
        which, shapes = snapshot.shapes_on(cube)
        colours = [css(entry.colour) for entry in snapshot.categories.entries]
        areas = shapely.area(shapes)
        rows = zip(shapes, snapshot.owners[which], (areas > 0) & (areas <= _DOT), strict=True)
        drawn = [
            {"shape": shape.__geo_interface__, "colour": colours[owner]}
            | ({"spot": shape.centroid.coords[0]} if small else {})
            for shape, owner, small in rows
        ]
        self.call("showLabels", drawn)

    def show_marks(self, cube: int, **kinds: Sequence[Place]) -> None:
        marks = [
            {"spot": spot(place), "kind": kind, "number": number}
            for kind, places in kinds.items()
            for number, place in enumerate(places, 1)
            if place.cube == cube
        ]
        self.call("showMarks", marks)


def spot(place: Place) -> tuple[float, float]:
    return place.column + 0.5, place.row + 0.5


def _corners(window: Window, step: int) -> list[int]:
    rows, columns = window.slices
    return [step * edge for edge in (columns.start, rows.start, columns.stop, rows.stop)]


def viewport(cube: Cube, number: int, box: Sequence[float], zoom: float) -> Viewport | None:
    """The pixels to map for what the browser shows, if that is any of the cube."""
    step = 2 ** max(-round(zoom), 0)
    while True:
        left, top = (math.floor(edge / step / _MARGIN) * _MARGIN for edge in box[:2])
        right, bottom = (math.ceil(edge / step / _MARGIN) * _MARGIN for edge in box[2:])
        window = Window(top, left, bottom - top, right - left).clipped(extent(cube, step))
        if window.pixels <= _MOST_VIEW_PIXELS:
            return Viewport(number, step, window) if window.pixels else None
        step *= 2
