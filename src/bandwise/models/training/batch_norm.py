"""Batch normalisation's running statistics, which lag behind the weights in a short run."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


class RunningStatistics:
    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._momenta = {
            part: part.momentum
            for part in module.modules()
            if isinstance(part, _BatchNorm) and part.track_running_stats
        }
        # Ten time constants leave nothing of the statistics' arbitrary start.
        self.settling_steps = max((10 / (m or 1) for m in self._momenta.values()), default=0)

    def keep_up(self, step: int) -> bool:
        """Forget faster while the run is young, so that its early epochs validate fairly.

        Returns whether every layer is back at its own momentum.
        """
        young = 4 / (step + 4)
        for norm, momentum in self._momenta.items():
            if norm.momentum != (wanted := momentum and max(momentum, young)):
                norm.momentum = wanted
        return all(norm.momentum == momentum for norm, momentum in self._momenta.items())

    @torch.no_grad()
    def measure(self, batches: Iterable[Tensor]) -> None:
        """Replace the statistics with those of the present weights, without dropout."""
        if not self._momenta:
            return
        self._module.eval()
        for count, batch in enumerate(batches, 1):
            for norm in self._momenta:
                norm.train().momentum = 1 / count
            self._module(batch)
        for norm, momentum in self._momenta.items():
            norm.eval().momentum = momentum
