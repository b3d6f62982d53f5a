"""A recipe's optimiser from `torch.optim`, and its state as tensors for a checkpoint."""

from collections import defaultdict

import torch
from torch import Tensor, nn, optim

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


def build_optimiser(module: nn.Module, recipe: Recipe) -> optim.Optimizer:
    weights = {name: each for name, each in module.named_parameters() if each.requires_grad}
    spared = _spared(module) if recipe.optimizer == "adamw" else set()
    decayed = [each for name, each in weights.items() if name not in spared]
    groups = [
        {"params": decayed, "weight_decay": recipe.weight_decay},
        {"params": [each for name, each in weights.items() if name in spared], "weight_decay": 0},
    ]
    if recipe.optimizer == "sgd":
        return optim.SGD(groups, momentum=recipe.momentum, foreach=True)
    if recipe.optimizer == "adamax":
        return optim.Adamax(groups, eps=recipe.epsilon, foreach=True)
    kind = optim.AdamW if recipe.optimizer == "adamw" else optim.Adam
    return kind(groups, eps=recipe.epsilon, fused=True)


def optimiser_tensors(optimiser: optim.Optimizer) -> dict[str, Tensor]:
    """Named by a weight's number and PyTorch's name for the tensor, as in "3.exp_avg"."""
    return {
        f"{number}.{name}": tensor
        for number, state in optimiser.state_dict()["state"].items()
        for name, tensor in state.items()
    }


def restore_optimiser(optimiser: optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    """The inverse of `optimiser_tensors`."""
    weights = [weight for group in optimiser.param_groups for weight in group["params"]]
    state: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        number, name = key.split(".")
        # A fused step needs each moment to lie in memory as its weight does.
        like = tensor if name == "step" else weights[int(number)]
        state[int(number)][name] = torch.empty_like(like).copy_(tensor)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
