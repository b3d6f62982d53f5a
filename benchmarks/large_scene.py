"""Memory, scaling, disk speed, resuming and clusters, through the command line, on large cubes.

The cubes are generated, and deleted at the end. For example:

    python -m benchmarks.large_scene --small 2 --large 20
    python -m benchmarks.large_scene --only budgets --small 0.5 --models auto svm hybridsn
"""

import argparse
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyogrio.raw
import rasterio
import shapely
from affine import Affine

import bandwise
from bandwise.mapping.memory import parse_memory
from bandwise.workflows.predict import predict
from benchmarks.common import indian_pines, print_table
from tests.cluster import running_cluster

BANDS = 200
CRS, TRANSFORM = "EPSG:32616", Affine(0.5, 0, 500_000, 0, -0.5, 4_500_000)
LAYOUTS = ("bil", "bip", "bsq", "tiled", "striped")
# The system's own high-water mark misses no spike, as sampling from outside would.
MEASURED = """
import atexit, psutil, re, sys
from pathlib import Path
from bandwise.cli.app import main

def report():
    status = Path("/proc/self/status")
    if status.exists():
        peak = int(re.search(r"VmHWM:\\s*(\\d+)", status.read_text(encoding="ascii"))[1]) * 1024
    elif sys.platform == "win32":
        peak = psutil.Process().memory_info().peak_wset
    else:
        import resource
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print("peak", peak)

atexit.register(report)
main()
"""


class Run(NamedTuple):
    seconds: float
    peak: int
    messages: str


def start(*arguments):
    command = [sys.executable, "-c", MEASURED, *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8"
    )


def run(*arguments, may_fail=False):
    began = time.perf_counter()
    process = start(*arguments)
    out, err = process.communicate()
    if process.returncode and not may_fail:
        sys.exit(err)
    return Run(time.perf_counter() - began, int(out.split()[-1]), err)


def mirrored(length, period):
    places = np.arange(length) % (2 * period)
    return np.minimum(places, 2 * period - 1 - places)


def side_of(gigabytes):
    return round(math.sqrt(gigabytes * 1e9 / (2 * BANDS)))


def strips(side, height):
    """Indian Pines mirrored out to a square, as (row, (rows, columns, bands))."""
    values = bandwise.open_cube("indian-pines").read()[..., :BANDS].astype(np.uint16)
    wide = values[:, mirrored(side, values.shape[1])]
    rows = mirrored(side, len(values))
    for top in range(0, side, height):
        yield top, wide[rows[top : top + height]]


@contextmanager
def generated(folder, gigabytes, layout):
    if shutil.disk_usage(folder).free < gigabytes * 1.15e9 + 1e9:
        sys.exit(f"{folder} has no room for a cube of {gigabytes} GB. Choose another --folder.")
    side, path = side_of(gigabytes), folder / f"cube-{layout}.img"
    profile = {"width": side, "height": side, "count": BANDS, "dtype": "uint16"}
    profile |= {"crs": CRS, "transform": TRANSFORM}
    if layout in ("tiled", "striped"):
        path = path.with_suffix(".tif")
        with (
            rasterio.Env(GDAL_CACHEMAX=1 << 28),
            rasterio.open(path, "w", tiled=layout == "tiled", **profile) as file,
        ):
            for top, strip in strips(side, 256):
                file.write(strip.transpose(2, 0, 1), window=((top, top + len(strip)), (0, side)))
    else:
        rasterio.open(path, "w", driver="ENVI", interleave=layout, **profile).close()
        with path.open("wb") as file:
            for top, strip in strips(side, 64):
                if layout == "bip":
                    strip.tofile(file)
                    continue
                lines = np.stack([np.ascontiguousarray(line.T) for line in strip])
                if layout == "bil":
                    lines.tofile(file)
                    continue
                for band in range(BANDS):
                    file.seek((band * side + top) * side * 2)
                    file.write(lines[:, band].tobytes())
    try:
        yield path
    finally:
        for file in folder.glob(f"{path.stem}.*"):
            file.unlink()


