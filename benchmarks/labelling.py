"""Real scenes with a reference, labelled as users label them."""

from contextlib import suppress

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
    if scene == "Trees":
        return _plots(folder / "trees")
    cube = labels = "indian-pines"
    if scene in FILES:
        cube, labels = (folder / name for name in FILES[scene])
    return cube, bandwise.read_labels(labels, bandwise.open_cube(cube)).to_array()


def _plots(folder):
    """The plots side by side, with their five commonest species."""
    cubes, species = [], []
    for number in range(1, 40):
        cube = bandwise.open_cube(folder / f"OSBS_{number}.tif")
        with suppress(bandwise.BandwiseError):  # Two plots hold no crown.
            labels = bandwise.read_labels(folder / "crowns.gpkg", cube, label_field="species")
            names = np.full(cube.grid.shape, "", object)
            names[labels.rows, labels.columns] = np.array(labels.legend.names)[labels.targets]
            cubes.append(
                np.pad(
                    cube.read().astype(np.float32), [(0, 2), (0, 0), (0, 0)], constant_values=np.nan
                )
            )
            species.append(np.pad(names, [(0, 2), (0, 0)], constant_values=""))
    ids = np.unique(np.vstack(species), return_inverse=True)[1]
    return np.vstack(cubes), commonest(ids, 5)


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


def polygons(truth, count, rng, pure=False):
    """Squares at random places, cut to their class. Pure ones avoid places that need cutting."""
    labels = np.zeros_like(truth)
    for value in np.unique(truth[truth > 0]):
        own = truth == value
        inner = ndimage.binary_erosion(own, np.ones((SIDE, SIDE)))
        centres = np.zeros(truth.shape, bool)
        centres.flat[_some(rng, inner if pure and inner.sum() >= 4 * count else own, count)] = True
        labels[ndimage.maximum_filter(centres, SIDE) & own] = value
    return labels


def pure_polygons(truth, count, rng):
    return polygons(truth, count, rng, pure=True)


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
