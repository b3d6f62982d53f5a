"""What a fit's files tell in format 1, which stored no request: its settings and its data."""

import json
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from bandwise.data.labels import Labels
from bandwise.data.training_pixels import TrainingPixels
from bandwise.studies.fits import MODEL, Fit, Request
from bandwise.studies.scenes import StudyScene, digest_of

CODE = "format 1"
"""In place of a digest of the code."""


@cache
def _release() -> dict[str, Any]:
    """The defaults and source digests of the only release that wrote format 1. Never edit them."""
    return dict(json.loads(Path(__file__).with_name("format_1.json").read_bytes()))


def is_built_in(model: str) -> bool:
    return model in _release()["defaults"]


def request_then(fit: Fit, used: dict[str, Any], defaults_today: dict[str, Any]) -> Request | None:
    """What the study's settings came to in that release, if a fit that `used` these had them."""
    model, today = fit.request.model, fit.request.settings
    known = defaults_today
    if is_built_in(model):
        known = _release()["network defaults"] | _release()["defaults"][model]
    elif not any(defaults_today.values()):
        # A plug-in that is not loaded.
        known = {}
    defaults = {key: known.get(key, value) for key, value in used.items()}
    settings = defaults | {key: today[key] for key in fit.given if key in used}
    searched = _release()["searched"].get(model, {"keys": []})["keys"]
    # A fit takes no more components than there are bands, and HSIMAE a multiple of four.
    bands = len(fit.scene.cube.bands.used)
    components = min(settings.get("components") or bands, bands)
    possible = {key: [used[key]] for key in searched if settings[key] is None}
    possible["components"] = [components - components % 4 * (model == "hsimae")]
    if any(used[key] not in [value, *possible.get(key, [])] for key, value in settings.items()):
        return None
    changed = [key for key in settings if settings[key] != defaults[key]]
    return fit.request._replace(code=CODE, settings=settings, changed=changed)


def key_then(scene: StudyScene, request: Request, source: str) -> str:
    """The name that the release gave a fit's folder, from its digest of the model's source."""
    bands = scene.cube.bands
    share = float(Fraction(scene.valid_share).limit_denominator(scene.cube.grid.window.pixels))
    cube = [scene.options, scene.fingerprint, scene.file_digests, bands.used, bands.scale, share]
    return digest_of(cube, request.pixels, request.model, source, request.settings, request.seed)


@dataclass(frozen=True, eq=False)
class OldFit:
    path: Path
    record: dict[str, Any]
    """Its fit.json."""

    @property
    def comparison(self) -> list[str]:
        """The names of the scene and the split for which it was first made."""
        return str(self.record["run"]).split(", ")[:2]

    @property
    def swept(self) -> bool:
        """A sweep's fit names its candidate in its title."""
        return any(" = " in words for words in self.record["run"].split(", ")[3:])

    @cached_property
    def model(self) -> dict[str, Any] | None:
        """The description in its model file, which only the first fold of a first run has."""
        try:
            with safe_open(self.path / MODEL, "numpy") as file:
                return dict(json.loads(file.metadata()["model"]))
        except (OSError, SafetensorError):
            return None

    @cached_property
    def training(self) -> TrainingPixels:
        """With the validation pixels."""
        assert self.model
        return TrainingPixels.from_json(self.model["trained"])

    def was_fitted_on(self, scene: StudyScene, labels: Labels) -> bool:
        """Whether its model saw this cube, and each pixel with the class that it has now."""
        assert self.model
        seen = labels.take(np.isin(labels.flat, self.training.flat))
        names = {entry["name"] for entry in self.model["classes"]}
        return (
            self.training.fingerprint == scene.fingerprint
            and self.model["bands"]["used"] == list(scene.cube.bands.used)
            and np.array_equal(seen.ids, np.asarray(self.training.ids))
            and names <= set(labels.legend.names)
        )

    def key_contradicts(self, fit: Fit, request: Request) -> bool:
        """fit.json does not say whether a value was given or searched for, but the key may."""
        if not (searched := _release()["searched"].get(request.model)):
            return False
        for values in product(*([None, self.record["settings"][key]] for key in searched["keys"])):
            settings = request.settings | dict(zip(searched["keys"], values, strict=True))
            then = request._replace(settings=settings)
            if key_then(fit.scene, then, searched["source"]) == self.path.name:
                return settings != request.settings
        return False
