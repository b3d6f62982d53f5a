"""Synthetic scenes of the kinds that the default model must serve, each as (cube, truth)."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree


def _curves(rng, count, bands, size):
    """Smooth random spectra about zero."""
    knots = rng.normal(0, size, (count, 12))
    places = np.linspace(0, 11, bands)
    return np.array([np.interp(places, np.arange(12), row) for row in knots], np.float32)


def _waves(rng, shape, length):
    waves = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), length)
    return waves / waves.std()


def _regions(rng, shape, width):
    seeds = rng.random((max(shape[0] * shape[1] // width**2, 1), 2)) * shape
    return KDTree(seeds).query(np.indices(shape).reshape(2, -1).T)[1].reshape(shape)


def _with_noise(rng, cube, noise):
    for row in cube:
        row += noise * rng.standard_normal(row.shape, np.float32)
    return cube


def drone(side=600, bands=40, classes=5, width=150, seed=0):
    """Wide fields of plants on soil, with shadows. Fields of one crop differ a little."""
    rng = np.random.default_rng(seed)
    shape = (side, side)
    regions = _regions(rng, shape, width)
    crops = rng.permutation(np.arange(regions.max() + 1) % classes)
    plants = 1 + _curves(rng, 1, bands, 0.25) + _curves(rng, classes, bands, 0.02)[crops]
    plants += _curves(rng, len(crops), bands, 0.012)
    soil = 1 + _curves(rng, 1, bands, 0.25)
    cover = 1 / (1 + np.exp(-2 * _waves(rng, shape, 1.5) - 0.7 * _waves(rng, shape, 25)))
    cube = cover[..., None] * (plants[regions] - soil) + soil
    for curve in _curves(rng, 6, bands, 0.012):
        cube += _waves(rng, shape, 4)[..., None] * curve
    cube *= np.exp(0.15 * _waves(rng, shape, 1))[..., None]
    return _with_noise(rng, cube, 0.05), crops[regions] + 1


def city(side=200, bands=60, classes=6, seed=0):
    """Objects a few pixels wide, blurred into mixed pixels. Each class has several materials."""
    rng = np.random.default_rng(seed)
    objects = _regions(rng, (side, side), 4)
    materials = rng.integers(3 * classes, size=objects.max() + 1)
    spectra = 1 + _curves(rng, 3 * classes, bands, 0.1)[materials]
    spectra += _curves(rng, len(materials), bands, 0.04)
    spectra *= rng.lognormal(0, 0.15, (len(materials), 1)).astype(np.float32)
    cube = ndimage.gaussian_filter(spectra[objects], (0.6, 0.6, 0))
    return _with_noise(rng, cube, 0.03), (materials % classes + 1)[objects]


def laboratory(side=100, bands=100, classes=5, contrast=0.03, seed=0):
    """Grains of one pixel, so that a neighbour says nothing about a pixel's class."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(classes, size=(side, side))
    cube = (1 + _curves(rng, 1, bands, 0.2) + _curves(rng, classes, bands, contrast))[truth]
    cube *= rng.lognormal(0, 0.05, (side, side, 1)).astype(np.float32)
    return _with_noise(rng, cube, 0.05), truth + 1


def swatches(side=100, classes=4, seed=0):
    """Mixed grains, and a labelled swatch of each kind along the top: (cube, truth, labels)."""
    cube, truth = laboratory(side, classes=classes, contrast=0.025, seed=seed)
    labels = np.zeros_like(truth)
    for value in range(1, classes + 1):
        swatch = np.s_[:12, 15 * value - 12 : 15 * value]
        cube[swatch] = cube[12:][truth[12:] == value][:144].reshape(12, 12, -1)
        truth[swatch] = labels[swatch] = value
    return cube, truth, labels


def greys(side=80, bands=40, seed=0):
    """Three classes of one colour that differ in brightness alone, and a fourth of another."""
    rng = np.random.default_rng(seed)
    regions = _regions(rng, (side, side), 10)
    truth = rng.permutation(np.arange(regions.max() + 1) % 4)[regions]
    spectra = (1 + _curves(rng, 2, bands, 0.15))[[0, 0, 0, 1]] * np.c_[[0.5, 0.75, 1, 0.75]]
    cube = spectra[truth] * rng.lognormal(0, 0.03, (side, side, 1))
    cube *= rng.normal(1, 0.03, cube.shape)
    return cube.astype(np.float32), truth + 1


def points(truth, per_class, seed=0):
    """Labels at random pixels."""
    rng = np.random.default_rng(seed)
    labels = np.zeros_like(truth)
    for value in np.unique(truth[truth > 0]):
        labels.flat[rng.choice(np.flatnonzero(truth == value), per_class, replace=False)] = value
    return labels


def polygons(truth, per_class, side, seed=0):
    """Labels in squares that lie within one class."""
    pure = ndimage.minimum_filter(truth, side) == ndimage.maximum_filter(truth, side)
    return ndimage.maximum_filter(points(truth * pure, per_class, seed), side)
