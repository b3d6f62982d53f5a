"""report.html: one offline page about one classification."""

from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from scipy import ndimage

from bandwise.arrays import Array, Floats
from bandwise.assess.area import MappedAreas
from bandwise.assess.draws import draw_per_class
from bandwise.assess.folds import Folds
from bandwise.assess.metrics import FEWEST_GROUPS
from bandwise.data.composite import composite
from bandwise.data.cube import Cube
from bandwise.data.labels import Labels
from bandwise.data.legend import Legend
from bandwise.data.scene import Scene
from bandwise.data.training_set import TrainingSet
from bandwise.report import charts, words
from bandwise.report.figures import image_uri, paint
from bandwise.report.page import render
from bandwise.report.previews import LONGEST_SIDE, reduced, shade

SPLIT_LEGEND = Legend.of((1, 2), {1: "training", 2: "test"}, {1: (0, 114, 178), 2: (230, 159, 0)})

_SPECTRA_PER_CLASS = 64
_MOST_CLASSES_IN_MATRIX = 100


def _class_spectra(scene: Scene, labels: Labels) -> tuple[Legend, Floats]:
    few = labels.take(draw_per_class(labels.targets, [_SPECTRA_PER_CLASS] * len(labels.legend)))
    spectra = scene.spectra_at(few.rows, few.columns)[0]
    legend = few.legend.only(few.ids)
    return legend, np.array([spectra[few.ids == entry.id].mean(axis=0) for entry in legend])


def _split_picture(split: Folds, shape: tuple[int, ...], step: int) -> tuple[Array, Legend]:
    """Labels coloured by the fold that tests them, drawn from the table so that none is lost."""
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
    marks = np.zeros(shape, np.uint8)
    marks[split.labels.rows // step, split.labels.columns // step] = roles
    # The page shows this picture about 350 pixels wide, where a lone point would vanish.
    marks = np.where(marks, marks, ndimage.maximum_filter(marks, max(shape) // 300 + 1))
    return paint(marks, legend), legend.only(roles)


def write_report(
    folder: Path,
    metrics: dict[str, Any],
    cubes: Mapping[str, Cube],
    data: TrainingSet,
    split: Folds,
    areas: MappedAreas,
    credit: str | None,
) -> None:
    """Write report.html beside the map.tif and confidence.tif in `folder`."""
    name, cube = next(iter(cubes.items()))
    lone = "cubes" not in metrics
    ids = folder / ("map.tif" if lone else f"maps/{name}.tif")
    confidence = folder / ("confidence.tif" if lone else f"maps/{name}-confidence.tif")
    image, step = composite(cube, LONGEST_SIDE)
    shape, legend, details = image.shape[:2], split.labels.legend, metrics["details"]
    marks, split_legend = (
        _split_picture(split, shape, step) if lone else (np.zeros_like(image), SPLIT_LEGEND)
    )
    spectra_legend, spectra = _class_spectra(data.scene, split.labels)
    reliability = metrics["reliability"] or details.get("reliability")
    importance, history = details.get("band_importance"), details.get("history")
    page = render(
        "report.html",
        m=metrics,
        title=PureWindowsPath(cube.name).name,  # It parts at either kind of slash.
        words=words,
        legend=legend,
        areas=areas,
        credit=credit,
        shape=shape,
        fewest_groups=FEWEST_GROUPS,
        show_matrix=len(legend) <= _MOST_CLASSES_IN_MATRIX,
        labelled_pixels=np.bincount(split.labels.targets, minlength=len(legend)).tolist(),
        groups=split.labels.groups_per_class.tolist(),
        composite=image_uri(image, photograph=True),
        map=image_uri(paint(reduced(ids, shape), areas.legend)),
        confidence=image_uri(shade(reduced(confidence, shape)), photograph=True),
        split=image_uri(marks),
        split_legend=split_legend,
        spectra=charts.spectra_chart(spectra, spectra_legend, data.scene.bands),
        importance=importance and charts.importance_chart(importance, data.scene.bands),
        reliability=reliability and charts.reliability_chart(reliability),
        curves=history and charts.training_chart(history),
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
