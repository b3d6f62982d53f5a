"""Reading a cube as a model's training cube was read."""

from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Array
from bandwise.data.band_matching import as_fitted, matched
from bandwise.data.cube import Cube
from bandwise.data.fingerprint import fingerprint
from bandwise.data.labelled_borders import borders_where, labelled_borders, with_ground
from bandwise.models.fitted import FittedModel


@dataclass(frozen=True)
class Reading:
    own: bool = False
    """Whether the cube is one that trained the model."""
    ground_spectra: tuple[bytes, ...] = ()
    """Those of the cube's repeated spectra that are ground to the model, and not fill."""

    @classmethod
    def of(cls, cube: Cube, fitted: FittedModel) -> "Reading":
        digest = fingerprint(cube.source)
        records = [
            each
            for each in fitted.training_pixels
            if (each.fingerprint, each.grid.shape) == (digest, cube.grid.shape)
        ]
        ground: set[bytes] = set()
        for record in records:
            rows, columns = np.divmod(record.flat, record.grid.columns)
            ids = np.zeros_like(rows) if record.ids is None else record.ids
            ground.update(labelled_borders(cube, rows, columns, ids))

        def is_kept(spectrum: Array, whole: Cube) -> bool:
            if fitted.kept is None:
                return False
            valid, place = np.ones((1, 1), bool), np.zeros((1, 1), int)
            convert = cls(bool(records)).apply(whole, fitted).conversion
            ours = convert(spectrum[None, None], valid, place, place)[0]
            return bool(np.isclose(fitted.kept.spectra, ours, 2e-3, 0).all(axis=1).any())

        return cls(bool(records), tuple(sorted({*ground, *borders_where(cube, is_kept)})))

    def apply(self, cube: Cube, fitted: FittedModel) -> Cube:
        """To a cube as it was opened. It comes back with the model's bands."""
        cube = with_ground(cube, self.ground_spectra)
        return matched(
            as_fitted(cube, fitted.bands) if self.own else cube, fitted.bands, own=self.own
        )
