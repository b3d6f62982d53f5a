"""Every feature, through the Python API and the command line, beside a peer.

    python -m benchmarks
    python -m benchmarks --only models --models auto svm --scenes large

The scenes are synthetic, in shapes that nothing is tuned to. API times are the best of the repeats
in this process; command times include start-up. The ratio is the peer's time over the API's.
"""

import argparse
import logging
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import rasterio

import bandwise
from bandwise.assess.area import mapped_areas
from bandwise.data.training_set import TrainingSet
from bandwise.io.class_map import open_map
from bandwise.models.registry import model_spec
from bandwise.report.classification import write_report
from benchmarks import auto_scenes, labels, peers, readers
from benchmarks.common import best_times, print_table
from tests.scenes import make_split

# Rows, columns, bands, classes, and the side and number per class of the labelled squares.
SCENES = {"small": (131, 187, 57, 5, 5, 8), "large": (1103, 761, 113, 23, 7, 12)}
# One model of each family. Those that would take minutes on the large scene skip it unless named.
MODELS = ["auto", "svm", "hybridsn", "mlp"]
SLOW_MODELS = ["random-forest", "convvitmamba", "vit", "hybridkan", "morphmamba"]
EPOCHS = 3


class Scene(NamedTuple):
    name: str
    values: np.ndarray
    ids: np.ndarray
    cube: Path
    labels: Path
    folder: Path


