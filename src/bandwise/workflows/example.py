"""Sample files to follow the guides with, made from the bundled scene."""

from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import rasterio.features
import shapely
from pyogrio import raw

from bandwise.data.cube import Cube
from bandwise.data.grid import Grid
from bandwise.data.labels import Labels
from bandwise.files import PathLike, check_outputs, publish
from bandwise.io.datasets import find_dataset
from bandwise.io.open_cube import open_cube
from bandwise.mapping.formats import files_of
from bandwise.mapping.sparse import write_sparse

_POLYGONS_PER_CLASS = 4
_REACH = 2
"""A polygon reaches this many pixels from its centre, or to its field's edge."""
_CRS = "EPSG:32616"
_TRANSFORM = rasterio.Affine(20, 0, 498_500, 0, -20, 4_482_500)

_ABOUT = """Sample files for Bandwise

flight.tif     The Indian Pines scene: 145 x 145 pixels of 20 m, in 200 bands.
fields.gpkg    A few small polygons of each class, to train on. They were drawn at random from the
               reference, with the seed 0.
reference.tif  The scene's published labels, to check a map with. They cover about half of it.
area.geojson   The outline of that half. The rest is cover of no known class, so pass this as --mask
               to map, and estimate the accuracy of, only the ground that can be checked.

The published scene has no georeference. This one is made up, near the real site.

{credit}. Terms: {terms}.
"""


class Example(NamedTuple):
    flight: Path
    fields: Path
    reference: Path
    area: Path
    """The ground that the reference covers."""


def example(folder: PathLike, *, overwrite: bool = False) -> Example:
    """Write a georeferenced flight, a few training polygons and a reference into `folder`."""
    folder, dataset = Path(folder), find_dataset("indian-pines")
    assert dataset is not None
    names = ("flight.tif", "fields.gpkg", "reference.tif", "area.geojson")
    files = [file for name in names for file in files_of(folder / name)]
    check_outputs([*files, folder / "about-the-example.txt"], [], overwrite=overwrite)
    cube = open_cube(dataset.name)
    reference = dataset.labels(cube)
    grid = Grid(*cube.grid.shape, _TRANSFORM, rasterio.CRS.from_string(_CRS).to_wkt())
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".bandwise-", dir=folder) as scratch:
        staged = Example(*(Path(scratch, name) for name in names))
        _write_flight(staged.flight, cube, f"{dataset.credit}. {dataset.terms}.")
        _write_fields(staged.fields, reference)
        area = shapely.to_wkb([shapely.MultiPolygon(_outlines(reference))])
        raw.write(staged.area, area, [], [], geometry_type="MultiPolygon", crs=_CRS)
        marks = {"class": (reference.flat, reference.ids)}
        write_sparse(staged.reference, grid, marks, reference.legend)
        about = _ABOUT.format(credit=dataset.credit, terms=dataset.terms)
        Path(scratch, "about-the-example.txt").write_text(about, encoding="utf-8")
        publish(Path(scratch), folder, replaces=[file.name for file in files])
    return Example(*(folder / name for name in names))


def _write_flight(path: Path, cube: Cube, credit: str) -> None:
    rows, columns, bands = cube.shape
    with rasterio.open(
        path, "w", "GTiff", columns, rows, bands, _CRS, _TRANSFORM, cube.dtype
    ) as file:
        file.write(cube.read().transpose(2, 0, 1))
        file.update_tags(TIFFTAG_COPYRIGHT=credit)
        for band, centre in enumerate(cube.wavelengths_nm or (), 1):
            file.update_tags(band, wavelength=centre, wavelength_units="Nanometers")


def _outlines(labels: Labels) -> list[shapely.Polygon]:
    inside = labels.to_array() > 0
    parts = rasterio.features.shapes(inside.view(np.uint8), inside, transform=_TRANSFORM)
    return [shapely.Polygon(rings[0], rings[1:]) for rings in (p["coordinates"] for p, _ in parts)]


def _write_fields(path: Path, reference: Labels) -> None:
    """Each class's polygons go to its fields in turn, at random places, and never overlap."""
    rng, free = np.random.default_rng(0), np.ones(len(reference), bool)
    outlines, classes = [], []
    for entry in reference.legend:
        fields = rng.permutation(np.unique(reference.groups[reference.ids == entry.id]))
        for field in islice(cycle(fields), _POLYGONS_PER_CLASS):
            if not len(left := np.flatnonzero(free & (reference.groups == field))):
                continue
            centre = rng.choice(left)
            steps = [np.abs(own[left] - own[centre]) for own in (reference.rows, reference.columns)]
            taken = left[np.maximum(*steps) <= _REACH]
            free[taken] = False
            outlines.append(max(_outlines(reference.take(taken)), key=shapely.area))
            classes.append(entry)
    raw.write(
        path,
        shapely.to_wkb(outlines),
        [np.array([entry.name for entry in classes], object), np.array([e.id for e in classes])],
        ["class", "class_id"],
        layer="fields",
        geometry_type="Polygon",
        crs=_CRS,
        dataset_options={"VERSION": "1.2"},  # Older QGIS releases warn about the newest version.
    )
