"""What every model provides, so that tiling, no-data, memory and clusters are written once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from bandwise.arrays import Array, Floats, Integers, Mask
from bandwise.data.scene import Scene
from bandwise.data.training_set import TrainingSet
from bandwise.errors import BandwiseError
from bandwise.features.projection import Projection
from bandwise.models.devices import check_device
from bandwise.models.settings import Settings

if TYPE_CHECKING:
    from bandwise.models.weights import SavedNetwork

Padding = Literal["constant", "reflect", "symmetric", "edge"]
"""A mode of `numpy.pad`; "constant" pads with zeros."""

UNKNOWN = -1
DEFAULT_MEMORY = 2_000_000_000


class Scores(NamedTuple):
    classes: Integers
    """(pixels,) positions in the legend, or `UNKNOWN`."""
    probabilities: Floats
    """(pixels, classes) float32."""

    @property
    def confidence(self) -> Floats:
        """The chosen class's probability, which a vote need not make the greatest."""
        chosen = np.take_along_axis(self.probabilities, self.classes[:, None], axis=1)[:, 0]
        rejected = self.classes == UNKNOWN
        chosen[rejected] = self.probabilities[rejected].max(axis=1)
        return chosen


class State(NamedTuple):
    """All that a model file needs in order to rebuild a classifier."""

    values: dict[str, Any]
    """JSON values."""
    arrays: dict[str, Array]


class Classifier(ABC):
    """A fitted model. Its result for a pixel must not depend on the tile that holds the pixel."""

    projection: Projection
    withstands_brightness = False
    """Whether a pixel that is only brighter or darker is still familiar to it."""
    temperature: float | None = None
    """What a network's logits are divided by. Other models have none."""
    halo: int = 0
    classes: int
    padding: Padding | None = "constant"
    """What lies past the cube's edge. With None, the halo just stops there."""

    def project(self, spectra: Floats) -> Floats:
        """(pixels, bands) to float32 (pixels, features)."""
        return self.projection(spectra)

    @abstractmethod
    def score(self, features: Floats, valid: Mask, wanted: Mask) -> Scores:
        """Classify the wanted pixels of a tile, in row-major order, using every core.

        `features` is (rows + 2 halo, columns + 2 halo, features), zero where the cube has no
        data, and is not written to. `valid` covers the same pixels and is false beyond the cube.
        `wanted` is (rows, columns) or, without padding, covers the same pixels too. It is true
        somewhere, and only on valid pixels.
        """

    @abstractmethod
    def state(self) -> State: ...

    def working_memory(self, rows: int, columns: int) -> int:
        """Bytes that `score` needs for a tile of this size, beyond its arguments and result."""
        return 4 * self.projection.features * rows * columns + 32_000_000

    def for_unfamiliar_cube(self) -> "Classifier":
        """The classifier to use on a cube that is mostly unlike the training scene."""
        return self

    def to(self, device: str) -> None:  # noqa: B027
        """Score on "cpu", "cuda" or "mps" from now on. Only networks leave the CPU."""


@dataclass(frozen=True)
class FitOptions:
    """How a fit runs. Of these, only the seed may change the model on a given device."""

    seed: int = 0
    device: str = "cpu"
    memory: int = DEFAULT_MEMORY
    """The limit, in bytes, on the whole process."""
    checkpoint: Path | None = None
    """A file in which long training keeps its progress, and from which it continues."""

    def __post_init__(self) -> None:
        check_device(self.device)
        if not isinstance(self.seed, Integral) or not 0 <= self.seed < 2**32:
            raise BandwiseError(
                f"Cannot use the seed {self.seed!r}. Give a whole number from 0 to 2^32 - 1."
            )
        object.__setattr__(self, "seed", int(self.seed))  # JSON cannot hold NumPy's integers.


PixelScorer = Callable[[Integers, Integers], Iterator[tuple[Integers, Scores]]]
"""From rows and columns of a scene to their scores, some at a time and with which they are."""


@dataclass(frozen=True)
class Fit:
    """A classifier and the record of how it came about."""

    classifier: Classifier
    settings: dict[str, Any]
    """Every setting as used, with the values that fitting chose."""
    details: dict[str, Any] = field(default_factory=dict)
    """JSON values for reports and studies; docs/model-file.md lists the keys."""
    scorer: PixelScorer | None = None
    """A quicker way to the same scores on the training scene, from what fitting computed."""


@dataclass(frozen=True)
class ModelSpec:
    """A model's entry in the registry."""

    name: str
    family: str
    paper: str
    settings: type[Settings]
    fit: Callable[[TrainingSet, Any, FitOptions], Fit]
    """Takes an instance of `settings`. Every class of the labels' legend has a pixel."""
    restore: Callable[[State], Classifier]
    quick: bool = True
    """It fits in seconds, so `classify` runs every fold."""
    check: Callable[[Scene, Any], None] = lambda scene, settings: None
    """Refuses, before any long work, settings that cannot work on this scene or this computer."""
    training_memory: Callable[[Scene, Any, str], int] = lambda scene, settings, device: 0
    """Bytes that fitting on that device needs, and that no memory limit can shrink."""
    describe: Callable[[], dict[str, Any]] = dict
    """Further facts for `bandwise models`, such as "parameters"."""
    start: Callable[[Any], "SavedNetwork | None"] = lambda settings: None
    """The saved network that a fit with these settings starts from."""
    code: object = None
    """For a user's classifier, the objects that define it, so that a study notices an edit."""
