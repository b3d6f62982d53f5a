"""Reading labels, and checking a large map, beside the usual GeoPandas and rasterio recipes.

Run `python -m benchmarks.labels`. Both sides of each row must give the same answer.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas
import numpy as np
import rasterio
import shapely
from affine import Affine
from pyproj import CRS
from rasterio.features import rasterize
from scipy import ndimage
from sklearn.metrics import confusion_matrix

from bandwise import read_labels
from bandwise.data.grid import Grid
from bandwise.workflows.evaluate import evaluate
from bandwise.workflows.sample import sample
from benchmarks.common import best_times, print_table

CLASSES = 8
TRANSFORM = Affine(0.5, 0, 500_000, 0, -0.5, 5_800_000)


def write_polygons(path, count, side, rng):
    """Round plots that do not touch, saved in degrees."""
    across = int(np.ceil(np.sqrt(count)))
    cells = np.column_stack(np.divmod(rng.permutation(across**2)[:count], across))
    centres = shapely.points((cells + rng.uniform(0.4, 0.6, cells.shape)) * side / across)
    plots = geopandas.GeoSeries(shapely.buffer(centres, rng.uniform(2, 6, count), quad_segs=3))
    plots = plots.affine_transform(TRANSFORM.to_shapely()).set_crs(32633).to_crs(4326)
    ids = rng.integers(1, CLASSES + 1, count)
    geopandas.GeoDataFrame({"class": ids}, geometry=plots).to_file(path)


def write_raster(path, values):
    rows, columns = values.shape
    profile = {"count": 1, "dtype": "uint8", "nodata": 0, "tiled": True, "compress": "deflate"}
    with rasterio.open(
        path, "w", height=rows, width=columns, transform=TRANSFORM, crs=32633, **profile
    ) as dataset:
        dataset.write(values, 1)


def read_raster(path):
    with rasterio.open(path) as dataset:
        return dataset.read(1)


def burn(path, side):
    """Labelled pixels, their classes and their polygons. It does not see overlaps or bad rings."""
    plots = geopandas.read_file(path).to_crs(32633)
    shapes = zip(plots.geometry, range(1, len(plots) + 1), strict=True)
    owners = rasterize(shapes, (side, side), transform=TRANSFORM, dtype="int32").ravel()
    flat = np.flatnonzero(owners)
    return flat, plots["class"].to_numpy()[owners[flat] - 1]


def regions(path):
    """The count of connected regions, found once over the image and then split by class."""
    values = read_raster(path)
    found = ndimage.label(values, np.ones((3, 3)))[0].ravel()
    flat = np.flatnonzero(found)
    return len(np.unique(found[flat] * (CLASSES + 1) + values.ravel()[flat]))


def check_whole(map_path, labels_path):
    mapped, truth = read_raster(map_path), read_raster(labels_path)
    np.bincount(mapped.ravel())
    return confusion_matrix(truth[truth > 0], mapped[truth > 0]).tolist()


def sample_whole(map_path, out, counts):
    rng, mapped = np.random.default_rng(0), read_raster(map_path)
    drawn = [
        rng.choice(np.flatnonzero(mapped == i), count, replace=False)
        for i, count in enumerate(counts, 1)
    ]
    rows, columns = np.divmod(np.concatenate(drawn), mapped.shape[1])
    points = geopandas.points_from_xy(*rasterio.transform.xy(TRANSFORM, rows, columns), crs=32633)
    geopandas.GeoDataFrame({"class": mapped[rows, columns]}, geometry=points).to_file(out)
    return len(rows)


def measure(folder, polygons, side, repeats):
    rng = np.random.default_rng(0)
    grid = Grid(side, side, TRANSFORM, CRS(32633).to_wkt())
    vectors, labels, class_map, points = (
        folder / f"{side}-{name}" for name in ("plots.gpkg", "labels.tif", "map.tif", "points.gpkg")
    )
    write_polygons(vectors, polygons, side, rng)
    write_raster(labels, read_labels(vectors, grid).to_array())
    patches = rng.integers(1, CLASSES + 1, (side // 20, side // 20), np.uint8)
    values = patches.repeat(20, axis=0).repeat(20, axis=1)
    values.ravel()[rng.integers(values.size, size=values.size // 50)] = 1
    write_raster(class_map, values)
    counts = [c["points"] for c in sample(class_map, points)["classes"]]

    def ours_burnt():
        found = read_labels(vectors, grid)
        return found.flat, found.ids

    def same_pixels(ours, theirs):
        # A centre within a millionth of a pixel of an outline may fall either way.
        return len(np.setxor1d(*(flat * 16 + ids for flat, ids in (ours, theirs)))) <= 5

    size = f"{side:,} x {side:,}"
    for task, ours, theirs, same in (
        (f"{polygons:,} polygons on {size}", ours_burnt, lambda: burn(vectors, side), same_pixels),
        (
            f"Label raster of {size}, with groups",
            lambda: read_labels(labels, grid).groups.max() + 1,
            lambda: regions(labels),
            np.equal,
        ),
        (
            f"evaluate, map of {size}",
            lambda: evaluate(class_map, labels)["confusion_matrix"]["counts"],
            lambda: check_whole(class_map, labels),
            np.array_equal,
        ),
        (
            f"sample, map of {size}",
            lambda: sample(class_map, points, overwrite=True)["points"],
            lambda: sample_whole(class_map, folder / "theirs.gpkg", counts),
            np.equal,
        ),
    ):
        assert same(ours(), theirs()), task
        mine, peer = best_times(ours, theirs, repeats=repeats)
        yield task, f"{mine:.3f}", f"{peer:.3f}", f"{peer / mine:.1f}x"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    with TemporaryDirectory() as folder:
        rows = (
            row
            for polygons, side in ((500, 1_000), (50_000, 10_000))
            for row in measure(Path(folder), polygons, side, repeats)
        )
        print_table(("Task", "Bandwise, s", "Whole-image recipe, s", "Ratio"), rows)


if __name__ == "__main__":
    main()
