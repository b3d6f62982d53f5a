"""Cutting a study down, or pointing it elsewhere, without editing its file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bandwise.errors import BandwiseError, unknown_name
from bandwise.io.datasets import find_dataset
from bandwise.report.study.results import spell, spell_settings
from bandwise.studies.file import (
    OWN,
    Experiment,
    ModelEntry,
    SceneEntry,
    SplitEntry,
    parse_study,
)
from bandwise.studies.scenes import anchored, has_masks, splits_of

_WITHOUT_MASKS = "random:10%"


@dataclass(frozen=True)
class Changes:
    """Each field overrides the file, if it is given."""

    only: Sequence[str] = ()
    scenes: Sequence[Any] = ()
    models: Sequence[str] = ()
    split: Sequence[Any] = ()
    runs: int | None = None
    seed: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    sweep: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    test_sample: Mapping[str, int] = field(default_factory=dict)
    """By model; the empty name stands for every model."""
    maps: bool | None = None
    tsne: bool | None = None
    light: Sequence[str] = ()


def _listed(names: Sequence[Any], between: str = ", ") -> str:
    return between.join(dict.fromkeys(map(str, names)))


def _only(
    experiments: list[Experiment], wanted: Sequence[str], said: list[str]
) -> list[Experiment]:
    names = [str(experiment.name) for experiment in experiments]
    for name in wanted:
        if name not in names:
            raise unknown_name("experiment", name, names)
    if left_out := [name for name in names if name not in wanted]:
        said.append(f"Experiments left out: {_listed(left_out)}.")
    return [experiment for experiment in experiments if experiment.name in wanted]


def _on_scenes(
    experiments: list[Experiment], wanted: list[SceneEntry], said: list[str]
) -> list[Experiment]:
    """A scene of the file is kept where the file has it. Any other runs in every experiment."""
    listed = [scene.label for experiment in experiments for scene in experiment.scenes]
    wanted = [
        scene.model_copy(update={"cube": dataset.name})
        if scene.cube not in listed and (dataset := find_dataset(scene.cube))
        else scene
        for scene in wanted
    ]
    kept = {scene.cube for scene in wanted if len(scene.model_fields_set) == 1} & {*listed}
    added = []
    for scene in wanted:
        if scene.cube not in kept or len(scene.model_fields_set) > 1:
            # The suffix keeps a user's file apart from a public scene and its published figures.
            labels = scene.labels or scene.train
            name = Path(scene.cube).name + (f" with {Path(labels).name}" if labels else "")
            name += f" to {Path(scene.test_cube).name}" if scene.test_cube else ""
            added.append(anchored(scene, Path()).model_copy(update={"name": scene.name or name}))
    if left_out := [name for name in listed if name not in kept]:
        said.append(f"Scenes left out: {_listed(left_out)}.")
    if added:
        said.append(f"Scenes added: {_listed([scene.label for scene in added])}.")
    changed = []
    for experiment in experiments:
        scenes = [scene for scene in experiment.scenes if scene.label in kept] + added
        changed += [experiment.model_copy(update={"scenes": scenes})] * bool(scenes)
    return changed


def _without_masks(experiment: Experiment, added: set[str], said: list[str]) -> Experiment:
    scenes = []
    for scene in experiment.scenes:
        rules = [split.rule for split in splits_of(scene, experiment)]
        if scene.label in added and rules == [OWN] and not has_masks(scene):
            scene = scene.model_copy(update={"split": [SplitEntry(rule=_WITHOUT_MASKS)]})
            said.append(f"{scene.label} has no masks of its own, so it is split {_WITHOUT_MASKS}.")
        scenes.append(scene)
    return experiment.model_copy(update={"scenes": scenes})


def _with_models(
    experiments: list[Experiment], wanted: Sequence[str], said: list[str]
) -> list[Experiment]:
    """A model of the file is kept, with its variants, where the file has it. Others are added."""
    listed = [model for experiment in experiments for model in experiment.models]
    known = {name for model in listed for name in (model.label, model.model)}
    kept = {model.label for model in listed if {model.label, model.model} & {*wanted}}
    added = [ModelEntry(model=name) for name in dict.fromkeys(wanted) if name not in known]
    if left_out := [model.label for model in listed if model.label not in kept]:
        said.append(f"Models left out: {_listed(left_out)}.")
    if added:
        said.append(f"Models added: {_listed([model.label for model in added])}.")
    changed = []
    for experiment in experiments:
        models = [model for model in experiment.models if model.label in kept]
        if models or not kept:
            changed.append(experiment.model_copy(update={"models": models + added}))
    return changed


def _with_sweep(experiments: list[Experiment], key: str, values: list[Any]) -> list[Experiment]:
    """Replace the values where the file sweeps this setting or, if it does nowhere, everywhere."""

    def swapped(entry: Any, always: bool = False) -> Any:
        sweep = entry.sweep | {key: values}
        return entry.model_copy(update={"sweep": sweep}) if always or key in entry.sweep else entry

    nowhere = not any(key in e.sweep or any(key in m.sweep for m in e.models) for e in experiments)
    return [
        swapped(entry, nowhere).model_copy(update={"models": list(map(swapped, entry.models))})
        for entry in experiments
    ]


def _with_samples(
    experiments: list[Experiment], samples: Mapping[str, int], said: list[str]
) -> list[Experiment]:
    known = [name for e in experiments for model in e.models for name in (model.label, model.model)]
    for name, size in samples.items():
        if name and name not in known:
            raise unknown_name("model of this study", name, known)
        if size < 1:
            raise BandwiseError(f"Cannot test on a sample of {size} pixels. Give 1 or more.")
        said.append(f"A random sample of {size:,} test pixels for {name or 'every model'}.")

    def sampled(model: ModelEntry) -> ModelEntry:
        size = samples.get(model.label) or samples.get(model.model) or samples.get("")
        return model.model_copy(update={"test_sample": size or model.test_sample})

    return [e.model_copy(update={"models": list(map(sampled, e.models))}) for e in experiments]


def apply_changes(
    experiments: list[Experiment], changes: Changes
) -> tuple[list[Experiment], list[str]]:
    """The experiments as they will run, and a sentence for each departure from the file."""
    values = {key: getattr(changes, key) for key in ("runs", "seed", "maps", "tsne")}
    values |= {"split": list(changes.split) or None, "sweep": dict(changes.sweep) or None}
    values |= {"light": list(changes.light) or None}
    values = {key: value for key, value in values.items() if value is not None}
    # The file's own rules check the new values.
    given = parse_study(
        values | {"scenes": list(changes.scenes) or ["unchanged"], "models": ["unchanged"]},
        "these options",
    )
    said: list[str] = []
    listed = {scene.label for experiment in experiments for scene in experiment.scenes}
    if changes.only:
        experiments = _only(experiments, changes.only, said)
    if changes.scenes:
        experiments = _on_scenes(experiments, given.scenes, said)
    if changes.models:
        experiments = _with_models(experiments, changes.models, said)
    if given.split:
        before = [split.label for e in experiments for s in e.scenes for split in splits_of(s, e)]
        after = _listed([split.label for split in given.split])
        said += [f"Split: {after}, not {_listed(before)}."] * (after != _listed(before))
        experiments = [
            e.model_copy(
                update={"scenes": [s.model_copy(update={"split": given.split}) for s in e.scenes]}
            )
            for e in experiments
        ]
    else:
        added = {scene.label for e in experiments for scene in e.scenes} - listed
        experiments = [_without_masks(experiment, added, said) for experiment in experiments]
    for key in ("runs", "seed", "maps", "tsne", "light"):
        if key not in values:
            continue
        value = getattr(given, key)
        others = [spell(getattr(e, key)) for e in experiments if getattr(e, key) != value]
        if others and key in ("runs", "seed"):
            said.append(f"{key.capitalize()}: {value}, not {_listed(others, ' or ')}.")
        experiments = [e.model_copy(update={key: value}) for e in experiments]
    if changes.maps is not None:
        experiments = [
            e.model_copy(update={"models": [m.model_copy(update={"maps": None}) for m in e.models]})
            for e in experiments
        ]
    for key, options in given.sweep.items():
        experiments = _with_sweep(experiments, key, options)
        said.append(f"The sweep of {key} covers {_listed(list(map(spell, options)))}.")
    for key, value in changes.settings.items():
        said.append(
            f"For {key}: {spell_settings(value)}."
            if isinstance(value, Mapping)
            else f"For every model that has the setting: {key} = {spell(value)}."
        )
    experiments = _with_samples(experiments, changes.test_sample, said)
    return experiments, list(dict.fromkeys(said))