def make_scene(name, folder):
    rows, columns, bands, classes, side, count = SCENES[name]
    values, truth = auto_scenes.drone(max(rows, columns), bands, classes, max(rows // 16, 24), 7)
    values = np.clip(values[:rows, :columns] * 3000, 1, 65535).astype(np.uint16)
    ids = auto_scenes.polygons(truth[:rows, :columns], count, side, 7).astype(np.uint8)
    folder.mkdir()
    np.save(folder / "labels.npy", ids)
    cube = readers.WRITERS["bil"](folder, values)
    return Scene(name, values, ids, cube, folder / "labels.npy", folder)


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def command(*arguments):
    return partial(python, "-m", "bandwise", *arguments)


def row(task, scene, api, cli, peer_name, peer, repeats):
    """`peer` is a function to time, or a time."""
    timed = [api, peer] if callable(peer) else [api]
    ours, theirs, *_ = *best_times(*timed, repeats=repeats), peer
    whole = f"{best_times(cli, repeats=1)[0]:.2f}" if cli else ""
    ratio = f"{theirs / ours:.{1 if theirs > ours / 5 else 2}f}x"
    return task, scene, f"{ours:.3f}", whole, peer_name, f"{theirs:.3f}", ratio


def start_up(_, options):
    peer = partial(python, "-c", "import spectral")
    api = partial(python, "-c", "import bandwise")
    yield row("import; `--help`", "", api, command("--help"), "`import spectral`", peer, 3)


def reading(scene, options):
    for name in "bsq", "bil", "bip", "npy", "tiff-tiled", "tiff-zstd", "matlab5", "hdf5":
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = readers.WRITERS[name](Path(folder), scene.values)
            axes = "row,column,band" if name == "hdf5" else None
            cli = command("info", path, *(["--axes", axes] if axes else []))
            api = partial(bandwise.info, path, axes=axes)
            library, peer = peers.band_ranges(path)
            yield row(f"`info`, {name}", scene.name, api, cli, library, peer, options.repeats)


def splitting(scene, options):
    cube = bandwise.open_cube(scene.cube)
    gap = make_split(cube, bandwise.read_labels(scene.labels, cube)).gap

    def api():
        return make_split(cube, bandwise.read_labels(scene.labels, cube), gap=gap)

    peer = partial(peers.group_folds, scene.ids, gap)
    yield row("Spatial split", scene.name, api, None, "SciPy, scikit-learn", peer, options.repeats)


def models(scene, options):
    names = options.models or MODELS + (SLOW_MODELS if scene.name == "small" else [])
    out, saved = scene.folder / "out", scene.folder / "model.safetensors"
    for name in names:
        settings = {} if model_spec(name).quick else {"epochs": EPOCHS, "validation": 0}
        model = bandwise.fit(scene.cube, scene.labels, name, **settings)
        model.save(saved)
        peer_name, fit_seconds, map_seconds = peers.model_times(model, scene.values, scene.ids)
        cli = command(
            *("classify", scene.cube, "--labels", scene.labels, "--model", name, "--out", out),
            *("--overwrite", *(f"--set={key}={value}" for key, value in settings.items())),
        )
        api = partial(bandwise.fit, scene.cube, scene.labels, name, **settings)
        yield row(f"Fit {name}; `classify`", scene.name, api, cli, peer_name, fit_seconds, 1)
        cli = command("predict", saved, scene.cube, "--out", out / "again.tif", "--overwrite")
        api = partial(model.predict, scene.cube)
        model.predict(scene.values[:64, :64])
        yield row(f"Map {name}; `predict`", scene.name, api, cli, peer_name, map_seconds, 1)


def checking(scene, options):
    out, repeats = scene.folder / "checked", options.repeats
    result = bandwise.classify(scene.cube, scene.labels, out=out, split="random:10")
    mapped, truth, points = (scene.folder / name for name in ("m.tif", "t.tif", "p.gpkg"))
    with rasterio.open(out / "map.tif") as raster:
        labels.write_raster(mapped, raster.read(1))
    labels.write_raster(truth, scene.ids)

    api, cli = (
        partial(bandwise.evaluate, mapped, truth),
        command("evaluate", mapped, "--labels", truth),
    )
    peer = partial(labels.check_whole, mapped, truth)
    yield row("`evaluate`", scene.name, api, cli, "scikit-learn, no intervals", peer, repeats)

    api = partial(bandwise.sample, mapped, points, overwrite=True)
    counts = [entry["points"] for entry in api()["classes"]]
    peer = partial(labels.sample_whole, mapped, scene.folder / "theirs.gpkg", counts)
    cli = command("sample", mapped, "--out", points, "--overwrite")
    yield row("`sample`", scene.name, api, cli, "GeoPandas", peer, repeats)

    cube, areas = bandwise.open_cube(scene.cube), mapped_areas(open_map(out / "map.tif"))
    data = TrainingSet.of([cube], [bandwise.read_labels(scene.labels, cube)])
    split = make_split(cube, data.labels, "random:10")
    api = partial(write_report, out, result.metrics, {"map": cube}, data, split, areas, None)
    peer = partial(peers.report_figures, scene.cube, out, scene.ids)
    yield row("Report", scene.name, api, None, "Matplotlib", peer, repeats)


def exporting(scene, options):
    saved, out = scene.folder / "network.safetensors", scene.folder / "network.onnx"
    model = bandwise.fit(scene.cube, scene.labels, "hybridsn", epochs=1)
    model.save(saved)
    api = partial(bandwise.export, saved, out, overwrite=True)
    cli = command("export", saved, "--out", out, "--overwrite")
    peer = partial(peers.bare_export, model, scene.folder / "bare.onnx")
    yield row("`export`", scene.name, api, cli, "`torch.onnx`, unchecked", peer, 2)


def studying(scene, options):
    file, outs = scene.folder / "study.toml", (scene.folder / f"study-{n}" for n in range(9))
    file.write_text(
        f"scenes = [{{ cube = '{scene.cube}', labels = '{scene.labels}' }}]\n"
        "models = ['hybridsn']\nsplit = 'random:50%'\nruns = 2\n",
        encoding="utf-8",
    )
    parts = {}

    def api():
        parts.update(bandwise.study(file, next(outs)).seconds)

    (seconds,) = best_times(api, repeats=1)
    (whole,) = best_times(command("study", file, "--out", next(outs)), repeats=1)
    limit = parts["training"] + parts["scoring"] + parts["mapping"]
    figures = f"{seconds:.3f}", f"{whole:.2f}", "Its training and scoring", f"{limit:.3f}"
    yield "`study`, 2 runs", scene.name, *figures, f"{limit / seconds:.1f}x"


PARTS = {
    start_up: ["small"],
    reading: SCENES,
    splitting: SCENES,
    models: SCENES,
    checking: SCENES,
    exporting: ["small"],
    studying: ["small"],
}


def main():
    names = [part.__name__ for part in PARTS]
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--only", nargs="+", default=names, choices=names)
    parser.add_argument("--scenes", nargs="+", default=list(SCENES), choices=list(SCENES))
    parser.add_argument("--models", nargs="+")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    logging.getLogger("bandwise").setLevel(logging.ERROR)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        scenes = [make_scene(name, Path(folder, name)) for name in options.scenes]
        print_table(
            ("Task", "Scene", "API, s", "Command, s", "Peer", "Peer, s", "Ratio"),
            (
                line
                for part, sizes in PARTS.items()
                for scene in scenes
                if part.__name__ in options.only and scene.name in sizes
                for line in part(scene, options)
            ),
        )


if __name__ == "__main__":
    main()
