"""The time and memory of the whole `classify` command, on the inputs that strain it.

python -m benchmarks.whole_job [scattered] [strip] [memory]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.auto_scenes import city
from benchmarks.common import print_table
from benchmarks.large_scene import generated, run, side_of, write_polygons
from tests.scenes import fields


def best(*arguments):
    return min(run(*arguments, "--overwrite").seconds for _ in range(2))


def saved(folder, values, labels):
    np.save(folder / "cube.npy", values)
    np.save(folder / "labels.npy", labels)
    return "classify", folder / "cube.npy", "--labels", folder / "labels.npy", "--out", folder / "o"


def scattered(folder):
    gigabytes = 0.841
    side, out = side_of(gigabytes), folder / "run"
    with generated(folder, gigabytes, "bil") as cube:
        labels = write_polygons(folder / "labels.gpkg", side, per_class=19)
        whole = best("classify", cube, "--labels", labels, "--out", out)
        mapping = best("predict", out / "model.safetensors", cube, "--out", out / "again.tif")
    print_table(
        ["Scattered polygons", "classify, s", "predict, s", "Ratio"],
        [
            [
                f"{side:,} x {side:,} x 200",
                f"{whole:.1f}",
                f"{mapping:.1f}",
                f"{whole / mapping:.1f}x",
            ]
        ],
    )


def strip(folder):
    def seconds(rows, columns):
        return best(
            *saved(folder, *fields(rows, columns, bands=100, classes=6, side=3 + 9 * (rows > 1)))
        )

    line, square = seconds(1, 20_000), seconds(141, 141)
    print_table(
        ["1 x 20,000, s", "141 x 141, s", "Ratio"],
        [[f"{line:.1f}", f"{square:.1f}", f"{line / square:.1f}x"]],
    )


def memory(folder):
    def measure(name, values, labels, *limits):
        command = saved(folder, values, labels)
        for limit in limits:
            seconds, peak, messages = run(*command, "--memory", limit, "--overwrite", may_fail=True)
            refused = "Error" in messages
            yield name, limit, f"{peak / 1e6:,.0f} MB", "refused" if refused else f"{seconds:.0f} s"

    def rows():
        many = fields(300, 300, bands=30, classes=500, side=6)
        yield from measure("500 classes on 300 x 300 x 30", *many, "800MB")
        values, truth = city(500, bands=20)
        values, truth = (
            np.tile((values * 5000).astype(np.int16), (10, 10, 1)),
            np.tile(truth, (10, 10)),
        )
        yield from measure(
            "5,000 x 5,000 labels, wall to wall", values, truth.astype(np.uint8), "600MB", "2GB"
        )

    print_table(["Input", "--memory", "Peak", "Outcome"], rows())


PARTS = {"scattered": scattered, "strip": strip, "memory": memory}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as name:
            PARTS[part](Path(name))
        print()
