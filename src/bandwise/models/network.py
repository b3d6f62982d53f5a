"""Any network as a model: its settings, its checks, its training and its restoring."""

import hashlib
import json
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from bandwise import __version__
from bandwise.data.legend import MAX_CLASSES
from bandwise.data.scene import Scene
from bandwise.data.training_set import TrainingSet
from bandwise.errors import BandwiseError
from bandwise.features.projection import Projection
from bandwise.models.array_checks import StoredArrays, positive_number, whole_number
from bandwise.models.contract import Fit, FitOptions, ModelSpec, State
from bandwise.models.devices import resolve_device
from bandwise.models.network_classifier import WEIGHTS, NetworkClassifier
from bandwise.models.training.cost import patch_cost, step_bytes
from bandwise.models.training.runtime import (
    SkipInitialisation,
    cuda_arithmetic,
    denormals_flushed,
    seeded,
)
from bandwise.models.training.samples import read_samples
from bandwise.models.training.settings import MAX_PATCH, NetworkSettings, settings_class
from bandwise.models.training.trainer import Trainer
from bandwise.models.training.transfer import Transfer
from bandwise.models.weights import content_digest
from bandwise.networks.layers.wide_products import wide_products
from bandwise.networks.spec import NetworkSpec, Preparation, is_built_in
from bandwise.progress import log

# The Indian Pines scene, at which `bandwise models` states a network's size.
_LISTED_BANDS, _LISTED_CLASSES = 200, 16

# What PyTorch adds to the process once it trains: modules, kernels, threads and scratch space.
_LIBRARY_BYTES = 170_000_000

_LARGE_STEP = 100_000_000
"""Multiply-adds. The products of a smaller step do not repay oneDNN's set-up."""

_STAND_IN_CLASSES = ["land", "water"]

_settings_class = cache(settings_class)


def as_model_spec(spec: NetworkSpec) -> ModelSpec:
    return ModelSpec(
        name=spec.name,
        family=spec.family,
        paper=spec.paper,
        settings=_settings_class(spec),
        fit=partial(_fit, spec),
        restore=partial(_restore, spec),
        quick=False,
        check=partial(_check, spec),
        training_memory=partial(_training_memory, spec),
        describe=partial(_describe, spec),
        start=NetworkSettings.start,
    )


def _parameters(module: nn.Module) -> int:
    return sum(weight.numel() for weight in module.parameters())


def _unfilled(
    spec: NetworkSpec, bands: int, patch: int, classes: int, options: dict[str, Any]
) -> nn.Module:
    with seeded(0), SkipInitialisation():
        return spec.build(bands, patch, classes, **options)


def _prepare(spec: NetworkSpec, settings: NetworkSettings, names: list[str]) -> Preparation:
    if spec.prepare is None:
        return Preparation({})
    return spec.prepare(names, **settings.options(spec.prepare))


def _describe(spec: NetworkSpec) -> dict[str, Any]:
    module = _unfilled(spec, spec.components or _LISTED_BANDS, spec.patch, _LISTED_CLASSES, {})
    return {"patch": spec.patch, "components": spec.components, "parameters": _parameters(module)}


def _stand_in(spec: NetworkSpec, scene: Scene, settings: NetworkSettings) -> tuple[nn.Module, int]:
    """The network of these settings on this scene, for two classes, and its input's bands."""
    bands, count = len(scene.bands.used), settings.feature_count(scene)
    options = settings.options(spec.build) | _prepare(spec, settings, _STAND_IN_CLASSES).options
    try:
        return _unfilled(spec, count, settings.patch, 2, options), count
    except BandwiseError as error:
        if settings.components is None or bands >= settings.components:
            raise
        raise BandwiseError(
            f"{error} With {bands} usable bands, {scene.name} gives only {count} components."
        ) from None


