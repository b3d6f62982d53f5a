"""The recipes' optimisers, through PyTorch's functional forms.

These take the fused kernels, fold gradient clipping into the same pass over memory, and spare the
seconds that `torch.optim.Optimizer` spends on importing the compiler.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.adamax import adamax
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from bandwise.networks.spec import Recipe


def _spared(module: nn.Module) -> set[str]:
    """The names of the parameters that AdamW does not decay."""
    spared = {name for name, weight in module.named_parameters() if weight.ndim <= 1}
    for prefix, part in module.named_modules():
        listed = getattr(part, "no_weight_decay", ())
        listed = set(listed() if callable(listed) else listed)
        spared |= {
            f"{prefix}.{name}".lstrip(".")
            for name, _ in part.named_parameters()
            if name in listed or name.rpartition(".")[2] in listed or isinstance(part, nn.LayerNorm)
        }
    return spared


class Optimiser:
    def __init__(self, module: nn.Module, recipe: Recipe) -> None:
        self._recipe = recipe
        self._weights = {name: w for name, w in module.named_parameters() if w.requires_grad}
        spared = _spared(module) if recipe.optimizer == "adamw" else set()
        self._groups = [
            (recipe.weight_decay, [name for name in self._weights if name not in spared]),
            (0.0, [name for name in self._weights if name in spared]),
        ]
        self._slots: dict[str, dict[str, Tensor]] = {"first": {}, "second": {}, "steps": {}}
        for name, weight in self._weights.items():
            weight.grad = None
            if recipe.optimizer != "sgd" or recipe.momentum:
                self._slots["first"][name] = torch.zeros_like(weight)
            if recipe.optimizer != "sgd":
                self._slots["second"][name] = torch.zeros_like(weight)
                # Adamax has no fused kernel, and reads its count on the host.
                home = "cpu" if recipe.optimizer == "adamax" else weight.device
                self._slots["steps"][name] = torch.zeros((), device=home)

    def tensors(self) -> dict[str, Tensor]:
        return {
            f"{slot}.{name}": tensor
            for slot, tensors in self._slots.items()
            for name, tensor in tensors.items()
        }

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply the gradients, then drop them."""
        recipe = self._recipe
        gradients = {name: w.grad for name, w in self._weights.items() if w.grad is not None}
        divisor = None
        if recipe.clip_norm is not None:
            norm = nn.utils.get_total_norm(gradients.values())
            divisor = ((norm + 1e-6) / recipe.clip_norm).clamp(min=1)
            if divisor.is_cpu and divisor == 1:
                divisor = None
            elif recipe.optimizer == "adamax" or divisor.is_mps:
                for gradient in gradients.values():
                    gradient /= divisor
                divisor = None
        for decay, group in self._groups:
            if names := [name for name in group if name in gradients]:
                self._update(names, [gradients[name] for name in names], rate, decay, divisor)
        for weight in self._weights.values():
            weight.grad = None

    def _update(
        self,
        names: list[str],
        gradients: list[Tensor],
        rate: float,
        decay: float,
        divisor: Tensor | None,
    ) -> None:
        recipe = self._recipe
        weights: list[Tensor] = [self._weights[name] for name in names]
        first, second, steps = (
            [slot[name] for name in names if slot] for slot in self._slots.values()
        )
        given: dict[str, Any] = {"lr": rate, "weight_decay": decay, "maximize": False}
        if recipe.optimizer != "adamax":
            given |= {"fused": True, "grad_scale": divisor}
        if recipe.optimizer == "sgd":
            given |= {"momentum": recipe.momentum, "dampening": 0.0, "nesterov": False}
            sgd(weights, gradients, [*first], **given)
            return
        given |= {"beta1": 0.9, "beta2": 0.999, "eps": recipe.epsilon}
        if recipe.optimizer == "adamax":
            adamax(weights, gradients, first, second, steps, foreach=True, **given)
        else:
            update = adamw if recipe.optimizer == "adamw" else adam
            update(weights, gradients, first, second, [], steps, amsgrad=False, **given)
