"""Checking a whole study, and listing its fits, before anything trains."""

import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from bandwise.assess.splits import Rule
from bandwise.errors import BandwiseError
from bandwise.io.datasets import find_dataset
from bandwise.models.registry import model_names, model_spec
from bandwise.report.study.results import spell_settings
from bandwise.studies.file import (
    OWN,
    Experiment,
    ModelEntry,
    SceneEntry,
    SplitEntry,
    require_distinct,
)
from bandwise.studies.jobs import Job, Pixels
from bandwise.studies.scenes import TEST, VALIDATION, Scene, anchored, splits_of
from bandwise.studies.sources import source_digest
from bandwise.studies.trials import Fold, Trial, make_trial
from bandwise.studies.variants import Variant, check_shared_settings, make_variant

SWEEP_VALIDATION = 0.3
_MOST_RUNS = 200_000


@dataclass(frozen=True, eq=False)
class Slot:
    """A fit, and what one row of the tables wants of it."""

    job: Job
    test: Pixels
    validation: Pixels | None


@dataclass(eq=False)
class Block:
    """The models of one experiment on one scene and split."""

    experiment: Experiment
    entry: SceneEntry
    split: SplitEntry
    variants: list[Variant]
    scene: Scene | None = None
    """None in a dry run, for a data set that is not on this computer."""
    trials: list[Trial] = field(default_factory=list)
    slots: dict[tuple[Variant, Fold], list[Slot]] = field(default_factory=dict)
    """One per candidate."""


@dataclass
class Plan:
    blocks: list[Block]
    jobs: dict[str, Job] = field(default_factory=dict)
    """By key: experiments that need the same fit share it."""
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))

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


def check_settings(
    experiments: list[Experiment], listed: list[ModelEntry], overrides: Mapping[str, Any]
) -> None:
    """`listed` are the file's models: a setting for one that is left out is no mistake."""
    models = [model for experiment in experiments for model in experiment.models]
    for model in models:
        model_spec(model.model)
    check_shared_settings(overrides, models, [])
    for experiment in experiments:
        for settings in (
            experiment.settings,
            experiment.sweep,
            *(s.settings for s in experiment.scenes),
        ):
            check_shared_settings(settings, models + listed, model_names())


def _blocks(experiments: list[Experiment], overrides: Mapping[str, Any]) -> Iterator[Block]:
    """All that can be checked without opening a scene."""
    runs = 0
    for experiment in experiments:
        for entry in experiment.scenes:
            splits = splits_of(entry, experiment)
            require_distinct("splits", [split.label for split in splits])
            variants = [make_variant(m, entry, experiment, overrides) for m in experiment.models]
            runs += experiment.runs * len(splits) * sum(len(v.candidates) for v in variants)
            if runs > _MOST_RUNS:
                raise BandwiseError(f"It has more than {_MOST_RUNS:,} runs. Divide it.")
            for split in splits:
                if split.rule not in (None, OWN):
                    Rule.parse(str(split.rule))
                yield Block(experiment, entry, split, variants)


def _add_jobs(plan: Plan, block: Block, scene: Scene) -> None:
    for trial in block.trials:
        for fold in trial.folds:
            # A run's models share these, and with them the work of naming their files.
            pixels = cache(lambda role, size, fold=fold: Pixels(fold, role, size))
            for variant in block.variants:
                model, slots = variant.entry.model, []
                test = pixels(TEST, trial.sample_size(fold, variant.test_sample))
                validation = pixels(VALIDATION, None) if variant.sweep else None
                for settings, given in zip(variant.candidates, variant.given, strict=True):
                    identity: list[Any] = [
                        scene.identity,
                        fold.fitting_digest,
                        model,
                        source_digest(model),
                    ]
                    identity += [settings.model_dump(mode="json"), trial.seed]
                    key = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
                    swept = {name: given[name] for name in variant.sweep}
                    words = [block.entry.label, block.split.label, variant.entry.label]
                    words += [spell_settings(swept)] * bool(swept) + [f"run {trial.number}"]
                    words += [f"fold {trial.folds.index(fold) + 1}"] * (len(trial.folds) > 1)
                    job = Job(key[:24], ", ".join(words), trial.number, scene, fold, model, given)
                    job = plan.jobs.setdefault(job.key, job)
                    job.keep_model |= fold is block.trials[0].folds[0]
                    job.scored |= {part.file: part for part in (validation, test) if part}
                    slots.append(Slot(job, test, validation))
                block.slots[variant, fold] = slots


def make_plan(
    experiments: list[Experiment],
    overrides: Mapping[str, Any],
    folder: Path,
    file_digest: Callable[[Path], str],
    *,
    fetch: bool,
) -> Plan:
    """Paths are relative to `folder`. Without `fetch`, a data set that is absent stays closed."""
    plan = Plan(list(_blocks(experiments, overrides)))
    scenes: dict[str, Scene] = {}
    checked: set[tuple[Scene, str, str]] = set()
    for block in plan.blocks:
        with concerning(f"scene {block.entry.label}"):
            entry = anchored(block.entry, folder)
            if not fetch and (dataset := find_dataset(entry.cube)) and not dataset.available:
                continue
            files = entry.model_dump_json(exclude={"name", "split", "settings"})
            with plan.timing("preprocessing"):
                block.scene = scene = scenes[files] = scenes.get(files) or Scene(entry, file_digest)
            share = block.experiment.validation
            if any(variant.sweep for variant in block.variants):
                share = share or SWEEP_VALIDATION
            with plan.timing("splitting"):
                block.trials = [
                    make_trial(scene, block.split, block.experiment, share or 0, number)
                    for number in range(1, block.experiment.runs + 1)
                ]
            _add_jobs(plan, block, scene)
            for variant in block.variants:
                for settings in variant.candidates:
                    case = scene, variant.entry.model, settings.model_dump_json()
                    if case not in checked:
                        checked.add(case)
                        model_spec(variant.entry.model).check(scene.cube, settings)
    return plan
