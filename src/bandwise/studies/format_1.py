"""Opening a folder of format 1, which stored neither its splits nor what each fit was asked.

Its fits are recognised from what they did store, and then recorded as in format 2. Runs whose
pixels cannot be drawn again are taken from the folder's results.csv.
"""

import html
import re
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from itertools import islice, product
from typing import Any

import numpy as np

from bandwise.errors import BandwiseError
from bandwise.progress import log
from bandwise.report.study.records import FACTS, Record, to_csv
from bandwise.report.study.results import Run, spell_settings
from bandwise.studies.design import ComparisonDesign, Design, Evaluation, RowDesign
from bandwise.studies.facts import arithmetic
from bandwise.studies.fits import FIT, REQUEST, Fit, Request
from bandwise.studies.folder import Folder, read_stored
from bandwise.studies.format_1_fits import CODE, OldFit, is_built_in, request_then
from bandwise.studies.format_1_outputs import (
    KeptOutputs,
    RecordedAccuracy,
    cell_value,
    finished_lines,
    split_was_asked,
)
from bandwise.studies.gathering import measure
from bandwise.studies.scenes import TRAIN, VALIDATION
from bandwise.studies.stored_trials import save_trials
from bandwise.studies.trials import Trial

_FIGURES = ("overall_accuracy", "average_accuracy", "kappa")
_MOST_COMBINATIONS = 256
"""Tried for one run, where edits to a plug-in left several fits with the same settings."""


