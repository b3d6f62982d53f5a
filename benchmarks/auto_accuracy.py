"""The default model's accuracy and calibration, beside the best plain model's.

    python -m benchmarks.auto_accuracy [--folder DIR] [suite] [light] [pairs] [draws] ...

Without a folder, only the bundled Indian Pines and synthetic scenes are used. Labels are masks of
class ids, with 0 for no label. benchmarks/README.md says where the folder's files come from:

    indian-pines/{10pc,10each,695,disjoint}-{train,test}.npy
    indian-pines/field-folds.npy       each labelled pixel's fold, from 1, or 0 to always train
    potsdam/cube.tif, potsdam/tiles-{train,test}.tif
    trees/OSBS_{1..39}.tif, trees/crowns.gpkg
    salami/day{01,06,13}.mat, salami/day{01,06,13}-labels.png
    cities/{berlin-north,berlin-south,potsdam}{,-labels}.tif
"""

import argparse
import logging
from contextlib import suppress
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import bandwise
from benchmarks import auto_scenes as scenes
from benchmarks import light
from benchmarks.common import indian_pines, print_table
from benchmarks.plain_models import best_plain
from tests.scenes import make_split

PINES_DARK_LEVEL = 950
HEADINGS = ["Overall", "Average", "Calibration error", "Best plain model"]

# A case is a list of trials. A trial is its training and its test parts, each a list of
# (cube, labels).


def percent(share):
    return f"{100 * share:.1f}"


def labelled(cube, labels, **options):
    cube = bandwise.open_cube(cube)
    return cube, bandwise.read_labels(labels, cube, **options)


def fit(train, **options):
    return bandwise.fit(*map(list, zip(*train, strict=True)), **options)


def outcome(model, test, **options):
    """Each test pixel's class name, whether it was mapped right, and the confidence."""
    parts = []
    for cube, labels in test:
        found = model.predict_proba(cube, **options)[labels.rows, labels.columns]
        names = np.array(labels.legend.names)[labels.targets]
        mapped = np.array(list(model.classes.values()))[found.argmax(axis=1)]
        parts.append((names, mapped == names, found.max(axis=1)))
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def figures(trials, seed=0, **options):
    """Overall and average accuracy, and the calibration error, over the pooled test pixels."""
    found = [outcome(fit(train, seed=seed), test, **options) for train, test in trials]
    names, correct, confidence = map(np.concatenate, zip(*found, strict=True))
    bins = np.minimum(confidence * 15, 14).astype(int)
    return [
        correct.mean(),
        np.mean([correct[names == name].mean() for name in np.unique(names)]),
        np.abs(np.bincount(bins, confidence - correct)).sum() / len(correct),
    ]


def row(name, cases, options):
    """The mean over some cases."""
    overall, average, error = np.mean([figures(case, options.seed) for case in cases], axis=0)
    plain = "" if options.no_plain else "{1:.1f} ({0})".format(*best_plain(cases))
    return [name, percent(overall), percent(average), f"{error:.3f}", plain]


def potsdam(folder):
    city = bandwise.open_cube(folder / "potsdam/cube.tif")
    return [[labelled(city, folder / f"potsdam/tiles-{part}.tif")] for part in ("train", "test")]


def other_cubes(folder):
    """By data set, its cubes with their labels."""
    days = [folder / f"salami/day{day}" for day in ("01", "06", "13")]
    towns = [folder / "cities" / name for name in ("berlin-north", "berlin-south", "potsdam")]
    return {
        "salami": [labelled(f"{day}.mat", f"{day}-labels.png") for day in days],
        "cities": [labelled(f"{town}.tif", f"{town}-labels.tif") for town in towns],
    }


def tree_folds(folder):
    plots = {}
    for number in range(1, 40):
        with suppress(bandwise.BandwiseError):  # Two plots hold no crown.
            files = folder / f"trees/OSBS_{number}.tif", folder / "trees/crowns.gpkg"
            plots[number] = labelled(*files, label_field="species")
    return [
        [[plot for n, plot in plots.items() if (n % 3 == fold) == held] for held in (False, True)]
        for fold in range(3)
    ]


def real_cases(folder):
    pines, labels = indian_pines()

    def trial(*masks):
        return [[labelled(pines, mask)] for mask in masks]

    for name in ("10pc", "10each", "695", "disjoint"):
        masks = (np.load(folder / f"indian-pines/{name}-{part}.npy") for part in ("train", "test"))
        yield name, [[trial(*masks)]]
    ids, folds = labels.to_array(), np.load(folder / "indian-pines/field-folds.npy")
    yield "field-folds", [[trial(ids * (folds != n), ids * (folds == n)) for n in range(1, 6)]]
    yield "Potsdam tiles", [[potsdam(folder)]]
    yield "Potsdam tiles, swapped", [[potsdam(folder)[::-1]]]
    yield "trees, by plot", [tree_folds(folder)]
    (first, *later), towns = other_cubes(folder).values()
    yield "salami, day 1 to days 6 and 13", [[([first], [day])] for day in later]
    yield "cities, six pairs", [[([a], [b])] for a in towns for b in towns if a is not b]


def suite(options):
    rows = (row(*case, options) for case in real_cases(options.folder))
    print_table(["Case", *HEADINGS], rows)


