"""Sample files to follow the guides with, made from the bundled scene."""

from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import rasterio.features
import shapely
from pyogrio import raw

from bandwise.arrays import Array
from bandwise.data.cube import Cube
from bandwise.data.grid import Grid
from bandwise.data.labels import Labels
from bandwise.files import PathLike, check_outputs, publish
from bandwise.io.datasets import find_dataset
from bandwise.io.open_cube import open_cube
from bandwise.io.read_labels import read_labels
from bandwise.mapping.formats import files_of
from bandwise.mapping.sparse import write_sparse
from bandwise.workflows.example_captures import write_captures

_POLYGONS_PER_CLASS = 4
_REACH = 2
"""A polygon reaches this many pixels from its centre, or to its field's edge."""
_CRS = "EPSG:32616"
_TRANSFORM = rasterio.Affine(20, 0, 498_500, 0, -20, 4_482_500)
_LINES = ((0, 1.0, 0), (45, 1.1, 0), (90, 0.8, 900))
"""Each line's first column, its gain, and the counts that haze adds to its first band."""
_LINE_WIDTH = 55
_SPECTRA_PER_CLASS = 10

_ABOUT = """Sample files for Bandwise

flight.tif     The Indian Pines scene: 145 x 145 pixels of 20 m, in 200 bands.
fields.gpkg    A few small polygons of each class, to train on. They were drawn at random from the
               reference, with the seed 0.
reference.tif  The scene's published labels, to check a map with. They cover about half of it.
area.geojson   The outline of that half. The rest is cover of no known class, so pass this as --mask
               to map, and estimate the accuracy of, only the ground that can be checked.
survey/        The flight cut into three overlapping lines: the second is made brighter, and the
               third dim and hazy. parcels.gpkg divides the ground among four made-up farms.
library/       A spectral library: ten of the flight's pixels from each class's polygons.
laboratory/    Simulated captures of fruit on a belt, with their references and a manifest.
               belt.hdr holds four more fruits: ripe, unripe, unripe and ripe.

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
    """Write a flight, training polygons, a reference and the other guides' files into `folder`."""
    folder, dataset = Path(folder), find_dataset("indian-pines")
    assert dataset is not None
    names = ("flight.tif", "fields.gpkg", "reference.tif", "area.geojson")
    files = [file for name in names for file in files_of(folder / name)]
    check_outputs(files, [], overwrite=overwrite)
    cube, credit = open_cube(dataset.name), f"{dataset.credit}. {dataset.terms}."
    reference = dataset.labels(cube)
    grid = Grid(*cube.grid.shape, _TRANSFORM, rasterio.CRS.from_string(_CRS).to_wkt())
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".bandwise-", dir=folder) as hidden:
        scratch = Path(hidden)
        staged = Example(*(scratch / name for name in names))
        _write_flight(staged.flight, cube.read(), cube, credit)
        _write_fields(staged.fields, reference)
        area = shapely.to_wkb([shapely.MultiPolygon(_outlines(reference))])
        raw.write(staged.area, area, [], [], geometry_type="MultiPolygon", crs=_CRS)
        marks = {"class": (reference.flat, reference.ids)}
        write_sparse(staged.reference, grid, marks, reference.legend)
        _write_survey(scratch / "survey", cube, credit)
        _write_library(scratch / "library", cube, read_labels(staged.fields, staged.flight))
        write_captures(scratch / "laboratory")
        about = _ABOUT.format(credit=dataset.credit, terms=dataset.terms)
        (scratch / "about-the-example.txt").write_text(about, encoding="utf-8")
        written = [folder / file.relative_to(scratch) for file in scratch.rglob("*.*")]
        check_outputs(written, [], overwrite=overwrite)
        publish(scratch, folder, replaces=[file.name for file in files])
    return Example(*(folder / name for name in names))


def _write_flight(path: Path, values: Array, cube: Cube, credit: str, column: int = 0) -> None:
    rows, columns, bands = values.shape
    transform = _TRANSFORM @ rasterio.Affine.translation(column, 0)
    with rasterio.open(
        path, "w", "GTiff", columns, rows, bands, _CRS, transform, cube.dtype
    ) as file:
        file.write(values.transpose(2, 0, 1).astype(cube.dtype))
        file.update_tags(TIFFTAG_COPYRIGHT=credit)
        for band, centre in enumerate(cube.wavelengths_nm or (), 1):
            file.update_tags(band, wavelength=centre, wavelength_units="Nanometers")


def _write_survey(folder: Path, cube: Cube, credit: str) -> None:
    folder.mkdir()
    values, fading = cube.read(), np.exp(-np.arange(cube.shape[2]) / 40)
    for number, (column, gain, haze) in enumerate(_LINES, 1):
        line = gain * values[:, column : column + _LINE_WIDTH] + haze * fading
        _write_flight(folder / f"line{number}.tif", line.round(), cube, credit, column)
    cuts = np.linspace(0, len(values), 3).round()
    x, y = _TRANSFORM @ (cuts, cuts)
    parcels = [shapely.box(x[i], y[j + 1], x[i + 1], y[j]) for j in (0, 1) for i in (0, 1)]
    farms = ["North-west", "North-east", "South-west", "South-east"]
    _write_polygons(folder / "parcels.gpkg", parcels, {"farm": np.array(farms, object)})


def _write_library(folder: Path, cube: Cube, drawn: Labels) -> None:
    folder.mkdir()
    rng, spectra = np.random.default_rng(0), cube.read()[drawn.rows, drawn.columns]
    rows = [["class", *(cube.wavelengths_nm or ())]]
    for entry in drawn.legend:
        own = rng.permutation(spectra[drawn.ids == entry.id])[:_SPECTRA_PER_CLASS]
        rows += [[entry.name, *spectrum] for spectrum in own.tolist()]
    text = "".join(",".join(map(str, row)) + "\n" for row in rows)
    (folder / "spectra.csv").write_text(text, encoding="utf-8")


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
    names, ids = zip(*((entry.name, entry.id) for entry in classes), strict=True)
    _write_polygons(path, outlines, {"class": np.array(names, object), "class_id": np.array(ids)})


def _write_polygons(path: Path, outlines: list[shapely.Polygon], fields: dict[str, Array]) -> None:
    raw.write(
        path,
        shapely.to_wkb(outlines),
        list(fields.values()),
        list(fields),
        layer=path.stem,
        geometry_type="Polygon",
        crs=_CRS,
        dataset_options={"VERSION": "1.2"},  # Older QGIS releases warn about the newest version.
    )
