"""A model that is chosen and set, and the one way to fit it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bandwise.data.background import Background
from bandwise.data.fingerprint import fingerprint
from bandwise.data.labels import Labels
from bandwise.data.training_pixels import TrainingPixels
from bandwise.data.training_set import TrainingSet
from bandwise.errors import BandwiseError
from bandwise.features.preparation import Preparation, Prepare, parse_steps
from bandwise.light.kept import KeptSpectra
from bandwise.models.contract import FitOptions, ModelSpec, PixelScorer
from bandwise.models.fitted import FittedModel
from bandwise.models.registry import model_spec
from bandwise.models.settings import Settings


def require_two_classes(labels: Labels) -> None:
    present = labels.legend.only(labels.ids).names
    if len(present) < 2:
        found = f"only one class ({present[0]})" if present else "no labelled pixel"
        raise BandwiseError(
            f"Found {found} in {labels.name}, and classifying needs two classes. Label another "
            "or, if the value taken as unlabelled is a class, pass --unlabelled none."
        )


def _training_pixels(data: TrainingSet) -> tuple[TrainingPixels, ...]:
    """With a library no pixel trains, and yet the model must know its own cubes again."""
    parts = [(cube, own) for cube, own, _ in data.by_cube(data.seen)]
    if data.home:
        parts = [(cube, data.labels.take(slice(0))) for cube in data.home.cubes]
    return tuple(
        TrainingPixels(cube.grid, own.flat, fingerprint(cube.source), own.ids)
        for cube, own in parts
    )


@dataclass(frozen=True)
class Estimator:
    spec: ModelSpec
    settings: Settings
    options: FitOptions
    prepare: tuple[str, ...] = ()
    """The steps that spectra go through before the model sees them."""

    @classmethod
    def named(
        cls, name: str, settings: Mapping[str, Any], *, prepare: Prepare = None, **options: Any
    ) -> "Estimator":
        """`options` are those of `FitOptions`. A mistake in any of them is refused here."""
        spec, steps = model_spec(name), parse_steps(prepare)
        parsed = spec.settings.parse(name, settings)
        if saved := spec.start(parsed):
            saved.require_prepared_alike(steps)
        return cls(spec, parsed, FitOptions(**options), steps)

    def require_unseen(self, data: TrainingSet, tests: Iterable[Labels]) -> None:
        """Refuse test pixels whose labels it would know from the start."""
        if saved := self.spec.start(self.settings):
            for test in tests:
                saved.require_unseen(data, test)

    def using(self, **options: Any) -> "Estimator":
        return replace(self, options=replace(self.options, **options))

    def fit(self, data: TrainingSet) -> FittedModel:
        """Fit on the classes that have training pixels."""
        return self.fit_for_scoring(data)[0]

    def fit_for_scoring(self, data: TrainingSet) -> tuple[FittedModel, PixelScorer | None]:
        """The model, and any quicker way that it has to score pixels of this scene."""
        labels, validation = data.labels, data.validation
        require_two_classes(labels)
        legend = labels.legend.only(labels.ids)
        if validation is not None:
            known = np.isin(validation.ids, legend.ids)
            validation = replace(validation.take(known), legend=legend)
        data = replace(data, labels=replace(labels, legend=legend), validation=validation)
        return self._fit(data)

    def pretrain(self, data: TrainingSet) -> FittedModel:
        """A network with no classes, from a training set with no labels."""
        return self._fit(data)[0]

    def _fit(self, data: TrainingSet) -> tuple[FittedModel, PixelScorer | None]:
        scene, legend, saved = data.ground, data.labels.legend, self.spec.start(self.settings)
        preparation = Preparation(self.prepare, scene.bands)
        prepared = replace(data, scene=preparation.scene(data.scene))
        if library := data.library:
            spectra = preparation.apply(library.spectra.astype(np.float32))
            prepared = replace(prepared, library=replace(library, spectra=spectra))
        fit = self.spec.fit(prepared, self.settings, self.options)
        maskings = (cube.masking for cube in scene.cubes)
        model = FittedModel(
            name=self.spec.name,
            classifier=fit.classifier,
            legend=legend,
            bands=scene.bands,
            settings=fit.settings,
            details=fit.details,
            seed=self.options.seed,
            training_pixels=_training_pixels(data),
            band_means=scene.statistics.mean,
            band_deviations=np.sqrt(np.diag(scene.statistics.covariance)),
            kept=KeptSpectra.of(data) if len(legend) else None,
            prepare=self.prepare,
            calibrated=any(cube.source.references for cube in scene.cubes),
            background=next((own for own in maskings if isinstance(own, Background)), None),
            inherited_pixels=saved.pixels_in(legend) if saved else (),
        )
        return model, fit.scorer
