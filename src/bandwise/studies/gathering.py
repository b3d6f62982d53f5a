"""From the files of a study's fits to the results that its tables and figures show."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from bandwise.arrays import Integers, Mask
from bandwise.assess.controls import position_only
from bandwise.assess.metrics import Accuracy, mcnemar
from bandwise.data.composite import composite
from bandwise.data.labels import Labels
from bandwise.models.registry import model_spec
from bandwise.report.study.published import Published
from bandwise.report.study.results import (
    CONTROL,
    Candidate,
    Comparison,
    Embedding,
    Panels,
    Row,
    Run,
)
from bandwise.studies.embedding import FEWEST_POINTS
from bandwise.studies.folder import Folder
from bandwise.studies.jobs import FIT, MAP, Job, Pixels
from bandwise.studies.plan import Block, Slot
from bandwise.studies.scenes import TEST, TRAIN, VALIDATION
from bandwise.studies.trials import Fold, Trial
from bandwise.studies.variants import Variant

_MOST_PIXELS_MAPPED_BY_DEFAULT = 4_000_000
_PANEL_SIDE = 700


def _predicted(folder: Folder, job: Job, pixels: Pixels) -> Integers | None:
    stored = folder.read(job.key, pixels.file)
    if stored is None or folder.read(job.key, FIT) is None:
        return None
    return np.where(stored["rejected"], pixels.fold.labels.legend.unknown, stored["ids"])


def overall_accuracy(folder: Folder, job: Job, pixels: Pixels | None) -> float:
    """NaN if the pixels have not been scored."""
    predicted = None if pixels is None else _predicted(folder, job, pixels)
    if pixels is None or predicted is None:
        return float("nan")
    return float((predicted == pixels.labels().ids).mean())


def _choose(folder: Folder, slots: list[Slot]) -> Slot | None:
    """The best candidate on the fold's validation pixels, once all are known. Ties go first."""
    if slots[0].validation is None:
        return slots[0]
    accuracies = [overall_accuracy(folder, slot.job, slot.validation) for slot in slots]
    return None if np.isnan(accuracies).any() else slots[int(np.argmax(accuracies))]


def _first_fit(folder: Folder, block: Block, variant: Variant) -> Slot | None:
    slot = _choose(folder, block.slots[variant, block.trials[0].folds[0]])
    return slot if slot and folder.read(slot.job.key, slot.test.file) else None


def _wants_map(variant: Variant, slot: Slot) -> bool:
    small = slot.job.scene.cube.grid.window.pixels <= _MOST_PIXELS_MAPPED_BY_DEFAULT
    return small and not slot.test.sampled if variant.maps is None else variant.maps


def ask_for_pictures(folder: Folder, block: Block) -> list[Job]:
    """Add a map and a t-SNE plot to each model's first fit, now that sweeps have chosen it."""
    jobs = []
    for variant in block.variants:
        if slot := _first_fit(folder, block, variant):
            slot.job.mapped |= _wants_map(variant, slot)
            network = not model_spec(slot.job.model).quick
            if block.experiment.tsne and network and (slot.test.size or 0) >= FEWEST_POINTS:
                slot.job.embedded[slot.test.tsne_file] = slot.test
            jobs.append(slot.job)
    return jobs


def _seconds(folder: Folder, job: Job, name: str) -> float:
    return float((folder.read(job.key, name) or {}).get("seconds", 0))


def seconds_by_part(folder: Folder, jobs: list[Job]) -> Iterator[tuple[str, float]]:
    """For each of a study's fits, whenever it was made."""
    for job in jobs:
        if fit := folder.read(job.key, FIT):
            yield "training", _training_seconds(fit)
            yield "preprocessing", max(fit["seconds"] - _training_seconds(fit), 0)
            yield "scoring", sum(_seconds(folder, job, name) for name in job.scored)
            yield "mapping", _seconds(folder, job, MAP) * job.mapped
            yield "reporting", sum(_seconds(folder, job, name) for name in job.embedded)


def _training_seconds(fit: dict[str, Any]) -> float:
    """A network's own clock leaves out its preprocessing, and runs on across a checkpoint."""
    return float(fit["details"].get("training_seconds", fit["seconds"]))


def _facts(folder: Folder, slots: list[Slot], fits: list[dict[str, Any]]) -> dict[str, Any]:
    def mean(values: list[Any]) -> float | int | None:
        if None in values:
            return None
        return values[0] if len(set(values)) == 1 else float(np.mean(values))

    def detail(key: str) -> list[Any]:
        return [fit["details"].get(key) for fit in fits]

    folds = [slot.test.fold for slot in slots]
    scoring = [_seconds(folder, slot.job, slot.test.file) for slot in slots]
    pixels = sum(slot.test.size or 0 for slot in slots)
    swept = [slot for slot in slots if slot.validation]
    validation = [overall_accuracy(folder, slot.job, slot.validation) for slot in swept]
    return {
        "validation_accuracy": mean(validation or [None]),
        "training_pixels": mean([fold.count(TRAIN) for fold in folds]),
        "validation_pixels": mean([fold.count(VALIDATION) for fold in folds]),
        "test_pixels": pixels,
        "folds": len(folds),
        **{key: mean(detail(key)) for key in ("epochs_run", "parameters", "multiply_adds")},
        "cut_short": any(detail("cut_short")),
        "training_seconds": mean(list(map(_training_seconds, fits))),
        "scoring_seconds": mean(scoring),
        "test_pixels_per_second": pixels / sum(scoring),
        "device": detail("device")[0] or "cpu",
        "version": fits[0]["version"],
    }


