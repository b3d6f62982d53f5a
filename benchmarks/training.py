"""Training, against a plain PyTorch loop over the same network built from stock layers."""

import argparse
import logging
import time
from functools import partial
from multiprocessing import get_context
from unittest import mock

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.flop_counter import FlopCounterMode

import bandwise
from bandwise.data.training_set import TrainingSet
from bandwise.models.contract import FitOptions
from bandwise.models.registry import model_spec
from bandwise.networks.hamida import BandsLastConv3d
from bandwise.networks.layers import attention
from bandwise.networks.layers.dropout import Dropout
from bandwise.networks.layers.mish import Mish
from bandwise.networks.layers.training_convolutions import Convolutions
from benchmarks.common import indian_pines, matrix_product_rate, print_table

MODELS = ["hybridsn", "hybridsn-mish", "convvitmamba", "vp-hype", "massformer", "ssftt", "vit"]
OPTIONS = {"vp-hype": {"prompts": "visual"}}  # This mode needs no text encoder.
OPTIMISERS = {"adam": "Adam", "adamw": "AdamW", "adamax": "Adamax", "sgd": "SGD"}


def use_stock_layers(network):
    for layer in network.modules():
        if type(layer) in (BandsLastConv3d, Convolutions, Dropout, Mish):
            layer.__class__ = type(layer).__base__
    return network


stock_attention = mock.patch.object(attention, "runs_eagerly_on_cpu", lambda _: False)  # noqa: PT008


@stock_attention
def plain_loop(network, loader, settings):
    """Seconds. The patches are cut beforehand, and the cutting is not timed."""
    kind = getattr(torch.optim, OPTIMISERS[settings.optimizer])
    optimiser = kind(network.parameters(), lr=settings.learning_rate)
    start = time.perf_counter()
    for _ in range(settings.epochs):
        for patches, targets in loader:
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(patches), targets).backward()
            if settings.clip_norm:
                nn.utils.clip_grad_norm_(network.parameters(), settings.clip_norm)
            optimiser.step()
    return time.perf_counter() - start


def measure(name, cube, labels, arguments, rate):
    spec, options = model_spec(name), OPTIONS.get(name, {})
    given = {"validation": 0, "pretraining_epochs": 0, "epochs": 1} | options
    settings = spec.settings.parse(name, given)
    bands, patch, batch = settings.components or cube.shape[2], settings.patch, settings.batch_size
    sizes = {"bands": bands, "classes": len(labels.legend)}
    network = use_stock_layers(bandwise.create_network(name, **sizes, **options))
    with FlopCounterMode(display=False) as counter:
        network(torch.rand(batch, bands, patch, patch)).sum().backward()
    per_step = counter.get_total_flops() / 2
    steps = int(np.clip(arguments.seconds * rate / 2 / per_step, 20, 60))
    pixels = min(steps, len(labels) // batch) * batch
    chosen = labels.take(np.linspace(0, len(labels) - 1, pixels).astype(int))
    data = TensorDataset(torch.rand(pixels, bands, patch, patch), torch.from_numpy(chosen.targets))
    plain = partial(plain_loop, network, DataLoader(data, batch, shuffle=True), settings)
    ours, theirs = np.min(
        [
            (
                spec.fit(TrainingSet.of([cube], [chosen]), settings, FitOptions()).details[
                    "training_seconds"
                ],
                plain(),
            )
            for _ in range(arguments.repeats)
        ],
        axis=0,
    )
    share = per_step * pixels / batch / ours / rate
    speeds = f"{pixels / ours:,.0f}", f"{pixels / theirs:,.0f}"
    return name, *speeds, f"{theirs / ours:.1f}x", f"{share:.0%}"


def spin():
    while True:
        pass


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--seconds", type=float, default=2, help="roughly, for each timing")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--busy", action="store_true", help="keep one core busy meanwhile")
    arguments = parser.parse_args()
    if arguments.busy:
        get_context("spawn").Process(target=spin, daemon=True).start()
    logging.getLogger("bandwise").setLevel(logging.WARNING)
    cube, labels = indian_pines()
    rate = matrix_product_rate()
    print_table(
        ["Network", "Patches/s", "Plain loop", "Ratio", "Share of the product rate"],
        (measure(name, cube, labels, arguments, rate) for name in arguments.models),
    )
    print(f"\nMatrix-product rate: {rate / 1e9:.0f} G multiply-adds/s")


if __name__ == "__main__":
    main()
