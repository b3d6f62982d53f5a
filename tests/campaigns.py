"""Simulated flight lines and laboratory captures."""

import csv

import numpy as np
import rasterio
from affine import Affine

from tests.cube_files import write_envi

PLACE = Affine(2, 0, 500_000, 0, -2, 4_500_000)


def write_line(path, values, transform=PLACE, crs="EPSG:32616", **profile):
    rows, columns, bands = values.shape
    size = columns, rows, bands
    with rasterio.open(path, "w", "GTiff", *size, crs, transform, values.dtype, **profile) as file:
        file.write(np.moveaxis(values, 2, 0))
    return path


def cut_line(path, values, left, right):
    return write_line(path, values[:, left:right], PLACE @ Affine.translation(left, 0))


def read_table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def material(kind, bands, rng, difference=0.04, variation=0.004):
    """One specimen's reflectance: a common curve, its class's absorption, and its own tilt."""
    x = np.linspace(0, 1, bands)
    absorption = difference * np.exp(-(((x - 0.2 - 0.23 * (kind % 4)) / 0.06) ** 2))
    own = sum(rng.normal(0, variation) * np.cos(np.pi * n * x) for n in range(1, 6))
    return (0.3 + 0.25 * np.sin(2.5 * x) - absorption + own) * rng.uniform(0.9, 1.1)


def on_a_belt(spectrum, rng, shape=(20, 24), belt=0.04, noise=0.004):
    """A round specimen on a flat belt, and where it lies. With no belt, it fills the frame."""
    down, across = np.indices(shape)
    centre = np.multiply(shape, rng.uniform(0.42, 0.58, 2))
    reach = np.hypot(down - centre[0], across - centre[1]) / (0.3 * min(shape))
    inside = reach < (np.inf if belt is None else 1)
    shading = 1 - 0.25 * np.minimum(reach, 1)[..., None] ** 2
    values = np.where(inside[..., None], spectrum * shading, belt or 0)
    return (values + rng.normal(0, noise, values.shape)).astype(np.float32), inside


def write_capture(folder, reflectance, rng, warmth=0.0, pattern=0.15):
    """A Specim folder of counts, under a lamp of this warmth, with a pattern by column."""
    _, columns, bands = reflectance.shape
    x = np.linspace(-1, 1, bands)
    lamp = 2500 * np.exp(warmth * x - x**2 / 2) * (1 + rng.normal(0, pattern / 3, (columns, bands)))
    lamp *= 1 + pattern * np.cos(np.linspace(-2, 2, columns) + rng.normal())[:, None]
    dark = rng.uniform(150, 250, (columns, bands))
    (folder / "capture").mkdir(parents=True)
    frames = np.zeros((30, 1, 1))
    for start, values in (("", reflectance), ("WHITEREF_", frames + 1), ("DARKREF_", frames)):
        counts = dark + values * lamp + rng.normal(0, 1, (len(values), columns, bands))
        path = folder / "capture" / f"{start}{folder.name}.raw"
        write_envi(path, counts.clip(1).round().astype(np.uint16))
    return folder


def write_manifest(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path
