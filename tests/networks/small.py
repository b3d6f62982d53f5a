"""Every registered network, at a size that a test can afford."""

from functools import cache

import numpy as np

import bandwise
from bandwise.models.registry import model_names, model_source
from bandwise.networks.spec import NetworkSpec
from tests.patches import disturb
from tests.scenes import fields

SPECS = {
    spec.name: spec
    for name in model_names()
    for spec in getattr(model_source(name), "SPECS", ())
    if isinstance(spec, NetworkSpec)
}

BANDS = 18
_SHALLOW = {"first_depth": 1, "second_depth": 1}
SMALL = {
    "hybridsn": {"patch": 9},
    "hybridsn-mish": {"patch": 10},
    "convvitmamba": {"patch": 7},
    "vp-hype": {"patch": 5, "prompts": "none"},
    "cnn3d": {"patch": 7},
    "vit": {"patch": 7, "depth": 2},
    "simpoolformer": {"patch": 4},
    "ssftt": {"patch": 7},
    "hit": {"patch": 7, "width": 16, **_SHALLOW},
    "gaht": {"patch": 3, "first_depth": 1},
    "pit": {"patch": 7, "width": 8, "depth": 1, "heads": 1},
    "massformer": {"patch": 7},
    "dbctnet": {"patch": 5},
    "lsga": {"patch": 5},
    "hsimae": {"patch": 6, "width": 16, "depth": 2},
    "lola-specvit": {"patch": 4, "width": 16, "third_depth": 1, **_SHALLOW},
    "pyformer": {"patch": 3, "width": 8},
    "madanet": {"patch": 9},
    "lanet": {"patch": 9, "width": 4},
}


def scene():
    """A cube with holes, one of them on its border, and three classes whose ids are not 1 to 3."""
    cube, truth = fields(rows=11, columns=14, bands=BANDS, classes=3, side=4)
    cube[4:6, 5:8] = np.nan
    cube[0, -1] = 0
    labels = np.zeros_like(truth)
    labels[1::4, 1::2] = 7 * truth[1::4, 1::2]
    labels[4:6, 5:8] = 0
    return cube, labels


@cache
def trained(name):
    """A model after one epoch, with its biases and statistics moved as long training would."""
    settings = SMALL.get(name, {}) | {"epochs": 1, "validation": 0}
    settings["pretraining_epochs"] = min(SPECS[name].recipe.pretraining_epochs, 1)
    model = bandwise.fit(*scene(), name, device="cpu", **settings)
    disturb(model.fitted.classifier.module)
    return model


def patches_of(values, patch, padding):
    """(rows, columns, bands) to every pixel's patch, (pixels, bands, patch, patch)."""
    widths = (patch // 2, (patch - 1) // 2)
    padded = np.pad(values, [widths, widths, (0, 0)], mode=padding)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (patch, patch), (0, 1))
    return windows.reshape(-1, values.shape[2], patch, patch).copy()
