"""From the files of a study's fits to the results that its tables and figures show."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bandwise.arrays import Integers, Mask
from bandwise.assess.metrics import Accuracy, mcnemar
from bandwise.report.study.published import Published
from bandwise.report.study.results import (
    CONTROL,
    Candidate,
    Comparison,
    Embedding,
    Row,
    Run,
)
from bandwise.report.study.titles import scene_title
from bandwise.studies.design import ComparisonDesign, Evaluation, RowDesign
from bandwise.studies.embedding import FEWEST_POINTS
from bandwise.studies.facts import Facts, fit_facts, mean, run_facts, training_seconds
from bandwise.studies.fits import FIT, MAP, Fit
from bandwise.studies.folder import Folder
from bandwise.studies.overlap import add_overlap
from bandwise.studies.panels import framed
from bandwise.studies.scenes import TEST, TRAIN, VALIDATION, StudyScene
from bandwise.studies.trials import Fold, Pixels, Trial
from bandwise.studies.variants import Variant

_MOST_PIXELS_MAPPED_BY_DEFAULT = 4_000_000


class _Marks(NamedTuple):
    """Among a trial's test pixels, those that a model scored and those that it got right."""

    trial: str
    scored: Mask
    correct: Mask


def _truth(trial: Trial) -> Integers:
    return np.concatenate([fold.pixels(TEST).ids for fold in trial.folds])


def _predicted(folder: Folder, fit: Fit, pixels: Pixels) -> Integers | None:
    stored = folder.read(fit.key, pixels.file)
    if stored is None or folder.read(fit.key, FIT) is None:
        return None
    return np.where(stored["rejected"], pixels.fold.labels.legend.unknown, stored["ids"])


def overall_accuracy(folder: Folder, fit: Fit, pixels: Pixels | None) -> float:
    """NaN if the pixels have not been scored."""
    predicted = None if pixels is None else _predicted(folder, fit, pixels)
    if pixels is None or predicted is None:
        return float("nan")
    return float((predicted == pixels.labels().ids).mean())


def _choose(folder: Folder, evaluations: list[Evaluation]) -> Evaluation | None:
    """The best candidate on the fold's validation pixels, once all are known. Ties go first."""
    if evaluations[0].validation is None:
        return evaluations[0]
    accuracies = [overall_accuracy(folder, each.fit, each.validation) for each in evaluations]
    return None if np.isnan(accuracies).any() else evaluations[int(np.argmax(accuracies))]


def _chosen(folder: Folder, row: RowDesign, fold: Fold) -> Evaluation | None:
    """The fit that stands for a fold, once it has scored the test pixels."""
    chosen = _choose(folder, row.evaluations[fold])
    return chosen if chosen and _predicted(folder, chosen.fit, chosen.test) is not None else None


def finished_runs(folder: Folder, row: RowDesign) -> int:
    return len(row.recorded) or sum(
        all(_chosen(folder, row, fold) for fold in trial.folds) for trial in row.trials
    )


def _first_fit(folder: Folder, row: RowDesign) -> Evaluation | None:
    return None if row.recorded else _chosen(folder, row, row.trials[0].folds[0])


def _wants_map(variant: Variant, first: Evaluation) -> bool:
    cubes = first.fit.scene.cubes
    cube = cubes.opened[cubes.pictured(first.fit.fold.pixels(TRAIN))]
    small = cube.grid.window.pixels <= _MOST_PIXELS_MAPPED_BY_DEFAULT
    return small and not first.test.sampled if variant.maps is None else variant.maps


def ask_for_pictures(folder: Folder, comparison: ComparisonDesign) -> list[Fit]:
    """Add a map and a t-SNE plot to each model's first fit, now that sweeps have chosen it."""
    fits = []
    for row in comparison.rows:
        if first := _first_fit(folder, row):
            first.fit.mapped |= _wants_map(row.variant, first)
            network = "epochs_run" in (folder.read(first.fit.key, FIT) or {})["details"]
            if comparison.experiment.tsne and network and (first.test.size or 0) >= FEWEST_POINTS:
                first.fit.embedded[first.test.tsne_file] = first.test
            fits.append(first.fit)
    return fits


def _seconds(folder: Folder, fit: Fit, name: str) -> float:
    return float((folder.read(fit.key, name) or {}).get("seconds", 0))


