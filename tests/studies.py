"""Small studies on a synthetic scene, and a plug-in network to put in them."""

import csv

import numpy as np

from tests.scenes import fields

SVM = {"model": "svm", "settings": {"C": 10, "gamma": 0.1, "components": 4}}
FOREST = {"model": "random-forest", "settings": {"trees": 5, "max_features": "sqrt"}}

PLUGIN = '''
import os
import pathlib
import time

import bandwise
from torch import nn


class Tiny(nn.Module):
    """With $STALL set, it stops for good in the middle of its second fit."""

    steps = 0

    def __init__(self, bands, patch, classes, *, fault: bool = False):
        super().__init__()
        self.fault = fault
        self.layers = nn.Sequential(
            nn.Flatten(), nn.Linear(bands * patch**2, WIDTH), nn.Dropout(0.3), nn.ReLU(),
            nn.Linear(WIDTH, classes),
        )

    def forward(self, patches):
        if self.training:
            Tiny.steps += 1
            if self.fault and "MENDED" not in os.environ:
                raise ZeroDivisionError("no good")
            if "STALL" in os.environ and Tiny.steps == 45:
                pathlib.Path(os.environ["STALL"]).touch()
                time.sleep(600)
        return self.layers(patches)


WIDTH = 8
recipe = bandwise.Recipe(epochs=6, batch_size=20, learning_rate=0.01)
bandwise.register_network(bandwise.NetworkSpec("tiny", "test", "none", Tiny, 3, 4, recipe=recipe))
'''


def save_scene(folder, noise=0.3, **options):
    """cube.npy and labels.npy, noisy enough for runs and models to differ."""
    cube, labels = fields(noise=noise, **options)
    np.save(folder / "cube.npy", cube)
    np.save(folder / "labels.npy", labels)
    return {"cube": str(folder / "cube.npy"), "labels": str(folder / "labels.npy")}


def save_plugin(folder, text=PLUGIN):
    # The same content runs only once in a process, and each test has a registry of its own.
    (folder / "net.py").write_text(f"{text}\n# {folder.name}", encoding="utf-8")
    return folder / "net.py"


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def fits(out):
    """Each finished fit, with the time at which it was written."""
    return {file.parent.name: file.stat().st_mtime_ns for file in out.glob("runs/*/fit.json")}
