"""A trained network as a `Classifier`."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bandwise.arrays import Floats, Mask
from bandwise.features.projection import Projection
from bandwise.models.array_checks import positive_number
from bandwise.models.contract import Classifier, Padding, Scores, State
from bandwise.models.devices import resolve_device
from bandwise.models.training.patches import Patches
from bandwise.models.training.runtime import cuda_arithmetic
from bandwise.networks.layers.cores import map_on_cores, worker_count
from bandwise.networks.layers.packed import packed, packed_bytes
from bandwise.networks.layers.strips import CPU_BYTES
from bandwise.networks.layers.wide_products import onednn_is_faster, wide_products
from bandwise.networks.spec import is_built_in
from bandwise.parallel import even_chunks

Forward = Callable[[Tensor], Tensor]

WEIGHTS = "network."
_CPU_BATCH_BYTES = 24_000_000
_WORKER_BATCH_BYTES = 12_000_000
_GPU_BATCH_BYTES = 1_000_000_000
# Shared work launches thousands of small kernels, which on a GPU only a large tile repays.
_GPU_DENSE_PIXELS = 30_000


class NetworkClassifier(Classifier):
    """`values` holds the network's patch, classes, options, `patch_bytes` and any temperature."""

    def __init__(
        self, module: nn.Module, projection: Projection, padding: Padding, values: dict[str, Any]
    ) -> None:
        self.module = module.eval()
        self.projection, self.padding, self._values = projection, padding, values
        self.patch: int = values["patch"]
        self.classes = values["classes"]
        self.halo = self.patch // 2
        self.device = next(module.parameters()).device.type
        self.temperature: float = positive_number({"temperature": 1} | values, "temperature")

    def to(self, device: str) -> None:
        if (device := resolve_device(device)) != self.device:
            self.module.to(device)
            self.device = device
            for prepared in ("_packed", "_dense", "_frozen"):
                vars(self).pop(prepared, None)

    @property
    def _packs(self) -> bool:
        return self._is_ours_on_cpu and onednn_is_faster() and not hasattr(self.module, "frozen")

    @cached_property
    def _packed(self) -> nn.Module:
        return packed(self.module) if self._packs else self.module

    @cached_property
    def _dense(self) -> Forward | None:
        prepare = getattr(self._packed, "dense", None)
        with torch.no_grad(), cuda_arithmetic(self.device):
            return prepare() if prepare else None

    @cached_property
    def _frozen(self) -> Forward:
        prepare = getattr(self.module, "frozen", None)
        return prepare() if prepare else self._packed

    @cached_property
    def _weight_bytes(self) -> list[int]:
        return [weight.nbytes for weight in self.module.parameters()]

    @property
    def _is_ours_on_cpu(self) -> bool:
        return self.device == "cpu" and is_built_in(self.module)

    @property
    def _workers(self) -> int:
        """Threads that each take a batch. A network that sets its own batch needs all cores."""
        own_batch = hasattr(self.module, "frozen_batch")
        return worker_count() if self._is_ours_on_cpu and not own_batch else 1

    @property
    def batch_size(self) -> int:
        """Activations should stay in cache, but a batch must also repay reading the weights."""
        budget = max(_CPU_BATCH_BYTES, sum(self._weight_bytes) // 5) // self._workers
        budget = max(budget, _WORKER_BATCH_BYTES) if self.device == "cpu" else _GPU_BATCH_BYTES
        return int(np.clip(budget // self._values["patch_bytes"], 4, 4096))

    def working_memory(self, rows: int, columns: int) -> int:
        tile = 4 * self.projection.features * (rows + self.patch) * (columns + self.patch)
        tile += rows * columns * (16 * self._values["classes"] + 4 * self.patch + 40)
        if self.device != "cpu":
            return int(tile + 32_000_000)  # The rest is in the device's own memory.
        work = 3 * self._workers * self.batch_size * self._values["patch_bytes"]
        if batch := getattr(self.module, "frozen_batch", 0):
            patches = 8 * self.projection.features * self.patch**2
            work = CPU_BYTES + batch * patches
        elif hasattr(self.module, "frozen"):
            work += sum(self._weight_bytes)
        if hasattr(self.module, "dense"):
            work = max(work, CPU_BYTES)
        if self._packs and "_frozen" not in vars(self):  # Afterwards the process holds them.
            work += packed_bytes(self.module)
        # A kernel copies its weights into a layout of its own.
        return int(tile + work + 2 * max(self._weight_bytes) + 32_000_000)

    def _box(self, features: Floats, wanted: Mask) -> tuple[Tensor, Mask]:
        """Only the part of a tile that the wanted pixels' patches span, on the device."""
        down, across = np.flatnonzero(wanted.any(axis=1)), np.flatnonzero(wanted.any(axis=0))
        box = features[down[0] : down[-1] + self.patch, across[0] : across[-1] + self.patch]
        tile = torch.from_numpy(np.require(box, np.float32, ["C", "W"])).to(self.device)
        return tile, wanted[down[0] : down[-1] + 1, across[0] : across[-1] + 1]

    def _by_patch(
        self, forward: Forward, tile: Tensor, wanted: Mask, batch: int, workers: int = 1
    ) -> Tensor:
        down, across = np.nonzero(wanted)
        corners = (down * tile.shape[1] + across).astype(np.int32)
        starts = corners[:, None] + np.arange(self.patch, dtype=np.int32) * tile.shape[1]
        patches = Patches(tile.flatten(0, 1), torch.from_numpy(starts).to(self.device))
        rounds = ceil(len(patches) / (batch * workers))
        parts = even_chunks(len(patches), rounds * workers)
        # A result may be a view of much more, and so is copied.
        return torch.cat(
            map_on_cores(lambda part: forward(patches.cut(part)).clone(), parts, workers)
        )

    def logits(self, features: Floats, wanted: Mask) -> Tensor:
        """(wanted pixels, classes), on the network's device, for the arguments of `score`."""
        tile, wanted = self._box(features, wanted)
        if self.device != "cpu":
            dense_cost = max(_GPU_DENSE_PIXELS, wanted.size / 2)
        elif gain := getattr(self.module, "dense_gain", None):
            dense_cost = wanted.size / gain
        else:  # Shared work costs a pixel about as much as eight positions of one patch.
            dense_cost = tile.shape[:2].numel() / max(self.patch**2 / 8, 3)
        pays = np.count_nonzero(wanted) >= dense_cost
        with torch.no_grad(), cuda_arithmetic(self.device), wide_products(self._is_ours_on_cpu):
            if not (pays and self._dense):
                batch = getattr(self.module, "frozen_batch", self.batch_size)
                return self._by_patch(self._frozen, tile, wanted, batch, self._workers)
            logits = self._dense(tile).flatten(0, 1)
        if wanted.all():
            return logits
        return logits[torch.from_numpy(np.flatnonzero(wanted)).to(self.device)]

    def score(self, features: Floats, valid: Mask, wanted: Mask) -> Scores:
        logits = self.logits(features, wanted)
        probabilities = (logits / self.temperature).softmax(1)
        return Scores(logits.argmax(1).cpu().numpy(), probabilities.cpu().numpy())

    def embed(self, features: Floats, valid: Mask, wanted: Mask) -> Floats:
        """(wanted pixels, width): what the last layer receives, for the arguments of `score`."""
        calls: list[tuple[bool, Tensor]] = []

        def note(layer: nn.Module, inputs: tuple[Tensor, ...], output: object) -> None:
            if isinstance(output, Tensor) and output.shape[1:].numel() == self._values["classes"]:
                calls.append((getattr(layer, "bias", None) is not None, inputs[0]))

        def last_input(patches: Tensor) -> Tensor:
            calls.clear()
            logits = self.module(patches)
            # A low-rank adapter beside the last layer has no bias.
            _, last = max(reversed(calls), key=lambda call: call[0], default=(False, logits))
            return last.flatten(1)

        with ExitStack() as hooks, torch.no_grad(), cuda_arithmetic(self.device):
            for layer in self.module.modules():
                if list(layer.parameters(recurse=False)):
                    hooks.enter_context(layer.register_forward_hook(note))
            return (
                self._by_patch(last_input, *self._box(features, wanted), self.batch_size)
                .cpu()
                .numpy()
            )

    def state(self) -> State:
        weights = {
            WEIGHTS + name: tensor.cpu().contiguous().numpy()
            for name, tensor in self.module.state_dict().items()
        }
        values = self._values | {"temperature": self.temperature}
        return State(values, self.projection.to_arrays() | weights)