class Format1:
    """Finds nothing in a folder that never had format 1."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._path = folder, folder.format_1
        self._manifest = read_stored(self._path / "study.json")
        self.exists = folder.exists and self._manifest is not None
        self._results = finished_lines(self._text("results.csv"))
        self._page = html.unescape(self._text("report.html"))
        self.recognised: dict[str, Request] = {}
        self.trials: dict[str, list[Trial]] = {}
        """These two are by the keys of fits and of splits. A dry run keeps them only here."""

    def _text(self, name: str) -> str:
        return (self._path / name).read_text("utf-8") if (self._path / name).is_file() else ""

    @cached_property
    def _fits(self) -> list[OldFit]:
        """The newest first."""
        later = {
            k for k, stored in self._folder.read_all(REQUEST).items() if stored["code"] != CODE
        }
        fits = self._folder.read_all(FIT).items()
        return [OldFit(self._folder.run(key), record) for key, record in fits if key not in later]

    def _result(self, comparison: ComparisonDesign, row: RowDesign, trial: Trial) -> Record:
        """A run's line in results.csv, or nothing."""
        entry = row.variant.entry
        names = comparison.experiment.name, comparison.entry.label, comparison.split.label
        line = self._results.get(
            tuple(map(str, [*names, entry.label, entry.model, trial.seed])), {}
        )
        return {key: cell_value(cell) for key, cell in line.items()}

    def _knows_cube(self, comparison: ComparisonDesign) -> bool:
        assert comparison.scene
        files = self._manifest["files"].values() if self._manifest else ()
        # A cube that is a folder has its files' digests joined.
        digests = re.findall(".{64}", "".join(comparison.scene.file_digests))
        return self.exists and set(digests) <= {file["sha256"] for file in files}

    def _models_beside(self, old: OldFit) -> list[OldFit]:
        """The fits with a model file that can vouch for a fit's data, the likeliest first."""
        if old.model:
            return [old]
        position = self._fits.index(old)
        older_first = self._fits[position:] + self._fits[:position][::-1]
        kept = [fit for fit in older_first if fit.model]
        return [fit for fit in kept if fit.comparison == old.comparison] or kept

    def _has_data(self, old: OldFit, comparison: ComparisonDesign, *, any_model: bool) -> bool:
        """A model file must show this cube, these labels and, for its seed, these very pixels."""
        assert comparison.scene
        labels = comparison.scene.labels_of(comparison.split)
        first_folds = {trial.seed: trial.folds[0] for trial in comparison.trials}

        def has_pixels(kept: OldFit) -> bool:
            fold = first_folds.get(kept.record["seed"])
            if fold is None:
                return True
            seen = labels.flat[np.isin(fold.roles, (TRAIN, VALIDATION))]
            return np.array_equal(seen, kept.training.flat)

        models = self._models_beside(old)
        alike = [kept for kept in models if kept.was_fitted_on(comparison.scene, labels)]
        return not models or (any(map(has_pixels, alike)) and (any_model or models[0] in alike))

    def _options(self, each: Evaluation, row: RowDesign, fits: list[OldFit]) -> list[Fit]:
        """The fits that have an evaluation's settings and scored its pixels."""
        found = []
        for old in sorted(fits, key=lambda old: old.record["run"] != each.fit.title):
            files = [part.file for part in (each.test, each.validation) if part]
            if (
                all((old.path / name).is_file() for name in files)
                and (each.test.fold.count(VALIDATION) or not old.swept)
                and (
                    request := request_then(each.fit, old.record["settings"], row.variant.defaults)
                )
                and not old.key_contradicts(each.fit, request)
            ):
                found.append(replace(each.fit, key=old.path.name, request=request))
        return found

    def _request_of(self, row: RowDesign, result: Record) -> Request | None:
        """The row's request, if a line of results.csv has its settings."""
        for each in row.evaluations[row.trials[0].folds[0]] if result else ():
            request = request_then(each.fit, result["settings"], row.variant.defaults)
            if request and each.fit.accepts(request, row.variant.defaults):
                return request
        return None

    def _on_page(self, row: RowDesign, request: Request) -> bool:
        """The page lists each row's settings without those that a search or a sweep chose."""
        settings = request.settings.items()
        given = {k: v for k, v in settings if v is not None and k not in row.variant.sweep}
        return not is_built_in(request.model) or f">{spell_settings(given)}<" in self._page

    def _best_fits(
        self, row: RowDesign, trial: Trial, result: Record, options: list[list[Fit]]
    ) -> tuple[Fit, ...]:
        """The fits that give a run's line in results.csv or, if it is not theirs, the newest."""
        sizes = [
            np.mean([fold.count(role) for fold in trial.folds]) for role in (TRAIN, VALIDATION)
        ]
        stored_sizes = [result.get(key, np.nan) for key in ("training_pixels", "validation_pixels")]
        if result and not row.variant.sweep and not np.allclose(sizes, stored_sizes):
            return ()
        newest = tuple(fits[0] for fits in options if fits)
        tested = sum(row.evaluations[fold][0].test.size or 0 for fold in trial.folds)
        if not (request := self._request_of(row, result)):
            return newest
        swept = row.variant.sweep or result["validation_accuracy"] is not None
        if not swept and not self._on_page(row, request):
            return ()
        if result["test_pixels"] != tested:
            return newest
        for fits in islice(product(*options), _MOST_COMBINATIONS):
            remaining = iter(fits)
            evaluations = {
                fold: [replace(each, fit=next(remaining)) for each in row.evaluations[fold]]
                for fold in trial.folds
            }
            run, _ = measure(self._folder, replace(row, evaluations=evaluations), trial)
            if run.accuracy and np.isclose(run.accuracy.overall, result["overall_accuracy"], 1e-12):
                return fits
        # Fewer candidates can give another accuracy. Otherwise, the test labels have changed.
        return newest if row.variant.sweep else ()

    def recognise(self, comparison: ComparisonDesign) -> None:
        """Store a request for each fit that belongs to this comparison."""
        if not self._knows_cube(comparison):
            return
        try:
            trials = comparison.drawn_trials(format_1=True)
        except BandwiseError:  # That release could not have run it.
            return
        self.trials[comparison.split_key] = trials
        if self._folder.writable:
            save_trials(self._folder, comparison.split_key, trials)
        rows = [comparison.row(variant, trials) for variant in comparison.variants]
        comparison, by_run = replace(comparison, trials=trials, rows=rows), defaultdict(list)
        for old in self._fits:
            by_run[old.record["model"], old.record["seed"]].append(old)
        by_key = {old.path.name: old for old in self._fits}
        for row, trial in product(comparison.rows, comparison.trials):
            result = self._result(comparison, row, trial)
            options = [
                [
                    fit
                    for fit in self._options(each, row, by_run[row.variant.entry.model, trial.seed])
                    if self._has_data(by_key[fit.key], comparison, any_model=bool(result))
                ]
                for each in row.of_trials(trial)
            ]
            for fit in self._best_fits(row, trial, result, options):
                self.recognised[fit.key] = fit.request
                if self._folder.writable:
                    self._folder.record(fit)

    def recorded_runs(self, comparison: ComparisonDesign, row: RowDesign) -> dict[int, Run]:
        """A row's runs as results.csv gives them, if they answer what the study now asks."""
        if not (
            self._knows_cube(comparison) and split_was_asked(self._text("tables.md"), comparison)
        ):
            return {}
        assert comparison.scene
        labels, runs = comparison.scene.labels_of(comparison.split), {}
        names = [comparison.entry.label, comparison.split.label]
        kept = [old for old in self._fits if old.comparison == ", ".join(names).split(", ")[:2]]
        newest = next((old for old in kept if old.model), None)
        if newest and not newest.was_fitted_on(comparison.scene, labels):
            return {}
        empty = np.zeros((len(labels.legend),) * 2, int)
        for trial in row.trials:
            result, sample = self._result(comparison, row, trial), row.variant.test_sample
            request = self._request_of(row, result)
            if not request or not self._on_page(row, request):
                continue
            # Each fold rounds its part of a sample up.
            surplus = result["test_pixels"] - (sample or np.inf)
            if surplus >= result["folds"] or (result["test_sampled"] and surplus < 0):
                continue
            figures: Any = tuple(np.array([result[key] for key in _FIGURES], float))
            runs[trial.number] = Run(
                trial.number,
                trial.seed,
                RecordedAccuracy(labels.legend, empty, empty[0], figures),
                position_only=result["position_only_accuracy"],
                sampled=result["test_sampled"],
                paired=False,
                facts={key: result.get(key) for key in FACTS}
                | arithmetic(row.variant.entry.model, result),
                settings=result["settings"],
            )
        return runs

    def outputs_for(self, design: Design, records: list[Record]) -> KeptOutputs | None:
        """The old outputs, if they cannot be made again and the study has just their runs."""
        if not any(row.recorded for comparison in design.comparisons for row in comparison.rows):
            return None
        log.info(
            "Some stored runs were split by an earlier rule, and their folder does not list their "
            f"pixels. Their figures are those of {self._path}, which has their tables and maps."
        )
        now, then = (
            {names: [line[key] for key in (*_FIGURES, "settings")] for names, line in lines.items()}
            for lines in (finished_lines(to_csv(records)), self._results)
        )
        return KeptOutputs(self._path) if now == then else None
