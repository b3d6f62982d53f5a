"""Any scikit-learn classifier as a model of single pixels.

Nothing is pickled. Its file holds the training sample, and opening the file fits it again.
"""

import math
import re
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, create_model
from sklearn.base import RegressorMixin, clone

from bandwise.arrays import Floats, Mask
from bandwise.data.training_set import TrainingSet
from bandwise.errors import BandwiseError
from bandwise.features.projection import Preprocessing, Projection
from bandwise.models.array_checks import StoredArrays, require, whole_number
from bandwise.models.contract import Classifier, Fit, FitOptions, ModelSpec, Scores, State
from bandwise.models.pixelwise import Sample, SampleSettings, training_sample
from bandwise.models.registry import register
from bandwise.parallel import chunks

_PIXELS = 8192
"""Scored in one call, which bounds the tables of distances that some classifiers make."""
_PROBES = 500
"""Pixels of the scene whose classes are saved, to check that fitting again gave the same model."""
_LEAST_AGREEMENT = 0.99
"""Another processor's rounding may move a few of them."""
_NO_SETTINGS = ("random_state", "memory")
"""The seed sets the one. A pipeline reads pickles from the other, so no file may set it."""


def register_model(
    name: str,
    classifier: Any,
    *,
    components: int | None = None,
    preprocessing: Preprocessing | None = None,
    family: str = "scikit-learn",
    paper: str = "your own",
) -> None:
    """Add a scikit-learn classifier. It can then be fitted, mapped, saved and studied by name.

    `classifier` is an estimator or a pipeline, or a class or function that gives one when called
    with no arguments. Its parameters become settings. It receives each pixel's standardised
    bands, unless `components` or `preprocessing` say otherwise.
    """
    made = callable(classifier) and (isinstance(classifier, type) or not hasattr(classifier, "fit"))
    template = classifier() if made else classifier
    if not all(hasattr(template, method) for method in ("get_params", "fit", "predict")):
        raise BandwiseError(
            f"Cannot register {template!r} as {name}: it needs the methods fit, predict and "
            "get_params. Derive it from scikit-learn's ClassifierMixin and BaseEstimator."
        )
    if isinstance(template, RegressorMixin):
        raise BandwiseError(f"Cannot register {template!r} as {name}: it is no classifier.")
    template = clone(template)
    given = {"components": components} | ({"preprocessing": preprocessing} if preprocessing else {})
    settings = _settings_class(template, SampleSettings.parse(name, given))
    fit, restore = partial(_fit, name, template), partial(_restore, name, template, settings)
    code = classifier, _blueprint(template)
    register(ModelSpec(name, family, paper, settings, fit, restore, code=code))


def _blueprint(value: Any) -> object:
    """An estimator as plain values, classes and functions, in which any edit shows."""
    if hasattr(value, "get_params") and not isinstance(value, type):
        kind = type(value)
        return kind, kind.__qualname__, _blueprint(value.get_params(deep=False))
    if isinstance(value, dict):
        return [(key, _blueprint(own)) for key, own in value.items()]
    if isinstance(value, list | tuple):
        return list(map(_blueprint, value))
    if isinstance(value, np.ndarray):
        return value.tolist()
    # An address changes with each process, and a plug-in's module name with each comment.
    return value, re.sub(r" at 0x\w+|bandwise_plugin_\w+", "", repr(value))


def _is_plain(value: Any) -> bool:
    """Whether JSON can hold it."""
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or isinstance(value, str | int)


