"""The labelling page in headless Chromium: its speed and memory; and what its advice is worth.

    python -m benchmarks.page start stroke
    python -m benchmarks.page large --gigabytes 20
    python -m benchmarks.page advice --potsdam FOLDER

Potsdam is the EnMAP-Box's example scene, as `cube.tif` and `labels.tif`.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
from sklearn.ensemble import RandomForestClassifier

import bandwise
from bandwise.app.draft import Draft
from bandwise.app.features import Features
from bandwise.app.guidance import Guide
from bandwise.data.scene import Scene
from benchmarks.campaigns import polygons
from benchmarks.common import best_times, indian_pines, large_cube, print_table
from benchmarks.large_scene import TRANSFORM, generated
from tests.campaigns import write_line
from tests.labelling import User, browsing, labelling

RANDOM_LABELS, BATCH = 150, 5


def first_picture(browser, cube, labels):
    began = time.perf_counter()
    with labelling(cube, "--labels", labels) as (_, address):
        user = User(browser, address)
        seconds = time.perf_counter() - began
        user.page.close()
    return seconds


def start(folder, options):
    """The browser is already running, as a user's is."""
    flight, fields, *_ = bandwise.example(folder)
    with browsing() as browser:
        for name, labels in (("no labels", folder / "new.gpkg"), ("labels", fields)):
            times = [first_picture(browser, flight, labels) for _ in range(options.runs)]
            yield f"Indian Pines with {name}", f"{np.median(times):.1f}"


start.headings = "From the command to the first picture|Seconds"


def time_strokes(user, places):
    """The median seconds from the end of a stroke to the draft, and to the final map."""
    times = []
    for place in places:
        user.page.wait_for_selector(".class-map.final")
        user.page.wait_for_selector(".figure:not(.stale)")
        user.drag(place, np.add(place, 12))
        began, own = time.perf_counter(), []
        for state in ("draft", "final"):
            shown = f"() => document.querySelector('.class-map.{state}')"
            user.page.wait_for_function(shown, polling=10)
            own.append(time.perf_counter() - began)
        times.append(own)
    return np.median(times, axis=0)


def stroke(folder, options):
    """Sixteen classes of six squares each, in a cube that fills the view pixel for pixel."""
    values, labels = large_cube(700, 1000), folder / "fields.gpkg"
    cube = write_line(folder / "cube.tif", values)
    polygons(indian_pines()[1].to_array(), np.random.default_rng(0), 6, labels)
    with browsing() as browser, labelling(cube, "--labels", labels) as (_, address):
        user = User(browser, address)
        user.page.evaluate("bandwise.flyTo([500, 350], 0)")
        time.sleep(2)
        assert user.screen(1000, 0)[0] - user.screen(0, 0)[0] == 1000
        draft, final = time_strokes(user, [(200 + 60 * n, 400) for n in range(options.runs)])
    drawn = bandwise.read_labels(labels, cube)
    spectra, forest = values.astype(np.float32), RandomForestClassifier(100, n_jobs=-1)

    def refit_and_map():
        forest.fit(spectra[drawn.rows, drawn.columns], drawn.ids)
        forest.predict(spectra.reshape(-1, spectra.shape[2]))

    (peer,) = best_times(refit_and_map)
    yield "The draft", f"{draft:.2f}", f"{peer / draft:.1f}x"
    yield "The default model's map, after the draft", f"{final:.2f}", f"{peer / final:.1f}x"
    yield "A 100-tree forest, on spectra in memory and with no drawing", f"{peer:.2f}", ""


stroke.headings = "From a stroke to|Seconds|Against the forest"


def large(folder, options):
    """Open it, fly to ten far places and draw at each, then zoom out to all of it."""
    labels = folder / "fields.gpkg"
    polygons(indian_pines()[1].to_array(), np.random.default_rng(0), 6, labels, TRANSFORM)
    with generated(folder, options.gigabytes, "bil") as cube, browsing() as browser:
        side, began = bandwise.open_cube(cube).shape[0], time.perf_counter()
        with labelling(cube, "--labels", labels) as (process, address):
            user, peak = User(browser, address), 0
            seconds = time.perf_counter() - began

            def watch(until):
                nonlocal peak
                time.sleep(1.5)
                while not user.page.locator(until).count():
                    peak = max(peak, psutil.Process(process.pid).memory_info().rss)
                    time.sleep(0.02)

            for place in np.random.default_rng(0).integers(500, side - 500, (10, 2)).tolist():
                user.page.evaluate("place => bandwise.flyTo(place, 0)", place)
                watch(".class-map")
                user.drag(place, np.add(place, 12))
                watch(".class-map.final")
            user.page.evaluate("side => bandwise.frame([0, 0, side, side])", side)
            watch(".class-map.draft")
    yield f"{options.gigabytes:g} GB", f"{seconds:.1f}", f"{peak / 1e6:.0f}"


large.headings = "Cube|Seconds to the first picture|Peak MB"


def labels_needed(cube, reference, seed):
    """From one label of each class, with the reference answering. The default model is scored."""
    rng, features = np.random.default_rng(seed), Features(Scene((cube,)))
    reference = replace(reference, groups=np.arange(len(reference)))
    first = [rng.choice(np.flatnonzero(reference.ids == own)) for own in reference.legend.ids]

    def accuracy(chosen):
        ids = bandwise.fit(cube, reference.take(np.unique(chosen))).predict(cube)
        return np.delete(ids[reference.rows, reference.columns] == reference.ids, chosen).mean()

    draws = ([*first, *rng.permutation(len(reference))[:RANDOM_LABELS]] for _ in range(3))
    goal = np.mean([accuracy(chosen) for chosen in draws])
    candidates = np.sort(rng.permutation(len(reference))[:2500])
    guide = Guide.of(features, reference.rows[candidates], reference.columns[candidates])
    chosen = first.copy()
    while len(chosen) - len(first) < 2 * RANDOM_LABELS:
        labels = reference.take(np.unique(chosen))
        probabilities = Draft.fit(features, labels).probabilities(guide.values)
        chosen += candidates[guide.next_places(features, labels, probabilities, BATCH)].tolist()
        if accuracy(chosen) >= goal:
            break
    return goal, len(chosen) - len(first)


def advice(folder, options):
    scenes = {"Indian Pines": indian_pines()}
    if options.potsdam:
        cube = bandwise.open_cube(options.potsdam / "cube.tif")
        scenes["Potsdam"] = cube, bandwise.read_labels(options.potsdam / "labels.tif", cube)
    for name, scene in scenes.items():
        # The constants were chosen on seeds below 100.
        goals, needed = np.transpose([labels_needed(*scene, 100 + n) for n in range(options.runs)])
        yield name, f"{100 * goals.mean():.1f}", ", ".join(f"{own:.0f}" for own in needed)


advice.headings = f"Scene|Accuracy of {RANDOM_LABELS} random labels|Advised labels that reach it"


def main():
    parts = {part.__name__: part for part in (start, stroke, large, advice)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--gigabytes", type=float, default=20)
    parser.add_argument("--potsdam", type=Path)
    parser.add_argument("--folder", type=Path, help="Where the generated files go.")
    options = parser.parse_args()
    for part in map(parts.get, options.parts):
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            print_table(part.headings.split("|"), part(Path(folder), options))


if __name__ == "__main__":
    main()
