"""What the models of single pixels share: their training sample, and a grid's folds."""

from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from bandwise.arrays import Floats, Integers, Mask
from bandwise.assess.draws import thin
from bandwise.assess.groups import NEVER_TESTED, deal_folds
from bandwise.data.training_set import TrainingSet
from bandwise.features.projection import Preprocessing, Projection
from bandwise.models.preprocessing import InputSettings
from bandwise.quiet import ignoring_warnings

PAPER = "Seyrek and Uysal 2024, doi:10.15446/esrj.v28n2.105296"


class SampleSettings(InputSettings):
    components: int | None = Field(15, ge=1, description="Components, or none for every band.")
    preprocessing: Preprocessing = Field("pca", description="How bands are scaled or reduced.")
    max_pixels: int = Field(20_000, ge=2, description="More training pixels are thinned to this.")

    def as_used(self, projection: Projection) -> dict[str, Any]:
        components = self.components and projection.features
        return self.model_dump(mode="json") | {"components": components}


class PixelwiseSettings(SampleSettings):
    search_pixels: int = Field(1_200, ge=2, description="The sample that the grid search uses.")


class Sample(NamedTuple):
    features: Floats
    targets: Integers


def training_sample(
    data: TrainingSet, settings: SampleSettings, seed: int
) -> tuple[Projection, Sample, list[str]]:
    """The projection, the training pixels under it, and notes on any that were left out."""
    projection = settings.projection(data.scene)
    return projection, *projected_sample(data, projection, settings.max_pixels, seed)


def projected_sample(
    data: TrainingSet, projection: Projection, max_pixels: int, seed: int
) -> tuple[Sample, list[str]]:
    labels = data.labels.take(thin(data.labels.targets, max_pixels, seed))
    notes = []
    if len(labels) < len(data.labels):
        notes.append(
            f"The model was fitted on {len(labels):,} of the {len(data.labels):,} training "
            "pixels; the max_pixels setting changes that."
        )
    features = projection(data.scene.spectra_at(labels.rows, labels.columns)[0])
    return Sample(features, labels.targets), notes


def few_labels_allowed() -> AbstractContextManager[None]:
    """scikit-learn takes a few pixels of many classes for a regression problem, and warns."""
    return ignoring_warnings(UserWarning)


def search_sample(sample: Sample, settings: PixelwiseSettings, seed: int) -> Sample:
    kept = thin(sample.targets, settings.search_pixels, seed)
    return Sample(sample.features[kept], sample.targets[kept])


def search_folds(sample: Sample, count: int, seed: int) -> list[Mask]:
    """The held-out pixels of each fold. Every fold trains on every class."""
    dealt = deal_folds(sample.targets, np.arange(len(sample.targets)), count, seed)
    return [dealt == fold for fold in np.unique(dealt) if fold != NEVER_TESTED]
