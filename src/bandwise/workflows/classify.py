"""The main job: train, assess, map and report."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.assess.area import MappedAreas, mapped_areas
from bandwise.assess.cube_split import CubeSplit
from bandwise.assess.folds import Folds
from bandwise.assess.splits import GivenSplit, parse_split
from bandwise.errors import BandwiseError
from bandwise.features.preparation import Prepare
from bandwise.files import PathLike, check_outputs, publish
from bandwise.io.campaign import Campaign, Member, ReadOptions
from bandwise.io.campaign_labels import dataset_of
from bandwise.io.class_map import open_map
from bandwise.mapping.campaign import Mapper, check_scheduler, map_campaign
from bandwise.mapping.formats import files_of
from bandwise.mapping.memory import parse_memory
from bandwise.mapping.mosaic_grid import natural_mosaic
from bandwise.mapping.output_plan import CUBE_TABLE
from bandwise.mapping.sparse import write_sparse
from bandwise.mapping.to_files import Outputs
from bandwise.mapping.workspace import workspace
from bandwise.models.estimator import Estimator
from bandwise.models.file import save_model
from bandwise.models.importance import wavelength_importance
from bandwise.models.plugins import load_plugins
from bandwise.models.registry import DEFAULT_MODEL
from bandwise.progress import log, timed
from bandwise.report.classification import SPLIT_LEGEND, write_report
from bandwise.workflows import cube_table, library, preparation
from bandwise.workflows.assessing import accuracy_figures, assess_and_fit
from bandwise.workflows.model import Model
from bandwise.workflows.provenance import python_call, versions
from bandwise.workflows.result import Result

_FILES = ("model.safetensors", "metrics.json", "report.html", "held-out.csv")


def classify(
    cube: Any,
    labels: Any = None,
    *,
    out: PathLike,
    test_labels: Any = None,
    split: str | None = None,
    gap: int | None = None,
    model: str = DEFAULT_MODEL,
    settings: Mapping[str, Any] | None = None,
    prepare: Prepare = None,
    seed: int = 0,
    device: str = "auto",
    memory: str | int | None = None,
    scheduler: str | None = None,
    plugins: Iterable[PathLike] | None = None,
    probabilities: bool = False,
    overwrite: bool = False,
    command: str | None = None,
    **reading: Any,
) -> Result:
    """Assess a model, map the cubes with it, and write the maps, the model and a report to `out`.

    `cube` is anything that `open_cube` takes, a wildcard, a manifest or a list of such; a data
    set's name brings its own labels. `labels` is anything that `read_labels` takes, a list with
    one for each cube, or a spectral library. `split` is a rule such as "spatial", "cube" or
    "random:10%". `command` is shown in the report as the way to repeat the run. Other keywords are
    those of `open_cube` and `read_labels`, such as `mask` and `label_field`.
    """
    given = {key: value for key, value in locals().items() if key != "reading"}
    command = command or python_call("classify", given | reading)
    plugin_files = [Path(plugin) for plugin in plugins or ()]
    load_plugins(plugin_files)
    estimator = Estimator.named(model, settings or {}, prepare=prepare, seed=seed, device=device)
    if split is not None and test_labels is not None:
        raise BandwiseError("--test-labels and --split both choose the test pixels. Give one.")
    splitter, budget = parse_split(split or "spatial", gap), parse_memory(memory)
    folder, timings = Path(out), dict[str, float]()

    with timed(timings, "reading"):
        campaign = Campaign.of(cube, labels, ReadOptions(**reading))
        replaced = _files_replaced(folder, campaign, probabilities)
        check_outputs(replaced, campaign.files, overwrite=overwrite)
        labelled, estimator = preparation.prepare(
            campaign, estimator, budget, test_labels, takes_library=True
        )
        data, test = labelled.data, labelled.test
        inputs = [*campaign.files, *data.labels.files, *(test.files if test else ())]
        check_outputs(replaced, inputs, overwrite=overwrite)
        check_scheduler(scheduler, campaign)

    with timed(timings, "splitting"):
        if data.library and split is not None:
            raise BandwiseError(
                "--split holds out labelled pixels, and a spectral library has none. To assess "
                "the map, give --test-labels."
            )
        if test:
            splitter = GivenSplit(test, gap=gap)
        elif split is None and labelled.class_per_cube:
            splitter = CubeSplit()
        if data.library:
            dealt = library.library_folds(data, test, gap)
        else:
            dealt = splitter.divide(data, estimator.options.seed)
            log.info(dealt.description)
        folds = dealt if estimator.spec.quick else replace(dealt, masks=dealt.masks[:1])

    with workspace(folder / "map.tif") as work:
        staged = work.staged
        if data.library:
            assessed = library.fit_and_test(data, estimator, folds, timings)
        else:
            assessed = assess_and_fit(data, estimator, folds, work.folder, timings)
        fitted, grids = assessed.fitted, [member.cube.grid.ground for member in campaign.usable]
        outputs = _cube_outputs(staged, campaign, probabilities)
        joined = (
            _outputs(staged, "", probabilities)
            if campaign.several and natural_mosaic(grids)
            else None
        )
        with (
            timed(timings, "mapping"),
            Mapper(fitted, budget, refuse=False).started(scheduler, device, plugin_files) as mapper,
        ):
            maps = map_campaign(campaign, mapper, outputs, joined, work.tiles)
        mapped = {member.cube: outputs[member] for member in maps.summaries}
        with timed(timings, "writing"):
            save_model(fitted, staged / "model.safetensors")
            if not campaign.several and not data.library:
                _write_split(staged / "split.tif", folds)
            areas = MappedAreas.summed([mapped_areas(open_map(path)) for path in maps.covering])
        summaries = maps.summaries.values()
        if data.library:
            figures = library.library_figures(assessed.assessment, data, staged)
        else:
            figures = accuracy_figures(assessed, data, mapped, staged)
        metrics = {
            **figures,
            "split": dealt.to_json(),
            "model": model,
            "settings": fitted.settings,
            "prepare": list(fitted.prepare),
            "calibrated": fitted.calibrated,
            "seed": estimator.options.seed,
            "training_pixels": fitted.training_count,
            "details": fitted.details,
            "wavelength_importance": wavelength_importance(fitted),
            "cube": labelled.members[0].cube.describe(),
            "labels": library.summary(data) if data.library else data.labels.summary(),
            "test_labels": test.summary() if test else None,
            "areas": areas.to_json(),
            "unknown_share": sum(own.unknown for own in summaries)
            / max(sum(own.valid for own in summaries), 1),
            "mosaic": maps.overlap and maps.overlap.to_json(),
            "notes": campaign.notes,
            "probabilities_written": probabilities,
            "command": command,
            "versions": versions(),
            "timings": {step: round(seconds, 3) for step, seconds in timings.items()},
        }
        if campaign.several:
            rows = cube_table.cube_rows(campaign.members, maps, fitted.legend)
            cube_table.add_held_out(rows, labelled, assessed.assessment)
            metrics["cubes"] = list(rows.values())
            cube_table.write_cube_table(staged / CUBE_TABLE, metrics["cubes"])
        text = json.dumps(metrics, indent=2, ensure_ascii=False, allow_nan=False)
        (staged / "metrics.json").write_text(text + "\n", encoding="utf-8")
        cubes = {outputs[member].map.stem: member.cube for member in maps.summaries}
        write_report(staged, metrics, cubes, data, folds, areas, _credit(labelled.members[0]))
        publish(staged, folder, replaces=[str(file.relative_to(folder)) for file in replaced])
    return Result(Model(fitted), metrics, folder)


def _outputs(folder: Path, name: str, probabilities: bool) -> Outputs:
    """Those of one of several cubes or, with no name, of a lone cube or a mosaic."""
    start = folder / "maps" / f"{name}-" if name else None
    confidence, scores = (
        Path(f"{start}{layer}.tif") if start else folder / f"{layer}.tif"
        for layer in ("confidence", "probabilities")
    )
    path = folder / "maps" / f"{name}.tif" if name else folder / "map.tif"
    return Outputs(path, confidence, scores if probabilities else None)


def _cube_outputs(folder: Path, campaign: Campaign, probabilities: bool) -> dict[Member, Outputs]:
    return {
        member: _outputs(folder, member.name * campaign.several, probabilities)
        for member in campaign.members
    }


def _files_replaced(folder: Path, campaign: Campaign, probabilities: bool) -> list[Path]:
    """With sidecars, and what an earlier run wrote beside, which would describe the wrong maps."""
    names, tables = {"", *(member.name * campaign.several for member in campaign.members)}, []
    with suppress(OSError, ValueError, LookupError, TypeError):
        earlier = json.loads((folder / "metrics.json").read_bytes())
        probabilities |= earlier["probabilities_written"]
        names |= {Path(row["name"]).name for row in earlier["cubes"]}
    if len(names) > 1:
        tables.append(folder / CUBE_TABLE)
    rasters = [
        file for name in sorted(names) for file in _outputs(folder, name, probabilities).files
    ]
    return [*rasters, *files_of(folder / "split.tif"), *tables, *(folder / name for name in _FILES)]


def _credit(member: Member) -> str | None:
    dataset = dataset_of(member.cube)
    return f"{dataset.credit}. Terms: {dataset.terms}." if dataset else None


def _write_split(path: Path, split: Folds) -> None:
    flat = split.labels.flat
    everything = np.ones(len(flat), bool)
    bands = {
        f"fold {number}": (flat, train + np.uint8(2) * test)
        for number, (train, test) in enumerate(split.masks or [(everything, ~everything)], 1)
    }
    write_sparse(path, split.labels.grid, bands, SPLIT_LEGEND)
