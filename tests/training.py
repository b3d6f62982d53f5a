"""A small network with every hook, and ways to train it, for the trainer's tests."""

from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from torch import nn

import bandwise
from bandwise.data.labels import Labels
from bandwise.data.legend import Legend
from bandwise.data.training_set import TrainingSet
from bandwise.models.contract import FitOptions
from bandwise.models.neighbourhoods import neighbourhoods
from bandwise.models.network import as_model_spec
from bandwise.networks.spec import NetworkSpec, Recipe
from tests.scenes import fields


class Small(nn.Module):
    def __init__(
        self,
        bands,
        patch,
        classes,
        *,
        widths: tuple[int, ...] = (8,),
        kernel: Literal[1, 3] = 1,
        dropout: float = 0.2,
    ):
        super().__init__()
        if bands < 3:
            raise bandwise.BandwiseError("small needs 3 components.")
        self.body = nn.Sequential(
            nn.Conv2d(bands, widths[0], kernel, padding=kernel // 2, bias=False),
            nn.BatchNorm2d(widths[0], momentum=0.01),
            nn.ReLU(),
            nn.Flatten(),
            nn.Dropout(dropout),
        )
        self.head = nn.Linear(widths[0] * patch**2, classes)
        self.register_buffer("scale", torch.linspace(1, 2, classes), persistent=False)

    def forward(self, patches):
        return self.head(self.body(patches)) * self.scale


class Hooked(Small):
    def penalty(self):
        return 1e-3 * self.head.weight.square().sum()

    def pretraining_loss(self, patches):
        return (self.body(patches).mean(1) - patches[:, 0].mean((1, 2))).square().mean()

    def auxiliary_loss(self, patches, unlabelled):
        return 0.1 * self.pretraining_loss(torch.cat([patches, unlabelled]))


SMALL = NetworkSpec(
    "small", "test", "none", Small, 3, 4, recipe=Recipe(epochs=4, batch_size=32, learning_rate=0.01)
)


def training(**scene):
    values, ids = fields(**{"rows": 24, "columns": 24, **scene})
    cube, (rows, columns) = bandwise.open_cube(values), np.nonzero(ids)
    ids = ids[rows, columns].astype(np.int64)
    # Built by hand, so that the GPU tests also run on a host with no geospatial library.
    return TrainingSet.of([cube], [Labels(rows, columns, ids, ids, Legend.of(ids), cube.grid)])


def fit(data=None, build=Small, options=None, **settings):
    model = as_model_spec(replace(SMALL, build=build))
    data, parsed = data or training(), model.settings.parse("small", settings)
    model.check(data.scene, parsed)
    return model.fit(data, parsed, options or FitOptions())


def whole_scene(classifier, scene):
    """The arguments of `score` for every pixel."""
    rows, columns = np.indices(scene.grid.shape).reshape(2, -1)
    halo, padding = classifier.halo, classifier.padding
    ((_, part),) = neighbourhoods(scene, classifier.project, rows, columns, halo, padding)
    return part


def same_weights(first, second):
    a, b = first.classifier.state().arrays, second.classifier.state().arrays
    return all(np.array_equal(a[name], b[name]) for name in a)
