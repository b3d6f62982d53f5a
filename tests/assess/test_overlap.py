"""Test patches that hold a training pixel, against looking into every patch."""

import numpy as np
import pytest

import bandwise
from bandwise.assess.overlap import patches_with_training
from tests.patches import holding_training
from tests.scenes import fields, make_split


@pytest.mark.parametrize("seed", range(3))
def test_the_count_for_odd_and_even_patches(seed):
    roles = np.random.default_rng(seed).choice(3, (23, 31), p=(0.5, 0.02, 0.48))
    train, test = np.argwhere(roles == 1), np.argwhere(roles == 2)
    sides = 1, 2, 3, 4, 8, 9, 13
    expected = {side: holding_training(roles == 1, roles == 2, side) for side in sides}
    assert patches_with_training(train, test, sides) == expected


@pytest.mark.parametrize(
    ("layout", "patch", "gap"),
    [("fields", 15, None), ("fields", 8, 0), ("walls", 13, None), ("lone", 9, None)],
)
def test_a_disjoint_split_leaves_none(layout, patch, gap):
    values, ids = fields(72, 72, 6, side=36 if layout == "lone" else 12)
    if layout == "walls":
        ids = np.kron(ids[11::12, 11::12], np.ones((12, 12), ids.dtype))
    cube = bandwise.open_cube(values)
    folds = make_split(cube, bandwise.read_labels(ids, cube), f"disjoint:{patch}", gap=gap)
    assert folds.kind == ("groups" if layout == "fields" else "blocks")
    assert sum(test.sum() for _, test in folds.masks) > 0.8 * np.count_nonzero(ids)
    for number in range(len(folds)):
        train, test = (np.isin(np.arange(ids.size), part.flat) for part in folds[number])
        assert not holding_training(train.reshape(ids.shape), test.reshape(ids.shape), patch)
