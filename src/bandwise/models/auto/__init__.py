"""The default model: classifiers on several views of a scene, blended by held-out labels."""

from bandwise.models.auto.classifier import AutoClassifier
from bandwise.models.auto.fitting import AutoSettings, fit
from bandwise.models.contract import ModelSpec

SPECS = [
    ModelSpec(
        name="auto",
        family="Edge-aware kernel blend",
        paper="Bandwise's own, on the domain transform of Gastal and Oliveira (2011)",
        settings=AutoSettings,
        fit=fit,
        restore=AutoClassifier.restore,
    )
]
