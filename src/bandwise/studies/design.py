"""Checking a whole study, and listing its fits, before anything trains."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from bandwise.assess.overlap import USUAL_PATCH
from bandwise.assess.splits import parse_split
from bandwise.data.scene import Scene
from bandwise.data.training_set import TrainingSet
from bandwise.errors import BandwiseError
from bandwise.models.registry import model_names, model_spec
from bandwise.models.settings import Settings
from bandwise.models.weights import content_digest, names_a_file
from bandwise.report.study.results import Run, spell_settings
from bandwise.studies.conditions import Light, parse_light
from bandwise.studies.file import (
    OWN,
    Experiment,
    ModelEntry,
    SceneEntry,
    SplitEntry,
    require_distinct,
)
from bandwise.studies.fits import Fit, Request, estimator_of
from bandwise.studies.folder import Folder
from bandwise.studies.rehearsal import check_without_preparing
from bandwise.studies.scenes import (
    TEST,
    VALIDATION,
    StudyScene,
    anchored,
    digest_of,
    needs_download,
    splits_of,
)
from bandwise.studies.sources import source_digest
from bandwise.studies.stored_trials import load_trials
from bandwise.studies.trials import Fold, Pixels, Trial, make_trial
from bandwise.studies.variants import KnownSettings, Variant, check_shared_settings, make_variant

Purpose = Literal["fit", "list", "report"]

SWEEP_VALIDATION = 0.3
_MOST_RUNS = 200_000


@dataclass(eq=False)
class Evaluation:
    """A fit, and the pixels on which one row of the tables scores it."""

    fit: Fit
    test: Pixels
    validation: Pixels | None
    relit: dict[str, Pixels]
    """The test pixels under each condition of other light."""


@dataclass(eq=False)
class RowDesign:
    """One model on one scene and split. Its fits are all of one version of the model."""

    variant: Variant
    trials: list[Trial]
    evaluations: dict[Fold, list[Evaluation]]
    """One per candidate of the sweep."""
    recorded: dict[int, Run] = field(default_factory=dict)
    """By number, runs of which only the figures are known. They replace the evaluations."""

    def of_trials(self, *trials: Trial) -> list[Evaluation]:
        if self.recorded:
            return []
        return [each for trial in trials for fold in trial.folds for each in self.evaluations[fold]]


@dataclass(eq=False)
class ComparisonDesign:
    """The models of one experiment on one scene and split."""

    experiment: Experiment
    entry: SceneEntry
    split: SplitEntry
    variants: list[Variant]
    light: list[Light]
    scene: StudyScene | None = None
    """None in a dry run, for a scene that is not on this computer."""
    trials: list[Trial] = field(default_factory=list)
    rows: list[RowDesign] = field(default_factory=list)

    @property
    def validation(self) -> float:
        """The share of the training pixels that is set aside."""
        swept = any(variant.sweep for variant in self.variants)
        return self.experiment.validation or (SWEEP_VALIDATION if swept else 0)

    @property
    def split_key(self) -> str:
        """A digest of what the user asked of the split, apart from its seeds."""
        assert self.scene
        rule = self.split.model_dump(exclude={"name"})
        options = self.experiment.gap, self.experiment.folds, self.validation
        return digest_of(self.scene.digest, self.scene.labels_digest(self.split), rule, options)

    def drawn_trials(self, *, format_1: bool = False) -> list[Trial]:
        assert self.scene
        asked = self.scene, self.split, self.experiment, self.validation
        numbers = range(1, self.experiment.runs + 1)
        return [make_trial(*asked, number, format_1=format_1) for number in numbers]

    def stored_trials(self, folder: Folder) -> Iterator[list[Trial]]:
        """The runs as each earlier command drew them. Today's stand in for any that it did not."""
        assert self.scene
        today = {trial.seed: trial for trial in self.trials}
        seeds = range(self.experiment.seed, self.experiment.seed + self.experiment.runs)
        for stored in load_trials(folder, self.split_key, self.scene.labels_of(self.split), seeds):
            if len(trials := today | stored) == len(seeds):
                yield [trials[seed] for seed in seeds]

    def row(self, variant: Variant, trials: list[Trial]) -> RowDesign:
        """The fits that today's code makes for a model on these trials."""
        assert self.scene
        scene, model = self.scene, variant.entry.model
        code = digest_of(model in model_names() and source_digest(model), variant.defaults)
        row = RowDesign(variant, trials, defaultdict(list))
        for candidate, given in zip(variant.candidates, variant.given, strict=True):
            settings = candidate.model_dump(mode="json")
            if names_a_file(settings.get("weights")):
                settings["weights"] = content_digest(settings["weights"])
            changed = [key for key in settings if settings[key] != variant.defaults[key]]
            names = [self.entry.label, self.split.label, variant.entry.label]
            if variant.sweep:
                names.append(spell_settings({key: given[key] for key in variant.sweep}))
            for trial in trials:
                for number, fold in enumerate(trial.folds, 1):
                    request = Request(
                        scene.digest, fold.fitting_digest, model, fold.seed, code, settings, changed
                    )
                    title = ", ".join([*names, f"run {trial.number}"])
                    title += f", fold {number}" if len(trial.folds) > 1 else ""
                    key = digest_of(scene.identity, request)
                    fit = Fit(key, title, trial.number, scene, fold, request, given)
                    test = fold.part(TEST, trial.sample_size(fold, variant.test_sample))
                    validation = fold.part(VALIDATION) if variant.sweep else None
                    relit = {each.label: fold.part(TEST, test.size, each) for each in self.light}
                    row.evaluations[fold].append(Evaluation(fit, test, validation, relit))
        return row


