"""Pretraining a network on cubes that need no labels."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.data.band_matching import matched
from bandwise.data.labels import Labels
from bandwise.data.legend import Legend
from bandwise.data.scene import Scene
from bandwise.data.training_set import TrainingSet
from bandwise.errors import BandwiseError
from bandwise.features.preparation import Prepare
from bandwise.files import PathLike, check_outputs
from bandwise.io.campaign import Campaign, ReadOptions
from bandwise.io.read_campaign import read_members
from bandwise.mapping.memory import fitting_limit, parse_memory
from bandwise.models.estimator import Estimator
from bandwise.models.file import save_model
from bandwise.models.plugins import load_plugins
from bandwise.models.registry import network_spec
from bandwise.progress import log

_PATCHES = 50_000
"""Scattered patches of 9 x 9 x 32 then take a quarter of the default memory."""
_EPOCHS = 10
"""For a network whose recipe has no pretraining of its own."""


def pretrain(
    cubes: Any,
    out: PathLike,
    model: str = "hsimae",
    *,
    prepare: Prepare = None,
    seed: int = 0,
    device: str = "auto",
    memory: str | int | None = None,
    plugins: Iterable[PathLike] | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Path:
    """Train a network on unlabelled patches, and write a file for the setting `weights`.

    `cubes` and further keywords are those of `fit`; `epochs` and `learning_rate` are here those
    of the pretraining. After an interruption, the same call continues.
    """
    load_plugins(plugins)
    if (network := network_spec(model)) is None:
        raise BandwiseError(f"{model} is not a network, and cannot be pretrained. Use hsimae.")
    path = Path(out)
    campaign = Campaign.of(cubes, None, ReadOptions.taken_from(settings))
    defaults = {
        "pretraining_epochs": settings.pop("epochs", network.recipe.pretraining_epochs or _EPOCHS),
        "pretraining_patches": _PATCHES,
    }
    if "learning_rate" in settings:
        defaults["pretraining_learning_rate"] = settings.pop("learning_rate")
    checkpoint = path.with_name(f".{path.name}.checkpoint")
    estimator = Estimator.named(
        model, defaults | settings, prepare=prepare, seed=seed, device=device, checkpoint=checkpoint
    )
    if not dict(estimator.settings)["pretraining_epochs"]:
        raise BandwiseError("Cannot pretrain for 0 epochs. Give 1 or more.")
    check_outputs([path], campaign.files, overwrite=overwrite)
    bands = read_members(campaign).bands
    check_outputs([path], campaign.files, overwrite=overwrite)
    scene = Scene(tuple(matched(member.cube, bands) for member in campaign.usable))
    none = np.empty(0, np.int32)
    data = TrainingSet(scene, Labels(none, none, none, none, Legend(()), scene.grid))
    limit = fitting_limit(parse_memory(memory), data, estimator)
    fitted = estimator.using(memory=limit).pretrain(data)
    save_model(fitted, path)
    checkpoint.unlink(missing_ok=True)
    losses = fitted.details["pretraining_losses"]
    log.info(f"The loss was {losses[0]:.3g} in the first epoch, and {losses[-1]:.3g} in the last.")
    return path
