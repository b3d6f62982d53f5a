"""How a network declares its input and its paper's training recipe."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from torch import nn

from bandwise.features.projection import Preprocessing


@dataclass(frozen=True)
class Recipe:
    """Training defaults. Each field is also a setting."""

    epochs: int = 100
    batch_size: int = 64
    learning_rate: float = 1e-3
    optimizer: Literal["adam", "adamw", "adamax", "sgd"] = "adam"
    epsilon: float = 1e-8
    momentum: float = 0.0
    weight_decay: float = 0.0
    """AdamW spares biases, norms and the names in a module's `no_weight_decay`."""
    schedule: Literal["constant", "plateau", "cosine", "cosine-restarts", "inverse-time"] = (
        "constant"
    )
    """A plateau is one of validation accuracy or, with no validation, of the training loss."""
    warmup: float = 0.0
    """The share of the steps over which the rate rises."""
    minimum_learning_rate: float = 0.0
    plateau_epochs: int = 10
    plateau_factor: float = 0.5
    validation: float = 0.0
    """The share of training pixels that choose the best epoch. With none, the last is kept."""
    label_smoothing: float = 0.0
    focal_gamma: float | None = None
    """If given, the loss is the class-balanced focal loss with this exponent."""
    clip_norm: float | None = None
    augmentation: Literal["none", "flips", "flips-and-turns"] = "none"
    pretraining_epochs: int = 0
    """Epochs of the module's `pretraining_loss` on unlabelled patches, before training."""
    pretraining_learning_rate: float | None = None
    """The peak of a 5 % warm-up and a cosine decay. With none, `learning_rate`."""
    time_limit: float | None = None
    """Seconds. A run that would take longer passes through its schedule faster."""
    pretraining_patches: int = 4096
    """How many unlabelled patches are drawn, for pretraining and for an `auxiliary_loss`."""


class Preparation(NamedTuple):
    """What a network makes of the class names before it is built."""

    options: dict[str, Any]
    """JSON values that `build` receives beside its settings."""
    initialise: Callable[[Any], None] = lambda module: None
    """Called on the new module. What it sets must be in the module's `state_dict`."""


@dataclass(frozen=True)
class NetworkSpec:
    """A network's entry in the registry.

    `build(bands, patch, classes, **options)` returns a module that maps (N, bands, patch, patch)
    to (N, classes) logits, or raises `BandwiseError` naming a size that it cannot take. Its
    annotated keyword-only parameters become settings. An even patch spans -patch/2 to patch/2 - 1.

    The module may also have these methods:

    - `penalty() -> Tensor`, added to the loss.
    - `pretraining_loss(patches) -> Tensor`, a loss that needs no labels.
    - `auxiliary_loss(patches, unlabelled_patches) -> Tensor`, added to the loss.
    - `dense() -> Callable[[Tensor], Tensor] | None`: from the present weights, a function that
      gives every patch of a tile its evaluation-mode logits while sharing work between patches,
      (rows + patch - 1, columns + patch - 1, bands) to (rows, columns, classes). It may hold
      160 MB beyond these two. An attribute `dense_gain` may say how many times faster it is.
    - `frozen() -> Callable[[Tensor], Tensor]`: from the present weights, a faster equal of the
      evaluation-mode forward pass. An attribute `frozen_batch` may name its best batch size,
      for which it too may hold 160 MB.
    """

    name: str
    family: str
    paper: str
    build: Callable[..., nn.Module]
    patch: int
    components: int | None
    """None for a network that takes every band."""
    preprocessing: Preprocessing = "whitened-pca"
    padding: Literal["constant", "reflect", "symmetric", "edge"] = "constant"
    recipe: Recipe = field(default_factory=Recipe)
    prepare: Callable[..., Preparation] | None = None
    """`prepare(class_names, **options)` runs before training, and never when a model is loaded.

    Its annotated keyword-only parameters also become settings.
    """
    note: str = ""
    """What every report on this network should say of it."""


def is_built_in(module: nn.Module) -> bool:
    """Such a network keeps no state in Python as it runs, which a plug-in may."""
    return type(module).__module__.startswith("bandwise.networks.")
