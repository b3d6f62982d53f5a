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

_ALIGNMENT = 16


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


def _zeros_like(weights: dict[str, nn.Parameter]) -> dict[str, Tensor]:
    """Views of one block, which goes back to the system whole when training ends."""
    sizes = [-(-weight.numel() // _ALIGNMENT) * _ALIGNMENT for weight in weights.values()]
    block = next(iter(weights.values())).new_zeros(sum(sizes))
    return {
        name: part.as_strided(weight.shape, torch.empty_like(weight).stride())
        for (name, weight), part in zip(weights.items(), block.split(sizes), strict=True)
    }


class Optimiser:
    def __init__(self, module: nn.Module, recipe: Recipe) -> None:
        self._recipe = recipe
        self._weights = {name: w for name, w in module.named_parameters() if w.requires_grad}
        spared = _spared(module) if recipe.optimizer == "adamw" else set()
        self._groups = [
            (recipe.weight_decay, [name for name in self._weights if name not in spared]),
            (0.0, [name for name in self._weights if name in spared]),
        ]
        moments = int(bool(recipe.momentum)) if recipe.optimizer == "sgd" else 2
        self._slots = {
            slot: _zeros_like(self._weights) if moment < moments else {}
            for moment, slot in enumerate(("first", "second"))
        }
        # Adamax has no fused kernel, and reads its count on the host.
        self._slots["steps"] = {
            name: torch.zeros((), device="cpu" if recipe.optimizer == "adamax" else each.device)
            for name, each in self._slots["second"].items()
        }
        module.zero_grad()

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
