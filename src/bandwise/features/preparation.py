"""The steps of `--prepare`: their names, and their place in a cube's chain."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.data.bands import BandSet
from bandwise.data.conversion import Step
from bandwise.data.cube import Cube
from bandwise.data.scene import Scene
from bandwise.errors import BandwiseError, unknown_name
from bandwise.features import spectral
from bandwise.memo import once_each

STEPS = ("snv", "absorbance", "smooth", "derivative", "continuum-removal")
Prepare = str | Iterable[str] | None

_DERIVATIVES = {"smooth": 0, "derivative": 1}
_WINDOW = 7
"""The bands in a filter's window, unless its step gives another number: "smooth:11"."""
_FLOOR = 1e-3
"""The least reflectance that is taken as measured, as a share of the training cube's usual."""


def parse_steps(prepare: Prepare) -> tuple[str, ...]:
    """The steps' names, from comma-separated text or a list. A mistake is refused."""
    text = prepare if isinstance(prepare, str) else ",".join(map(str, prepare or ()))
    steps = [part.strip().lower().replace("_", "-") for part in text.split(",") if part.strip()]
    if steps == ["none"]:
        return ()
    not_light = None
    for step in steps:
        name, colon, window = step.partition(":")
        if name not in STEPS:
            raise unknown_name("step to prepare spectra", name, STEPS)
        if colon and not (name in _DERIVATIVES and re.fullmatch(r"[3579]|[1-9]\d?[13579]", window)):
            raise BandwiseError(
                f"Cannot understand the step {step!r}. Only smooth and derivative take a number: "
                "an odd count of bands from 3 to 999, as in smooth:11."
            )
        if not_light and name in ("absorbance", "continuum-removal"):
            raise BandwiseError(
                f"The step {name} needs reflectance or counts, and after {not_light} the values "
                f"are neither. Put {name} before it, or leave one out."
            )
        if name in ("snv", "absorbance", "derivative"):
            not_light = name
    return tuple(steps)


@dataclass(frozen=True)
class Preparation(Step):
    """The last step of a cube's chain: bands are matched and light is corrected before it."""

    steps: tuple[str, ...]
    given: BandSet

    @cached_property
    def operations(self) -> list[spectral.Operation]:
        # In units of the usual step between bands, so that a slope is of the values' own size.
        positions = np.array(self.given.used_wavelengths_nm or self.given.used, float)
        distinct = np.unique(positions)
        positions /= np.median(np.diff(distinct)) if len(distinct) > 1 else 1
        floor = _FLOOR * (self.given.level or 1)
        operations: list[spectral.Operation] = []
        for name, _, window in (step.partition(":") for step in self.steps):
            if name == "snv":
                operations.append(spectral.StandardNormalVariate())
            elif name == "absorbance":
                operations.append(spectral.Absorbance(floor))
            elif name == "continuum-removal":
                operations.append(spectral.ContinuumRemoval(positions, floor))
                floor = _FLOOR
            else:
                width = int(window or _WINDOW)
                operations.append(spectral.SavitzkyGolay(positions, width, _DERIVATIVES[name]))
        return operations

    @property
    def removes_brightness(self) -> bool:
        """Whether a spectrum that is only brighter or darker comes out the same."""
        names = {step.partition(":")[0] for step in self.steps}
        return bool(names & {"snv", "continuum-removal"}) or names >= {"absorbance", "derivative"}

    def apply(self, spectra: Floats) -> Floats:
        """Of (pixels, bands)."""
        for operation in self.operations:
            spectra = operation(spectra)
        return spectra

    def __call__(self, spectra: Floats, rows: Integers, columns: Integers) -> Floats:
        return self.apply(spectra.reshape(-1, spectra.shape[-1])).reshape(spectra.shape)

    def cube(self, cube: Cube) -> Cube:
        """A cube that has the given bands, prepared if it is not yet."""
        return cube if not self.steps or self in cube.steps else cube.then(self)

    def scene(self, scene: Scene) -> Scene:
        """Always the same object for one scene, so that folds share what is computed from it."""
        if not self.steps:
            return scene
        return _prepared_scenes(scene).setdefault(self, Scene(tuple(map(self.cube, scene.cubes))))


@once_each
def _prepared_scenes(scene: Scene) -> dict[Preparation, Scene]:
    return {}
