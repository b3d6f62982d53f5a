"""The settings that each model of an experiment runs with."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from bandwise.errors import BandwiseError, unknown_name
from bandwise.models.registry import model_spec
from bandwise.models.settings import Settings
from bandwise.studies.file import Experiment, ModelEntry, SceneEntry

_MOST_CANDIDATES = 2000


@dataclass(frozen=True, eq=False)
class Variant:
    """A row of the tables: one model, with one set of settings or a sweep of them."""

    entry: ModelEntry
    sweep: dict[str, list[Any]]
    candidates: list[Settings]
    """One per combination of the sweep's values, the last key varying fastest."""
    given: list[dict[str, Any]]
    """The same, without the defaults."""
    test_sample: int | None
    maps: bool | None


def _keys(model: str) -> Iterable[str]:
    return model_spec(model).settings.model_fields


def check_shared_settings(
    settings: Mapping[str, Any], models: Sequence[ModelEntry], others: Sequence[str]
) -> None:
    """Settings for several models must suit at least one. `others` may be named besides."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            names = [*(name for model in models for name in (model.label, model.model)), *others]
            if key not in names:
                raise unknown_name("model of this study", key, names)
        elif not any(key in _keys(model.model) for model in models):
            raise unknown_name("setting", key, [k for model in models for k in _keys(model.model)])


def _applicable(settings: Mapping[str, Any], entry: ModelEntry) -> dict[str, Any]:
    """Those that the model has, and then those given under its name."""
    keys = _keys(entry.model)
    chosen = {key: value for key, value in settings.items() if key in keys}
    for name in (entry.model, entry.label):
        if isinstance(own := settings.get(name), Mapping):
            chosen |= own
    return chosen


def make_variant(
    entry: ModelEntry, scene: SceneEntry, experiment: Experiment, overrides: Mapping[str, Any]
) -> Variant:
    forced = _applicable(overrides, entry)
    given = _applicable(experiment.settings, entry) | _applicable(scene.settings, entry)
    given |= entry.settings | forced
    sweep = {
        key: values
        for key, values in experiment.sweep.items()
        if key in _keys(entry.model) and key not in entry.settings
    }
    sweep = {key: values for key, values in (sweep | entry.sweep).items() if key not in forced}
    if (count := math.prod(map(len, sweep.values()))) > _MOST_CANDIDATES:
        raise BandwiseError(
            f"The sweep of {entry.label} has {count:,} combinations, and the limit is "
            f"{_MOST_CANDIDATES:,}. Sweep fewer values."
        )
    parse = model_spec(entry.model).settings.parse
    # A value as the model reads it: "9" from the command line is the 9 of a file.
    sweep = {
        key: [
            parse(entry.model, given | {key: value}).model_dump(mode="json")[key]
            for value in values
        ]
        for key, values in sweep.items()
    }
    each = [given | dict(zip(sweep, values, strict=True)) for values in product(*sweep.values())]
    return Variant(
        entry,
        sweep,
        [parse(entry.model, settings) for settings in each],
        each,
        entry.test_sample or experiment.test_sample,
        experiment.maps if entry.maps is None else entry.maps,
    )