def _check(spec: NetworkSpec, scene: Scene, settings: NetworkSettings) -> None:
    module, _ = _stand_in(spec, scene, settings)
    if settings.recipe().pretraining_epochs and not hasattr(module, "pretraining_loss"):
        raise BandwiseError(
            f"{spec.name} has no pretraining, so it takes no pretraining_epochs. Use hsimae, or a "
            "network of your own that has a pretraining_loss."
        )
    if settings.weights:
        transfer = Transfer.read(settings.weights)
        features = _projection(spec, scene, settings, transfer)[0].features
        _head(spec, transfer, features, settings, transfer.network.state().values["prepared"])


def _projection(
    spec: NetworkSpec, scene: Scene, settings: NetworkSettings, transfer: Transfer | None
) -> tuple[Projection, list[str]]:
    """With notes on any way in which it is not what was asked."""
    if transfer and (saved := transfer.projection(scene.bands)):
        return saved, []
    projection, notes = settings.projection(scene), []
    if transfer:
        notes.append(
            f"{scene.name} has other bands or units than the cubes that trained the weights, so "
            f"its {settings.preprocessing} input is its own. The weights may then help less."
        )
    if settings.components not in (None, projection.features):
        notes.append(
            f"{spec.name} uses {projection.features} components, not {settings.components}: "
            f"{scene.name} has {len(projection.centre)} usable bands."
        )
    return projection, notes


def _head(
    spec: NetworkSpec,
    transfer: Transfer,
    features: int,
    settings: NetworkSettings,
    prepared: dict[str, Any],
) -> set[str]:
    own = settings.options(spec.build)
    build = partial(_unfilled, spec, features, settings.patch, options=own | prepared)
    asked = settings.model_dump(mode="json", include={"patch", *own})
    return transfer.head(build, features, asked)


def _initial(
    spec: NetworkSpec,
    settings: NetworkSettings,
    features: int,
    names: list[str],
    prepared: Preparation,
    transfer: Transfer | None,
) -> nn.Module:
    options = settings.options(spec.build) | prepared.options
    module = spec.build(features, settings.patch, len(names), **options).eval()
    before = {name: buffer.clone() for name, buffer in module.named_buffers() if transfer}
    prepared.initialise(module)
    if transfer:
        head = _head(spec, transfer, features, settings, prepared.options)
        # What was made of these classes' names, such as their text, is not replaced.
        named = {name for name, own in module.named_buffers() if not own.equal(before[name])}
        transfer.load(module, named if names == transfer.model.legend.names else named | head)
    return module


def _trial(spec: NetworkSpec, module: nn.Module, patch: torch.Tensor, classes: int) -> None:
    """Refuse a network that was built for a size which it cannot in fact take."""
    size = f"patch={patch.shape[-1]} with {patch.shape[1]} components"
    try:
        with torch.no_grad():
            shape = tuple(module(patch).shape)
    except RuntimeError as error:
        raise BandwiseError(f"{spec.name} cannot take {size}: {error}") from error
    if shape != (1, classes):
        raise BandwiseError(
            f"{spec.name} must give one patch logits of shape (1, {classes}), and gave {shape}."
        )


def _training_memory(
    spec: NetworkSpec, scene: Scene, settings: NetworkSettings, device: str
) -> int:
    module, bands = _stand_in(spec, scene, settings)
    weights = sum(each.nbytes for each in module.parameters())
    if resolve_device(device) != "cpu":
        return 2 * weights
    recipe = settings.recipe()
    # A trained weight has a gradient and two moments; validation keeps the best weights too.
    trained = sum(each.nbytes for each in module.parameters() if each.requires_grad)
    weights += 3 * trained + (weights if recipe.validation else 0)
    example = torch.zeros(1, bands, settings.patch, settings.patch)
    _trial(spec, module.eval(), example, 2)
    return _LIBRARY_BYTES + weights + step_bytes(module, example, recipe.batch_size)


