"""Whole-scene mapping with a network, against the same weights patch by patch.

    python -m benchmarks.network_mapping
    python -m benchmarks.network_mapping convvitmamba:patch=17,components=25 cnn2d --size 200

Our side is `model.predict(cube)`, reading and preprocessing included. The other side is the
network as stock `torch.nn` layers, at its best batch size and memory format. It is timed on a
sample of patches that are already cut and preprocessed.
"""

import argparse
import copy
import logging
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch as replaced

import numpy as np
import torch
from torch import nn

import bandwise
from bandwise._kernels import filters, transformer
from bandwise._kernels.registers import LANES
from benchmarks.common import best_times, indian_pines, large_cube, matrix_product_rate, print_table
from benchmarks.training import stock_attention, use_stock_layers

MODELS = ["hybridsn", "hybridsn-mish", "convvitmamba", "convvitmamba:patch=17,components=25"]
BATCH_SIZES = 4, 8, 16, 32, 64, 128, 256, 512, 1024, 4096
BRIEFLY = {"epochs": 1, "pretraining_epochs": 0, "time_limit": 1, "batch_size": 16}
FINALISTS = 5
SAMPLE_SECONDS = 0.15


def briefly_trained(entry, device="cpu"):
    """A model from "name:key=value,...". Speed does not depend on how well it is trained."""
    name, _, text = entry.partition(":")
    settings = dict(pair.split("=") for pair in text.split(",") if pair)
    cube, labels = indian_pines()
    few = labels.take(np.arange(len(labels.ids)) % 80 == 0)
    return bandwise.fit(cube.read(), few, name, device=device, **BRIEFLY | settings)


def stock(module, channels_last=False):
    module = use_stock_layers(copy.deepcopy(module))
    for layer in module.modules():
        if channels_last and isinstance(layer, nn.Conv2d):
            layer.to(memory_format=torch.channels_last)
        if channels_last and isinstance(layer, nn.Conv3d):
            layer.to(memory_format=torch.channels_last_3d)
    return module


@stock_attention
def run_batches(module, batch, count):
    with torch.inference_mode():
        for _ in range(count):
            logits = module(batch)
    logits.cpu()  # A GPU has finished only when its result is read.


def baselines(module, patches):
    """For the fastest few settings: a function that classifies a sample, its pixels, a name."""
    trials = []
    for channels_last in False, True:
        network = stock(module, channels_last)
        layout = torch.channels_last if channels_last else torch.contiguous_format
        for size in BATCH_SIZES:
            batch = patches[:size].contiguous(memory_format=layout)
            (seconds,) = best_times(partial(run_batches, network, batch, 1))
            setting = f"{size}, {'channels last' if channels_last else 'contiguous'}"
            trials.append((seconds / len(batch), setting, network, batch))
            if seconds > SAMPLE_SECONDS / 2 and size >= 64:
                break
    finalists = []
    for per_pixel, setting, network, batch in sorted(trials, key=lambda trial: trial[0])[
        :FINALISTS
    ]:
        count = max(round(SAMPLE_SECONDS / per_pixel / len(batch)), 1)
        finalists.append((partial(run_batches, network, batch, count), count * len(batch), setting))
    return finalists


def kernel_multiply_adds(dense, tile):
    """What the compiled kernels multiply for a tile, less the padding of tokens and pixels."""
    counts = []

    def filter_row(first, then, between, sources, strides, run, scratch, out, width):
        layers = [first, then] if between else [first]
        return width * LANES * sum(len(each.taps) * each.panels[:, 1].sum() for each in layers)

    def add_attention(tokens, pixels, eps, heads, weights, bias, standard, *_):
        return 2 * pixels * standard[0].size * heads * (LANES + standard.shape[1])

    def add_mlp(tokens, count, eps, hidden, *_):
        return 2 * count * hidden * LANES

    with ExitStack() as stack:
        # Threads would cut the tile, and each piece would repeat a halo.
        stack.enter_context(replaced.object(torch, "get_num_threads", lambda: 1))
        for module, count in (
            (filters, filter_row),
            (transformer, add_attention),
            (transformer, add_mlp),
        ):
            note = partial(lambda count, *arguments: counts.append(count(*arguments)), count)
            stack.enter_context(replaced.object(module, f"_{count.__name__}", note))
        dense(tile)
    return sum(counts)


def shared_multiply_adds(module, patch, bands):
    """Per pixel, halos apart. Layers that a network runs in PyTorch are not counted."""
    dense = module.dense() if hasattr(module, "dense") else None
    if dense is None:
        return 0
    return sum(
        (-1) ** (rows + columns)
        * kernel_multiply_adds(dense, torch.zeros(patch + rows, patch + columns, bands))
        for rows in (0, 1)
        for columns in (0, 1)
    )


def measure(entry, cube, repeats, peak, device):
    model = briefly_trained(entry, device)
    classifier = model.fitted.classifier
    module, side = classifier.module, classifier.patch
    checked = min(len(cube), 64)
    spectra = large_cube(side + checked - 1, side + checked - 1)[
        ..., model.fitted.bands.used
    ].astype(np.float32)
    features = classifier.project(spectra.reshape(-1, spectra.shape[2]))
    tile = torch.from_numpy(features).view(*spectra.shape[:2], -1)
    patches = tile.to(device).unfold(0, side, 1).unfold(1, side, 1).flatten(0, 1)
    runs, samples, settings = zip(*baselines(module, patches), strict=True)
    with torch.no_grad(), stock_attention:
        expected = stock(module).cpu()(patches[:32].cpu().contiguous())
    wanted = np.ones((checked, checked), bool)
    error = (classifier.logits(tile.numpy(), wanted)[:32].cpu() - expected).abs().max()
    ours, *theirs = best_times(partial(model.predict, cube), *runs, *runs, repeats=repeats)
    baseline_rate, setting = max(zip(np.divide(2 * samples, theirs), 2 * settings, strict=True))
    rate = cube.shape[0] * cube.shape[1] / ours
    work = device == "cpu" and shared_multiply_adds(module, side, tile.shape[2])
    return (
        entry,
        f"{baseline_rate:,.0f} ({setting})",
        f"{rate:,.0f}",
        f"{rate / baseline_rate:.1f}x",
        f"{work / 1e6:.2f} M" if work else "",
        f"{work * rate / peak:.0%}" if work else "",
        f"{error:.0e}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=MODELS, metavar="NAME[:KEY=VALUE,...]")
    parser.add_argument("--size", type=int, default=500, help="the cube's side")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    cube, peak = large_cube(arguments.size, arguments.size), matrix_product_rate()
    print(f"Cube {cube.shape}; matrix products run at {peak / 1e9:.0f} G multiply-adds/s.\n")
    headings = [
        "Model",
        "Patch by patch, pixels/s (batch)",
        "Bandwise, pixels/s",
        "Speed-up",
        "Compiled multiply-adds per pixel",
        "Share of the matrix-product rate",
        "Largest logit difference",
    ]
    print_table(
        headings,
        (measure(m, cube, arguments.repeats, peak, arguments.device) for m in arguments.models),
    )


if __name__ == "__main__":
    main()
