"""The default model: stacking, with one base model for each view of the scene.

`fitting.py` tells the whole method in one function, and `tuning.py` holds its tuned constants.
"""

from bandwise.models.auto.fitting import AutoSettings, fit, training_memory
from bandwise.models.auto.storage import restore
from bandwise.models.contract import ModelSpec

SPECS = [
    ModelSpec(
        name="auto",
        family="Edge-aware kernel blend",
        paper="Bandwise's own, on the domain transform of Gastal and Oliveira (2011)",
        settings=AutoSettings,
        fit=fit,
        restore=restore,
        training_memory=training_memory,
    )
]
