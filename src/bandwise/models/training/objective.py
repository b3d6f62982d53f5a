"""The loss that a recipe and a network's own hooks define."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from bandwise.models.training.samples import Samples
from bandwise.networks.spec import Recipe

_LEAST_PROBABILITY = 1e-4


class Objective:
    def __init__(self, module: nn.Module, recipe: Recipe, samples: Samples) -> None:
        self._recipe, self._unlabelled = recipe, samples.unlabelled
        self._penalty = getattr(module, "penalty", None)
        self._auxiliary = getattr(module, "auxiliary_loss", None)
        counts = torch.bincount(samples.targets, minlength=samples.classes)
        self._balance = len(samples.targets) / (samples.classes * counts)

    def __call__(self, patches: Tensor, logits: Tensor, targets: Tensor) -> Tensor:
        gamma, smoothing = self._recipe.focal_gamma, self._recipe.label_smoothing
        if gamma is None:
            loss = cross_entropy(logits, targets, label_smoothing=smoothing)
        else:
            surprise = cross_entropy(logits, targets, reduction="none")
            # Without the bound, the power's slope is infinite at a certain answer.
            doubt = 1 - (-surprise).clamp(max=math.log1p(-_LEAST_PROBABILITY)).exp()
            if smoothing:
                surprise = cross_entropy(
                    logits, targets, reduction="none", label_smoothing=smoothing
                )
            loss = (self._balance[targets] * doubt**gamma * surprise).mean()
        if self._penalty:
            loss = loss + self._penalty()
        if self._auxiliary:
            drawn = torch.randint(len(self._unlabelled), targets.shape, device=targets.device)
            loss = loss + self._auxiliary(patches, self._unlabelled.cut(drawn))
        return loss
