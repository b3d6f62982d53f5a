"""report.html: one offline page about one classification, of one cube or of many."""

from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from bandwise.arrays import Floats
from bandwise.assess.area import MappedAreas
from bandwise.assess.draws import draw_per_class
from bandwise.assess.folds import Folds
from bandwise.data.band_matching import matched
from bandwise.data.colours import MOST_NATURAL
from bandwise.data.cube import Cube
from bandwise.data.grid import Grid
from bandwise.data.labels import Labels
from bandwise.data.legend import Legend
from bandwise.data.training_set import TrainingSet
from bandwise.report import plots, unfamiliar, words
from bandwise.report.campaign import Campaign, composites
from bandwise.report.canvas import Canvas
from bandwise.report.figures import image_uri, paint
from bandwise.report.page import render
from bandwise.report.previews import RAMP, reduced, shade

SPLIT_LEGEND = Legend.of((1, 2), {1: "training", 2: "test"}, {1: (0, 114, 178), 2: (230, 159, 0)})

_LABELLED_SPECTRA = 1500
_SURE = 0.95
"""A place that is this likely to be right is not worth a visit."""
_MOST_CUBES_JUDGED = 200
"""A mosaic of more cubes is shown without a composite or its unfamiliar ground."""


def write_report(
    folder: Path,
    metrics: dict[str, Any],
    cubes: Mapping[str, Cube],
    data: TrainingSet,
    split: Folds,
    areas: MappedAreas,
    credit: str | None,
) -> None:
    """Write report.html beside the maps in `folder`. `cubes` are by the names of their maps."""
    labels, rows = data.labels if data.library else split.labels, metrics.get("cubes")
    per_class = max(_LABELLED_SPECTRA // len(labels.legend), 1)
    few = labels.take(draw_per_class(labels.targets, [per_class] * len(labels.legend)))
    spectra = data.scene.spectra_at(few.rows, few.columns)[0]
    grids = [cube.grid.ground for cube in cubes.values()]
    grid = grids[0] if rows is None else None
    if metrics.get("mosaic"):
        grid = Grid.from_json(metrics["mosaic"]["grid"])

    values: dict[str, Any] = {"canvas": None, "layers": {}, "unfamiliar_share": None}
    if grid is not None:
        canvas = Canvas.of([grid])
        values = _pictures(folder, grid, canvas, [*cubes.values()], data, few, spectra, areas)
        if not data.library:
            values["layers"]["split"], values["split_legend"] = _split_picture(data, split, canvas)
    elif all(own.transform is not None and own.crs is not None for own in grids):
        canvas = Canvas.of(grids)
        values["canvas"] = canvas
    needy = [place for place in metrics["label_next"] if place["expected_accuracy"] < _SURE]
    if values["canvas"]:
        values["places"] = _places(needy, cubes, canvas)
        values["footprints"] = {name: canvas.outline(cubes[name].grid) for name in cubes if rows}
    sheet = folder / "maps" if grid is None else None
    page = render(
        "report.html",
        m=metrics,
        title=_title([cube.name for cube in cubes.values()]),
        legend=labels.legend,
        areas=areas,
        credit=credit,
        campaign=rows and Campaign.of(rows, cubes, sheet, areas.legend),
        label_next=needy,
        ramp=RAMP,
        unfamiliar_colour=unfamiliar.COLOUR,
        labelled_pixels=np.bincount(labels.targets, minlength=len(labels.legend)).tolist(),
        groups=labels.groups_per_class.tolist(),
        **_plots(metrics, data, few, spectra),
        **values,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def _title(names: list[str]) -> str:
    if len(names) == 1:
        return words.file_name(names[0])
    folders = {PureWindowsPath(name).parent.name for name in names} - {"", ".."}
    return (f"{folders.pop()}: " if len(folders) == 1 else "") + f"{len(names):,} cubes"


def _pictures(
    folder: Path,
    grid: Grid,
    canvas: Canvas,
    cubes: list[Cube],
    data: TrainingSet,
    few: Labels,
    spectra: Floats,
    areas: MappedAreas,
) -> dict[str, Any]:
    """The layers of the map, from the map.tif and confidence.tif that lie on `grid`."""
    shape = tuple(-(-side // canvas.step) for side in grid.shape)
    step = grid.rows / shape[0], grid.columns / shape[1]
    classes = canvas.draw([(grid, paint(reduced(folder / "map.tif", shape), areas.legend), step)])
    confidence = canvas.draw([(grid, shade(reduced(folder / "confidence.tif", shape)), step)])
    layers = {"map": image_uri(classes), "confidence": image_uri(confidence, photograph=True)}
    share = None
    if len(cubes) <= _MOST_CUBES_JUDGED:
        steps = [canvas.step if cube.grid == grid else canvas.step_on(cube.grid) for cube in cubes]
        if images := composites(cubes, steps):
            pieces = zip(cubes, images, steps, strict=True)
            drawn = canvas.draw([(cube.grid, image, (own, own)) for cube, image, own in pieces])
            layers["image"] = image_uri(drawn, photograph=True)
        ready = [matched(cube, data.scene.bands) for cube in cubes]
        picture, share = unfamiliar.unfamiliar_ground(
            ready, spectra, few.groups, canvas, classes[..., 3] > 0
        )
        layers["unfamiliar"] = image_uri(picture)
    return {"canvas": canvas, "layers": layers, "unfamiliar_share": share}


def _split_picture(data: TrainingSet, split: Folds, canvas: Canvas) -> tuple[str, Legend]:
    """Labels coloured by the fold that tests them."""
    if len(split) > 1:
        names = {number + 2: f"tested in fold {number + 1}" for number in range(len(split))}
        legend = Legend.of((1, *names), names | {1: "always training"}, {1: (110, 120, 130)})
    else:
        legend = SPLIT_LEGEND
    roles = np.ones(len(split.labels), np.uint8)
    if len(split) == 1:
        roles &= split.masks[0][0]
    for number, (_, test) in enumerate(split.masks):
        roles[test] = number + 2
    marks = canvas.mark((own, roles[members]) for _, own, members in data.by_cube(split.labels))
    return image_uri(paint(marks, legend)), legend.only(roles)


def _places(
    places: list[dict[str, Any]], cubes: Mapping[str, Cube], canvas: Canvas
) -> list[list[float]]:
    grids = {cube.name: cube.grid for cube in cubes.values()}
    found = (canvas.locate(grids[p["cube"]], p["row"] + 0.5, p["column"] + 0.5) for p in places)
    return [np.concatenate(place).tolist() for place in found]


def _plots(
    metrics: dict[str, Any], data: TrainingSet, few: Labels, spectra: Floats
) -> dict[str, Any]:
    details, bands = metrics["details"], data.scene.bands
    legend = Legend(few.legend.only(few.ids).classes[:MOST_NATURAL])
    means = np.array([spectra[few.ids == entry.id].mean(axis=0) for entry in legend])
    ranges = metrics["wavelength_importance"]
    reliability = metrics["reliability"] or details.get("reliability")
    return {
        "spectra": plots.spectra_plot(means, legend, bands),
        "spectra_legend": legend,
        "importance": ranges and plots.importance_plot(ranges, means.mean(axis=0), bands),
        "reliability": reliability and plots.reliability_plot(reliability),
        "curves": details.get("history") and plots.training_plots(details["history"]),
    }
