"""Forward and backward passes replayed as CUDA graphs.

A GPU runs a small network's kernels several times faster than Python can launch them one by one.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bandwise.networks.spec import is_built_in

Passes = Callable[[Tensor, Tensor], Tensor]
"""From patches and targets to a loss, leaving the gradients on the weights."""


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    patches: Tensor
    targets: Tensor
    loss: Tensor
    gradients: list[Tensor | None]


def replayable(module: nn.Module) -> bool:
    """A replay skips the Python, so it serves only networks known to decide nothing there."""
    return is_built_in(module) and not hasattr(module, "auxiliary_loss")


class Replay:
    """Equal to `passes`. Each batch size runs once as it is, and is then recorded."""

    def __init__(self, passes: Passes, module: nn.Module) -> None:
        self._passes, self._weights = passes, list(module.parameters())
        self._recordings: dict[int, _Recording | None] = {}

    def _record(self, patches: Tensor, targets: Tensor) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            loss = self._passes(patches, targets)
        return _Recording(graph, patches, targets, loss, [each.grad for each in self._weights])

    def __call__(self, patches: Tensor, targets: Tensor) -> Tensor:
        size = len(patches)
        if size not in self._recordings:
            self._recordings[size] = None
            return self._passes(patches, targets)
        recording = self._recordings[size] or self._record(patches.clone(), targets.clone())
        self._recordings[size] = recording
        recording.patches.copy_(patches)
        recording.targets.copy_(targets)
        recording.graph.replay()
        for weight, gradient in zip(self._weights, recording.gradients, strict=True):
            weight.grad = gradient
        return recording.loss