def seconds_by_part(folder: Folder, fits: list[Fit]) -> Iterator[tuple[str, float]]:
    """For each of a study's fits, whenever it was made."""
    for fit in fits:
        if stored := folder.read(fit.key, FIT):
            yield "training", training_seconds(stored)
            yield "preprocessing", max(stored["seconds"] - training_seconds(stored), 0)
            yield "scoring", sum(_seconds(folder, fit, name) for name in fit.scored)
            yield "mapping", _seconds(folder, fit, MAP) * fit.mapped
            yield "reporting", sum(_seconds(folder, fit, name) for name in fit.embedded)


def _facts(folder: Folder, each: Evaluation) -> Facts:
    stored, seconds = folder.read(each.fit.key, FIT), _seconds(folder, each.fit, each.test.file)
    return fit_facts(stored or {}, each.test.fold, each.test.size or 0, seconds)


def _candidates(
    folder: Folder, variant: Variant, evaluations: list[Evaluation], chosen: Evaluation, fold: int
) -> list[Candidate]:
    return [
        Candidate(
            fold,
            {key: given[key] for key in variant.sweep},
            overall_accuracy(folder, each.fit, each.validation),
            overall_accuracy(folder, each.fit, each.test),
            each is chosen,
            _facts(folder, each),
        )
        for each, given in zip(evaluations, variant.given, strict=True)
        if variant.sweep
    ]


def _relit(folder: Folder, chosen: list[Evaluation], truth: Integers) -> dict[str, Accuracy]:
    legend, found = chosen[0].test.fold.labels.legend, {}
    for condition in chosen[0].relit:
        folds = [_predicted(folder, each.fit, each.relit[condition]) for each in chosen]
        if len(scored := [ids for ids in folds if ids is not None]) == len(folds):
            found[condition] = Accuracy.of(truth, np.concatenate(scored), legend)
    return found


def measure(folder: Folder, row: RowDesign, trial: Trial) -> tuple[Run, _Marks | None]:
    """One run of a row, without its control."""
    if row.recorded:
        return row.recorded.get(trial.number, Run(trial.number, trial.seed)), None
    sweep, chosen, fits, predictions, candidates, choices = row.variant.sweep, [], [], [], [], []
    for number, fold in enumerate(trial.folds, 1):
        if (best := _chosen(folder, row, fold)) is None:
            errors = filter(None, (folder.error(each.fit) for each in row.of_trials(trial)))
            return Run(trial.number, trial.seed, error=next(errors, None)), None
        fit = folder.read(best.fit.key, FIT) or {}
        searched = [key for key, value in best.fit.request.settings.items() if value is None]
        used = {key: fit["settings"].get(key) for key in [*sweep, *searched]}
        choices.append({key: v for key, v in used.items() if v is not None or key in sweep})
        candidates += _candidates(folder, row.variant, row.evaluations[fold], best, number)
        chosen.append(best)
        fits.append(fit)
        predictions.append(np.asarray(_predicted(folder, best.fit, best.test)))
    truth, scored = _truth(trial), np.concatenate([each.test.mask() for each in chosen])
    predicted, correct = np.concatenate(predictions), np.zeros(len(truth), bool)
    correct[scored] = predicted == truth[scored]
    validation = [each.validation_accuracy for each in candidates if each.chosen]
    return Run(
        trial.number,
        trial.seed,
        Accuracy.of(truth[scored], predicted, trial.folds[0].labels.legend),
        sampled=not scored.all(),
        facts=run_facts([_facts(folder, each) for each in chosen])
        | {"validation_accuracy": mean(validation or [None])},
        settings=fits[0]["settings"],
        chosen=choices,
        candidates=candidates,
        light=_relit(folder, chosen, truth[scored]),
        histories=[fit["details"].get("history", []) for fit in fits],
    ), _Marks(trial.digest, scored, correct)


