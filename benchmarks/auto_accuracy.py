"""The default model's accuracy and calibration.

    python -m benchmarks.auto_accuracy [--folder DIR] [splits] [draws] [rejection] [scenes]

`draws` and `rejection` use the bundled Indian Pines, and `scenes` synthetic ones. `splits` reads
masks of class ids, with 0 for no label, from DIR. docs/models/auto.md says where they come from:

    indian-pines/{10pc,10each,695,disjoint}-{train,test}.npy
    indian-pines/field-folds.npy       each labelled pixel's fold, from 1, or 0 to always train
    potsdam/cube.tif, potsdam/tiles-{train,test}.tif
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score

import bandwise
from bandwise.assess.controls import position_only
from bandwise.assess.splits import make_split
from bandwise.models.contract import UNKNOWN, Training
from bandwise.models.fitted import fit_model
from bandwise.models.neighbourhoods import features_at
from benchmarks import auto_scenes as scenes
from benchmarks.common import indian_pines, print_table

HEADINGS = ["Position only", "Overall", "Average", "Calibration error"]


def percent(share):
    return f"{100 * share:.2f}"


def predict(cube, train, test, name="auto", seed=0, **settings):
    """The class ids and confidence of the test pixels, and which of them are marked unknown."""
    model = fit_model(name, Training(cube, train, seed), settings)
    classes, probabilities = model.score_pixels(cube, test.rows, test.columns)
    return model.legend.to_ids(classes), probabilities.max(axis=1), classes == UNKNOWN


def figures(cube, folds, seed=0):
    """One figure per heading, over the pooled test pixels of these (train, test) pairs."""
    found = [predict(cube, train, test, seed=seed)[:2] for train, test in folds]
    ids, confidence = map(np.concatenate, zip(*found, strict=True))
    reference = np.concatenate([test.ids for _, test in folds])
    nearest = np.concatenate([position_only(train, test).ids for train, test in folds])
    correct = ids == reference
    bins = np.minimum(confidence * 15, 14).astype(int)
    return [
        (nearest == reference).mean(),
        correct.mean(),
        np.mean([correct[reference == value].mean() for value in np.unique(reference)]),
        np.abs(np.bincount(bins, confidence - correct)).sum() / len(correct),
    ]


def row(name, values):
    return [name, *map(percent, values[:-1]), f"{values[-1]:.3f}"]


def fixed_splits(folder):
    pines, labels = indian_pines()

    def pair(cube, *sources):
        return [bandwise.read_labels(source, cube) for source in sources]

    for name in ("10pc", "10each", "695", "disjoint"):
        masks = (np.load(folder / f"indian-pines/{name}-{part}.npy") for part in ("train", "test"))
        yield name, pines, [pair(pines, *masks)]
    ids, folds = labels.to_array(), np.load(folder / "indian-pines/field-folds.npy")
    pairs = [pair(pines, ids * (folds != fold), ids * (folds == fold)) for fold in range(1, 6)]
    yield "field-folds", pines, pairs
    city = bandwise.open_cube(folder / "potsdam/cube.tif")
    tiles = pair(city, *(folder / f"potsdam/tiles-{part}.tif" for part in ("train", "test")))
    yield "Potsdam tiles", city, [tiles]
    yield "Potsdam tiles, swapped", city, [tiles[::-1]]


def splits(options):
    if options.folder is None:
        print("Give --folder to measure the fixed splits.")
        return
    rows = (
        row(name, figures(cube, folds, options.seed))
        for name, cube, folds in fixed_splits(options.folder)
    )
    print_table(["Split", *HEADINGS], rows)


def draws(options):
    cube, labels = indian_pines()

    def mean_row(rule):
        seeds = range(100 + options.seed, 110 + options.seed)
        runs = [figures(cube, [make_split(cube, labels, rule, seed=s)[0]], s) for s in seeds]
        return [*row(rule, np.mean(runs, axis=0)), percent(np.std(runs, axis=0, ddof=1)[1])]

    print_table(
        ["Ten draws", *HEADINGS, "SD of overall"], map(mean_row, ("random:10%", "random:10"))
    )


def rejection(options):
    """Leave out each class in turn, and count what is marked unknown at reject=0.05."""
    cube, labels = indian_pines()
    cases = [("Indian Pines, 10 %", cube, *make_split(cube, labels, "random:10%", seed=100)[0])]
    if options.folder is not None:
        name, city, (tiles,) = list(fixed_splits(options.folder))[-2]
        cases.append((name, city, *tiles))

    def mean_row(name, cube, train, test):
        runs = []
        for value in train.legend.ids:
            _, confidence, unknown = predict(
                cube, train.take(train.ids != value), test, reject=0.05
            )
            new = test.ids == value
            runs.append(
                [unknown[new].mean(), unknown[~new].mean(), roc_auc_score(new, -confidence)]
            )
        return [name, *map(percent, np.mean(runs, axis=0))]

    headings = ["Scene", "Left-out class rejected", "Known classes rejected", "AUC of confidence"]
    print_table(headings, (mean_row(*case) for case in cases))


def synthetic_cases():
    values, truth = scenes.drone(seed=1)
    yield "Drone, 30 points per class", values, truth, scenes.points(truth, 30)
    yield "Drone, one polygon per class", values, truth, scenes.polygons(truth, 1, 20)
    yield "Drone, three polygons per class", values, truth, scenes.polygons(truth, 3, 20)
    yield "Drone, one label per class", values, truth, scenes.points(truth, 1)
    values, truth = scenes.city(seed=1)
    yield "City, 50 points per class", values, truth, scenes.points(truth, 50)
    yield "City, a strip wall to wall", values, truth, truth * (np.arange(len(truth)) < 60)
    values, truth = scenes.city(bands=3, seed=1)
    yield "City in 3 bands, 200 points per class", values, truth, scenes.points(truth, 200)
    for bands, count in ((100, 5), (100, 200), (1000, 20)):
        values, truth = scenes.laboratory(bands=bands, contrast=0.2 / bands**0.5, seed=1)
        name = f"Laboratory in {bands:,} bands, {count} points per class"
        yield name, values, truth, scenes.points(truth, count)


def synthetic(options):
    def compare(name, values, truth, ids):
        cube = bandwise.open_cube(values)
        sample = np.random.default_rng(0).random(truth.shape) < 10_000 / truth.size
        train, test = (bandwise.read_labels(a, cube) for a in (ids, truth * sample * (ids == 0)))
        known, asked = (features_at(cube, np.array, p.rows, p.columns) for p in (train, test))
        lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
        enough = len(train) > len(train.legend)
        linear = percent(lda.fit(known, train.ids).score(asked, test.ids)) if enough else ""
        svm = percent((predict(cube, train, test, "svm")[0] == test.ids).mean())
        return [*row(name, figures(cube, [(train, test)], options.seed)), linear, svm]

    rows = (compare(*case) for case in synthetic_cases())
    print_table(["Synthetic scene", *HEADINGS, "Shrunk LDA", "SVM"], rows)


PARTS = {"splits": splits, "draws": draws, "rejection": rejection, "scenes": synthetic}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        PARTS[part](arguments)
        print()
