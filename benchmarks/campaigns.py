"""Surveys and laboratory studies through `classify`: accuracy, time and memory.

    python -m benchmarks.campaigns lines lamps many
    python -m benchmarks.campaigns trees --trees FOLDER
    python -m benchmarks.campaigns large --gigabytes 1

The trees are 39 NEON plots with `crowns.gpkg`, from the IDTReeS competition (idtrees.org).
Everything else is generated, and deleted at the end.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import shapely
from affine import Affine

import bandwise
from benchmarks.common import indian_pines, print_table
from benchmarks.large_scene import BANDS, CRS, mirrored, run, start
from tests.campaigns import (
    PLACE,
    material,
    on_a_belt,
    write_capture,
    write_line,
    write_manifest,
)
from tests.cube_files import write_envi
from tests.mapping.stubs import read_band


def percent(share):
    return f"{100 * share:.1f}"


def metrics_of(folder):
    return json.loads((folder / "metrics.json").read_bytes())


def polygons(truth, rng, count, path, place=PLACE):
    """So many squares of 5 pixels in each class, or of 3 where none fits; and where they lie."""
    shapes, ids, drawn = [], [], np.zeros(truth.shape, bool)
    for own in np.unique(truth)[1:]:
        for side in (5, 3, 2):
            windows = np.lib.stride_tricks.sliding_window_view(truth == own, (side, side))
            if len(corners := np.argwhere(windows.all(axis=(2, 3)))):
                break
        for row, column in rng.permutation(corners)[:count]:
            drawn[row : row + side, column : column + side] = True
            shapes.append(shapely.box(*place @ (column, row), *place @ (column + side, row + side)))
            ids.append(own)
    geopandas.GeoDataFrame({"class": ids}, geometry=shapes, crs=CRS).to_file(path)
    return drawn


def lines(folder, options):
    """Indian Pines as four lines that overlap by a third, each with its gain and gradient."""
    cube, labels = indian_pines()
    values, truth = cube.read().astype(np.float32), labels.to_array()
    write_line(folder / "whole.tif", values)
    for model in options.models:
        for seed in range(options.runs):
            rng = np.random.default_rng(seed)
            for number, gain in enumerate(rng.permutation([0.7, 0.85, 1.0, 1.1])):
                left = 32 * number
                light = gain * (1 + rng.choice([-0.12, 0.12]) * np.linspace(-1, 1, 49))
                lit = values[:, left : left + 49] * light[:, None].astype(np.float32)
                write_line(folder / f"line{number}.tif", lit, PLACE @ Affine.translation(left, 0))
            drawn, cells = polygons(truth, rng, 6, folder / "fields.gpkg"), []
            for source in ("whole.tif", "line*.tif"):
                settings = {"out": folder / "run", "model": model, "overwrite": True}
                result = bandwise.classify(str(folder / source), folder / "fields.gpkg", **settings)
                right = (read_band(folder / "run/map.tif") == truth)[(truth > 0) & ~drawn].mean()
                cells += [percent(right), percent(result.metrics["overall_accuracy"])]
            yield model, seed, *cells, percent(result.metrics["mosaic"]["disagreement"])


lines.headings = (
    "Model|Draw|Uncut map|Its held-out figure|Mosaic|Its held-out figure|Lines disagree"
)


def lamps(folder, options):
    """48 specimens of four classes on a belt. Half of them lie under a warmer lamp."""
    for seed in range(options.runs):
        rng, own = np.random.default_rng(seed), folder / str(seed)
        own.mkdir()
        for number in range(48):
            spectrum = material(number % 4, 100, rng, difference=0.008)
            values, _ = on_a_belt(spectrum, rng, (40, 48), noise=0.01)
            write_capture(own / f"s{number}", values, rng, warmth=0.8 * (number >= 24))
            np.save(own / f"s{number}.npy", values)
        for model in options.models:
            cells = []
            for end, white in ((".npy", None), ("", None), ("", "none")):
                rows = [(f"s{number}{end}", "ABCD"[number % 4]) for number in range(48)]
                manifest = write_manifest(own / "m.csv", "cube,class", rows)
                found = bandwise.cross_validate(manifest, model=model, split="cube", white=white)
                cells.append(percent(found.overall_accuracy))
            yield model, seed, *cells


lamps.headings = "Model|Draw|True reflectance|Captures|Counts (--white none)"


def many(folder, options):
    """Small captures with a class each."""
    rng = np.random.default_rng(0)
    for belt in (None, 0.04):
        rows = []
        for number in range(options.cubes):
            values, _ = on_a_belt(material(number % 4, 125, rng, 0.01), rng, (32, 32), belt)
            rows.append((write_envi(folder / f"s{number}.raw", values).name, "ABCD"[number % 4]))
        manifest = write_manifest(folder / "m.csv", "cube,class", rows)
        seconds, peak, _ = run("classify", manifest, "--out", folder / "run", "--overwrite")
        metrics, page = metrics_of(folder / "run"), (folder / "run/report.html").stat().st_size
        sizes = f"{seconds:.0f}", f"{peak / 1e6:.0f}", f"{page / 1e6:.1f}"
        yield (
            options.cubes,
            "belt" if belt else "none",
            percent(metrics["overall_accuracy"]),
            *sizes,
        )


many.headings = "Cubes|Background|Held out|Seconds|Peak MB|Report MB"


def trees(folder, options):
    for seed in range(options.runs):
        labels = ["--labels", options.trees / "crowns.gpkg", "--split", "cube", "--seed", seed]
        done = run("classify", options.trees / "*.tif", *labels, "--out", folder, "--overwrite")
        metrics = metrics_of(folder)
        figures = (percent(metrics[key]) for key in ("overall_accuracy", "average_accuracy"))
        yield seed, *figures, f"{done.seconds:.0f}"


trees.headings = "Seed|Overall accuracy|Average accuracy|Seconds"


def large(folder, options):
    """Lines 640 pixels wide that overlap by a quarter, with labels in the first two."""
    cube, labels = indian_pines()
    values, rows = cube.read().astype(np.uint16), round(options.gigabytes * 1e9 / (1280 * BANDS))
    profile = {"width": 640, "height": rows, "count": BANDS, "dtype": "uint16", "crs": CRS}
    paths = [folder / f"line{number:02}.img" for number in range(20)]
    for number, path in enumerate(paths):
        place = PLACE @ Affine.translation(480 * number, 0)
        rasterio.open(path, "w", "ENVI", interleave="bil", transform=place, **profile).close()
        wide = values[:, mirrored(480 * number + 640, 145)[-640:]].transpose(0, 2, 1).copy()
        with path.open("wb") as file:
            for row in mirrored(rows, 145):
                (wide[row] + np.uint16(number)).tofile(file)
    place = PLACE @ Affine.translation(580, 0)
    polygons(labels.to_array(), np.random.default_rng(0), 6, folder / "fields.gpkg", place)

    def command(count, out, *more):
        return "classify", *paths[:count], "--labels", folder / "fields.gpkg", "--out", out, *more

    def row(name, done, out):
        same = (read_band(out / "map.tif") == read_band(folder / "20/map.tif")).all()
        figures = f"{done.seconds:.0f}", f"{done.peak / 1e6:.0f}", done.messages.count("Resuming")
        return name, *figures, "yes" if same else "no"

    few = run(*command(2, folder / "2"))
    yield "2 lines", f"{few.seconds:.0f}", f"{few.peak / 1e6:.0f}", 0, ""
    whole = run(*command(20, folder / "20"))
    yield row("20 lines", whole, folder / "20")
    process = start(*command(20, folder / "killed"))
    time.sleep(0.6 * whole.seconds)
    process.kill()
    process.communicate()
    yield row("After a kill at 60 %", run(*command(20, folder / "killed")), folder / "killed")
    done = run(*command(20, folder / "dask", "--scheduler", "local"))
    yield row("--scheduler local (the client's peak)", done, folder / "dask")


large.headings = "Run|Seconds|Peak MB|Lines resumed|Same mosaic"


def main():
    parts = {part.__name__: part for part in (lines, lamps, many, trees, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--models", nargs="+", default=["auto"])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--cubes", type=int, default=600)
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--trees", type=Path)
    parser.add_argument("--folder", type=Path, help="Where the generated files go.")
    options = parser.parse_args()
    for part in map(parts.get, options.parts):
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            print_table(part.headings.split("|"), part(Path(folder), options))


if __name__ == "__main__":
    main()
