"""Areas by parcel, beside rasterstats. Both must give the same counts as rasterio's burning.

Run `pip install rasterstats`, then `python -m benchmarks.tabulate`.
"""

import argparse
import csv
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas
import numpy as np
import psutil
import rasterio
import shapely
from affine import Affine
from rasterio.features import rasterize

from benchmarks.common import print_table

CLASSES = 8
TRANSFORM = Affine(0.5, 0, 500_000, 0, -0.5, 5_800_000)
RASTERSTATS = """
import csv, sys
from rasterstats import zonal_stats
found = zonal_stats(sys.argv[2], sys.argv[1], categorical=True)
with open(sys.argv[3], "w", newline="") as file:
    rows = [(zone, *pair) for zone, counts in enumerate(found) for pair in counts.items()]
    csv.writer(file).writerows([("zone", "class_id", "pixels"), *rows])
"""


def write_map(path, side, patch, rng):
    """Square patches of random classes, of which one in nine is no-data."""
    patches = rng.integers(0, CLASSES + 1, (-(-side // patch),) * 2, np.uint8)
    ids = patches.repeat(patch, 0).repeat(patch, 1)[:side, :side]
    profile = {"crs": 32633, "transform": TRANSFORM, "tiled": True, "compress": "deflate"}
    with rasterio.open(path, "w", "GTiff", side, side, 1, dtype="uint8", nodata=0, **profile) as f:
        f.write(ids, 1)
    return ids


def write_parcels(path, count, side, rng):
    """Voronoi cells that cover the map."""
    frame = shapely.box(0, 0, side, side)
    seeds = shapely.multipoints(rng.uniform(0, side, (count, 2)))
    cells = shapely.get_parts(shapely.voronoi_polygons(seeds, extend_to=frame))
    parcels = geopandas.GeoSeries(shapely.intersection(cells, frame), crs=32633)
    parcels = parcels.affine_transform(TRANSFORM.to_shapely())
    geopandas.GeoDataFrame({"parcel": np.arange(count)}, geometry=parcels).to_file(path)
    return parcels


def rasterio_counts(ids, parcels):
    numbered = zip(parcels, range(1, len(parcels) + 1), strict=True)
    keys = rasterize(numbered, ids.shape, transform=TRANSFORM, dtype="int32") * (CLASSES + 1) + ids
    counts = np.bincount(keys.ravel(), minlength=(len(parcels) + 1) * (CLASSES + 1))
    return counts.reshape(-1, CLASSES + 1)[1:, 1:]


def run(command, table, expected):
    """A whole process's wall time, processor time and peak memory, and its miscounted pixels."""
    start, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen([sys.executable, *command, table], **quiet)
    while process.status() != psutil.STATUS_ZOMBIE:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.005)
    seconds, processor = time.perf_counter() - start, sum(process.cpu_times()[:2])
    assert process.wait() == 0
    found = np.zeros_like(expected)
    with table.open(newline="") as file:
        for row in csv.DictReader(file):
            if row["class_id"]:
                found[int(row["zone"]), int(row["class_id"]) - 1] = int(row["pixels"])
    table.unlink()
    return f"{seconds:.1f}", f"{processor:.1f}", peak // 10**6, np.abs(found - expected).sum()


def rows(folder, side, count):
    rng = np.random.default_rng(0)
    class_map, zones, table = folder / "map.tif", folder / "parcels.gpkg", folder / "table.csv"
    parcels = write_parcels(zones, count, side, rng)
    for name, patch in ("patches of 20 pixels", 20), ("every pixel random", 1):
        expected = rasterio_counts(write_map(class_map, side, patch, rng), parcels)
        ours = ["-m", "bandwise", "tabulate", class_map, "--zones", zones, "--out"]
        run(ours, table, expected)  # The first run of an installation compiles a loop.
        yield name, "bandwise", *run(ours, table, expected)
        yield name, "rasterstats", *run(["-c", RASTERSTATS, class_map, zones], table, expected)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=10_000)
    parser.add_argument("--parcels", type=int, default=10_000)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        headings = ["Map", "Tool", "Seconds", "Processor seconds", "Peak MB", "Pixels miscounted"]
        print_table(headings, rows(Path(folder), arguments.side, arguments.parcels))


if __name__ == "__main__":
    main()
