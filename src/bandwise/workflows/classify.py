"""The main job: train, assess, map and report."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from bandwise.assess.area import MappedAreas, mapped_areas
from bandwise.assess.cube_split import CubeSplit
from bandwise.assess.folds import Folds
from bandwise.assess.splits import GivenSplit, Split, parse_split
from bandwise.errors import BandwiseError
from bandwise.features.preparation import Prepare
from bandwise.files import PathLike, check_outputs, publish
from bandwise.io.campaign import Campaign, Member, ReadOptions
from bandwise.io.campaign_labels import dataset_of
from bandwise.io.class_map import open_map
from bandwise.io.read_campaign import Labelled
from bandwise.mapping.campaign import Mapper, check_scheduler, map_campaign
from bandwise.mapping.memory import parse_memory
from bandwise.mapping.output_plan import CUBE_TABLE
from bandwise.mapping.workspace import workspace
from bandwise.models.estimator import Estimator
from bandwise.models.file import save_model
from bandwise.models.fitted import FittedModel
from bandwise.models.importance import wavelength_importance
from bandwise.models.plugins import load_plugins
from bandwise.models.registry import DEFAULT_MODEL
from bandwise.progress import log, timed
from bandwise.report.classification import write_report
from bandwise.workflows import cube_table, library, preparation, result_folder
from bandwise.workflows.assessing import accuracy_figures, assess_and_fit
from bandwise.workflows.model import Model
from bandwise.workflows.provenance import python_call, versions
from bandwise.workflows.result import Result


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
    splitter = parse_split(split or "spatial", gap)
    budget = parse_memory(memory)
    folder, timings = Path(out), dict[str, float]()

    with timed(timings, "reading"):
        campaign = Campaign.of(cube, labels, ReadOptions(**reading))
        replaced = result_folder.files_replaced(folder, campaign, probabilities)
        check_outputs(replaced, campaign.files, overwrite=overwrite)
        labelled, estimator = preparation.prepare(
            campaign, estimator, budget, test_labels, takes_library=True
        )
        data, test = labelled.data, labelled.test
        inputs = [*campaign.files, *data.labels.files, *(test.files if test else ())]
        check_outputs(replaced, inputs, overwrite=overwrite)
        check_scheduler(scheduler, campaign)

    with timed(timings, "splitting"):
        dealt = _divide(labelled, splitter, estimator.options.seed, asked=split is not None)
        folds = dealt if estimator.spec.quick else replace(dealt, masks=dealt.masks[:1])

    with workspace(folder / "map.tif") as work:
        staged = work.staged
        if data.library:
            assessed = library.fit_and_test(data, estimator, folds, timings)
        else:
            assessed = assess_and_fit(data, estimator, folds, work.folder, timings)
        fitted = assessed.fitted
        outputs, joined = result_folder.map_outputs(staged, campaign, probabilities)
        with (
            timed(timings, "mapping"),
            Mapper(fitted, budget, refuse=False).started(scheduler, device, plugin_files) as mapper,
        ):
            maps = map_campaign(campaign, mapper, outputs, joined, work.tiles)
        mapped = {member.cube: outputs[member] for member in maps.summaries}
        with timed(timings, "writing"):
            save_model(fitted, staged / "model.safetensors")
            if not campaign.several and not data.library:
                result_folder.write_split(staged / "split.tif", folds)
            areas = MappedAreas.summed([mapped_areas(open_map(path)) for path in maps.covering])
        if data.library:
            figures = library.library_figures(assessed.assessment, data, staged)
        else:
            figures = accuracy_figures(assessed, data, mapped, staged)
        metrics = {
            **figures,
            "split": dealt.to_json(),
            **_description(fitted, labelled),
            "areas": areas.to_json(),
            "unknown_share": maps.unknown_share,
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


def _divide(labelled: Labelled, splitter: Split, seed: int, *, asked: bool) -> Folds:
    """By the split that was `asked` for, or else by the one that suits the labels."""
    data, test = labelled.data, labelled.test
    if data.library:
        if asked:
            raise BandwiseError(
                "--split holds out labelled pixels, and a spectral library has none. To assess "
                "the map, give --test-labels."
            )
        return library.library_folds(data, test, splitter.gap)
    if test:
        splitter = GivenSplit(test, gap=splitter.gap)
    elif labelled.class_per_cube and not asked:
        splitter = CubeSplit()
    folds = splitter.divide(data, seed)
    log.info(folds.description)
    return folds


def _description(fitted: FittedModel, labelled: Labelled) -> dict[str, Any]:
    """The keys of metrics.json on the model and on what it was fitted to."""
    data, test = labelled.data, labelled.test
    return {
        "model": fitted.name,
        "settings": fitted.settings,
        "prepare": list(fitted.prepare),
        "calibrated": fitted.calibrated,
        "seed": fitted.seed,
        "training_pixels": fitted.training_count,
        "details": fitted.details,
        "wavelength_importance": wavelength_importance(fitted),
        "cube": labelled.members[0].cube.describe(),
        "labels": library.summary(data) if data.library else data.labels.summary(),
        "test_labels": test.summary() if test else None,
    }


def _credit(member: Member) -> str | None:
    dataset = dataset_of(member.cube)
    return f"{dataset.credit}. Terms: {dataset.terms}." if dataset else None
