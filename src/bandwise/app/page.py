"""One open labelling page: its layout, and what its pointer and keys do."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nicegui import events, run, ui

from bandwise.app import panels
from bandwise.app.canvas import Canvas, css, spot, viewport
from bandwise.app.features import Place
from bandwise.app.live import Viewer
from bandwise.app.panels import heading, icon_button
from bandwise.app.session import Session
from bandwise.data.cube import Cube
from bandwise.errors import BandwiseError
from bandwise.report.previews import RAMP

_STYLE = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
_TOOLS = {  # By name: icon, key, and what the page says while it is in hand.
    "pan": ("pan_tool", "v", "Drag to move, and scroll to zoom."),
    "brush": ("brush", "b", "Drag to paint. Hold Space to move the picture."),
    "polygon": ("pentagon", "p", "Click each corner, then the first again or Enter. Esc cancels."),
    "point": ("my_location", "o", "Click to label one pixel."),
    "wand": ("auto_fix_high", "w", "Click in a field to label it up to its edges."),
    "eraser": ("auto_fix_off", "e", "Drag to remove labels. Hold Space to move the picture."),
}
_OVERLAYS = ("Map", "Confidence", "Off")
_CLOSE_ZOOM = 2
"""Flying to a place zooms in until a pixel is 2 to this power screen pixels wide."""


class Page:
    def __init__(self, session: Session) -> None:
        self._session, self._file, self._live = session, session.file, session.live
        self._viewer, self._cube, self._tool, self._turn = Viewer(), 0, "brush", -1
        self._box: dict[str, Any] | None = None
        self._shown: dict[str, Any] = {}
        self._in_order = asyncio.Lock()
        ramp = ", ".join(map(css, RAMP))
        ui.add_css(f":root {{ --ramp: linear-gradient(90deg, {ramp}); }}\n{_STYLE}")
        ui.colors(primary="#16628c")
        with ui.element().classes("app"):
            self._header()
            self._toolbar()
            with ui.element("main"):
                self._canvas = Canvas()
                self._view_controls()
                self._hint = ui.label().classes("hint")
            self._sidebar()
        self._canvas.map.on("init", self._start)
        ui.context.client.on_delete(lambda: self._live.viewers.discard(self._viewer))

    @property
    def _current(self) -> Cube:
        return self._session.scene.cubes[self._cube]

    def _header(self) -> None:
        names = self._session.names
        with ui.element("header"):
            ui.label("Bandwise").classes("brand")
            with ui.element().classes("stepper") as stepper:
                icon_button("chevron_left", "Previous cube (Page Up)", partial(self._step, -1))
                self._chooser = ui.select(dict(enumerate(names)), value=0, on_change=self._open)
                self._chooser.props('dense borderless options-dense aria-label="Cube"')
                icon_button("chevron_right", "Next cube (Page Down)", partial(self._step, 1))
            stepper.visible = len(names) > 1
            ui.label(names[0]).visible = len(names) == 1
            self._saved = ui.label().classes("soft saved")
            self._undo = icon_button("undo", "Undo (Ctrl+Z)", partial(self._save, self._file.undo))
            self._redo = icon_button("redo", "Redo (Ctrl+Y)", partial(self._save, self._file.redo))
            self._finish = ui.button("Finish", icon="check", on_click=self._run).props(
                "no-caps unelevated"
            )

    def _toolbar(self) -> None:
        with ui.element("nav"):
            self._tools = {
                name: icon_button(
                    icon, f"{name.title()} ({key.upper()})", partial(self._take, name)
                )
                for name, (icon, key, _) in _TOOLS.items()
            }
            icon_button("fit_screen", "Fit the view (F)", lambda: self._canvas.frame(self._current))

    def _view_controls(self) -> None:
        def slider(label: str, low: float, high: float, value: float, step: float) -> ui.slider:
            with ui.element().classes("slider"):
                ui.label(label)
                made = ui.slider(min=low, max=high, value=value, step=step, on_change=self._set)
            made.props["aria-label"] = label
            return made.props("dense label")

        with ui.element().classes("controls"):
            bands = self._session.scene.bands
            self._looks = panels.Looks(self._session.pictures, bands, self._show_picture)
            self._overlay = ui.toggle(list(_OVERLAYS), value="Map", on_change=self._ask)
            self._overlay.props("dense no-caps unelevated spread").classes("wide")
            with ui.element().classes("ramp") as ramp:
                ui.label("unsure"), ui.label("sure")
            ramp.bind_visibility_from(self._overlay, "value", value="Confidence")
            self._opacity = slider("Opacity", 0, 1, 0.6, 0.05)
            first = max(min(self._current.grid.shape) // 50, 1)
            self._width = slider("Brush", 1, 60, min(first, 12), 1)
            self._tolerance = slider("Reach", 0.2, 4, 1, 0.1)

    def _sidebar(self) -> None:
        with ui.element("aside"):
            with ui.element().classes("accuracy"):
                heading("Expected accuracy")
                self._accuracy, self._interval = (
                    ui.label().classes("figure"),
                    ui.label().classes("soft"),
                )
            self._classes = panels.Classes(self._file, self._save, self._set)
            self._spectrum = panels.Spectrum(self._session.scene.bands)
            self._next = panels.Places("Label here next (N)", "next", self._fly)
            self._doubts = panels.Places("Labels to check", "doubt", self._fly)

    def _start(self) -> None:
        self._canvas.call("start", self._canvas.map.id)
        ui.on("view", self._moved)
        ui.on("stroke", self._stroke)
        ui.on("hover", self._hover, throttle=0.08)
        ui.keyboard(self._key, ignore=["input", "textarea"])
        self._open()
        self._take(self._tool)
        ui.timer(0.04, self._follow)
        ui.timer(1, self._watch_file)
        for sentence in self._session.skipped[:3]:
            ui.notify(sentence, type="warning", multi_line=True, close_button=True, timeout=0)

    def _open(self) -> None:
        self._cube, self._box = self._chooser.value, None
        self._canvas.frame(self._current)
        self._show_picture(keep=False)

    def _step(self, by: int) -> None:
        self._chooser.value = (self._cube + by) % len(self._session.names)

    def _show_picture(self, *, keep: bool = True) -> None:
        url = f"/picture/{self._cube}/{self._looks.look}/{{z}}/{{y}}/{{x}}"
        self._canvas.call("showPicture", url, *self._current.grid.shape[::-1], keep)

    def _take(self, tool: str) -> None:
        self._tool = tool
        for name, button in self._tools.items():
            button.classes(replace="chosen" * (name == tool))
        for own, tools in ((self._width, ("brush", "eraser")), (self._tolerance, ("wand",))):
            assert own.parent_slot is not None
            own.parent_slot.parent.visible = tool in tools
        self._set()

    def _set(self) -> None:
        chosen = self._classes.chosen
        colour = css(chosen.colour) if chosen else "#ffffff"
        sizes = {"width": self._width.value, "opacity": self._opacity.value}
        self._canvas.call("set", {"tool": self._tool, "colour": colour} | sizes)

    def _moved(self, event: events.GenericEventArguments) -> None:
        self._box = event.args
        self._ask()

    def _ask(self) -> None:
        if self._box and (view := viewport(self._current, self._cube, **self._box)):
            self._live.show(self._viewer, view, confidence=self._overlay.value == "Confidence")

    def _fly(self, place: Place) -> None:
        self._chooser.value = place.cube
        self._canvas.call("flyTo", spot(place), _CLOSE_ZOOM)

    async def _save(self, change: Callable[[], Any]) -> Any:
        """Make a change off the page's own thread, and say so if it fails."""
        with self._hint:
            try:
                async with self._in_order:
                    return await run.io_bound(change)
            except (BandwiseError, OSError) as error:
                ui.notify(str(error), type="negative", multi_line=True, position="top")
                return None
            finally:
                self._live.follow(self._file.snapshot)

    async def _stroke(self, event: events.GenericEventArguments) -> None:
        tool, points = event.args["tool"], np.array(event.args["points"], float).reshape(-1, 2)
        size = self._tolerance.value if tool == "wand" else self._width.value
        cube, chosen = self._cube, None if tool == "eraser" else self._classes.chosen

        def paint() -> None:
            from bandwise.app.strokes import shape_of

            if chosen is None and tool != "eraser":
                raise BandwiseError("Add a class first: type its name on the right.")
            shape = shape_of(tool, points, size, self._session.features, cube)
            self._file.paint(cube, shape, chosen.name if chosen else None)

        await self._save(paint)
        self._shown.pop("labels", None)  # This also clears the sketch of a stroke that did nothing.

    async def _hover(self, event: events.GenericEventArguments) -> None:
        column, row = map(math.floor, event.args)
        if 0 <= row < self._current.grid.rows and 0 <= column < self._current.grid.columns:
            found = await run.io_bound(
                self._current.spectra_at, np.array([row]), np.array([column])
            )
            if found:
                self._spectrum.show_pixel(row, column, found[0][0] if found[1][0] else None)

    async def _key(self, event: events.KeyEventArguments) -> None:
        key, entries = event.key.name.lower(), self._file.snapshot.categories.entries
        if not event.action.keydown or event.modifiers.alt:
            return
        if event.modifiers.ctrl or event.modifiers.meta:
            if key in ("z", "y"):
                await self._save(
                    self._file.redo if key == "y" or event.modifiers.shift else self._file.undo
                )
            return
        actions: dict[str, Callable[[], Any]] = {
            "[": lambda: self._width.set_value(max(self._width.value - 1, 1)),
            "]": lambda: self._width.set_value(self._width.value + 1),
            "m": lambda: self._overlay.set_value("Off" if self._overlay.value == "Map" else "Map"),
            "c": lambda: self._overlay.set_value(
                "Map" if self._overlay.value == "Confidence" else "Confidence"
            ),
            "f": lambda: self._canvas.frame(self._current),
            "n": self._fly_to_next,
            "pageup": partial(self._step, -1),
            "pagedown": partial(self._step, 1),
        }
        actions |= {own: partial(self._take, name) for name, (_, own, _) in _TOOLS.items()}
        actions |= {
            str(n): partial(self._classes.choose, own.name) for n, own in enumerate(entries, 1)
        }
        if key in actions:
            actions[key]()

    def _fly_to_next(self) -> None:
        if places := self._live.advice.places:
            self._turn += 1
            self._fly(places[self._turn % len(places)])

    async def _run(self) -> None:
        if not self._session.finish.running:
            await panels.finish_dialog(self._session.finish)

    async def _watch_file(self) -> None:
        """Another program may be half way through a change, and the next look will do."""
        with suppress(BandwiseError, OSError):
            await run.io_bound(self._file.refresh)
        self._live.follow(snapshot := self._file.snapshot)
        if self._is_new("means", snapshot):
            means = await run.io_bound(panels.class_means, snapshot, self._session.scene)
            self._spectrum.show_means(means or [])

    def _is_new(self, part: str, *state: Any) -> bool:
        new, self._shown[part] = self._shown.get(part) != state, state
        return new

    def _follow(self) -> None:
        """Bring the page up to the shared state, which other pages and programs change too."""
        snapshot, overlay, advice = self._file.snapshot, self._viewer.overlay, self._live.advice
        if self._is_new("classes", snapshot):
            self._classes.show()
            self._set()
        if self._is_new("labels", snapshot, self._cube):
            self._canvas.show_labels(snapshot, self._cube)
        if overlay and (self._overlay.value == "Off" or overlay.view.cube != self._cube):
            overlay = None
        if self._is_new("overlay", overlay):
            self._canvas.show_overlay(overlay)
        if self._is_new("advice", advice, self._cube):
            self._next.show(advice.places)
            self._doubts.show(advice.doubts)
            self._canvas.show_marks(self._cube, next=advice.places, doubt=advice.doubts)
            self._turn = -1 if self._is_new("places", advice.places) else self._turn
        classes = len(set(snapshot.owners.tolist()) - {-1})
        self._undo.enabled, self._redo.enabled = bool(self._file.done), bool(self._file.undone)
        self._finish.enabled = classes > 1 and not self._session.finish.running
        self._saved.text = f"Saved to {self._file.path.name}" if self._file.path.exists() else ""
        self._hint.text = self._live.error or self._advice_in_words(classes)
        self._show_accuracy(classes)

    def _advice_in_words(self, classes: int) -> str:
        if not self._file.snapshot.categories.entries:
            return "Start by adding a class on the right. Then paint a little of it."
        how, overlay = _TOOLS[self._tool][2], self._viewer.overlay
        if classes < 2:
            return f"{how} The map appears once two classes have labels."
        if overlay and overlay.view.step > 1 and self._overlay.value != "Off":
            return f"{how} This map is a draft: zoom in for the real one."
        return how

    def _show_accuracy(self, classes: int) -> None:
        snapshot, found = self._live.accuracy or (None, None)
        fresh = snapshot is self._file.snapshot
        if self._is_new("accuracy", found, fresh, classes > 1):
            self._accuracy.classes(replace="figure" + " stale" * (not fresh))
            self._accuracy.text = f"{100 * found[0]:.0f} %" if found else "\N{EN DASH}"
            if found and fresh:
                self._interval.text = "95 % interval {:.0f} to {:.0f} %".format(
                    *np.multiply(found[1], 100)
                )
            else:
                self._interval.text = (
                    "Working it out…"
                    if classes > 1 and not fresh
                    else "Label two classes to see it."
                )
