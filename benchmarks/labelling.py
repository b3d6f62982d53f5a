"""Real scenes with a reference, labelled as users label them."""

import numpy as np
from scipy import ndimage

import bandwise

FILES = {
    "Potsdam": ("potsdam/cube.tif", "potsdam/labels.tif"),
    "Berlin north": ("cities/berlin-north.tif", "cities/berlin-north-labels.tif"),
    "Berlin south": ("cities/berlin-south.tif", "cities/berlin-south-labels.tif"),
    "Salami": ("salami/day06.mat", "salami/day06-labels.png"),
}
SIDE = 5
"""Of a polygon, in pixels."""


def reference(scene, folder):
    """The scene's cube, as `open_cube` takes it, and its class ids with 0 for none."""
    cube = labels = "indian-pines"
    if scene in FILES:
        cube, labels = (folder / name for name in FILES[scene])
    return cube, bandwise.read_labels(labels, bandwise.open_cube(cube)).to_array()


def _some(rng, mask, count):
    """Row-major indices of this many pixels of a mask, or of half of them."""
    pixels = np.flatnonzero(mask)
    return rng.choice(pixels, min(count, -(-len(pixels) // 2)), replace=False)


def points(truth, count, rng):
    """Random pixels of each class."""
    chosen = np.zeros(truth.shape, bool)
    for value in np.unique(truth[truth > 0]):
        chosen.flat[_some(rng, truth == value, count)] = True
    return truth * chosen


def polygons(truth, count, rng):
    """Squares, cut to their class. Like people, it prefers places where they need no cutting."""
    labels = np.zeros_like(truth)
    for value in np.unique(truth[truth > 0]):
        own = truth == value
        pure = ndimage.binary_erosion(own, np.ones((SIDE, SIDE)))
        centres = np.zeros(truth.shape, bool)
        centres.flat[_some(rng, pure if pure.sum() >= 4 * count else own, count)] = True
        labels[ndimage.maximum_filter(centres, SIDE) & own] = value
    return labels


def crowded(truth, fields, rng, count=6):
    """Points in a few fields of each class. A field is a connected region."""
    chosen = np.zeros(truth.shape, bool)
    for value in np.unique(truth[truth > 0]):
        regions = ndimage.label(truth == value, np.ones((3, 3)))[0]
        sizes = np.bincount(regions.ravel())[1:]
        large = np.flatnonzero(sizes >= min(4 * count, np.sort(sizes)[-fields:][0])) + 1
        for region in rng.permutation(large)[:fields]:
            chosen.flat[_some(rng, regions == region, count)] = True
    return truth * chosen


def commonest(truth, classes):
    """The reference for its largest classes alone."""
    sizes = np.bincount(truth[truth > 0])
    return truth * np.isin(truth, np.argsort(-sizes)[:classes])
