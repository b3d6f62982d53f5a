"""The multiply-adds and memory that a computation takes, counted from PyTorch's own operations."""

import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from bandwise.models.training.operations import multiply_adds


def _tensors(values: Any) -> list[Tensor]:
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]


def _storages(values: Any) -> list[torch.UntypedStorage]:
    return [each.untyped_storage() for each in _tensors(values) if each.layout == torch.strided]


class Cost(TorchDispatchMode):
    """A context that counts the work of this thread's forward passes."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.multiply_adds = 0
        self.uncounted: Counter[str] = Counter()
        """The operations that are not known, and how many values each was given."""
        self.peak_bytes = 0
        self._alive: dict[int, int] = {}
        self._product: Callable[[], Any] = lambda: None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Skipping the compiler would import it, which takes seconds.

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        self._count(func, args, result)
        given = set(map(id, _storages(args)))
        for storage in _storages(result):
            if id(storage) not in given:
                self._alive[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self._alive.pop, id(storage), None)
        self.peak_bytes = max(self.peak_bytes, sum(self._alive.values()))
        return result

    def _count(self, func: Any, args: Sequence[Any], result: Any) -> None:
        name, count = func.overloadpacket.__name__.strip("_"), multiply_adds(func, args, result)
        if count is None:
            self.uncounted[name] += sum(each.numel() for each in _tensors(args))
            return
        self.multiply_adds += count
        # (a * b).sum() is a matrix product, written out.
        if name == "mul" and isinstance(args[1], Tensor) and args[1].numel() > 1:
            self._product = weakref.ref(result)
        elif name == "sum" and args[0] is self._product():
            self.multiply_adds += args[0].numel()


class _StepByStep(TorchFunctionMode):
    """Under any such mode, attention layers pass over their fused kernels, which hide their work.

    It also sees values leave PyTorch, to be worked on where nothing can count.
    """

    def __init__(self, cost: Cost) -> None:
        super().__init__()
        self._cost = cost

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func in (Tensor.numpy, Tensor.__array__):
            self._cost.uncounted["numpy"] += args[0].numel()
        return func(*args, **(kwargs or {}))


def step_bytes(forward: Callable[[Tensor], Tensor], patch: Tensor, batch: int) -> int:
    """What a batch keeps for its backward pass, and half as much again for that pass itself."""

    def peak(count: int) -> int:
        with torch.enable_grad(), Cost() as cost:
            forward(patch.repeat(count, 1, 1, 1))
        return int(cost.peak_bytes)

    two, three = peak(2), peak(3)
    return (two + (batch - 2) * (three - two)) * 3 // 2


class PatchCost(NamedTuple):
    """What one more patch adds to a batch."""

    multiply_adds: int
    uncounted: list[str]
    """Operations that are not known. With any, `multiply_adds` is only a lower bound."""
    bytes: int
    """An upper bound."""


def patch_cost(forward: Callable[[Tensor], Tensor], patch: Tensor) -> PatchCost:
    def cost_of(count: int) -> Cost:
        cost = Cost()
        with torch.no_grad(), cost, _StepByStep(cost):
            forward(patch.repeat(count, 1, 1, 1))
        return cost

    two, three = cost_of(2), cost_of(3)
    return PatchCost(
        three.multiply_adds - two.multiply_adds,
        sorted(three.uncounted - two.uncounted),
        three.peak_bytes // 3,
    )