def forget(path):
    """Drop a file from the system's cache where that is possible, so that it is read from disk."""
    if hasattr(os, "posix_fadvise"):
        with path.open("r+b") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def write_polygons(path, side, per_class=20):
    """Squares of 5 x 5 pixels inside true fields, scattered over the whole cube."""
    from scipy.ndimage import binary_erosion

    truth, rng = indian_pines()[1].to_array(), np.random.default_rng(0)
    places, boxes, ids = mirrored(side, len(truth))[: side - 3], [], []
    for value in np.unique(truth[truth > 0]):
        inner = np.argwhere(binary_erosion(truth == value, np.ones((5, 5))))
        for row, column in rng.permutation(inner)[:per_class]:
            row, column = (rng.choice(np.flatnonzero(places == at)) for at in (row, column))
            corners = TRANSFORM @ (column - 2, row + 3), TRANSFORM @ (column + 3, row - 2)
            boxes.append(shapely.box(*corners[0], *corners[1]))
            ids.append(value)
    path.unlink(missing_ok=True)
    fields = [np.array(ids, np.int32)]
    pyogrio.raw.write(
        path, shapely.to_wkb(boxes), fields, ["class"], geometry_type="Polygon", crs=CRS
    )
    return path


def fitted(folder, name):
    """A model from Indian Pines itself, whose bands the generated cubes share."""
    path = folder / f"{name}.safetensors"
    if not path.exists():
        values = bandwise.open_cube("indian-pines").read()[..., :BANDS]
        ids = indian_pines()[1].to_array()
        ids[np.random.default_rng(0).random(ids.shape) > 0.1] = 0
        bandwise.fit(values, ids, model=name, **quick_settings(name)).save(path)
    return path


def quick_settings(name):
    return {} if name in ("auto", "svm", "random-forest") else {"epochs": 1}


def read(path):
    with rasterio.open(path) as file:
        return file.read(1)


def scaling(folder, options):
    first, name = {}, options.models[0]
    settings = [f"--set={key}={value}" for key, value in quick_settings(name).items()]
    for gigabytes in filter(None, (options.small, options.large)):
        with generated(folder, gigabytes, options.layouts[0]) as cube:
            labels, out = write_polygons(folder / "labels.gpkg", side_of(gigabytes)), folder / "run"
            for command, *arguments in [
                ("classify", cube, "--labels", labels, "--model", name, *settings, "--out", out),
                ("predict", out / "model.safetensors", cube, "--out", out / "again.tif"),
            ]:
                forget(cube)
                seconds, peak, _ = run(command, *arguments)
                ratio = seconds / first.setdefault(command, seconds)
                yield (
                    command,
                    f"{gigabytes:g} GB",
                    f"{seconds:.1f} s",
                    f"{ratio:.1f}x",
                    f"{peak / 1e9:.2f} GB",
                )
            if not np.array_equal(read(out / "map.tif"), read(out / "again.tif")):
                print("Note: classify and predict differ at some pixels.", file=sys.stderr)
            shutil.rmtree(out)


def layouts(folder, options):
    side, out = side_of(options.small), folder / "map.tif"
    array = np.concatenate([strip for _, strip in strips(side, 256)])
    # The array is in this process, and must not eat into the budget of the runs from disk.
    limit = array.nbytes + parse_memory("2GB")

    def timed(function, *arguments, **keywords):
        began = time.perf_counter()
        function(*arguments, **keywords)
        return time.perf_counter() - began

    for layout in options.layouts:
        with generated(folder, options.small, layout) as cube:
            for name in options.models:
                model = bandwise.load_model(fitted(folder, name))
                model.predict(array[:64, :64])
                times = []
                for _ in range(options.repeats):
                    in_memory = timed(model.predict, array)
                    forget(cube)
                    cold = timed(predict, model, cube, out, overwrite=True, memory=limit)
                    cached = timed(predict, model, cube, out, overwrite=True, memory=limit)
                    whole = run("predict", fitted(folder, name), cube, "--out", out, "--overwrite")
                    times.append((in_memory, cold, cached, whole.seconds))
                in_memory, *others = np.min(times, axis=0)
                shares = (f"{in_memory / seconds:.0%}" for seconds in others)
                yield name, layout, f"{side**2 / in_memory:,.0f}", *shares


