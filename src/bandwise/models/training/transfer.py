"""Starting a network from a saved one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from bandwise.data.bands import BandSet
from bandwise.errors import BandwiseError
from bandwise.features.projection import Projection
from bandwise.files import expanded
from bandwise.models.file import read_model
from bandwise.models.fitted import FittedModel
from bandwise.models.network_classifier import NetworkClassifier

_SAME_UNITS = 4
"""Cubes whose typical values differ by less than this factor can share a projection."""
_SAME_NM = 1.0
"""One sensor's band centres move less than this between calibrations."""


def _positions(theirs: BandSet, ours: BandSet) -> list[int] | None:
    """Where each of their bands is among ours, if ours are of that sensor and have them all."""
    centres = theirs.wavelengths_nm, ours.wavelengths_nm
    same = theirs.count == ours.count and {*theirs.used} <= {*ours.used}
    if same and centres[0] and centres[1]:
        same = bool(np.allclose(centres[0], centres[1], rtol=0, atol=_SAME_NM))
    if same and theirs.level and ours.level:
        same = 1 / _SAME_UNITS < theirs.level / ours.level < _SAME_UNITS
    return [ours.used.index(band) for band in theirs.used] if same else None


@dataclass(frozen=True, eq=False)
class Transfer:
    file: str
    model: FittedModel
    network: NetworkClassifier

    @classmethod
    def read(cls, file: str) -> "Transfer":
        model = read_model(expanded(file), needs_classes=False)
        assert isinstance(model.classifier, NetworkClassifier)
        return cls(file, model, model.classifier)

    def projection(self, bands: BandSet) -> Projection | None:
        """The input that the weights were trained on, if these bands can give it."""
        saved = self.network.projection
        if (positions := _positions(self.model.bands, bands)) is None:
            return None
        if bands.used == self.model.bands.used:
            return saved
        centre, weights = np.zeros(len(bands.used)), np.zeros((len(bands.used), saved.features))
        centre[positions] = saved.centre
        weights[positions] = saved.weights if saved.weights.ndim == 2 else np.diag(saved.weights)
        return replace(saved, centre=centre, weights=weights)

    def head(
        self, build: Callable[[int], nn.Module], features: int, settings: dict[str, Any]
    ) -> set[str]:
        """The tensors whose shapes follow the classes. Any other must be as in the file."""
        classes = self.network.classes
        saved, alike, wider = (
            {name: tuple(tensor.shape) for name, tensor in module.state_dict().items()}
            for module in (self.network.module, build(classes), build(classes + 1))
        )
        if saved != alike:
            raise self._misfit(features, settings)
        return {name for name, shape in alike.items() if wider.get(name) != shape}

    def _misfit(self, features: int, settings: dict[str, Any]) -> BandwiseError:
        theirs, expected = self.model.settings, self.network.projection.features
        if features != expected:
            return BandwiseError(
                f"The weights in {self.file} take {expected} bands or components, and this scene "
                f"gives {features}. Use cubes with the same bands, or weights that take fewer."
            )
        keys = [key for key, value in settings.items() if theirs.get(key, value) != value]
        return BandwiseError(
            f"The weights in {self.file} do not fit this network. They were made with "
            + (", ".join(f"{key}={theirs[key]}" for key in keys) or "other options")
            + ". Leave those settings out, and they are taken from the file."
        )

    @torch.no_grad()
    def load(self, module: nn.Module, kept: set[str]) -> None:
        """All but the tensors that are `kept` as the new module has them."""
        saved = self.network.module.state_dict()
        module.load_state_dict({name: saved[name] for name in saved.keys() - kept}, strict=False)
