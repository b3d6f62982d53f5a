"""What the default model, and a plainer one, make of a sample of a map's pixels."""

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.assess.draws import thin
from bandwise.assess.second_opinion import linear_discriminant
from bandwise.data.cube import Cube
from bandwise.data.scene import Scene
from bandwise.data.training_set import TrainingSet
from bandwise.models.adaptation import adapt
from bandwise.models.fitted import FittedModel
from bandwise.models.neighbourhoods import affordable_side, score_pixels

_LABELS = 3000


class Opinions:
    """For pixels of a scene whose cubes are as they were opened. Each is read as it was mapped."""

    def __init__(self, default: FittedModel, scene: Scene, rows: Integers, columns: Integers):
        self._default, self._count = default, len(rows)
        self._parts = [
            (cube, own, rows[own] - top, columns[own]) for cube, top, own in scene.by_cube(rows)
        ]
        self._read: dict[Cube, tuple[Cube, FittedModel]] = {}

    def _as_read(self, cube: Cube) -> tuple[Cube, FittedModel]:
        if cube not in self._read:
            self._read[cube] = adapt(cube, self._default).apply(cube, self._default)
        return self._read[cube]

    def probabilities(self, memory: int) -> Floats:
        """The default model's, (pixels, classes)."""
        found = np.empty((self._count, len(self._default.legend)), np.float32)
        for cube, own, rows, columns in self._parts:
            (read, model), width = self._as_read(cube), cube.grid.columns
            # A swath's pixel may be on its map twice.
            pixels, back = np.unique(rows * width + columns, return_inverse=True)
            scored, side = found[: len(pixels)].copy(), affordable_side(model.classifier, memory)
            at = np.divmod(pixels, width)
            for members, scores in score_pixels(model.classifier, Scene((read,)), side, *at):
                scored[members] = scores.probabilities
            found[own] = scored[back]
        return found

    def plain_ids(self, training: TrainingSet) -> Integers:
        """The classes that the spectra alone suggest."""
        labels = training.labels.take(thin(training.labels.targets, _LABELS))
        scene = self._default.preparation.scene(training.scene)
        known = scene.spectra_at(labels.rows, labels.columns)[0]
        spectra = np.empty((self._count, known.shape[1]), np.float32)
        for cube, own, rows, columns in self._parts:
            spectra[own] = self._as_read(cube)[0].spectra_at(rows, columns)[0]
        return linear_discriminant(known, labels.ids, spectra)
