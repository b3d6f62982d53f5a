"""The main job: train, assess, map and report."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.assess.area import mapped_areas
from bandwise.assess.draws import within_limit
from bandwise.assess.folds import Folds
from bandwise.assess.splits import GivenSplit, parse_split
from bandwise.errors import BandwiseError
from bandwise.files import PathLike, check_outputs, publish
from bandwise.io.class_map import open_map
from bandwise.io.open_cube import open_cube
from bandwise.io.read_labels import pair_labels, read_labels
from bandwise.io.read_training_set import dataset_of
from bandwise.mapping.formats import files_of
from bandwise.mapping.memory import check_memory, parse_memory, room_for_labels
from bandwise.mapping.sparse import write_sparse
from bandwise.mapping.to_files import Outputs, map_to_files
from bandwise.mapping.workspace import workspace
from bandwise.models.adaptation import adapt
from bandwise.models.estimator import Estimator
from bandwise.models.file import save_model
from bandwise.models.registry import DEFAULT_MODEL
from bandwise.progress import log, timed
from bandwise.report.classification import SPLIT_LEGEND, write_report
from bandwise.workflows.assessing import accuracy_figures, assess_and_fit
from bandwise.workflows.model import Model
from bandwise.workflows.preparation import prepare
from bandwise.workflows.provenance import python_call, versions
from bandwise.workflows.result import Result

_FILES = ("model.safetensors", "metrics.json", "report.html", "held-out.csv")


def classify(
    cube: Any,
    labels: Any = None,
    *,
    out: PathLike,
    test_labels: Any = None,
    label_field: str | None = None,
    group_field: str | None = None,
    layer: str | None = None,
    unlabelled: str | float | None = None,
    split: str | None = None,
    gap: int | None = None,
    model: str = DEFAULT_MODEL,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    memory: str | int | None = None,
    probabilities: bool = False,
    overwrite: bool = False,
    command: str | None = None,
) -> Result:
    """Assess a model, map the cube with it, and write the map, the model and a report into `out`.

    `cube` is anything that `open_cube` takes; a data set's name brings its own labels. `labels`
    and `test_labels` are anything that `read_labels` takes. `split` is a rule such as "spatial"
    (the default) or "random:10%". `command` is shown in the report as the way to repeat the run.
    """
    command = command or python_call("classify", locals())
    timings: dict[str, float] = {}
    folder = Path(out)
    estimator = Estimator.named(model, settings or {}, seed=seed, device=device)
    if split is not None and test_labels is not None:
        raise BandwiseError("--test-labels and --split both choose the test pixels. Give one.")
    splitter, budget, seed = (
        parse_split(split or "spatial", gap),
        parse_memory(memory),
        estimator.options.seed,
    )

    with timed(timings, "reading"):
        cube, test = open_cube(cube), None
        reading: dict[str, Any] = {"label_field": label_field, "group_field": group_field}
        reading |= {"layer": layer, "unlabelled": unlabelled}
        data, estimator = prepare(cube, labels, estimator, budget, **reading)
        if test_labels is not None:
            with room_for_labels(budget) as room:
                test = within_limit(read_labels(test_labels, cube, room=room, **reading))
            train, test = pair_labels(data.labels, test)
            data, splitter = replace(data, labels=train), GivenSplit(test, gap=gap)
            for note in test.audit.notes:
                log.info(f"Test labels: {note}")
        files = _files_replaced(folder, probabilities)
        inputs = [*cube.files, *data.labels.files, *(test.files if test else ())]
        check_outputs(files, inputs, overwrite=overwrite)

    with timed(timings, "splitting"):
        dealt = splitter.divide(data, seed)
        log.info(dealt.description)
        folds = dealt if estimator.spec.quick else replace(dealt, masks=dealt.masks[:1])

    with workspace(folder / "map.tif") as work:
        assessed = assess_and_fit(data, estimator, folds, work.folder, timings)
        fitted, staged = assessed.fitted, work.staged
        limit = check_memory(budget, cube, fitted, refuse=False)
        mapped = map_to_files(
            cube,
            fitted,
            _outputs(staged, probabilities),
            work.tiles,
            adaptation=adapt(cube, fitted),
            memory=limit,
        )
        timings |= mapped.timings
        with timed(timings, "writing"):
            save_model(fitted, staged / "model.safetensors")
            _write_split(staged / "split.tif", folds)
            areas = mapped_areas(open_map(staged / "map.tif"))
        metrics = {
            **accuracy_figures(assessed, data, {cube: _outputs(staged, probabilities)}, staged),
            "split": dealt.to_json(),
            "model": model,
            "settings": fitted.settings,
            "seed": seed,
            "training_pixels": fitted.training_count,
            "details": fitted.details,
            "cube": cube.describe(),
            "labels": data.labels.summary(),
            "test_labels": test.summary() if test else None,
            "areas": areas.to_json(),
            "unknown_share": mapped.unknown_share,
            "probabilities_written": probabilities,
            "command": command,
            "versions": versions(),
            "timings": {step: round(seconds, 3) for step, seconds in timings.items()},
        }
        text = json.dumps(metrics, indent=2, ensure_ascii=False, allow_nan=False)
        (staged / "metrics.json").write_text(text + "\n", encoding="utf-8")
        dataset = dataset_of(cube)
        credit = f"{dataset.credit}. Terms: {dataset.terms}." if dataset else None
        write_report(staged, metrics, {"map": cube}, data, folds, areas, credit)
        publish(staged, folder, replaces=[file.name for file in files])
    return Result(Model(fitted), metrics, folder)


def _outputs(folder: Path, probabilities: bool) -> Outputs:
    return Outputs(
        map=folder / "map.tif",
        confidence=folder / "confidence.tif",
        probabilities=folder / "probabilities.tif" if probabilities else None,
    )


def _files_replaced(folder: Path, probabilities: bool) -> list[Path]:
    """With sidecars and an earlier run's probabilities, which would describe the wrong map."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        probabilities |= json.loads((folder / "metrics.json").read_bytes())["probabilities_written"]
    rasters = [*_outputs(folder, probabilities).files, *files_of(folder / "split.tif")]
    return [*rasters, *(folder / name for name in _FILES)]


def _write_split(path: Path, split: Folds) -> None:
    flat = split.labels.flat
    everything = np.ones(len(flat), bool)
    bands = {
        f"fold {number}": (flat, train + np.uint8(2) * test)
        for number, (train, test) in enumerate(split.masks or [(everything, ~everything)], 1)
    }
    write_sparse(path, split.labels.grid, bands, SPLIT_LEGEND)