@dataclass
class Design:
    """Every comparison that a study makes."""

    comparisons: list[ComparisonDesign]
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    def distinct_fits(self) -> list[Fit]:
        """Make the rows that need the same fit share it, and list each fit once."""
        fits: dict[str, Fit] = {}
        for row in (row for comparison in self.comparisons for row in comparison.rows):
            for each in row.of_trials(*row.trials):
                each.fit = fit = fits.setdefault(each.fit.key, each.fit)
                fit.keep_model |= each.test.fold is row.trials[0].folds[0]
                parts = each.validation, each.test, *each.relit.values()
                fit.scored |= {part.file: part for part in parts if part}
        return list(fits.values())

    @contextmanager
    def timing(self, part: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[part] += time.perf_counter() - start


@contextmanager
def concerning(subject: str) -> Iterator[None]:
    try:
        yield
    except BandwiseError as error:
        raise BandwiseError(f"{subject}: {error}") from error


def _check_settings(
    experiments: list[Experiment],
    listed: list[ModelEntry],
    overrides: Mapping[str, Any],
    known: KnownSettings,
) -> None:
    """`listed` are the file's models: a setting for one that is left out is no mistake."""
    models = [model for experiment in experiments for model in experiment.models]
    for model in models:
        known.of(model.model)
    check_shared_settings(overrides, models, [], known)
    for experiment in experiments:
        for settings in (
            experiment.settings,
            experiment.sweep,
            *(s.settings for s in experiment.scenes),
        ):
            check_shared_settings(settings, models + listed, model_names(), known)


def outline(
    experiments: list[Experiment],
    listed: list[ModelEntry],
    overrides: Mapping[str, Any],
    known: KnownSettings,
) -> Design:
    """All that can be checked without opening a scene."""
    _check_settings(experiments, listed, overrides, known)
    design, runs = Design([]), 0
    for experiment in experiments:
        for entry in experiment.scenes:
            splits = splits_of(entry, experiment)
            require_distinct("splits", [split.label for split in splits])
            variants = [
                make_variant(m, entry, experiment, overrides, known) for m in experiment.models
            ]
            runs += experiment.runs * len(splits) * sum(len(v.candidates) for v in variants)
            if runs > _MOST_RUNS:
                raise BandwiseError(f"It has more than {_MOST_RUNS:,} runs. Divide it.")
            light = parse_light(experiment.light, entry.dark_level)
            for split in splits:
                if split.rule == "disjoint":
                    patch = max({USUAL_PATCH}.union(*(variant.patches for variant in variants)))
                    split = SplitEntry(rule=f"disjoint:{patch}", name=split.label)
                if split.rule not in (None, OWN):
                    parse_split(str(split.rule))
                design.comparisons.append(
                    ComparisonDesign(experiment, entry, split, variants, light)
                )
    return design


def _draw_trials(comparison: ComparisonDesign, folder: Folder, purpose: Purpose) -> list[Trial]:
    try:
        return comparison.drawn_trials()
    except BandwiseError:
        # Today's rule may refuse labels that an earlier one divided.
        if purpose != "report":
            raise
        stored = next(comparison.stored_trials(folder), None)
        return stored or comparison.drawn_trials(format_1=True)


def check(model: str, scene: Scene, settings: Settings, purpose: Purpose) -> None:
    if purpose == "list":
        check_without_preparing(model, scene, settings)
    else:
        model_spec(model).check(scene, settings)


def _check_weights(comparison: ComparisonDesign, variant: Variant) -> None:
    assert comparison.scene
    folds = [fold for trial in comparison.trials for fold in trial.folds]
    data = TrainingSet(comparison.scene.cubes.layout, folds[0].labels)
    for given in variant.given:
        estimator = estimator_of(variant.entry.model, given)
        estimator.require_unseen(data, (fold.pixels(TEST) for fold in folds))


def add_fits(design: Design, base: Path, folder: Folder, purpose: Purpose) -> None:
    """Open and split the scenes, whose paths are relative to `base`. Listing downloads nothing."""
    # With no finished fit to recognise, a listing need not read whole files.
    digest = str if purpose == "list" and not folder.exists else folder.file_digest
    scenes: dict[str, StudyScene] = {}
    checked: set[tuple[StudyScene, str, str]] = set()
    for comparison in design.comparisons:
        with concerning(f"scene {comparison.entry.label}"):
            entry = anchored(comparison.entry, base)
            if purpose == "list" and needs_download(entry):
                continue
            files = entry.model_dump_json(exclude={"name", "split", "settings"})
            with design.timing("preprocessing"):
                comparison.scene = scene = scenes[files] = scenes.get(files) or StudyScene(
                    entry, digest
                )
            with design.timing("splitting"):
                comparison.trials = _draw_trials(comparison, folder, purpose)
            for variant in comparison.variants:
                comparison.rows.append(comparison.row(variant, comparison.trials))
                if purpose != "report":
                    _check_weights(comparison, variant)
                for settings in variant.candidates:
                    case = scene, variant.entry.model, settings.model_dump_json()
                    if purpose != "report" and case not in checked:
                        checked.add(case)
                        check(variant.entry.model, scene.cubes.fitting, settings, purpose)
