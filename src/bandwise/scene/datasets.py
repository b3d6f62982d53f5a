"""Public scenes that open by name."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bandwise.scene.cube_readers.numpy_arrays import open_array
from bandwise.scene.cube_readers.source import Source
from bandwise.scene.legend import Legend

if TYPE_CHECKING:
    from bandwise.scene.cube import Cube
    from bandwise.scene.labels import Labels

_FILE = Path(__file__).parent / "data" / "indian-pines.npz"


@dataclass(frozen=True)
class Dataset:
    name: str
    credit: str
    classes: tuple[str, ...]

    def source(self) -> Source:
        with np.load(_FILE) as stored:
            steps = np.ascontiguousarray(stored["band_steps"].transpose(1, 2, 0))
            values = np.cumsum(steps.view(np.uint16), axis=2, dtype=np.uint16)
            centres = tuple(stored["wavelengths_nm"].tolist())
        return replace(open_array(values, self.name), wavelengths_nm=centres, files=(_FILE,))

    def labels(self, cube: "Cube") -> "Labels":
        from bandwise.scene.read_labels import read_labels

        with np.load(_FILE) as stored:
            labels = read_labels(stored["labels"], cube)
        legend = Legend.of(labels.legend.ids, dict(enumerate(self.classes, 1)))
        return replace(labels, legend=legend, name=f"the labels of {self.name}")


_INDIAN_PINES = Dataset(
    "indian-pines",
    "Baumgardner, Biehl and Landgrebe (2015), doi:10.4231/R7RX991C",
    tuple(
        "Alfalfa,Corn no-till,Corn min-till,Corn,Grass-pasture,Grass-trees,Grass-pasture mowed,"
        "Hay windrowed,Oats,Soybean no-till,Soybean min-till,Soybean clean,Wheat,Woods,"
        "Buildings-grass-trees-drives,Stone-steel towers".split(",")
    ),
)


def find_dataset(name: object) -> Dataset | None:
    return _INDIAN_PINES if isinstance(name, str) and name == _INDIAN_PINES.name else None
