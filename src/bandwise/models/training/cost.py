"""The multiply-adds and memory that a computation takes, counted from PyTorch's own operations."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode


def _multiply_adds(name: str, args: Sequence[Any], result: Any) -> int:
    if name in ("mm", "bmm", "mv", "addmm", "baddbmm", "addmv"):
        return int(result.numel() * args[-2].shape[-1])
    if name == "convolution":
        return int(result.numel() * args[1].shape[1:].numel())
    if name.startswith("_scaled_dot_product"):
        query, key, value = args[:3]
        return int(query.shape[:-1].numel() * key.shape[-2] * (key.shape[-1] + value.shape[-1]))
    return 0


class Cost(TorchDispatchMode):
    """A context that counts the work of this thread's forward passes."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.multiply_adds = 0
        self.peak_bytes = 0
        self._alive: dict[int, int] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Skipping the compiler would import it, which takes seconds.

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        self.multiply_adds += _multiply_adds(func.overloadpacket.__name__, args, result)
        given = {id(each.untyped_storage()) for each in args if isinstance(each, Tensor)}
        for each in result if isinstance(result, tuple | list) else (result,):
            if isinstance(each, Tensor) and id(storage := each.untyped_storage()) not in given:
                self._alive[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self._alive.pop, id(storage), None)
        self.peak_bytes = max(self.peak_bytes, sum(self._alive.values()))
        return result


def _costs(forward: Callable[[Tensor], Tensor], patch: Tensor, gradients: bool) -> list[Cost]:
    """Of batches of two and of three."""
    costs = []
    for count in (2, 3):
        with torch.set_grad_enabled(gradients), Cost() as cost:
            forward(patch.repeat(count, 1, 1, 1))
        costs.append(cost)
    return costs


def step_bytes(forward: Callable[[Tensor], Tensor], patch: Tensor, batch: int) -> int:
    """What a batch keeps for its backward pass, and half as much again for that pass itself."""
    two, three = (cost.peak_bytes for cost in _costs(forward, patch, gradients=True))
    return (two + (batch - 2) * (three - two)) * 3 // 2


def patch_cost(forward: Callable[[Tensor], Tensor], patch: Tensor) -> tuple[int, int]:
    """The multiply-adds that one more patch adds to a batch, and a bound on its bytes."""
    costs = _costs(forward, patch, gradients=False)
    return costs[1].multiply_adds - costs[0].multiply_adds, costs[1].peak_bytes // 3
