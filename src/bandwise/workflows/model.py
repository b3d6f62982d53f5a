"""The public `Model`, and the calls that make one."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from bandwise.arrays import Floats
from bandwise.data.cube import Cube
from bandwise.features.preparation import Prepare
from bandwise.files import PathLike
from bandwise.io.campaign import Campaign, ReadOptions
from bandwise.io.open_cube import open_cube
from bandwise.mapping.engine import Mapped, map_to_arrays
from bandwise.models import adaptation
from bandwise.models.devices import check_device
from bandwise.models.estimator import Estimator
from bandwise.models.file import model_bytes, model_from_bytes, read_model, save_model
from bandwise.models.fitted import FittedModel
from bandwise.models.intake import for_model
from bandwise.models.registry import DEFAULT_MODEL
from bandwise.workflows import preparation
from bandwise.workflows.data_arrays import class_array

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Model:
    """A fitted model. Get one from `fit`, `classify` or `load_model`."""

    def __init__(self, fitted: FittedModel) -> None:
        self.fitted = fitted

    @property
    def name(self) -> str:
        return self.fitted.name

    @property
    def classes(self) -> dict[int, str]:
        """Names by id, in the order of `predict_proba`'s last axis."""
        return {entry.id: entry.name for entry in self.fitted.legend}

    @property
    def nodata(self) -> int:
        """What `predict` gives where the cube has no data: 0, unless that is a class."""
        return self.fitted.legend.nodata

    @property
    def unknown(self) -> int:
        """What `predict` gives for ground that the `reject` setting marks as unlike any class."""
        return self.fitted.legend.unknown

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting as used, with the values that fitting chose."""
        return self.fitted.settings

    @property
    def prepare(self) -> tuple[str, ...]:
        """The steps that it applies to every cube's spectra, in order."""
        return self.fitted.prepare

    @property
    def details(self) -> dict[str, Any]:
        """What fitting recorded, such as a network's `history`."""
        return self.fitted.details

    def _map(self, cube: Cube, adapt: str, device: str | None, **options: Any) -> Mapped:
        if device is not None:
            check_device(device)
            self.fitted.classifier.to(device)
        cube = for_model(cube, self.fitted)
        settled = adaptation.adapt(cube, self.fitted, adapt)
        settled.report()
        return map_to_arrays(*settled.apply(cube, self.fitted), **options)

    def predict(
        self,
        cube: Any,
        *,
        adapt: str = "auto",
        tile_size: int | None = None,
        device: str | None = None,
        xarray: bool = False,
    ) -> Any:
        """Class ids (rows, columns) of anything that `open_cube` takes.

        With `adapt="auto"`, the cube's light is corrected where the evidence shows that to be
        right. The share of the cube that is familiar is logged, as a warning if it is low.
        With `xarray`, the ids come as a DataArray with the cube's coordinates and CRS.
        """
        opened = open_cube(cube)
        ids = self._map(opened, adapt, device, tile_size=tile_size).ids
        return class_array(ids, cube, opened, self.fitted) if xarray else ids

    def predict_proba(
        self,
        cube: Any,
        *,
        adapt: str = "auto",
        tile_size: int | None = None,
        device: str | None = None,
    ) -> Floats:
        """Probabilities (rows, columns, classes), NaN where the cube has no data."""
        mapped = self._map(open_cube(cube), adapt, device, tile_size=tile_size, probabilities=True)
        assert mapped.probabilities is not None
        return mapped.probabilities

    def familiarity(self, cube: Any, *, adapt: str = "auto") -> float:
        """The share of a cube that is like the training scene, as `predict` would read it."""
        cube = for_model(open_cube(cube), self.fitted)
        return adaptation.adapt(cube, self.fitted, adapt).familiar_share

    def save(self, path: PathLike) -> None:
        """Write a safetensors file, replacing any that is there."""
        save_model(self.fitted, path)

    def plot(self, cube: Any) -> "Figure":
        """Map a cube, and draw the map with its legend."""
        from bandwise.report.charts import map_figure

        return map_figure(self.predict(cube), self.fitted.legend)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process receives the bytes of the model's file, and opens it on the CPU."""
        return _from_bytes, (model_bytes(self.fitted),)

    def __repr__(self) -> str:
        fitted = self.fitted
        return (
            f"<Model {self.name}: {len(fitted.legend)} classes, {len(fitted.bands.used)} bands, "
            f"{fitted.training_count:,} training pixels>"
        )

    def _repr_html_(self) -> str:
        from bandwise.report.page import render

        return render("notebook.html", model=self.fitted, metrics=None, picture=None)


def _from_bytes(data: bytes) -> Model:
    return Model(model_from_bytes(data))


def fit(
    cube: Any,
    labels: Any = None,
    model: str = DEFAULT_MODEL,
    *,
    prepare: Prepare = None,
    seed: int = 0,
    device: str = "auto",
    memory: str | int | None = None,
    checkpoint: PathLike | None = None,
    **settings: Any,
) -> Model:
    """Fit a model on every label given. `classify` also assesses it and writes a report.

    `cube` is anything that `open_cube` takes, a wildcard, a manifest or a list of such. `labels`
    is anything that `read_labels` takes: one source for all, or a list with one for each cube.
    A spectral library serves too.
    `prepare` names steps for the spectra, such as "smooth,snv", which the model then keeps.
    A network keeps its progress in the `checkpoint` file, and continues from it.
    Other keywords are those of `open_cube` and `read_labels`, such as `mask` and `label_field`,
    and the model's settings, such as `epochs=50`.
    """
    resume = None if checkpoint is None else Path(checkpoint)
    campaign = Campaign.of(cube, labels, ReadOptions.taken_from(settings))
    estimator = Estimator.named(
        model, settings, prepare=prepare, seed=seed, device=device, checkpoint=resume
    )
    labelled, estimator = preparation.prepare(campaign, estimator, memory, takes_library=True)
    return Model(estimator.fit(labelled.data))


def load_model(path: PathLike, *, device: str = "auto") -> Model:
    """Open a model file. No code in it is run, since it holds none."""
    check_device(device)
    fitted = read_model(path)
    fitted.classifier.to(device)
    return Model(fitted)
