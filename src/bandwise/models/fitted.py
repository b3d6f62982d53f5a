"""A fitted model with all that mapping another cube needs, and the one way to fit it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.data.bands import BandSet
from bandwise.data.cube import Cube
from bandwise.data.labels import Labels
from bandwise.data.legend import Legend
from bandwise.data.training_pixels import TrainingPixels
from bandwise.errors import BandwiseError
from bandwise.models.contract import Classifier, Scores, Training
from bandwise.models.neighbourhoods import neighbourhoods
from bandwise.models.registry import model_spec


@dataclass(frozen=True, eq=False)
class FittedModel:
    name: str
    classifier: Classifier
    legend: Legend
    bands: BandSet
    settings: dict[str, Any]
    details: dict[str, Any]
    seed: int
    trained: TrainingPixels
    band_means: Floats
    """With `band_deviations`, the training cube's spectra, against which a shift is measured."""
    band_deviations: Floats

    def score_pixels(self, cube: Cube, rows: Integers, columns: Integers) -> Scores:
        """Score only these distinct, valid pixels of a cube that has the model's bands."""
        classifier = self.classifier
        classes = np.empty(len(rows), np.int32)
        probabilities = np.empty((len(rows), len(self.legend)), np.float32)
        for part in neighbourhoods(
            cube, classifier.project, rows, columns, classifier.halo, classifier.padding
        ):
            scores = classifier.score(part.features, part.valid, part.wanted)
            classes[part.members], probabilities[part.members] = scores
        return Scores(classes, probabilities)


def require_two_classes(labels: Labels) -> None:
    present = labels.legend.only(labels.ids).names
    if len(present) < 2:
        found = f"only one class ({present[0]})" if present else "no labelled pixel"
        raise BandwiseError(
            f"Found {found} in {labels.name}, and classifying needs two classes. Label another "
            "or, if the value taken as unlabelled is a class, pass --unlabelled none."
        )


def fit_model(name: str, training: Training, settings: Mapping[str, Any]) -> FittedModel:
    """Fit a model on the classes that have training pixels."""
    spec = model_spec(name)
    parsed = spec.settings.parse(name, settings)
    cube, labels, validation = training.cube, training.labels, training.validation
    require_two_classes(labels)
    spec.check(cube, parsed)
    legend = labels.legend.only(labels.ids)
    if validation is not None:
        validation = replace(validation.take(np.isin(validation.ids, legend.ids)), legend=legend)
    fit = spec.fit(
        replace(training, labels=replace(labels, legend=legend), validation=validation), parsed
    )
    return FittedModel(
        name=name,
        classifier=fit.classifier,
        legend=legend,
        bands=cube.bands,
        settings=fit.settings,
        details=fit.details,
        seed=training.seed,
        trained=TrainingPixels.of(cube.fingerprint, labels, validation),
        band_means=cube.statistics.mean,
        band_deviations=np.sqrt(np.diag(cube.statistics.covariance)),
    )