def wait_for_share(process, out, pixels, share):
    """Return when the run has written this share of its one-byte ids."""
    ids = out.with_name(f".{out.name}.bandwise") / "tiles" / "ids"
    while process.poll() is None:
        with suppress(FileNotFoundError):
            if ids.stat().st_size >= share * pixels:
                return
        time.sleep(0.005)
    sys.exit(f"The run ended before it could be interrupted. {process.stderr.read()}")


def sameness(folder, options):
    pixels, out = side_of(options.small) ** 2, folder / "map.tif"
    with generated(folder, options.small, options.layouts[0]) as cube:
        command = ["predict", fitted(folder, options.models[0]), cube, "--out", out, "--overwrite"]
        plain = run(*command)
        expected = read(out)

        def row(what, seconds):
            differing = (read(out) != expected).sum()
            out.unlink()
            return what, f"{seconds:.1f} s", f"{differing:,} of {pixels:,}"

        yield row("uninterrupted", plain.seconds)
        process = start(*command)
        wait_for_share(process, out, pixels, 0.6)
        process.kill()
        process.communicate()
        again = run(*command)
        kept = re.search(r"Resuming: (\d+%)", again.messages)[1]
        yield row(f"killed at 60 % and run again ({kept} kept)", again.seconds)
        for option in (("--tile-size", 48), ("--tile-size", 512), ("--scheduler", "local")):
            yield row(" ".join(map(str, option)), run(*command, *option).seconds)
        with running_cluster(folder) as cluster:
            began = time.perf_counter()
            process = start(*command, "--scheduler", cluster.address)
            wait_for_share(process, out, pixels, 0.3)
            cluster.workers[0].kill()
            messages = process.communicate()[1]
            if process.returncode:
                sys.exit(messages)
            yield row("two Dask workers, one killed", time.perf_counter() - began)


def budgets(folder, options):
    for layout in options.layouts:
        with generated(folder, options.small, layout) as cube:
            for name in options.models:
                command = ["predict", fitted(folder, name), cube, "--out", folder / "map.tif"]
                command += ["--overwrite", "--confidence", "--probabilities", "--memory"]
                refusal = run(*command, "1MB", may_fail=True).messages
                least = parse_memory(re.search(r"needs about (\S+B)", refusal)[1])
                for budget in (least, least + 200_000_000):
                    seconds, peak, _ = run(*command, budget)
                    sizes = (f"{size / 1e6:.0f} MB" for size in (budget, peak))
                    yield name, layout, *sizes, f"{seconds:.1f} s"


CHECKS = {
    scaling: ["Command", "Cube", "Time", "Against the small cube", "Peak memory"],
    layouts: [
        "Model",
        "Layout",
        "Pixels/s, array in memory",
        "From disk",
        "From the system's cache",
        "From the cache, with start-up",
    ],
    sameness: ["Run", "Time", "Pixels that differ"],
    budgets: ["Model", "Layout", "--memory", "Peak memory", "Time"],
}


def main():
    names = [check.__name__ for check in CHECKS]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--small", type=float, default=2, help="GB")
    parser.add_argument("--large", type=float, default=20, help="GB, for scaling only; 0 for none")
    parser.add_argument("--models", nargs="+", default=["auto"])
    parser.add_argument("--layouts", nargs="+", default=LAYOUTS, choices=LAYOUTS)
    parser.add_argument("--only", nargs="+", default=names, choices=names)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--folder", type=Path, help="where the cubes go; it must be on a disk")
    options = parser.parse_args()
    print(f"{psutil.cpu_count()} cores, {psutil.virtual_memory().total / 1e9:.0f} GB of memory")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        for check, headings in CHECKS.items():
            if check.__name__ in options.only:
                print()
                print_table(headings, check(Path(folder), options))


if __name__ == "__main__":
    main()
