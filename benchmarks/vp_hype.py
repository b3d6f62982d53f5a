"""VP-Hype's mapping: pixels per second, and the multiply-adds that it really does per second."""

import argparse
from math import prod

import numpy as np
import torch

import bandwise
from bandwise.models.training.cost import Cost
from benchmarks.common import best_times, indian_pines, matrix_product_rate, print_table


class UsefulWork(Cost):
    """Leaves out the taps of a convolution that fall on its zero padding."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        before = self.multiply_adds
        result = super().__torch_dispatch__(func, types, args, kwargs)
        if func.overloadpacket.__name__ == "convolution":
            sizes = args[0].shape[2:], result.shape[2:], args[1].shape[2:], args[3], args[4]
            inside = prod(
                np.mean([0 <= i * stride + k - pad < side for i in range(out) for k in range(taps)])
                for side, out, taps, stride, pad in zip(*sizes, strict=True)
            )
            self.multiply_adds = before + inside * (self.multiply_adds - before)
        return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=145, help="of Indian Pines' 145")
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    cube, labels = indian_pines()
    # The prompt is a constant when mapping, so its mode has no bearing on the speed.
    model = bandwise.fit(
        cube, labels, model="vp-hype", prompts="visual", time_limit=1, batch_size=8
    )
    network = model.fitted.classifier.module
    scene = cube.read()[: arguments.rows]
    tile = torch.randn(2 + 14, scene.shape[1] + 14, 15)
    patches = torch.randn(640, 15, 15, 15)
    dense, frozen = network.dense(), network.frozen()
    ways = [  # A name, the pixels and the call that are timed, and those that are counted.
        ("model.predict", prod(scene.shape[:2]), lambda: model.predict(scene), 290, dense, tile),
        ("scattered pixels", 640, lambda: frozen(patches), 8, frozen, patches[:8]),
        ("plain forward pass", 128, lambda: network(patches[:128]), 128, network, patches[:128]),
    ]
    rate = matrix_product_rate()
    with torch.no_grad():
        times = best_times(*(way[2] for way in ways), repeats=arguments.repeats)
        rate = max(rate, matrix_product_rate())
        rows = []
        for (name, pixels, _, counted, function, given), seconds in zip(ways, times, strict=True):
            with UsefulWork() as work:
                function(given)
            each, speed = work.multiply_adds / counted, pixels / seconds
            figures = f"{each / 1e6:.0f} M", f"{each * speed / 1e9:.0f} G"
            rows.append((name, f"{speed:,.0f}", *figures, f"{each * speed / rate:.0%}"))
        cut = tile.unfold(0, 15, 1).unfold(1, 15, 1).flatten(0, 1)
        difference = (dense(tile).flatten(0, 1) - torch.cat([*map(network, cut.split(64))])).abs()
    headings = "Way", "Pixels/s", "Multiply-adds a pixel", "A second", "Share of the product rate"
    print_table(headings, rows)
    print(f"\nMatrix-product rate: {rate / 1e9:.0f} G multiply-adds/s")
    print(f"Largest difference from the plain logits: {difference.max():.1e}")


if __name__ == "__main__":
    main()
