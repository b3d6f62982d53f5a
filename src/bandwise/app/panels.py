"""The panels beside the picture. Users' text reaches them only as text."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from nicegui import ui

from bandwise.app.canvas import css
from bandwise.app.categories import Category
from bandwise.app.features import Place
from bandwise.app.finish import Finish
from bandwise.app.label_file import LabelFile
from bandwise.app.pictures import Pictures
from bandwise.app.snapshot import Snapshot
from bandwise.arrays import Floats
from bandwise.data.bands import BandSet
from bandwise.data.colours import Colour
from bandwise.data.scene import Scene
from bandwise.io.labels.styles import parse_colour

Save = Callable[[Callable[[], Any]], Awaitable[Any]]

_SPECTRA_PER_CLASS = 48


def icon_button(icon: str, label: str, on_click: Callable[[], Any]) -> ui.button:
    button = ui.button(icon=icon, on_click=on_click, color=None).props("flat dense round")
    button.props["aria-label"] = label
    return button.tooltip(label)


def heading(text: str) -> None:
    ui.label(text).classes("heading")


class Classes:
    """The list of classes, of which one is chosen to draw with."""

    def __init__(self, file: LabelFile, save: Save, on_choice: Callable[[], None]) -> None:
        self._file, self._save, self._on_choice = file, save, on_choice
        self._name: str | None = None
        self._counts: dict[int, int] = {}
        heading("Classes")
        self._list = ui.element().classes("classes")
        self.new = ui.input(placeholder="Add a class").props(
            'dense outlined aria-label="Add a class"'
        )
        self.new.classes("wide").on("keydown.enter", self._add)
        with self.new.add_slot("append"):
            icon_button("add", "Add this class", self._add).props("size=sm")

    @property
    def chosen(self) -> Category | None:
        entries = self._file.snapshot.categories.entries
        return next(
            (own for own in entries if own.name == self._name), entries[0] if entries else None
        )

    def choose(self, name: str) -> None:
        self._name = name
        self.show()
        self._on_choice()

    async def _add(self) -> None:
        typed, self.new.value = self.new.value or "", ""
        self.new.run_method("blur")
        if name := await self._save(partial(self._file.add_class, typed)):
            self.choose(name)

    async def _restyle(self, entry: Category, **changes: Any) -> None:
        if name := await self._save(partial(self._file.restyle, entry.name, **changes)):
            self.choose(name)

    async def _rename(self, entry: Category) -> None:
        with self._list.parent_slot or self._list, ui.dialog() as dialog, ui.card():
            name = ui.input("New name", value=entry.name).props("autofocus").classes("wide")
            name.on("keydown.enter", lambda: dialog.submit(name.value))
            ui.button("Rename", on_click=lambda: dialog.submit(name.value)).props("no-caps")
        if (typed := await dialog) is not None:
            await self._restyle(entry, new_name=typed)
        dialog.delete()

    def show(self) -> None:
        snapshot = self._file.snapshot
        counts = np.bincount(snapshot.owners + 1, minlength=len(snapshot.categories.entries) + 1)
        with self._list.clear():
            for position, entry in enumerate(snapshot.categories.entries):
                self._row(entry, position, int(counts[position + 1]))

    def _row(self, entry: Category, position: int, count: int) -> None:
        def recolour(event: Any) -> Awaitable[None]:
            return self._restyle(entry, colour=parse_colour(event.color))

        with ui.element().classes("class" + " chosen" * (entry == self.chosen)):
            with (
                ui.element("button")
                .classes("swatch")
                .style(f"background: {css(entry.colour)}") as swatch
            ):
                swatch.props["aria-label"] = "Change the colour"
                ui.color_picker(on_pick=recolour).q_color.props("default-view=palette no-header")
            with ui.element("button").classes("name").on("click", partial(self.choose, entry.name)):
                ui.label(entry.name)
                ui.label(f"{count:,}").classes("count")
                ui.label(str(position + 1) if position < 9 else "").classes("key")
            icon_button("edit", "Rename", partial(self._rename, entry)).props("size=sm")
            delete = partial(self._save, partial(self._file.delete_class, entry.name))
            icon_button("delete", "Delete, with its labels", delete).props("size=sm")


class Places:
    """Numbered places to fly to."""

    def __init__(self, title: str, kind: str, go: Callable[[Place], None]) -> None:
        self._title, self._kind, self._go = title, kind, go
        self._list = ui.element().classes(f"places {kind}")

    def show(self, places: Sequence[Place]) -> None:
        with self._list.clear():
            if places:
                heading(self._title)
            for number, place in enumerate(places, 1):
                with ui.element("button").classes("place").on("click", partial(self._go, place)):
                    ui.label(str(number)).classes("number")
                    ui.label(place.text).classes("text")


def band_names(bands: BandSet) -> list[str]:
    if bands.used_wavelengths_nm:
        return [f"{centre:.0f} nm" for centre in bands.used_wavelengths_nm]
    return [f"Band {band + 1}" for band in bands.used]


class Looks:
    """The choice of picture."""

    def __init__(self, pictures: Pictures, bands: BandSet, on_change: Callable[[], None]) -> None:
        self._fixed = {"Natural colour" if bands.wavelengths_nm else "Colour": pictures.natural}
        self._fixed |= {"Infrared": pictures.infrared} if pictures.infrared else {}
        kinds = [*self._fixed, "MNF components", "Three bands", "One band", "Clusters"]
        self._kind = ui.select(kinds, value=kinds[0], label="Picture", on_change=on_change)
        self._kind.props("dense outlined options-dense").classes("wide")
        names = dict(enumerate(band_names(bands)))
        with ui.element().classes("bands"):
            self._bands = [
                ui.select(names, value=band, label=colour, on_change=on_change).props(
                    "dense options-dense"
                )
                for colour, band in zip(("Red", "Green", "Blue"), pictures.natural, strict=True)
            ]
        self._grey = ui.select(names, value=len(names) // 2, label="Band", on_change=on_change)
        self._grey.props("dense options-dense").classes("wide")
        for select in (*self._bands, self._grey):
            kind = "One band" if select is self._grey else "Three bands"
            select.bind_visibility_from(self._kind, "value", value=kind)

    @property
    def look(self) -> str:
        chosen = {"Three bands": [own.value for own in self._bands], "One band": [self._grey.value]}
        if bands := (self._fixed | chosen).get(self._kind.value):
            return "-".join(map(str, bands))
        return "clusters" if self._kind.value == "Clusters" else "mnf"


def class_means(snapshot: Snapshot, scene: Scene) -> list[tuple[Colour, Floats]]:
    found: dict[int, list[Floats]] = {}
    for cube, labels in zip(scene.cubes, snapshot.labels, strict=True):
        for own in np.unique(labels.ids).tolist() if labels else ():
            assert labels is not None
            members = np.flatnonzero(labels.ids == own)
            some = labels.take(members[:: len(members) // _SPECTRA_PER_CLASS + 1])
            found.setdefault(own, []).append(cube.spectra_at(some.rows, some.columns)[0])
    entries = snapshot.categories.entries
    return [
        (entries[own - 1].colour, np.vstack(parts).mean(axis=0)) for own, parts in found.items()
    ]


class Spectrum:
    """The pixel under the pointer, beside the classes' means."""

    def __init__(self, bands: BandSet) -> None:
        self._positions = np.array(bands.used_wavelengths_nm or np.add(bands.used, 1), float)
        self._unit = "nm" if bands.wavelengths_nm else "band"
        self._means: list[dict[str, Any]] = []
        self._pixel: list[dict[str, Any]] = []
        self._chart: ui.echart | None = None
        heading("Spectrum")
        self._caption = ui.label("Point at a pixel.").classes("soft")
        self._box = ui.element().classes("spectrum")

    def _line(self, values: Floats, colour: str, width: float) -> dict[str, Any]:
        order = np.argsort(self._positions)
        points = np.column_stack([self._positions, values])[order].round(5).tolist()
        style = {"color": colour, "width": width}
        return {
            "type": "line",
            "data": points,
            "symbol": "none",
            "silent": True,
            "lineStyle": style,
        }

    def show_means(self, means: Sequence[tuple[Colour, Floats]]) -> None:
        self._means = [self._line(values, css(colour), 1.2) for colour, values in means]
        self._draw()

    def show_pixel(self, row: int, column: int, values: Floats | None) -> None:
        self._caption.text = f"Row {row:,}, column {column:,}" + ": no data" * (values is None)
        self._pixel = [] if values is None else [self._line(values, "#1c2733", 2)]
        self._draw()

    def _draw(self) -> None:
        if self._chart is None:  # Its script is large, and the first picture must not wait for it.
            if not self._means and not self._pixel:
                return
            small = {"fontSize": 10, "hideOverlap": True}
            across = {"min": "dataMin", "max": "dataMax", "name": self._unit, "nameGap": 4}
            options = {
                "animation": False,
                "grid": {"left": 4, "right": 30, "top": 8, "bottom": 4},
                "xAxis": across
                | {"axisLabel": small | {"showMinLabel": False, "showMaxLabel": False}},
                "yAxis": {"scale": True, "splitNumber": 3, "axisLabel": small},
            }
            with self._box:
                self._chart = ui.echart(options)
        self._chart.options["series"] = [*self._means, *self._pixel]
        self._chart.update()


