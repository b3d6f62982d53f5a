"""Mapping with the SVM and the forest, against scikit-learn's `predict` with the same model.

Both sides are timed whole, from the cube in memory to class ids, principal components included.
"""

import argparse

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC

import bandwise
from benchmarks.common import best_times, indian_pines, large_cube, print_table
from tests.scenes import make_split


def compare(name, cube, repeats):
    scene, labels = indian_pines()
    train = make_split(scene, labels, "random:10%")[0].train
    settings = {"trees": 500} if name == "random-forest" else {}
    model = bandwise.fit(scene, train, model=name, **settings)
    project = model.fitted.classifier.project
    if name == "svm":
        peer = SVC(C=model.settings["C"], gamma=model.settings["gamma"])
    else:
        peer = RandomForestClassifier(500, random_state=0, n_jobs=-1)
    peer.fit(project(scene.spectra_at(train.rows, train.columns)[0]), train.ids)
    maps = {}

    def ours():
        maps["ours"] = model.predict(cube).ravel()

    def theirs():
        maps["theirs"] = peer.predict(project(cube.reshape(-1, cube.shape[2]).astype(np.float32)))

    fast, slow = best_times(ours, theirs, repeats=repeats)
    pixels = len(maps["ours"])
    differing = int((maps["ours"] != maps["theirs"]).sum())
    return name, f"{pixels / fast:,.0f}", f"{pixels / slow:,.0f}", f"{slow / fast:.1f}x", differing


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    values = large_cube(arguments.side, arguments.side)
    print_table(
        ("Model", "Bandwise, pixels/s", "scikit-learn, pixels/s", "Ratio", "Pixels that differ"),
        (compare(name, values, arguments.repeats) for name in ("svm", "random-forest")),
    )
