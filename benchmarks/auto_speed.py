"""The default model's speed and memory, each beside its rival in the same run.

python -m benchmarks.auto_speed [mapping] [fit] [labels]
"""

import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil

import bandwise
from benchmarks import auto_scenes as scenes
from benchmarks.common import best_times, indian_pines, large_cube, print_table
from tests.scenes import make_split

FOREST_PIXELS = 100_000
"""The forest's time is linear in pixels, so it maps this many and the time is scaled."""


def mapping():
    from sklearn.ensemble import RandomForestClassifier

    pines, labels = indian_pines()
    tenth = make_split(pines, labels, "random:10%")[0].train
    values = large_cube(1000, 1000)
    cube, spectra = bandwise.open_cube(values), values.reshape(-1, values.shape[2])
    # A forest of 10 % is the faster rival: on every label its trees are deeper.
    forest = RandomForestClassifier(500, n_jobs=-1, random_state=0)
    forest.fit(pines.read()[tenth.rows, tenth.columns], tenth.ids)
    models = [bandwise.fit(pines, train) for train in (tenth, labels)]
    sample, *times = best_times(
        lambda: forest.predict(spectra[:FOREST_PIXELS]),
        *(lambda model=model: model.predict(cube) for model in models),
        repeats=2,
    )
    rival = sample * len(spectra) / FOREST_PIXELS
    rows = [
        [name, f"{seconds:.2f}", f"{rival:.1f}", f"{rival / seconds:.1f}"]
        for name, seconds in zip(("10 % of the labels", "Every label"), times, strict=True)
    ]
    print_table(["1,000 x 1,000 x 200, fitted on", "auto, s", "Forest of 10 %, s", "Ratio"], rows)


def fit():
    cube, labels = indian_pines()
    tenth = make_split(cube, labels, "random:10%")[0].train
    own, whole = best_times(lambda: bandwise.fit(cube, tenth), lambda: bandwise.fit(cube, labels))
    bandwise.fit(cube, tenth, "hybridsn-mish", epochs=1)  # Its imports are not its fit.
    (rival,) = best_times(lambda: bandwise.fit(cube, tenth, "hybridsn-mish"), repeats=1)
    print_table(
        ["auto on 10 %, s", "Modified HybridSN, s", "Ratio", "auto on every label, s"],
        [[f"{own:.2f}", f"{rival:.1f}", f"{rival / own:.0f}", f"{whole:.2f}"]],
    )


def _fit_many(folder, count):
    """In a process of its own: seconds, its peak resident bytes, and accuracy on other pixels."""
    cube, truth = bandwise.open_cube(folder / "cube.npy"), np.load(folder / "truth.npy")
    turns = np.random.default_rng(0).permutation(truth.size).reshape(truth.shape)
    few, train, test = (
        bandwise.read_labels(truth * mask, cube)
        for mask in (turns < 50, turns < count, turns >= truth.size - 100_000)
    )
    bandwise.fit(cube, few)  # Loads compiled code and the cube's statistics.
    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.01):
            peak[0] = max(peak[0], psutil.Process().memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    model = bandwise.fit(cube, train)
    seconds = time.perf_counter() - start
    done.set()
    ids = model.predict(cube)[test.rows, test.columns]
    return seconds, peak[0], (ids == test.ids).mean()


def labels():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        values, truth = scenes.city(1100, bands=100, classes=10)
        np.save(folder / "cube.npy", (values * 5000).astype(np.int16))
        np.save(folder / "truth.npy", truth)
        del values

        def measure(count):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                seconds, peak, accuracy = pool.submit(_fit_many, folder, count).result()
            return [f"{count:,}", f"{seconds:.1f}", f"{peak / 1e9:.2f}", f"{100 * accuracy:.2f}"]

        headings = ["Labels in a city of 1,100 x 1,100 x 100", "Fit, s", "Peak GB", "Overall"]
        print_table(headings, map(measure, (100_000, 1_000_000)))


PARTS = {"mapping": mapping, "fit": fit, "labels": labels}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
        print()
