"""What a user would write with the usual libraries, for `python -m benchmarks` to time."""

import io
from functools import partial

import h5py
import numpy as np
import rasterio
import torch
from matplotlib.figure import Figure
from scipy import ndimage
from scipy.io import loadmat
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold
from sklearn.svm import SVC
from spectral import envi
from torch.utils.data import DataLoader, TensorDataset

from bandwise.assess.draws import thin
from bandwise.models.forest import TREE_GRID
from bandwise.models.registry import model_spec
from bandwise.models.svm import C_GRID, GAMMA_GRID
from benchmarks.common import best_times
from benchmarks.network_mapping import baselines, stock
from benchmarks.training import plain_loop

SAMPLE = 20_000
"""A peer maps this many pixels, and its time is scaled up to the scene."""


def _once(function):
    return best_times(function, repeats=1)[0]


def band_ranges(path):
    """A library's name, and a function that finds dead bands with it."""

    def gdal():
        with rasterio.open(path) as raster:
            return raster.read().transpose(1, 2, 0)

    def hdf5():
        with h5py.File(path) as file:
            return file["scene/reflectance"][()]

    name, read = {
        ".hdr": ("Spectral Python", lambda: envi.open(path).open_memmap()),
        ".npy": ("NumPy", lambda: np.load(path, mmap_mode="r")),
        ".tif": ("rasterio", gdal),
        ".mat": ("SciPy", lambda: loadmat(path)["cube"]),
        ".h5": ("h5py", hdf5),
    }[path.suffix]
    return name, lambda: np.ptp(read(), axis=(0, 1))


def group_folds(ids, gap):
    groups = np.zeros(ids.shape, int)
    for value in np.unique(ids[ids > 0]):
        joined = ndimage.label(ndimage.maximum_filter(ids == value, gap), np.ones((3, 3)))[0]
        groups[ids == value] = joined[ids == value] + groups.max()
    return list(StratifiedGroupKFold().split(ids[ids > 0], ids[ids > 0], groups[ids > 0]))


def _scikit_learn(name, values, ids, settings):
    spectra, labelled = values.reshape(ids.size, -1), ids.ravel() > 0
    targets, fitted = ids.ravel()[labelled], {}

    def fit():
        if name == "auto":
            fitted["project"] = np.asarray
            fitted["model"] = RandomForestClassifier(500, n_jobs=-1).fit(spectra[labelled], targets)
            return
        pca = PCA(15).fit(spectra.astype(np.float32))
        fitted["project"] = lambda x: pca.transform(x) / np.sqrt(pca.explained_variance_.mean())
        features = fitted["project"](spectra[labelled])
        if name == "svm":
            estimator, grid = SVC(), {"C": C_GRID, "gamma": GAMMA_GRID}
            fitted["model"] = SVC(C=settings["C"], gamma=settings["gamma"])
        else:
            estimator, grid = RandomForestClassifier(), {"n_estimators": TREE_GRID}
            fitted["model"] = RandomForestClassifier(settings["trees"], n_jobs=-1)
        few = thin(targets.astype(int), settings["search_pixels"])
        search = GridSearchCV(
            estimator, grid, cv=settings["search_folds"] or 3, n_jobs=-1, refit=False
        )
        search.fit(features[few], targets[few])
        fitted["model"].fit(features, targets)

    fitting, sample = _once(fit), spectra[:SAMPLE]
    mapping = _once(lambda: fitted["model"].predict(fitted["project"](sample)))
    peer = "scikit-learn, 500 trees" if name == "auto" else "scikit-learn"
    return peer, fitting, mapping * len(spectra) / len(sample)


def _pytorch(model, ids):
    """Only the loop and the forward passes are timed, on patches that are already cut."""
    classifier = model.fitted.classifier
    shape = classifier.projection.features, classifier.patch, classifier.patch
    targets = torch.from_numpy(np.unique(ids[ids > 0], return_inverse=True)[1])
    patches = torch.rand(max(len(targets), 4096), *shape)
    settings = model_spec(model.name).settings.parse(model.name, model.settings)
    loader = DataLoader(TensorDataset(patches[: len(targets)], targets), settings.batch_size, True)
    finalists = baselines(classifier.module, patches)
    rate = max(count / best_times(run, repeats=2)[0] for run, count, _ in finalists)
    fitting = plain_loop(stock(classifier.module).train(), loader, settings)
    return "PyTorch", fitting, ids.size / rate


def model_times(model, values, ids):
    """The peer's name, and its seconds to fit and to map."""
    if hasattr(model.fitted.classifier, "module"):
        return _pytorch(model, ids)
    return _scikit_learn(model.name, values, ids, model.settings)


def report_figures(cube, folder, ids):
    """A composite, the map, confidence, the split and the class spectra, as one PNG."""
    values = envi.open(cube).open_memmap()
    figure = Figure(figsize=(14, 9))
    panels = figure.subplots(2, 3).ravel()
    colours = values[..., [30, 20, 10]].astype(np.float32)
    panels[0].imshow(np.clip(colours / np.percentile(colours, 98), 0, 1))
    for panel, name in zip(panels[1:], ("map", "confidence", "split"), strict=False):
        with rasterio.open(folder / f"{name}.tif") as raster:
            panel.imshow(raster.read(1))
    for value in np.unique(ids[ids > 0]):
        panels[4].plot(values[ids == value].mean(axis=0))
    figure.savefig(io.BytesIO())


def bare_export(model, path):
    classifier = model.fitted.classifier
    example = torch.rand(2, classifier.projection.features, classifier.patch, classifier.patch)
    batch = ({0: torch.export.Dim("batch")},)
    export = partial(torch.onnx.export, dynamic_shapes=batch, verbose=False)
    export(stock(classifier.module), (example,), path)
