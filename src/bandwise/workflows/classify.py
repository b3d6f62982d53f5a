"""The main job: train, assess, map and report."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.assess.area import mapped_areas
from bandwise.assess.metrics import Accuracy
from bandwise.assess.splits import Rule, Split, given_split, make_split, random_split
from bandwise.data.cube import Cube
from bandwise.data.labels import Labels
from bandwise.errors import BandwiseError
from bandwise.files import PathLike, check_outputs, publish
from bandwise.io.class_map import open_map
from bandwise.io.datasets import Dataset, find_dataset
from bandwise.io.open_cube import open_cube
from bandwise.io.read_labels import pair_labels, read_labels
from bandwise.mapping.formats import files_of
from bandwise.mapping.memory import check_memory, fitting_limit, parse_memory
from bandwise.mapping.sparse import write_sparse
from bandwise.mapping.to_files import Outputs, map_to_files
from bandwise.mapping.workspace import workspace
from bandwise.models.contract import Training, checked_seed
from bandwise.models.devices import check_device
from bandwise.models.file import save_model
from bandwise.models.fitted import FittedModel, fit_model, require_two_classes
from bandwise.models.registry import DEFAULT_MODEL, model_spec
from bandwise.progress import log, progress
from bandwise.report.classification import SPLIT_LEGEND, write_report
from bandwise.workflows.assessment import run_fold, summarise
from bandwise.workflows.model import Model
from bandwise.workflows.provenance import python_call, versions
from bandwise.workflows.result import Result

_PAPERS_RULE = Rule.parse("random:10%")
_FILES = ("model.safetensors", "metrics.json", "report.html")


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
    settings, folder, seed = dict(settings or {}), Path(out), checked_seed(seed)
    spec = model_spec(model)
    spec.settings.parse(model, settings)
    if split is not None and test_labels is not None:
        raise BandwiseError("--test-labels and --split both choose the test pixels. Give one.")
    Rule.parse(split or "spatial")
    check_device(device)
    budget = parse_memory(memory)

    with _timed(timings, "reading"):
        cube = open_cube(cube)
        labels, test = _read(
            cube,
            labels,
            test_labels,
            label_field=label_field,
            group_field=group_field,
            layer=layer,
            unlabelled=unlabelled,
        )
        tests = [] if test is None else [test]
        files = _files_replaced(folder, probabilities)
        inputs = [*cube.files, *(file for table in (labels, *tests) for file in table.files)]
        check_outputs(files, inputs, overwrite=overwrite)
        count = sum(map(len, (labels, *tests)))
        limit = fitting_limit(budget, cube, model, settings, device, count)
        for note in (*cube.notes, *labels.audit.notes):
            log.info(note)
        for note in test.audit.notes if test else ():
            log.info(f"Test labels: {note}")

    with _timed(timings, "splitting"):
        if test is None:
            folds = make_split(cube, labels, split or "spatial", gap=gap, seed=seed)
        else:
            folds = given_split(cube, labels, test, gap=gap)
        log.info(folds.description)
        dealt = len(folds)
        if not spec.quick:
            folds = replace(folds, masks=folds.masks[:1])

    with workspace(folder / "map.tif") as work:
        training = Training(cube, labels, seed, device, limit, checkpoint=work.folder / "training")
        fitted, figures = _assess_and_fit(model, settings, training, folds, spec.quick, timings)
        staged = work.staged
        limit = check_memory(budget, cube, fitted, refuse=False)
        mapped = map_to_files(
            cube, fitted, _outputs(staged, probabilities), work.tiles, memory=limit
        )
        timings |= mapped.timings
        with _timed(timings, "writing"):
            save_model(fitted, staged / "model.safetensors")
            _write_split(staged / "split.tif", folds)
            areas = mapped_areas(open_map(staged / "map.tif"))
        metrics = {
            **figures,
            "split": {
                "kind": folds.kind,
                "folds": dealt,
                "gap_pixels": int(folds.gap),
                "description": folds.description,
            },
            "model": model,
            "settings": fitted.settings,
            "seed": seed,
            "training_pixels": len(fitted.trained.flat),
            "details": fitted.details,
            "cube": cube.describe(),
            "labels": labels.summary(),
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
        dataset = _dataset(cube)
        credit = f"{dataset.credit}. Terms: {dataset.terms}." if dataset else None
        write_report(staged, metrics, cube, folds, areas, credit)
        publish(staged, folder, replaces=[file.name for file in files])
    return Result(Model(fitted), metrics, folder)


@contextmanager
def _timed(timings: dict[str, float], step: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timings[step] = timings.get(step, 0) + time.perf_counter() - start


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


def _dataset(cube: Cube) -> Dataset | None:
    return find_dataset((cube.origin or {}).get("source"))


def _read(
    cube: Cube, labels: Any, test_labels: Any, **options: Any
) -> tuple[Labels, Labels | None]:
    if labels is None:
        if not (dataset := _dataset(cube)):
            raise BandwiseError(f"{cube.name} has no labels of its own. Name them: --labels FILE.")
        labels = dataset.name
    train = read_labels(labels, cube, **options)
    require_two_classes(train)
    if test_labels is None:
        return train, None
    return pair_labels(train, read_labels(test_labels, cube, **options))


def _assess_and_fit(
    model: str,
    settings: Mapping[str, Any],
    training: Training,
    split: Split,
    quick: bool,
    timings: dict[str, float],
) -> tuple[FittedModel, dict[str, Any]]:
    """The model to deliver, and the figures of its assessment."""
    spatial = split.kind in ("groups", "blocks")
    runs = {"fold": split}
    if spatial and quick and len(split):
        runs["random"] = random_split(split.labels, _PAPERS_RULE, split.gap, training.seed)
    refit = spatial or not len(split)
    figures: dict[str, dict[str, Any]] = {}
    with progress("Fitting", sum(map(len, runs.values())) + refit, "models") as advance:
        with _timed(timings, "assessing"):
            for kind, folds in runs.items():
                outcomes = []
                for number in range(len(folds)):
                    train, test = folds[number]
                    assert training.checkpoint is not None
                    checkpoint = training.checkpoint.with_name(f"{kind}-{number}")
                    fold = replace(training, labels=train, checkpoint=checkpoint)
                    fitted, tested = run_fold(model, settings, fold, test)
                    outcomes.append(tested)
                    advance(1)
                if outcomes:
                    figures[kind] = summarise(outcomes, seed=training.seed)
        if refit:
            with _timed(timings, "fitting"):
                fitted = fit_model(model, replace(training, labels=split.for_fitting), settings)
        else:
            timings["fitting"] = tested.fit_seconds
            timings["assessing"] -= tested.fit_seconds
    headline = figures.get("fold") or _unassessed(split.labels)
    return fitted, headline | {"random_pixels": figures.get("random")}


def _unassessed(labels: Labels) -> dict[str, Any]:
    nothing = labels.ids[:0]
    blank = ("position_only_accuracy", "median_distance_pixels", "intervals", "reliability")
    return {
        **Accuracy.of(nothing, nothing, labels.legend).to_json(),
        **dict.fromkeys((*blank, "expected_calibration_error")),
        "test_groups": 0,
        "folds": [],
    }


def _write_split(path: Path, split: Split) -> None:
    flat = split.labels.flat
    everything = np.ones(len(flat), bool)
    bands = {
        f"fold {number}": (flat, train + np.uint8(2) * test)
        for number, (train, test) in enumerate(split.masks or [(everything, ~everything)], 1)
    }
    write_sparse(path, split.labels.grid, bands, SPLIT_LEGEND)
