"""What can be learnt of a network without its `prepare`, which may download or write anything."""

from dataclasses import replace
from inspect import signature
from typing import TYPE_CHECKING, Any

from bandwise.data.scene import Scene
from bandwise.models.registry import model_spec, network_spec
from bandwise.models.settings import Settings

if TYPE_CHECKING:
    from torch import nn

    from bandwise.networks.spec import NetworkSpec

_BANDS, _CLASSES = 200, 16


def prepares(model: str) -> bool:
    spec = network_spec(model)
    return bool(spec and spec.prepare)


def build_options(spec: "NetworkSpec", settings: dict[str, Any]) -> dict[str, Any]:
    """Those of the settings that go to the network itself."""
    names = list(signature(spec.build).parameters)[3:]
    return {name: settings[name] for name in names if name in settings}


def sketch(spec: "NetworkSpec", settings: dict[str, Any]) -> "nn.Module | None":
    """The network at a typical size, with unfilled weights, if it can be built so."""
    from bandwise.models.training.runtime import SkipInitialisation, seeded

    size = settings.get("components") or _BANDS, settings.get("patch") or spec.patch, _CLASSES
    try:
        with seeded(0), SkipInitialisation():
            return spec.build(*size, **build_options(spec, settings))
    except Exception:  # noqa: BLE001  (a fit reports what is wrong with it at its real size)
        return None


def check_without_preparing(model: str, scene: Scene, settings: Settings) -> None:
    spec = network_spec(model)
    if spec is None or spec.prepare is None:
        model_spec(model).check(scene, settings)
        return
    try:
        signature(spec.build).bind(1, 1, 1, **build_options(spec, dict(settings)))
    except TypeError:  # It cannot be built from its settings alone.
        return
    from bandwise.models.network import as_model_spec

    # What is prepared may be the very part that pretrains.
    plain = settings.model_copy(update={"pretraining_epochs": 0})
    as_model_spec(replace(spec, prepare=None)).check(scene, plain)