def _read(value: Any) -> Any:
    """Text as a number, a truth value, None or, if it has commas, a tuple of those."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, str) and "," in value:
        value = [part.strip() for part in value.strip("[]() ").split(",") if part.strip()]
    if isinstance(value, list | tuple):
        return tuple(map(_read, value))
    if isinstance(value, str):
        value = {"none": None, "true": True, "false": False}.get(value.lower(), value)
    for kind in (int, float):
        with suppress(ValueError):
            value = kind(value) if isinstance(value, str) else value
    if not _is_plain(value):
        raise ValueError("it must be a finite number, text, true, false, none or a list of those")
    return value


def _settings_class(template: Any, inputs: SampleSettings) -> type[SampleSettings]:
    fields: dict[str, Any] = {
        key: (Annotated[Any, BeforeValidator(_read)], default)
        for key, default in template.get_params().items()
        if _is_plain(default)
        and key.rpartition("__")[2] not in _NO_SETTINGS
        and not (key in SampleSettings.model_fields or hasattr(SampleSettings, key))
    }
    for key in ("components", "preprocessing"):
        field = SampleSettings.model_fields[key]
        default = Field(getattr(inputs, key), description=field.description)
        fields[key] = field.rebuild_annotation(), default
    return create_model("Settings", __base__=SampleSettings, **fields)


class ScikitLearnClassifier(Classifier):
    def __init__(
        self,
        name: str,
        template: Any,
        values: dict[str, Any],
        projection: Projection,
        sample: Sample,
        probes: Floats,
    ) -> None:
        """It fits itself. `values` holds the `seed`, and the `parameters` that were set."""
        self.projection, self.classes = projection, int(sample.targets.max()) + 1
        self._values, self._sample, self._probes = values, sample, probes
        self.estimator = estimator = clone(template)
        unseeded = [
            key
            for key, value in estimator.get_params().items()
            if key.rpartition("__")[2] == "random_state" and value is None
        ]
        try:
            estimator.set_params(**dict.fromkeys(unseeded, values["seed"]), **values["parameters"])
            estimator.fit(sample.features.astype(np.float64), sample.targets)
            self.probed = self._scores(probes).classes
        except Exception as error:
            raise BandwiseError(f"{name} failed: {type(error).__name__}: {error}") from error

    def _scores(self, points: Floats) -> Scores:
        """The class is always that of `predict`, which need not be the most probable."""
        estimator, points = self.estimator, points.astype(np.float64)
        classes = np.ravel(estimator.predict(points))
        if not np.isin(classes, np.arange(self.classes)).all():
            raise BandwiseError("Its predict gave values that are no classes of its training data.")
        classes = classes.astype(np.int32)
        if hasattr(estimator, "predict_proba"):
            return Scores(classes, np.asarray(estimator.predict_proba(points), np.float32))
        return Scores(classes, np.eye(self.classes, dtype=np.float32)[classes])

    def score(self, features: Floats, valid: Mask, wanted: Mask) -> Scores:
        points = features[wanted]
        parts = (self._scores(points[part]) for part in chunks(len(points), _PIXELS))
        return Scores(*map(np.concatenate, zip(*parts, strict=True)))

    def state(self) -> State:
        features, targets = self._sample
        arrays = {"features": features, "targets": targets.astype(np.int32)}
        arrays |= {"probes": self._probes, "probed": self.probed}
        return State(self._values, self.projection.to_arrays() | arrays)


def _parameters(settings: SampleSettings) -> dict[str, Any]:
    """Those of the classifier's own that were given."""
    own = settings.model_fields_set - SampleSettings.model_fields.keys()
    return {key: value for key, value in settings if key in own}


def _fit(
    name: str, template: Any, data: TrainingSet, settings: SampleSettings, options: FitOptions
) -> Fit:
    projection, sample, notes = training_sample(data, settings, options.seed)
    values = {"seed": options.seed, "parameters": _parameters(settings)}
    probes = projection(data.scene.sample(_PROBES)[0])
    classifier = ScikitLearnClassifier(name, template, values, projection, sample, probes)
    if not hasattr(classifier.estimator, "predict_proba"):
        notes.append(f"{name} gives no probabilities, so its confidence is 1 everywhere.")
    return Fit(classifier, settings.as_used(projection), {"notes": notes})


def _restore(
    name: str, template: Any, settings: type[SampleSettings], state: State
) -> ScikitLearnClassifier:
    stored = StoredArrays(state.arrays)
    projection = stored.take_projection(may_scale_bands=True)
    sample = Sample(
        stored.take("features", np.float32, "pixels", "features"),
        stored.take("targets", np.int32, "pixels"),
    )
    probes = stored.take("probes", np.float32, "probes", "features")
    probed = stored.take("probed", np.int32, "probes")
    stored.require_all_taken()
    present = np.unique(sample.targets)
    require(np.array_equal(present, np.arange(len(present))), "training classes are damaged")
    values = {
        "seed": whole_number(state.values, "seed", 0, 2**32 - 1),
        "parameters": _parameters(settings.parse(name, state.values["parameters"])),
    }
    classifier = ScikitLearnClassifier(name, template, values, projection, sample, probes)
    if (agreement := (classifier.probed == probed).mean()) < _LEAST_AGREEMENT:
        raise BandwiseError(
            f"{name} is fitted again when it is opened, and now agrees with the saved model on "
            f"only {agreement:.0%} of some pixels. Its code or scikit-learn has changed, or it "
            "draws random numbers that no random_state seeds. Restore that, or fit a new model."
        )
    return classifier
