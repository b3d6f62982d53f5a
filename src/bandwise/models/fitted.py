"""A fitted model, with all that mapping another cube needs."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.data.background import Background
from bandwise.data.bands import BandSet
from bandwise.data.labels import Labels
from bandwise.data.legend import Legend
from bandwise.data.scene import Scene
from bandwise.data.training_pixels import TrainingPixels
from bandwise.features.preparation import Preparation
from bandwise.light.kept import KeptSpectra
from bandwise.models.contract import DEFAULT_MEMORY, Classifier, PixelScorer
from bandwise.models.neighbourhoods import affordable_side, score_pixels


@dataclass(frozen=True, eq=False)
class FittedModel:
    name: str
    classifier: Classifier
    legend: Legend
    bands: BandSet
    settings: dict[str, Any]
    details: dict[str, Any]
    seed: int
    training_pixels: tuple[TrainingPixels, ...]
    """A record for each cube that trained it."""
    band_means: Floats
    """With `band_deviations`, of the training scene's spectra."""
    band_deviations: Floats
    kept: KeptSpectra | None = None
    """A file of format 1 has none."""
    prepare: tuple[str, ...] = ()
    """The steps between a cube and the classifier. The spectra above are from before them."""
    calibrated: bool = False
    """Whether white and dark references were applied to its training cubes."""
    background: Background | None = None
    """What was masked in its training cubes, and so is in any other."""
    inherited_pixels: tuple[TrainingPixels, ...] = ()
    """Those that trained the weights from which it started."""

    @property
    def seen_pixels(self) -> tuple[TrainingPixels, ...]:
        """All on which it must not be tested."""
        return self.training_pixels + self.inherited_pixels

    @cached_property
    def preparation(self) -> Preparation:
        return Preparation(self.prepare, self.bands)

    @property
    def withstands_brightness(self) -> bool:
        return self.classifier.withstands_brightness or self.preparation.removes_brightness

    @property
    def training_count(self) -> int:
        return sum(len(record.flat) for record in self.training_pixels)

    def predict_pixels(
        self,
        scene: Scene,
        pixels: Labels,
        memory: int = DEFAULT_MEMORY,
        scorer: PixelScorer | None = None,
    ) -> tuple[Integers, Floats]:
        """Class ids and confidence, on a scene with the model's bands. Only places are read.

        A rejected pixel gets the `unknown` of its own legend.
        """
        if scorer is None:
            side = affordable_side(self.classifier, memory)
            scorer = partial(score_pixels, self.classifier, self.preparation.scene(scene), side)
        classes, confidence = np.empty(len(pixels), np.int32), np.empty(len(pixels), np.float32)
        for members, scores in scorer(pixels.rows, pixels.columns):
            classes[members], confidence[members] = scores.classes, scores.confidence
        return np.append(self.legend.ids, pixels.legend.unknown)[classes], confidence
