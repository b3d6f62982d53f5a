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
    # A CUDA graph can replay a step only if the rate and the count of steps are on the device.
    cuda = next(module.parameters()).is_cuda
    rate = torch.tensor(recipe.learning_rate, device="cuda") if cuda else recipe.learning_rate
    if recipe.optimizer == "sgd":
        return optim.SGD(groups, rate, recipe.momentum, foreach=not cuda, fused=cuda)
    optimiser: optim.Optimizer
    if recipe.optimizer == "adamax":
        optimiser = optim.Adamax(groups, rate, eps=recipe.epsilon, foreach=True, capturable=cuda)
    else:
        kind = optim.AdamW if recipe.optimizer == "adamw" else optim.Adam
        optimiser = kind(groups, rate, eps=recipe.epsilon, fused=True, capturable=cuda)
    # Some steps must run before any is recorded, of which PyTorch would warn.
    vars(optimiser)["_warned_capturable_if_run_uncaptured"] = True
    return optimiser


def set_rate(optimiser: optim.Optimizer, rate: float) -> None:
    for group in optimiser.param_groups:
        group["lr"] = group["lr"].fill_(rate) if isinstance(group["lr"], Tensor) else rate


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
