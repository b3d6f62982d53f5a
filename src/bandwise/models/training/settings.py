"""A network's `--set` keys: its input size, its recipe and its own options."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from functools import partial
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin, get_type_hints

from pydantic import BeforeValidator, Field, create_model

from bandwise.errors import BandwiseError
from bandwise.features.projection import Preprocessing
from bandwise.models.preprocessing import InputSettings
from bandwise.models.weights import SavedNetwork
from bandwise.networks.spec import NetworkSpec, Recipe

MAX_PATCH = 255

_SHARE = Field(ge=0, lt=1)
_LIMITS = {
    "patch": Field(ge=1, le=MAX_PATCH),
    "components": Field(ge=1),
    "epochs": Field(ge=1),
    "batch_size": Field(ge=2),
    "learning_rate": Field(gt=0),
    "epsilon": Field(gt=0),
    "momentum": _SHARE,
    "weight_decay": Field(ge=0),
    "warmup": _SHARE,
    "minimum_learning_rate": Field(ge=0),
    "plateau_epochs": Field(ge=1),
    "plateau_factor": Field(gt=0, le=1),
    "validation": _SHARE,
    "label_smoothing": _SHARE,
    "focal_gamma": Field(ge=0),
    "clip_norm": Field(gt=0),
    "pretraining_epochs": Field(ge=0),
    "pretraining_learning_rate": Field(gt=0),
    "time_limit": Field(gt=0),
    "pretraining_patches": Field(ge=2),
    "weights": Field(min_length=1, description="A model file to start from."),
}


class NetworkSettings(InputSettings):
    """`settings_class` adds the recipe's fields and the network's options."""

    patch: int
    weights: str | None

    @classmethod
    def parse(cls, model: str, given: Mapping[str, Any]) -> Self:
        """With `weights`, the network's input and options default to the file's."""
        settings = super().parse(model, given)
        if (saved := settings.start()) is None:
            return settings
        if saved.name != model:
            raise BandwiseError(
                f"{saved.file} holds a model of {saved.name}, which cannot start {model}. Give "
                f"weights that {model} made, or give these to {saved.name} alone."
            )
        shaping = cls.model_fields.keys() - {"weights", *(field.name for field in fields(Recipe))}
        theirs = {key: value for key, value in saved.settings.items() if key in shaping}
        for key in theirs.keys() & given.keys() & {"components", "preprocessing"}:
            if getattr(settings, key) != theirs[key]:
                raise BandwiseError(
                    f"The weights in {saved.file} were made with {key}={theirs[key]}, and not "
                    f"{given[key]}. Leave {key} out, and it is taken from the file."
                )
        # More pretraining, at its high rate, would undo what the file has learned.
        return super().parse(model, {**theirs, "pretraining_epochs": 0, **given})

    def start(self) -> SavedNetwork | None:
        return SavedNetwork.read(self.weights) if self.weights else None

    def recipe(self) -> Recipe:
        return Recipe(**{field.name: getattr(self, field.name) for field in fields(Recipe)})

    def options(self, function: Callable[..., Any]) -> dict[str, Any]:
        """The keyword arguments for a spec's `build` or `prepare`."""
        return {name: getattr(self, name) for name in _options(function)}


def _options(function: Callable[..., Any]) -> dict[str, tuple[Any, Any]]:
    """The type and default of each annotated keyword-only parameter."""
    return {
        name: (each.annotation, ... if each.default is each.empty else each.default)
        for name, each in inspect.signature(function, eval_str=True).parameters.items()
        if each.kind is each.KEYWORD_ONLY and each.annotation is not each.empty
    }


def _from_text(annotation: Any, value: Any) -> Any:
    """Read what pydantic does not: "none", a choice in any case, and comma-separated lists."""
    if get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    kinds = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    if isinstance(value, os.PathLike) and str in kinds:
        return os.fspath(value)
    if not isinstance(value, str | int | float):
        return value
    text = str(value).strip().lower()
    for kind in kinds:
        for choice in get_args(kind) if get_origin(kind) is Literal else ():
            if str(choice).lower() == text:
                return choice
    if NoneType in kinds and text == "none":
        return None
    if str not in kinds and any(get_origin(kind) in (tuple, list) for kind in kinds):
        return [part.strip() for part in str(value).strip("[]() ").split(",") if part.strip()]
    return value


def settings_class(spec: NetworkSpec) -> type[NetworkSettings]:
    hints = get_type_hints(Recipe)
    declared: dict[str, tuple[Any, Any]] = {
        "patch": (int, spec.patch),
        "components": (int | None, spec.components),
        "preprocessing": (Preprocessing, spec.preprocessing),
        "weights": (str | None, None),
        **{name: (hints[name], default) for name, default in asdict(spec.recipe).items()},
    }
    options = (_options(spec.prepare) if spec.prepare else {}) | _options(spec.build)
    if taken := sorted(options.keys() & declared.keys()):
        raise BandwiseError(
            f"The network {spec.name} has an option {taken[0]!r}, which is the name of a training "
            "setting. Rename the option."
        )
    definitions: dict[str, Any] = {}
    for name, (annotation, default) in (declared | options).items():
        reader = BeforeValidator(partial(_from_text, annotation))
        definitions[name] = Annotated[annotation, _LIMITS.get(name, Field()), reader], default
    return create_model("NetworkSettings", __base__=NetworkSettings, **definitions)
