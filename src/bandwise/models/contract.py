"""What every model provides, so that tiling, no-data, memory and clusters are written once."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, NamedTuple

from bandwise.arrays import Array, Floats, Integers, Mask
from bandwise.data.cube import Cube
from bandwise.data.labels import Labels
from bandwise.errors import BandwiseError
from bandwise.features.projection import Projection
from bandwise.models.settings import Settings

Padding = Literal["constant", "reflect", "symmetric", "edge"]
"""A mode of `numpy.pad`; "constant" pads with zeros."""

UNKNOWN = -1
DEFAULT_MEMORY = 2_000_000_000


class Scores(NamedTuple):
    classes: Integers
    """(pixels,) positions in the legend, or `UNKNOWN`."""
    probabilities: Floats
    """(pixels, classes) float32."""


class State(NamedTuple):
    """All that a model file needs in order to rebuild a classifier."""

    values: dict[str, Any]
    """JSON values."""
    arrays: dict[str, Array]


class Classifier(ABC):
    """A fitted model. Its result for a pixel must not depend on the tile that holds the pixel."""

    projection: Projection
    halo: int = 0
    padding: Padding = "constant"
    classes: int | None = None
    """How many classes it scores. Loading compares this with the file's legend."""

    def project(self, spectra: Floats) -> Floats:
        """(pixels, bands) to float32 (pixels, features)."""
        return self.projection(spectra)

    @abstractmethod
    def score(self, features: Floats, valid: Mask, wanted: Mask) -> Scores:
        """Classify the wanted pixels of a tile, in row-major order, using every core.

        `features` is (rows + 2 halo, columns + 2 halo, features), zero where the cube has no
        data, and is not written to. `valid` covers the same pixels and is false beyond the scene.
        `wanted` is (rows, columns), is true somewhere, and only on valid pixels.
        """

    @abstractmethod
    def state(self) -> State: ...

    def working_memory(self, rows: int, columns: int) -> int:
        """Bytes that `score` needs for a tile of this size, beyond its arguments and result."""
        return 4 * self.projection.features * rows * columns + 32_000_000

    def to(self, device: str) -> None:  # noqa: B027
        """Score on "cpu", "cuda" or "mps" from now on. Only networks leave the CPU."""


def checked_seed(seed: int) -> int:
    """As a plain int, which JSON can hold and every library accepts."""
    if not isinstance(seed, Integral) or not 0 <= seed < 2**32:
        raise BandwiseError(
            f"Cannot use the seed {seed!r}. Give a whole number from 0 to 2^32 - 1."
        )
    return int(seed)


@dataclass(frozen=True)
class Training:
    """Everything that fitting may see. Test labels have no place here."""

    cube: Cube
    labels: Labels
    """Every class of its legend has a pixel."""
    seed: int = 0
    device: str = "cpu"
    memory: int = DEFAULT_MEMORY
    """The limit, in bytes, on the whole process."""
    validation: Labels | None = None
    """A scene's own validation pixels, with the same legend."""
    checkpoint: Path | None = None
    """A file in which long training keeps its progress, and from which it continues."""


@dataclass(frozen=True)
class Fit:
    """A classifier and the account of how it came about."""

    classifier: Classifier
    settings: dict[str, Any]
    """Every setting as used, with the values that fitting chose."""
    details: dict[str, Any] = field(default_factory=dict)
    """JSON values for reports and studies; docs/model-file.md lists the keys."""


@dataclass(frozen=True)
class ModelSpec:
    """A model's entry in the registry."""

    name: str
    family: str
    paper: str
    settings: type[Settings]
    fit: Callable[[Training, Any], Fit]
    """Takes an instance of `settings`."""
    restore: Callable[[State], Classifier]
    quick: bool = True
    """It fits in seconds, so an assessment runs every fold."""
    check: Callable[[Cube, Any], None] = lambda cube, settings: None
    """Refuses, before any long work, settings that cannot work on this cube or this computer."""
    training_memory: Callable[[Cube, Any, str], int] = lambda cube, settings, device: 0
    """Bytes that fitting on that device needs, and that no memory limit can shrink."""
    describe: Callable[[], dict[str, Any]] = dict
    """Further facts for `bandwise models`, such as "parameters"."""
