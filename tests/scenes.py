"""Small synthetic scenes, and a short way to split one."""

import numpy as np

from bandwise.assess.splits import parse_split
from bandwise.data.training_set import TrainingSet


def fields(rows=48, columns=60, bands=24, classes=4, side=12, noise=0.03, seed=0):
    """A float32 cube of square fields, and ids from 1 with unlabelled strips between fields."""
    rng = np.random.default_rng(seed)
    down, across = np.indices((rows, columns))
    count = (-(-rows // side), -(-columns // side))
    plan = rng.permutation(np.arange(count[0] * count[1]) % classes).reshape(count)
    truth = plan[down // side, across // side]
    spectra = 1 + np.cumsum(rng.normal(0, 0.05, (classes, bands)), axis=1)
    cube = spectra[truth] + rng.normal(0, noise, (rows, columns, bands))
    margin = side // 4
    inner = (down % side >= margin) & (across % side >= margin)
    return cube.astype(np.float32), np.where(inner, truth + 1, 0).astype(
        np.min_scalar_type(classes)
    )


def make_split(cube, labels, rule="spatial", *, gap=None, seed=0):
    return parse_split(rule, gap).divide(TrainingSet.of([cube], [labels]), seed)