def _fit(spec: NetworkSpec, data: TrainingSet, settings: NetworkSettings, run: FitOptions) -> Fit:
    device, recipe, patch = resolve_device(run.device), settings.recipe(), settings.patch
    names = data.labels.legend.names or _STAND_IN_CLASSES
    prepared = _prepare(spec, settings, names)
    transfer = Transfer.read(settings.weights) if settings.weights else None
    projection, notes = _projection(spec, data.scene, settings, transfer)
    used = settings.model_dump(mode="json")
    used["components"] = settings.components and projection.features
    if transfer:
        used["weights"] = content_digest(transfer.file)
        same = names == transfer.model.legend.names
        notes.append(
            f"{spec.name} starts from {Path(transfer.file).name}, "
            + ("which has the same classes." if same else "with a new head.")
        )
    for note in notes:
        log.info(note)
    notes += [spec.note] * bool(spec.note)
    with seeded(run.seed, device), torch.enable_grad():
        module = _initial(spec, settings, projection.features, names, prepared, transfer)
        del transfer  # Its copy of the weights is not needed in training.
        example = torch.rand(1, projection.features, patch, patch)
        _trial(spec, module, example, len(names))
        cost = patch_cost(module, example)
        unlabelled = recipe.pretraining_epochs or hasattr(module, "auxiliary_loss")
        samples = read_samples(
            data,
            projection,
            patch,
            spec.padding,
            validation_share=recipe.validation,
            unlabelled=recipe.pretraining_patches if unlabelled else 0,
            options=replace(run, device=device),
        )
        identity = json.dumps([__version__, spec.name, used, names, run.seed, samples.digest])
        shapes = str([(name, weight.shape) for name, weight in module.state_dict().items()])
        trainer = Trainer(spec.name, module.to(device), recipe, samples, run.seed)
        large = cost.multiply_adds * recipe.batch_size >= _LARGE_STEP
        wide = wide_products(device == "cpu" and large and is_built_in(module))
        with denormals_flushed(), cuda_arithmetic(device, training=True), wide:
            details = trainer.run(
                run.checkpoint, hashlib.sha256((identity + shapes).encode()).hexdigest()
            )
    if details["cut_short"]:
        notes.append(
            f"The time limit of {recipe.time_limit:g} s cut training short"
            + f", at epoch {details['epochs_run']} of {recipe.epochs}" * bool(len(data.labels))
            + "."
        )
        log.info(notes[-1])
    details |= {
        "parameters": _parameters(module),
        "multiply_adds": cost.multiply_adds,
        "uncounted_operations": cost.uncounted,
        "validation_pixels": len(samples.validation),
        "device": device,
        "notes": notes,
    }
    values = {
        "patch": patch,
        "classes": len(names),
        "options": {name: used[name] for name in settings.options(spec.build)},
        "prepared": prepared.options,
        "patch_bytes": cost.bytes,
    }
    return Fit(NetworkClassifier(module, projection, spec.padding, values), used, details)


def _restore(spec: NetworkSpec, state: State) -> NetworkClassifier:
    values, stored = state.values, StoredArrays(state.arrays)
    projection = stored.take_projection(may_scale_bands=True)
    patch = whole_number(values, "patch", 1, MAX_PATCH)
    classes = whole_number(values, "classes", 2, MAX_CLASSES)
    positive_number(values, "patch_bytes")
    settings = _settings_class(spec).parse(spec.name, values["options"])
    options = settings.options(spec.build) | values["prepared"]
    module = _unfilled(spec, projection.features, patch, classes, options)
    weights = {}
    for name, unfilled in module.state_dict().items():
        array = stored.take(WEIGHTS + name, unfilled.numpy().dtype, *unfilled.shape)
        weights[name] = torch.from_numpy(np.require(array, requirements=["A", "W"]))
    stored.require_all_taken()
    module.load_state_dict(weights, assign=True)
    return NetworkClassifier(module, projection, spec.padding, values)
