"""A scene's labels and maps, cut to the size of a figure."""

import numpy as np

from bandwise.arrays import Integers
from bandwise.data.composite import composite
from bandwise.data.cube import Cube
from bandwise.data.grid import Window
from bandwise.data.labels import Labels
from bandwise.report.study.results import MapViews, Panels
from bandwise.studies.cubes import StudyCubes
from bandwise.studies.scenes import TEST, TRAIN
from bandwise.studies.trials import Fold

_PANEL_SIDE = 700
_INSET_SIDES = 24, 160
"""The least and the greatest side of an inset, which otherwise covers a sixteenth of the scene."""


def _varied_square(labels: Labels) -> Window:
    """Where many classes have many labels. No model's result has a say in it."""
    whole = labels.grid.window
    side = int(np.clip(np.sqrt(whole.pixels) / 4, *_INSET_SIDES))
    half = side // 2
    places = np.stack([labels.rows // half, labels.columns // half])
    # A square spans 2 x 2 cells, so each pixel counts towards the four corners of its cell.
    width, classes = whole.columns // half + 2, len(labels.legend)
    cells = (places[0].astype(np.int64) * width + places[1]) * classes + labels.targets
    cells, counts = np.unique(cells, return_counts=True)
    around = np.add.outer(classes * np.array([0, 1, width, width + 1]), cells).ravel()
    pairs, which = np.unique(around, return_inverse=True)
    corners, corner_of = np.unique(pairs // classes, return_inverse=True)
    variety = np.bincount(corner_of, np.sqrt(np.bincount(which, np.tile(counts, 4))))
    row, column = divmod(int(corners[variety.argmax()]), width)
    return whole.part_around(row * half, column * half, side)


class Framing:
    """Shows every map of one cube in the same way as its reference labels."""

    def __init__(self, cube: Cube, reference: Labels) -> None:
        self._reference, self._inset = reference, _varied_square(reference)
        self._composite, self._step = composite(cube, _PANEL_SIDE)

    def _thinned(self, labels: Labels, ids: Integers) -> Integers:
        """No label is lost between the kept rows and columns."""
        thinned = np.full(self._composite.shape[:2], labels.legend.nodata, ids.dtype)
        thinned[labels.rows // self._step, labels.columns // self._step] = ids
        return thinned

    def views(self, ids: Integers) -> MapViews:
        """Of a map of the whole cube."""
        labels, step = self._reference, self._step
        labelled = self._thinned(labels, ids[labels.rows, labels.columns])
        return MapViews(ids[::step, ::step].copy(), labelled, ids[self._inset.slices].copy())

    def panels(self, parts: dict[str, Labels]) -> Panels:
        """`parts` are the labels in each role, by the title of their panel."""
        labels, box = self._reference, self._inset
        rows, columns = labels.rows - box.row, labels.columns - box.column
        inside = (rows >= 0) & (rows < box.rows) & (columns >= 0) & (columns < box.columns)
        inset = np.full((box.rows, box.columns), labels.legend.nodata, labels.ids.dtype)
        inset[rows[inside], columns[inside]] = labels.ids[inside]
        reference = self._thinned(labels, labels.ids)
        return Panels(
            self._composite,
            MapViews(reference, reference, inset),
            {title: self._thinned(part, part.ids) for title, part in parts.items()},
            box,
            self._step,
        )


def framed(cubes: StudyCubes, fold: Fold) -> tuple[Framing, Panels] | tuple[None, None]:
    """The cube that a fold's fits map, unless none of its labels is left."""
    number = cubes.pictured(fold.pixels(TRAIN))
    if not len(reference := cubes.on_cube(fold.labels, number)):
        return None, None
    roles = {"Training pixels": TRAIN, "Test pixels": TEST}
    parts = {title: cubes.on_cube(fold.pixels(role), number) for title, role in roles.items()}
    framing = Framing(cubes.opened[number], reference)
    return framing, framing.panels(parts if all(map(len, parts.values())) else {})
