"""What HSIMAE gains from pretraining on unlabelled plots of trees.

    python -m benchmarks.pretraining FOLDER OUT [--draws 5]

FOLDER holds OSBS_{1..39}.tif and crowns.gpkg; README.md gives their source. Every third plot
tests. The others pretrain without labels, and a few of them, drawn by a seed, are labelled.
OUT keeps the weights and the study, so that a second call continues.
"""

import argparse
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy.stats import t as student

import bandwise
from benchmarks.common import print_table

SMALL = {"width": 64, "depth": 4}
"""A twelfth of the paper's network, for one processor core."""
EPOCHS = {1: 20, 6: 5}
"""Epochs of fine-tuning, by the number of labelled plots."""
MEASURES = ("overall_accuracy", "average_accuracy")


def species(plot, crowns):
    with suppress(bandwise.BandwiseError):  # Two plots hold no crown.
        return len(bandwise.read_labels(crowns, plot, label_field="species").legend)
    return 0


def manifest(path, plots):
    path.write_text("\n".join(["cube", *map(str, plots)]), encoding="utf-8")
    return path


def pretrained(path, plots, **settings):
    if not path.exists():
        start = time.process_time()
        bandwise.pretrain(plots, path, **SMALL, **settings)
        print(f"{path.name}: {time.process_time() - start:.0f} s of processor time", flush=True)
    return path


def experiment(folder, out, pool, tested, count, draws):
    crowns, rng = folder / "crowns.gpkg", np.random.default_rng(count)
    mixed = [plot for plot in pool if species(plot, crowns) > (count == 1)]
    if count == 1:
        drawn = rng.choice(mixed, (draws, 1), replace=False)
    else:
        drawn = [rng.choice(mixed, count, replace=False) for _ in range(draws)]
    shared = {"train": crowns, "test": crowns, "label_field": "species", "adapt": "never"}
    shared["test_cube"] = manifest(out / "test.csv", tested)
    scenes = [
        shared | {"cube": manifest(out / f"{count}-{n}.csv", plots), "name": f"draw {n}"}
        for n, plots in enumerate(drawn)
    ]
    return {"name": f"{count} labelled", "scenes": scenes, "settings": {"epochs": EPOCHS[count]}}


def rows(results):
    """Each model's means over the draws, and its gain on the first with a 95 % interval."""
    table = {}
    for row in results:
        figures = [100 * row[measure] for measure in MEASURES]
        table.setdefault(row["experiment"], {}).setdefault(row["model"], []).append(figures)
    for name, models in table.items():
        first = next(iter(models.values()))
        for model, figures in models.items():
            gains = np.subtract(figures, first)
            margins = student.ppf(0.975, len(gains) - 1) * gains.std(0, ddof=1) / len(gains) ** 0.5
            cells = [
                f"{mean:.1f}" + f" ({gain:+.1f} ± {margin:.1f})" * (figures is not first)
                for mean, gain, margin in zip(
                    np.mean(figures, 0), gains.mean(0), margins, strict=True
                )
            ]
            yield name, model, *cells


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--draws", type=int, default=5)
    options = parser.parse_args()
    folder, out = options.folder.resolve(), options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    plots = {number: folder / f"OSBS_{number}.tif" for number in range(1, 40)}
    tested = [plot for number, plot in plots.items() if number % 3 == 0]
    pool = [plot for plot in plots.values() if plot not in tested]
    weights = pretrained(out / "pretrained.safetensors", pool, epochs=10)
    # The control has the same principal components, and has learned nothing.
    untrained = pretrained(
        out / "untrained.safetensors", pool, epochs=1, learning_rate=1e-12, pretraining_patches=64
    )
    networks = {
        "Not pretrained": SMALL | {"pretraining_epochs": 0},
        "Pretrained on the labelled plots": SMALL,
        "The components of 26 plots, not pretrained": {"weights": untrained},
        "Pretrained on 26 plots": {"weights": weights},
    }
    models = [{"model": "hsimae", "name": name, "settings": own} for name, own in networks.items()]
    models.append("auto")
    one, several = (experiment(folder, out, pool, tested, n, options.draws) for n in EPOCHS)
    # With several plots, the two controls would double the time.
    experiments = [one | {"models": models}, several | {"models": [models[0], *models[3:]]}]
    study = {"experiments": experiments, "maps": False, "tsne": False}
    results = bandwise.study(study, out / "study")
    assert not results.failures, results.failures
    print_table(["Plots", "Model", "OA (gain)", "AA (gain)"], rows(results.results))


if __name__ == "__main__":
    main()
