from types import SimpleNamespace

import numpy as np
import pytest

import bandwise
from bandwise.io.open_cube import open_cube
from bandwise.io.read_labels import read_labels
from bandwise.mapping.engine import map_to_arrays
from bandwise.models.file import save_model
from tests.mapping.stubs import write_geotiff
from tests.scenes import fields


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """A georeferenced cube with a hole, an SVM fitted on it, and its map. Do not change them."""
    folder = tmp_path_factory.mktemp("scene")
    values, ids = fields(96, 120, bands=12, noise=0.08)
    values[40:50, :30] = np.nan
    cube = open_cube(write_geotiff(folder / "cube.tif", values))
    labels = read_labels(np.where(np.indices(ids.shape).sum(0) % 9 == 0, ids, 0), cube)
    fitted = bandwise.fit(cube, labels, "svm", C=1, gamma=0.05, components=6).fitted
    save_model(fitted, folder / "model.safetensors")
    return SimpleNamespace(
        values=values,
        cube=folder / "cube.tif",
        model=folder / "model.safetensors",
        fitted=fitted,
        mapped=map_to_arrays(cube, fitted, probabilities=True),
    )
