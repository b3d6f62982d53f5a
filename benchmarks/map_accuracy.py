"""`map_accuracy` beside the true accuracy of the delivered map.

    python -m benchmarks.map_accuracy FOLDER [auto] [svm] [hybridsn] [splits] [--seed N]

Each run labels a real scene as a user might, runs `classify` with the reference as the mask, and
scores the map on the reference pixels that have no label. docs/models/auto.md says where the
folder's files come from:

    potsdam/cube.tif, potsdam/labels.tif
    cities/berlin-{north,south}{,-labels}.tif
    salami/day06.mat, salami/day06-labels.png
    trees/OSBS_{1..39}.tif, trees/crowns.gpkg
    indian-pines/10pc-train.npy
"""

import argparse
import logging
import tempfile
import zlib
from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage

import bandwise
from bandwise.io.class_map import open_map
from benchmarks import labelling
from benchmarks.common import print_table

WAYS = {
    "random points": labelling.points,
    "polygons": labelling.polygons,
    "pure polygons": labelling.pure_polygons,
    "crowded points": labelling.crowded,
}
CASES = {
    "Indian Pines": ([5, 10, 20], [3, 6], [3], [1, 2]),
    "Indian Pines, 8 classes": ([10, 30], [4], [], [1, 2]),
    "Potsdam": ([10, 30], [3, 6], [6], [3]),
    "Berlin north": ([10, 30], [6], [], [3]),
    "Berlin south": ([15], [3], [], []),
    "Salami": ([5], [2], [], [1]),
    "Trees": ([20], [4], [], []),
}
"""For each of the ways, the points, polygons or fields per class."""
DRAWS = 2
PATCHES = 15_000
"""A network's epochs are cut to see about this many, so that a processor can run it."""


@cache
def reference(scene, folder):
    cube, truth = labelling.reference(scene, folder)
    return cube, labelling.commonest(truth, 8) if "8 classes" in scene else truth


def cases(seed):
    for draw in range(DRAWS):
        for scene, counts in CASES.items():
            for way, own in zip(WAYS, counts, strict=True):
                yield from ((scene, way, count, seed + draw) for count in own)


def run(case, model, folder):
    """The true accuracy, the estimate, its interval, and the mean confidence, in percent."""
    scene, way, count, _ = case
    cube, truth = reference(scene, folder)
    labels = WAYS[way](truth, count, np.random.default_rng(zlib.crc32(repr(case).encode())))
    settings = {}
    if model not in ("auto", "svm"):
        settings["epochs"] = min(100, PATCHES // np.count_nonzero(labels))
    with tempfile.TemporaryDirectory() as out:
        masked = bandwise.open_cube(cube, mask=truth > 0)
        metrics = bandwise.classify(masked, labels, out=out, model=model, settings=settings).metrics
        raster = open_map(Path(out) / "map.tif").raster
        right = (raster.read(raster.grid.window) == truth)[(truth > 0) & (labels == 0)].mean()
    confidence = metrics["map_estimate"]["mean_confidence"]
    figures = right, metrics["map_accuracy"], *metrics["intervals"]["map_accuracy"], confidence
    return 100 * np.array(figures)


def summary(name, runs):
    true, estimate, low, high, confidence = np.transpose(runs)
    errors, held = np.abs(estimate - true), (low <= true) & (true <= high)
    figures = errors.mean(), errors.max(), 100 * held.mean(), np.median(high - low)
    return [name, len(runs), *(f"{x:.1f}" for x in (*figures, np.abs(confidence - true).mean()))]


def estimates(model, options):
    """Models other than the default get every third run."""
    chosen, found = list(cases(options.seed))[:: 1 if model == "auto" else 3], []

    def rows():
        for case in chosen:
            found.append(run(case, model, options.folder))
            yield [*case, *(f"{figure:.1f}" for figure in found[-1])]

    headings = ["Scene", "Labels", "Per class", "Seed", "True", "Estimate", "Low", "High"]
    print_table([*headings, "Mean confidence"], rows())
    print()
    parts = {way: [case[1] == way for case in chosen] for way in WAYS} | {"all": slice(None)}
    headings = [f"`{model}`", "Runs", "Mean error", "Worst", "Intervals that hold", "Median width"]
    runs = {name: np.array(found)[own] for name, own in parts.items()}
    totals = (summary(name, own) for name, own in runs.items() if len(own))
    print_table([*headings, "Mean error of mean confidence"], totals)


def splits(options):
    """`overall_accuracy` with and without a mask, and where the spectra say nothing."""
    cube, truth = reference("Indian Pines", options.folder)
    noise = np.random.default_rng(options.seed).normal(size=(*truth.shape, 30))
    noise = ndimage.gaussian_filter(noise, (6, 6, 0))
    trials = {
        "Indian Pines": (cube, truth),
        "Indian Pines, masked": (bandwise.open_cube(cube, mask=truth > 0), truth),
        "Smooth noise": (noise, truth),
        "Smooth noise, `10pc`": (noise, options.folder / "indian-pines/10pc-train.npy"),
    }
    rows = (
        [name, f"{100 * bandwise.cross_validate(*trial).overall_accuracy:.1f}"]
        for name, trial in trials.items()
    )
    print_table(["Scene", "Overall accuracy"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["auto", "svm", "hybridsn", "splits"])
    parser.add_argument("--seed", type=int, default=5000, help="the method was set below 5000")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for part in arguments.parts:
        splits(arguments) if part == "splits" else estimates(part, arguments)
        print()
