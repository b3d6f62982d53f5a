"""The settings that each model of an experiment runs with."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any

from pydantic import BeforeValidator, create_model

from bandwise.errors import BandwiseError, unknown_name
from bandwise.features.preparation import parse_steps
from bandwise.models.registry import model_names, model_spec
from bandwise.models.settings import Settings
from bandwise.studies.file import Experiment, ModelEntry, SceneEntry

_MOST_CANDIDATES = 2000


def _steps(value: Any) -> str | None:
    """A plus joins steps too, since commas part the values of `--sweep`."""
    steps = value if isinstance(value, list | tuple) else [value or ""]
    return ",".join(parse_steps(str(step).replace("+", ",") for step in steps)) or None


_PREPARE = Annotated[str | None, BeforeValidator(_steps)], None


@dataclass(frozen=True, eq=False)
class Variant:
    """A row of the tables: one model, with one set of settings or a sweep of them."""

    entry: ModelEntry
    sweep: dict[str, list[Any]]
    candidates: list[Settings]
    """One per combination of the sweep's values, the last key varying fastest."""
    given: list[dict[str, Any]]
    """The same, without the defaults."""
    defaults: dict[str, Any]
    test_sample: int | None
    maps: bool | None

    @property
    def patches(self) -> set[int]:
        """The sides of its candidates' patches, if it is a model that reads patches."""
        return {side for each in self.candidates if (side := getattr(each, "patch", None))}


class KnownSettings:
    """Each model's settings: today's, and any others that `stored` fits have.

    With those, a stored study opens although a setting has gone or a plug-in is not loaded.
    In a study, the steps of `prepare` are a setting of every model.
    """

    def __init__(self, stored: Iterable[Mapping[str, Any]] = ()) -> None:
        self._stored: dict[str, dict[str, Any]] = {}
        self._classes: dict[str, type[Settings]] = {}
        for fit in stored:
            types = self._stored.setdefault(fit["model"], {})
            for key, value in fit["settings"].items():
                types[key] = types.get(key, Any) if value is None else type(value) | None

    def of(self, model: str) -> type[Settings]:
        if model not in self._classes:
            stored = self._stored.get(model, {})
            base = Settings if stored and model not in model_names() else model_spec(model).settings
            gone: dict[str, Any] = {
                key: (kind, None) for key, kind in stored.items() if key not in base.model_fields
            }
            added: dict[str, Any] = gone | {"prepare": _PREPARE}
            self._classes[model] = create_model(model, __base__=base, **added)
        return self._classes[model]


def check_shared_settings(
    settings: Mapping[str, Any],
    models: Sequence[ModelEntry],
    others: Sequence[str],
    known: KnownSettings,
) -> None:
    """Settings for several models must suit at least one. `others` may be named besides."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            names = [*(name for model in models for name in (model.label, model.model)), *others]
            if key not in names:
                raise unknown_name("model of this study", key, names)
        elif not any(key in known.of(model.model).model_fields for model in models):
            keys = [name for model in models for name in known.of(model.model).model_fields]
            raise unknown_name("setting", key, keys)


def _applicable(
    settings: Mapping[str, Any], entry: ModelEntry, keys: Iterable[str]
) -> dict[str, Any]:
    """Those that the model has, and then those given under its name."""
    chosen = {key: value for key, value in settings.items() if key in keys}
    for name in (entry.model, entry.label):
        if isinstance(own := settings.get(name), Mapping):
            chosen |= own
    return chosen


def make_variant(
    entry: ModelEntry,
    scene: SceneEntry,
    experiment: Experiment,
    overrides: Mapping[str, Any],
    known: KnownSettings,
) -> Variant:
    parse, keys = known.of(entry.model).parse, known.of(entry.model).model_fields
    forced = _applicable(overrides, entry, keys)
    given = _applicable(experiment.settings, entry, keys) | _applicable(scene.settings, entry, keys)
    given |= entry.settings | forced
    if "prepare" in given:
        given["prepare"] = _steps(given["prepare"])
    sweep = {
        key: values
        for key, values in experiment.sweep.items()
        if key in keys and key not in entry.settings
    }
    sweep = {key: values for key, values in (sweep | entry.sweep).items() if key not in forced}
    if (count := math.prod(map(len, sweep.values()))) > _MOST_CANDIDATES:
        raise BandwiseError(
            f"The sweep of {entry.label} has {count:,} combinations, and the limit is "
            f"{_MOST_CANDIDATES:,}. Sweep fewer values."
        )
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
        parse(entry.model, {}).model_dump(mode="json"),
        entry.test_sample or experiment.test_sample,
        experiment.maps if entry.maps is None else entry.maps,
    )
