"""A spectral library as the only labels: overall accuracy on labelled pixels, by model.

    python -m benchmarks.library [FOLDER]

Without a folder, only the library that is drawn from Indian Pines is run. FOLDER holds:

- `berlin/`: `EnMAP_BerlinUrbanGradient.bsq` and `library_berlin.sli` with its CSV, from the
  EnMAP-Box's example data (Okujeni, van der Linden and Hostert 2016, doi:10.5880/enmap.2016.002).
- `cities/`: `berlin-south`, `berlin-north` (HyMap, the same source) and `potsdam` (EnMAP), each as
  `NAME.tif` and `NAME-labels.tif`, with 1 roof, 2 pavement, 3 low vegetation and 4 tree. Berlin's
  labels are the class that covers over half of a pixel.
- `hysu/`: `Full.tif`, `Full_labels.tif` and `DLR_HySU_SVC_ASCII.txt`, from DLR's HySU benchmark
  (Cerra et al. 2021, doi:10.3390/rs13132559).
"""

import argparse
import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import bandwise
from bandwise.assess.draws import draw_per_class
from bandwise.tables import write_csv
from benchmarks.common import print_table

MODELS = ("auto", "sam", "svm", "random-forest")


def drawn_library(cube, labels, count, path):
    """Write some pixels of each class as a CSV of spectra. Give it, and the other labels."""
    cube = bandwise.open_cube(cube)
    labels = bandwise.read_labels(labels, cube)
    drawn = draw_per_class(labels.targets, [count] * len(labels.legend))
    some = labels.take(drawn)
    spectra = cube.spectra_at(some.rows, some.columns)[0].tolist()
    rows = ([own, *values] for own, values in zip(some.ids.tolist(), spectra, strict=True))
    write_csv(path, ["class", *map(str, cube.bands.used_wavelengths_nm)], rows)
    return path, labels.take(~drawn)


def cases(folder, scratch):
    """The name, the cube, the library and the test labels."""
    pines = "indian-pines"
    yield "Indian Pines, 10 of its pixels a class", pines, *drawn_library(pines, pines, 10, scratch)
    if folder is None:
        return
    south, north, potsdam = (
        (folder / f"cities/{name}.tif", folder / f"cities/{name}-labels.tif")
        for name in ("berlin-south", "berlin-north", "potsdam")
    )
    berlin, hysu = folder / "berlin/library_berlin.sli", folder / "hysu"
    yield (
        "Berlin south, Berlin library",
        berlin.with_name("EnMAP_BerlinUrbanGradient.bsq"),
        berlin,
        south[1],
    )
    yield "Berlin north, Berlin library", north[0], berlin, north[1]
    yield "Potsdam, Berlin library", potsdam[0], berlin, potsdam[1]
    library, _ = drawn_library(*north, 15, scratch)
    yield "Berlin south, 15 pixels a class of Berlin north", south[0], library, south[1]
    yield (
        "HySU, field spectra",
        hysu / "Full.tif",
        hysu / "DLR_HySU_SVC_ASCII.txt",
        hysu / "Full_labels.tif",
    )


def row(name, cube, library, labels, models, seeds):
    """The default model is run with several seeds, and its range is given."""
    cube = bandwise.open_cube(cube)
    test, cells = bandwise.read_labels(labels, cube), [name]
    for model in models:
        runs = range(seeds if model == "auto" else 1)
        maps = (bandwise.fit(cube, library, model, seed=seed).predict(cube) for seed in runs)
        right = [100 * np.mean(ids[test.rows, test.columns] == test.ids) for ids in maps]
        cells.append(
            f"{np.mean(right):.1f}" + f" ({min(right):.1f} to {max(right):.1f})" * (len(right) > 1)
        )
    return cells


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    logging.getLogger("bandwise").setLevel(logging.WARNING)
    with TemporaryDirectory() as scratch:
        found = cases(options.folder, Path(scratch) / "library.csv")
        rows = (row(*case, options.models, options.seeds) for case in found)
        print_table(("Scene, library", *options.models), rows)


if __name__ == "__main__":
    main()
