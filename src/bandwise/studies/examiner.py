"""Applying a fitted model to a scene's cubes. A test cube is read as `predict` would read it."""

import time
from dataclasses import dataclass, field

import numpy as np

from bandwise.arrays import Integers
from bandwise.data.cube import Cube
from bandwise.data.labels import Labels
from bandwise.data.scene import Scene
from bandwise.models.adaptation import adapt
from bandwise.models.contract import DEFAULT_MEMORY, PixelScorer
from bandwise.models.fitted import FittedModel
from bandwise.models.intake import for_model
from bandwise.studies.cubes import StudyCubes


@dataclass(eq=False)
class Examiner:
    cubes: StudyCubes
    fitted: FittedModel
    memory: int = DEFAULT_MEMORY
    scorer: PixelScorer | None = None
    """Any quicker way that fitting left to score the training cubes."""
    _views: dict[int, tuple[Cube, FittedModel]] = field(default_factory=dict)

    def view(self, number: int) -> tuple[Cube, FittedModel]:
        """A cube of the layout as the classifier reads it, and the model that suits it."""
        if number not in self._views:
            cube, fitted = self.cubes.layout.cubes[number], self.fitted
            if self.cubes.is_tested(number):
                cube = for_model(cube, fitted)
                cube, fitted = adapt(cube, fitted, self.cubes.entry.adapt).apply(cube, fitted)
            self._views[number] = fitted.preparation.cube(cube), fitted
        return self._views[number]

    def _numbers(self, pixels: Labels) -> list[int]:
        return list(map(int, np.unique(self.cubes.layout.cube_numbers(pixels.rows))))

    def scene(self, pixels: Labels) -> Scene:
        """The layout, with the cubes that hold these pixels as the classifier reads them."""
        cubes = list(self.cubes.layout.cubes)
        for number in self._numbers(pixels):
            cubes[number] = self.view(number)[0]
        return Scene(tuple(cubes))

    def classify(self, pixels: Labels) -> tuple[Integers, float]:
        """The class ids of some pixels of the layout, and the seconds that scoring them took."""
        numbers, scene = self._numbers(pixels), self.cubes.fitting
        if not self.cubes.is_tested(numbers[-1]):
            start = time.perf_counter()
            ids, _ = self.fitted.predict_pixels(scene, pixels, self.memory, self.scorer)
            return ids, time.perf_counter() - start
        parts, seconds = zip(*(self._classify_on(n, pixels) for n in numbers), strict=True)
        return np.concatenate(parts), sum(seconds)

    def _classify_on(self, number: int, pixels: Labels) -> tuple[Integers, float]:
        (cube, fitted), own = self.view(number), self.cubes.on_cube(pixels, number)
        # The model's own mask, or its bands, may leave a labelled pixel without data.
        ids, valid = np.full(len(own), own.legend.unknown), cube.valid_at(own.rows, own.columns)
        start = time.perf_counter()
        ids[valid] = fitted.predict_pixels(Scene((cube,)), own.take(valid), self.memory)[0]
        return ids, time.perf_counter() - start