def _add_pictures(folder: Folder, design: ComparisonDesign, comparison: Comparison) -> None:
    assert design.scene
    framing, comparison.panels = framed(design.scene.cubes, design.trials[0].folds[0])
    for row_design, row in zip(design.rows, comparison.rows, strict=True):
        if not (first := _first_fit(folder, row_design)):
            continue
        key = first.fit.key
        row.notes = (folder.read(key, FIT) or {})["details"].get("notes", [])
        if error := folder.error(first.fit):
            row.notes.append(f"Its map or t-SNE plot failed: {error}")
        if framing and _wants_map(row_design.variant, first) and (stored := folder.read(key, MAP)):
            row.map, seconds = framing.views(stored["ids"]), float(stored["seconds"])
            row.runs[0].facts["mapping_seconds"] = seconds
            row.runs[0].facts["map_pixels_per_second"] = stored["ids"].size / seconds
        if design.experiment.tsne and (stored := folder.read(key, first.test.tsne_file)):
            row.embedding = Embedding(stored["points"], first.test.labels().ids[stored["chosen"]])


def _nearest(scene: StudyScene, trial: Trial, role: int) -> list[Integers]:
    """The control's classes, fold by fold."""
    return [scene.control(fold.pixels(TRAIN), fold.pixels(role)) for fold in trial.folds]


def _empty_row(folder: Folder, design: RowDesign) -> Row:
    entry, sweep = design.variant.entry, design.variant.sweep
    if design.recorded:
        return Row(entry.label, entry.model, next(iter(design.recorded.values())).settings, {})
    fits = [each.fit for each in design.of_trials(*design.trials)]
    shown = next((fit for fit in fits if folder.read(fit.key, FIT)), fits[0])
    settings = {key: value for key, value in shown.request.settings.items() if key not in sweep}
    return Row(entry.label, entry.model, settings, sweep)


def _add_run(
    folder: Folder, design: ComparisonDesign, comparison: Comparison, trial: Trial
) -> None:
    """A stored row may have other pixels than `trial`. It is then paired only with its like."""
    scene = design.scene
    assert scene
    own = [row.trials[trial.number - 1] for row in design.rows]
    distinct = {each.digest: each for each in (trial, *own)}
    nearest = {
        digest: np.concatenate(_nearest(scene, each, TEST)) for digest, each in distinct.items()
    }
    control = {digest: nearest[digest] == _truth(each) for digest, each in distinct.items()}
    comparison.control.append(Accuracy.of(_truth(trial), nearest[trial.digest], comparison.legend))
    if trial.folds[0].count(VALIDATION):
        comparison.validation_control += [
            float((ids == fold.pixels(VALIDATION).ids).mean())
            for fold, ids in zip(trial.folds, _nearest(scene, trial, VALIDATION), strict=True)
        ]
    marked = {}
    for row_design, row, its_trial in zip(design.rows, comparison.rows, own, strict=True):
        run, marks = measure(folder, row_design, its_trial)
        if marks:
            marked[row.name] = marks
            its_control = float(control[marks.trial][marks.scored].mean())
            run = replace(run, position_only=its_control, paired=marks.trial == trial.digest)
        row.runs.append(run)
    correct = control[trial.digest]
    marked[CONTROL] = _Marks(trial.digest, np.ones_like(correct), correct)
    for (first, a), (second, b) in combinations(marked.items(), 2):
        if a.trial == b.trial:
            both = a.scored & b.scored
            test = mcnemar(a.correct & both, b.correct & both)
            comparison.mcnemar.setdefault((first, second), []).append(test)
            lead = (test.only_first_correct - test.only_second_correct) / int(both.sum())
            comparison.differences.setdefault((first, second), []).append(lead)


def gather(folder: Folder, design: ComparisonDesign, published: Published | None) -> Comparison:
    first = design.trials[0].folds[0]
    legend = first.labels.legend
    counts: dict[str, Integers] = {
        head: np.bincount(first.pixels(role).targets, minlength=len(legend))
        for head, role in (("Train", TRAIN), ("Validation", VALIDATION), ("Test", TEST))
    }
    rows = [_empty_row(folder, row) for row in design.rows]
    names = design.entry.label, design.split.label, design.trials[0].description
    comparison = Comparison(*names, legend, counts, rows, published=published)
    comparison.scene_title = scene_title(design.entry.label, design.entry.cube)
    comparison.conditions = [each.label for each in design.light]
    for trial in design.trials:
        _add_run(folder, design, comparison, trial)
        add_overlap(design, comparison, trial)
    _add_pictures(folder, design, comparison)
    return comparison