def _candidates(
    folder: Folder, variant: Variant, slots: list[Slot], chosen: Slot, fold: int
) -> list[Candidate]:
    return [
        Candidate(
            fold,
            {key: given[key] for key in variant.sweep},
            overall_accuracy(folder, slot.job, slot.validation),
            overall_accuracy(folder, slot.job, slot.test),
            slot is chosen,
        )
        for slot, given in zip(slots, variant.given, strict=True)
        if variant.sweep
    ]


def _run(
    folder: Folder, block: Block, variant: Variant, trial: Trial, truth: Integers, control: Mask
) -> tuple[Run, tuple[Mask, Mask] | None]:
    """Also marks, among the run's test pixels, those that the model scored and got right."""
    chosen, fits, predictions, candidates, choices = [], [], [], [], []
    for number, fold in enumerate(trial.folds, 1):
        slots = block.slots[variant, fold]
        slot = _choose(folder, slots)
        predicted = _predicted(folder, slot.job, slot.test) if slot else None
        if slot is None or predicted is None:
            jobs = [slot.job for fold in trial.folds for slot in block.slots[variant, fold]]
            errors = filter(None, map(folder.error, jobs))
            return Run(trial.number, trial.seed, error=next(errors, None)), None
        fit = folder.read(slot.job.key, FIT) or {}
        asked = variant.candidates[slots.index(slot)].model_dump(mode="json")
        searched = [key for key, value in asked.items() if value is None]
        used = {key: fit["settings"].get(key) for key in [*variant.sweep, *searched]}
        choices.append({key: v for key, v in used.items() if v is not None or key in variant.sweep})
        candidates += _candidates(folder, variant, slots, slot, number)
        chosen.append(slot)
        fits.append(fit)
        predictions.append(predicted)
    scored = np.concatenate([slot.test.mask() for slot in chosen])
    predicted, correct = np.concatenate(predictions), np.zeros(len(truth), bool)
    correct[scored] = predicted == truth[scored]
    return Run(
        trial.number,
        trial.seed,
        Accuracy.of(truth[scored], predicted, trial.folds[0].labels.legend),
        position_only=float(control[scored].mean()),
        sampled=not scored.all(),
        facts=_facts(folder, chosen, fits),
        settings=fits[0]["settings"],
        chosen=choices,
        candidates=candidates,
    ), (scored, correct)


def _thinned(labels: Labels, step: int, shape: tuple[int, ...]) -> Integers:
    """No label is lost between the kept rows and columns."""
    ids = np.full(shape[:2], labels.legend.nodata, labels.legend.dtype)
    ids[labels.rows // step, labels.columns // step] = labels.ids
    return ids


def _add_pictures(folder: Folder, block: Block, comparison: Comparison, fold: Fold) -> None:
    assert block.scene
    picture, step = composite(block.scene.cube, _PANEL_SIDE)
    train, test = (_thinned(fold.pixels(role), step, picture.shape) for role in (TRAIN, TEST))
    comparison.panels = Panels(picture, train, test)
    for variant, row in zip(block.variants, comparison.rows, strict=True):
        if not (slot := _first_fit(folder, block, variant)):
            continue
        key = slot.job.key
        row.notes = (folder.read(key, FIT) or {})["details"].get("notes", [])
        if error := folder.error(slot.job):
            row.notes.append(f"Its map or t-SNE plot failed: {error}")
        if _wants_map(variant, slot) and (stored := folder.read(key, MAP)):
            row.map, seconds = stored["ids"][::step, ::step].copy(), float(stored["seconds"])
            row.runs[0].facts["mapping_seconds"] = seconds
            row.runs[0].facts["map_pixels_per_second"] = stored["ids"].size / seconds
        if block.experiment.tsne and (stored := folder.read(key, slot.test.tsne_file)):
            row.embedding = Embedding(stored["points"], slot.test.labels().ids[stored["chosen"]])


def _nearest(fold: Fold, role: int) -> Integers:
    return position_only(fold.pixels(TRAIN), fold.pixels(role)).ids


def gather(folder: Folder, block: Block, published: Published | None) -> Comparison:
    first = block.trials[0].folds[0]
    legend = first.labels.legend
    rows = [
        Row(
            variant.entry.label,
            variant.entry.model,
            variant.candidates[0].model_dump(mode="json", exclude=set(variant.sweep)),
            variant.sweep,
        )
        for variant in block.variants
    ]
    counts: dict[str, Integers] = {
        head: np.bincount(first.pixels(role).targets, minlength=len(legend))
        for head, role in (("Train", TRAIN), ("Validation", VALIDATION), ("Test", TEST))
    }
    description = block.trials[0].description
    comparison = Comparison(
        block.entry.label, block.split.label, description, legend, counts, rows, published=published
    )
    for trial in block.trials:
        truth = np.concatenate([fold.pixels(TEST).ids for fold in trial.folds])
        nearest = np.concatenate([_nearest(fold, TEST) for fold in trial.folds])
        comparison.control.append(Accuracy.of(truth, nearest, legend))
        comparison.validation_control += [
            float((_nearest(fold, VALIDATION) == fold.pixels(VALIDATION).ids).mean())
            for fold in trial.folds
            if fold.count(VALIDATION)
        ]
        marks = {}
        for variant, row in zip(block.variants, rows, strict=True):
            run, marked = _run(folder, block, variant, trial, truth, nearest == truth)
            row.runs.append(run)
            if marked:
                marks[row.name] = marked
        marks[CONTROL] = np.ones(len(truth), bool), nearest == truth
        for (a, (scored_a, right_a)), (b, (scored_b, right_b)) in combinations(marks.items(), 2):
            both = scored_a & scored_b
            comparison.mcnemar.setdefault((a, b), []).append(
                mcnemar(right_a & both, right_b & both)
            )
    _add_pictures(folder, block, comparison, first)
    return comparison