async def finish_dialog(finish: Finish) -> None:
    """Run `classify`, with its progress and its command, and open the report."""
    with ui.dialog(value=True).props("persistent") as dialog, ui.card().classes("finish"):
        title = ui.label("Making the map and its report").classes("title")
        bar = ui.linear_progress(show_value=False)
        status = ui.label().classes("soft status")
        ui.label("The same from a terminal:")
        command = ui.label(finish.command).classes("command")
        with ui.element().classes("buttons"):
            stop = ui.button("Stop", on_click=finish.stop).props("flat no-caps")
            close = ui.button("Back to labelling", on_click=dialog.close).props("flat no-caps")
            report = ui.button("Open the report").props('no-caps href="/report" target="_blank"')

        def follow() -> None:
            status.text, bar.value = finish.status, finish.share
            bar.props(remove="indeterminate") if finish.share else bar.props("indeterminate")

        timer = ui.timer(0.2, follow)
    close.visible = report.visible = False
    report.visible = await finish.run()
    timer.cancel()
    bar.visible, stop.visible, close.visible, command.text = False, False, True, finish.command
    title.text = "The map is ready" if report.visible else "The map was not made"
    status.text = finish.error or f"The map, the model and the report are in {finish.out}."
    if report.visible:
        ui.navigate.to("/report", new_tab=True)
