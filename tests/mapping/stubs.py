"""A model whose result depends on every pixel of its halo, and that counts its work."""

import numpy as np
import rasterio
from affine import Affine
from scipy.special import softmax

from bandwise.data.fingerprint import fingerprint
from bandwise.data.legend import Legend
from bandwise.data.training_pixels import TrainingPixels
from bandwise.features.projection import Projection
from bandwise.models.contract import UNKNOWN, Classifier, Scores, State
from bandwise.models.fitted import FittedModel

TRANSFORM = Affine(2, 0, 500_000, 0, -2, 4_000_000)


def box_sums(values, side):
    sums = np.pad(values.astype(np.float64).cumsum(0).cumsum(1), [(1, 0), (1, 0), (0, 0)])
    return sums[side:, side:] - sums[:-side, side:] - sums[side:, :-side] + sums[:-side, :-side]


class BoxClassifier(Classifier):
    """Whole-number arithmetic on whole-number cubes, so that there are no rounding ties."""

    def __init__(self, bands, classes, halo=0, padding="constant", rejects=False):
        weights = np.random.default_rng(0).integers(-3, 4, (bands, classes))
        self.projection = Projection(np.full(bands, 5.0), weights.astype(float))
        self.halo, self.padding, self.rejects = halo, padding, rejects
        self.classes = classes
        self.projected, self.scored = [], []

    def project(self, spectra):
        self.projected.append(len(spectra))
        return super().project(spectra)

    def score(self, features, valid, wanted):
        assert wanted.any()
        self.scored.append(int(wanted.sum()))
        side = 2 * self.halo + 1
        sums = box_sums(features, side) + box_sums(valid[..., None], side) * np.arange(
            features.shape[2]
        )
        corner = features[: wanted.shape[0], -wanted.shape[1] :]
        logits = ((sums + 2 * corner) % 17)[wanted]
        classes = logits.argmax(axis=1)
        if self.rejects:
            classes[logits.max(axis=1) < 8] = UNKNOWN
        return Scores(classes, softmax(logits / 4, axis=1).astype(np.float32))

    def state(self):
        values = {"halo": self.halo, "padding": self.padding}
        return State(values, self.projection.to_arrays())


def box_model(cube, legend=None, **options):
    legend = legend or Legend.of([1, 2, 7])
    return FittedModel(
        name="box",
        classifier=BoxClassifier(cube.shape[2], len(legend), **options),
        legend=legend,
        bands=cube.bands,
        settings={},
        details={},
        seed=0,
        training_pixels=(TrainingPixels(cube.grid, np.array([0, 1]), fingerprint(cube.source)),),
        band_means=np.full(cube.shape[2], 5.0),
        band_deviations=np.full(cube.shape[2], 2.6),
    )


def whole_numbers(rows, columns, bands=4, holes=0.1, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.integers(1, 10, (rows, columns, bands)).astype(np.float32)
    values[rng.random((rows, columns)) < holes] = np.nan
    return values


def write_geotiff(path, values, transform=TRANSFORM, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows, columns, bands = values.shape
    with rasterio.open(
        path, "w", "GTiff", columns, rows, bands, "EPSG:32633", transform, values.dtype, **options
    ) as file:
        file.write(values.transpose(2, 0, 1))
    return path


def read_band(path):
    with rasterio.open(path) as file:
        return file.read(1)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())