def other_light(options):
    """A model of one scene, on the same ground under other light."""
    pines, labels = indian_pines()
    tenth = make_split(pines, labels, "random:10%", seed=options.seed)[0]
    whole, half = np.s_[:, :], np.s_[:, 72:]
    model = bandwise.fit(pines, tenth.train, options.model)
    values, truth = pines.read(), tenth.test.to_array()
    columns = {
        "Indian Pines": (model, values, truth, whole, PINES_DARK_LEVEL),
        "Half of it": (model, values, truth, half, PINES_DARK_LEVEL),
        "With its dark level as light": (model, values, truth, whole, 0),
    }
    if options.folder:
        train, ((city, test),) = potsdam(options.folder)
        stored = np.where(city.read() == city.source.nodata, np.nan, city.read())
        columns["Potsdam"] = fit(train, model=options.model), stored, test.to_array(), whole, 0

    def accuracy(names, model, values, truth, part, dark):
        changed = light.relit(values, names, dark, options.seed)[part]
        return percent((model.predict(changed) == truth[part])[truth[part] > 0].mean())

    changes = {"Unchanged": [], **{name: [name] for name in light.CHANGES}, "All": light.CHANGES}
    rows = (
        [title, *(accuracy(names, *column) for column in columns.values())]
        for title, names in changes.items()
    )
    print_table(["Change of light", *columns], rows)


def pairs(options):
    """Real pairs of cubes, with the light corrected where the evidence allows, and never."""

    def rows():
        for name, cubes in other_cubes(options.folder).items():
            for train in cubes:
                model = fit([train], model=options.model)
                for test in (test for test in cubes if test is not train):
                    stems = " to ".join(Path(part[0].name).stem for part in (train, test))
                    found = (outcome(model, [test], adapt=way)[1] for way in ("auto", "never"))
                    yield [f"{name}, {stems}", *(percent(right.mean()) for right in found)]

    print_table(["Pair", "--adapt auto", "--adapt never"], rows())


def draws(options):
    cube, labels = indian_pines()

    def cases(rule):
        for seed in range(100 + options.seed, 110 + options.seed):
            yield [[[(cube, part)] for part in make_split(cube, labels, rule, seed=seed)[0]]]

    rows = (row(rule, list(cases(rule)), options) for rule in ("random:10%", "random:10"))
    print_table(["Ten draws", *HEADINGS], rows)


def rejection(options):
    """Leave out each class in turn, and count what is marked unknown at reject=0.05."""
    cube, labels = indian_pines()
    cases = [("Indian Pines, 10 %", cube, *make_split(cube, labels, "random:10%", seed=100)[0])]
    if options.folder:
        ((city, train),), ((_, test),) = potsdam(options.folder)
        cases.append(("Potsdam tiles", city, train, test))

    def mean_row(name, cube, train, test):
        runs = []
        for value in train.legend.ids:
            model = bandwise.fit(cube, train.take(train.ids != value), reject=0.05)
            unknown = model.predict(cube)[test.rows, test.columns] == model.unknown
            doubt, new = -outcome(model, [(cube, test)])[2], test.ids == value
            runs.append([unknown[new].mean(), unknown[~new].mean(), roc_auc_score(new, doubt)])
        return [name, *map(percent, np.mean(runs, axis=0))]

    headings = ["Scene", "Left-out class rejected", "Known classes rejected", "AUC of confidence"]
    print_table(headings, (mean_row(*case) for case in cases))


def synthetic_cases():
    def case(name, values, truth, ids):
        sample = np.random.default_rng(0).random(truth.shape) < 10_000 / truth.size
        cube = bandwise.open_cube(values)
        return name, [[[[labelled(cube, mask)] for mask in (ids, truth * sample * (ids == 0))]]]

    values, truth = scenes.drone(seed=1)
    yield case("Drone, 30 points per class", values, truth, scenes.points(truth, 30))
    yield case("Drone, one polygon per class", values, truth, scenes.polygons(truth, 1, 20))
    yield case("Drone, three polygons per class", values, truth, scenes.polygons(truth, 3, 20))
    yield case("Drone, one label per class", values, truth, scenes.points(truth, 1))
    values, truth = scenes.city(seed=1)
    yield case("City, 50 points per class", values, truth, scenes.points(truth, 50))
    yield case("City, a strip wall to wall", values, truth, truth * (np.arange(len(truth)) < 60))
    values, truth = scenes.city(bands=3, seed=1)
    yield case("City in 3 bands, 200 points per class", values, truth, scenes.points(truth, 200))
    for bands, count in ((100, 5), (100, 200), (1000, 20)):
        values, truth = scenes.laboratory(bands=bands, contrast=0.2 / bands**0.5, seed=1)
        name = f"Laboratory in {bands:,} bands, {count} points per class"
        yield case(name, values, truth, scenes.points(truth, count))
    yield case("Laboratory, swatches of each grain", *scenes.swatches(seed=1))
    values, truth = scenes.greys(seed=1)
    yield case(
        "Laboratory, classes that differ in brightness", values, truth, scenes.points(truth, 20)
    )


def synthetic(options):
    print_table(["Synthetic scene", *HEADINGS], (row(*case, options) for case in synthetic_cases()))


PARTS = {"suite": suite, "light": other_light, "pairs": pairs}
PARTS |= {"draws": draws, "rejection": rejection, "scenes": synthetic}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", default="auto", help="for light and pairs")
    parser.add_argument("--no-plain", action="store_true", help="skip the plain models")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for part in arguments.parts or PARTS:
        if arguments.folder or part not in ("suite", "pairs"):
            PARTS[part](arguments)
            print()
