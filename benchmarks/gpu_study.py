"""Ten runs of a network in a study on a GPU, against the same runs one after another."""

import argparse
import logging
import time
from tempfile import TemporaryDirectory
from unittest.mock import patch

import bandwise
from benchmarks.common import print_table

MODELS = ["mlp", "cnn2d", "hybridsn", "ssftt", "vit", "convvitmamba"]


def timed_study(model, runs, **settings):
    """Seconds, with the study's scoring and report, and each run's accuracy."""
    study = {"scenes": ["indian-pines"], "models": [model], "split": "random:10%", "runs": runs}
    with TemporaryDirectory() as out:
        start = time.perf_counter()
        found = bandwise.study(study, out, device="cuda", maps=False, tsne=False, settings=settings)
        seconds = time.perf_counter() - start
    assert not found.failures, found.failures
    return seconds, [row["overall_accuracy"] for row in found.results]


def measure(model, runs):
    timed_study(model, 1, epochs=2)  # This loads the libraries.
    ours, accuracies = timed_study(model, runs)
    with patch("bandwise.studies.execution.side_by_side", lambda *_: ([], 1)):
        theirs, expected = timed_study(model, runs)
    same = "yes" if accuracies == expected else "no"
    return model, f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.1f}x", same


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--runs", type=int, default=10)
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    print_table(
        ["Network", "One after another, s", "Side by side, s", "Ratio", "Same accuracies"],
        (measure(model, arguments.runs) for model in arguments.models),
    )


if __name__ == "__main__":
    main()
