"""The spectra that a model keeps of its training scene, against which other cubes are judged."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.assess.draws import draw_per_class
from bandwise.data.labels import Labels
from bandwise.data.scene import Scene
from bandwise.data.training_set import TrainingSet
from bandwise.features.brightness import Shapes
from bandwise.light.spaces import Space

UNLABELLED = -1

_FROM_SCENE = 2400
_FROM_LABELS = 600
"""Shared among the classes, so that a rare one is familiar too."""


@dataclass(frozen=True, eq=False)
class KeptSpectra:
    spectra: Floats
    """(count, bands)"""
    places: Integers
    """(count, 3): each one's cube, row and column. Cubes that held training pixels are counted
    from 0, and any other is -1."""
    targets: Integers
    """Each one's position in the legend, or `UNLABELLED`."""

    @classmethod
    def of(cls, data: TrainingSet) -> "KeptSpectra":
        scene, classes = data.scene, len(data.labels.legend)
        counts = [max(_FROM_LABELS // classes, 1)] * classes
        labels = data.labels.take(draw_per_class(data.labels.targets, counts))
        spectra, places = data.ground.sample(_FROM_SCENE)
        if data.home:
            return cls._beside_mixtures(scene, labels, data.home, spectra, places)
        others = ~np.isin(places @ [scene.grid.columns, 1], labels.flat)
        rows, columns = np.vstack(
            [np.column_stack([labels.rows, labels.columns]), places[others]]
        ).T
        cubes = np.full(len(rows), -1)
        trained = {cube: n for n, (cube, _, _) in enumerate(scene.by_cube(data.seen.rows))}
        for cube, top, own in scene.by_cube(rows):
            cubes[own], rows[own] = trained.get(cube, -1), rows[own] - top
        return cls(
            np.vstack([scene.spectra_at(labels.rows, labels.columns)[0], spectra[others]]),
            np.column_stack([cubes, rows, columns]).astype(np.int32),
            np.append(labels.targets, np.full(others.sum(), UNLABELLED)).astype(np.int32),
        )

    @classmethod
    def _beside_mixtures(
        cls, mixed: Scene, labels: Labels, home: Scene, spectra: Floats, places: Integers
    ) -> "KeptSpectra":
        """A library's mixtures lie in no cube. Other cubes are judged by the real ones."""
        cubes = home.cube_numbers(places[:, 0])
        real = np.column_stack([cubes, places[:, 0] - np.array(home.tops)[cubes], places[:, 1]])
        return cls(
            np.vstack([mixed.spectra_at(labels.rows, labels.columns)[0], spectra]),
            np.vstack([np.tile([-1, 0, 0], (len(labels), 1)), real]).astype(np.int32),
            np.append(labels.targets, np.full(len(real), UNLABELLED)).astype(np.int32),
        )

    @cached_property
    def _shapes(self) -> Shapes | None:
        return Shapes.of(self.spectra)

    @cached_property
    def as_measured(self) -> Space:
        return Space(self.spectra, None)

    @cached_property
    def by_shape(self) -> Space:
        return Space(self.spectra, self._shapes)

    @cached_property
    def any_light(self) -> Space:
        return Space(self.spectra, self._shapes, any_light=True)

    @cached_property
    def coarse(self) -> Space:
        return Space(self.spectra, self._shapes, any_light=True, coarse=True)
