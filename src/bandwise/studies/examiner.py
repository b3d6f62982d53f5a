"""Applying a fitted model to a scene's cubes. A test cube is read as `predict` would read it."""

import time
from dataclasses import dataclass, field

import numpy as np

from bandwise.arrays import Integers
from bandwise.data.cube import Cube
from bandwise.data.grid import Window
from bandwise.data.labels import Labels
from bandwise.data.scene import Scene
from bandwise.light.simulation import relit
from bandwise.models.adaptation import adapt, adapt_matched
from bandwise.models.contract import DEFAULT_MEMORY, PixelScorer
from bandwise.models.fitted import FittedModel
from bandwise.models.intake import for_model
from bandwise.models.neighbourhoods import score_pixels
from bandwise.studies.conditions import Light
from bandwise.studies.cubes import StudyCubes

_WARM_UP_REACH, _WARM_UP_SIDE = 3, 256
"""A block of 7 x 7 pixels is enough for a network to share its work, as it does in a map."""


@dataclass(eq=False)
class Examiner:
    cubes: StudyCubes
    fitted: FittedModel
    memory: int = DEFAULT_MEMORY
    scorer: PixelScorer | None = None
    """Any quicker way that fitting left to score the training cubes."""
    _settled: dict[int, tuple[Cube, FittedModel]] = field(default_factory=dict)

    def _unchanged(self, number: int) -> tuple[Cube, FittedModel]:
        """A cube of the layout on the model's bands, and the model that suits it."""
        cube, fitted = self.cubes.layout.cubes[number], self.fitted
        if not self.cubes.is_tested(number):
            return cube, fitted
        if number not in self._settled:
            cube = for_model(cube, fitted)
            settled = adapt(cube, fitted, self.cubes.entry.adapt)
            self._settled[number] = settled.corrected(settled.reading.apply(cube, fitted), fitted)
        return self._settled[number]

    def view(self, number: int, light: Light | None = None) -> tuple[Cube, FittedModel]:
        """As the classifier reads it. All the models of a run meet the same other light."""
        cube, fitted = self._unchanged(number)
        if light:
            cube, fitted = relit(cube, light.changes, light.dark_level, fitted.seed), self.fitted
            mode = "auto" if light.corrected else "never"
            cube, fitted = adapt_matched(cube, fitted, mode, trained=False).corrected(cube, fitted)
        return fitted.preparation.cube(cube), fitted

    def _numbers(self, pixels: Labels) -> list[int]:
        return list(map(int, np.unique(self.cubes.layout.cube_numbers(pixels.rows))))

    def scene(self, pixels: Labels) -> Scene:
        """The layout, with the cubes that hold these pixels as the classifier reads them."""
        cubes = list(self.cubes.layout.cubes)
        for number in self._numbers(pixels):
            cubes[number] = self.view(number)[0]
        return Scene(tuple(cubes))

    def warm_up(self, pixels: Labels) -> None:
        """Score a small block, so that no timing includes loading or compiling the model's code."""
        number = self._numbers(pixels)[0]
        (cube, fitted), own = self.view(number), self.cubes.on_cube(pixels, number)
        centre = Window(int(own.rows[0]), int(own.columns[0]), 1, 1)
        block = centre.grown(_WARM_UP_REACH).clipped(cube.grid.window)
        rows, columns = np.nonzero(cube.spectra(block)[1])
        if len(rows):
            places = rows + block.row, columns + block.column
            list(score_pixels(fitted.classifier, Scene((cube,)), _WARM_UP_SIDE, *places))

    def classify(self, pixels: Labels, light: Light | None) -> tuple[Integers, float]:
        """The class ids of some pixels of the layout, and the seconds that scoring them took."""
        numbers, scene = self._numbers(pixels), self.cubes.fitting
        if not (light or self.cubes.is_tested(numbers[-1])):
            start = time.perf_counter()
            ids, _ = self.fitted.predict_pixels(scene, pixels, self.memory, self.scorer)
            return ids, time.perf_counter() - start
        parts, seconds = zip(*(self._classify_on(n, pixels, light) for n in numbers), strict=True)
        return np.concatenate(parts), sum(seconds)

    def _classify_on(
        self, number: int, pixels: Labels, light: Light | None
    ) -> tuple[Integers, float]:
        (cube, fitted), own = self.view(number, light), self.cubes.on_cube(pixels, number)
        # The model's own mask, or its bands, may leave a labelled pixel without data.
        ids, valid = np.full(len(own), own.legend.unknown), cube.valid_at(own.rows, own.columns)
        start = time.perf_counter()
        ids[valid] = fitted.predict_pixels(Scene((cube,)), own.take(valid), self.memory)[0]
        return ids, time.perf_counter() - start
