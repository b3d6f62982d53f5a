"""Every model by name. A model's module is imported only when the model is asked for."""

import sys
from dataclasses import replace
from importlib import import_module
from importlib.metadata import EntryPoints, entry_points
from inspect import signature
from types import ModuleType
from typing import TYPE_CHECKING, Any

from bandwise.errors import BandwiseError, unknown_name
from bandwise.models.contract import ModelSpec
from bandwise.models.user_code import running_module

if TYPE_CHECKING:
    from torch import nn

    from bandwise.networks.spec import NetworkSpec

DEFAULT_MODEL = "auto"

# Each module lists its entries in `SPECS`.
_MODULES = {
    "auto": "models.auto",
    "svm": "models.svm",
    "random-forest": "models.forest",
    "sam": "models.sam",
    "sr-ssim": "models.sr_ssim",
    "hybridsn": "networks.hybridsn",
    "hybridsn-mish": "networks.hybridsn",
    "convvitmamba": "networks.convvitmamba",
    "vp-hype": "networks.vp_hype",
    "mlp": "networks.mlp",
    "cnn2d": "networks.cnn2d",
    "cnn3d": "networks.cnn3d",
    "hamida": "networks.hamida",
    "vit": "networks.vit",
    "diffformer": "networks.diffformer",
    "simpoolformer": "networks.simpoolformer",
    "hybridkan": "networks.hybridkan",
    "morphmamba": "networks.morphmamba",
    "wavemamba": "networks.wavemamba",
    "ssftt": "networks.ssftt",
    "hit": "networks.hit",
    "gaht": "networks.gaht",
    "pit": "networks.pit",
    "massformer": "networks.massformer",
    "dbctnet": "networks.dbctnet",
    "lsga": "networks.lsga",
    "hsimae": "networks.hsimae",
    "lola-specvit": "networks.lola_specvit",
    "ssmamba": "networks.ssmamba",
    "pyformer": "networks.pyformer",
    "madanet": "networks.madanet",
    "hybrid-vit": "networks.hybrid_vit",
    "lanet": "networks.lanet",
}

_registered: dict[str, "ModelSpec | NetworkSpec"] = {}
_origins: dict[str, ModuleType | None] = {}


def register_network(spec: "NetworkSpec") -> None:
    """Add a network of your own. It can then be trained, mapped, saved and studied by name."""
    register(spec)


def register(spec: "ModelSpec | NetworkSpec") -> None:
    if spec.name in _MODULES:
        raise BandwiseError(f"{spec.name!r} is a built-in model. Give your own another name.")
    _registered[spec.name], _origins[spec.name] = spec, running_module()


def _installed() -> EntryPoints:
    return entry_points(group="bandwise.networks")


def is_built_in(name: str) -> bool:
    return name in _MODULES


def model_origin(name: str) -> ModuleType | None:
    """The plug-in or the imported module that registered a model, if one did."""
    return _origins.get(name)


def model_names() -> list[str]:
    return list(dict.fromkeys([*_MODULES, *_registered, *sorted(_installed().names)]))


def _entry(name: str) -> "ModelSpec | NetworkSpec":
    if name in _MODULES:
        specs: list[ModelSpec | NetworkSpec] = model_source(name).SPECS
        return next(spec for spec in specs if spec.name == name)
    if name not in _registered and name in _installed().names:
        register_network(replace(_installed()[name].load(), name=name))
        _origins[name] = sys.modules[_installed()[name].module]
    if name not in _registered:
        refusal = unknown_name("model", name, model_names())
        raise BandwiseError(f"{refusal} A model of your own needs --plugin FILE.py.")
    return _registered[name]


def model_spec(name: str) -> ModelSpec:
    entry = _entry(name)
    if isinstance(entry, ModelSpec):
        return entry
    from bandwise.models.network import as_model_spec

    return as_model_spec(entry)


def model_source(name: str) -> ModuleType:
    """The module that defines a built-in model."""
    return import_module(f"bandwise.{_MODULES[name]}")


def describe_model(name: str) -> dict[str, Any]:
    """What `bandwise models` lists, as JSON."""
    spec = model_spec(name)
    defaults = spec.settings().model_dump(mode="json")
    return {
        "name": name,
        "family": spec.family,
        "paper": spec.paper,
        "patch": defaults.get("patch"),
        "components": defaults.get("components"),
        "parameters": None,
        **spec.describe(),
        "settings": {
            key: {"default": defaults[key], "description": field.description}
            for key, field in spec.settings.model_fields.items()
        },
    }


def network_spec(name: str) -> "NetworkSpec | None":
    """None for a model that is no network."""
    entry = _entry(name)
    return None if isinstance(entry, ModelSpec) else entry


def _network(name: str) -> "NetworkSpec":
    if (entry := network_spec(name)) is None:
        raise BandwiseError(f"{name} is not a network. Train it with bandwise.fit.")
    return entry


def create_network(
    name: str, *, bands: int, classes: int, patch: int | None = None, **options: Any
) -> "nn.Module":
    """An untrained module that maps (N, bands, patch, patch) to (N, classes) logits."""
    entry = _network(name)
    valid = list(signature(entry.build).parameters)[3:]
    if unknown := [key for key in options if key not in valid]:
        raise unknown_name(f"{name} option", unknown[0], valid)
    return entry.build(bands, entry.patch if patch is None else patch, classes, **options)
