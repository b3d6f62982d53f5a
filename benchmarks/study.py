"""Where a network study's time goes: python -m benchmarks.study [RUNS]"""

import sys
import time
from tempfile import TemporaryDirectory

import bandwise
from benchmarks.common import print_table

OVERHEAD = ("splitting", "preprocessing", "reporting")


def main(runs=10):
    study = {
        "scenes": ["indian-pines"],
        "models": ["svm", "hybridsn"],
        "split": "random:10%",
        "runs": runs,
    }
    with TemporaryDirectory() as out:
        start = time.perf_counter()
        seconds = bandwise.study(study, out).seconds
        total = time.perf_counter() - start
        bandwise.study(study, out)
        again = time.perf_counter() - start - total
    rows = [
        *seconds.items(),
        ("imports, and reading and writing the folder", total - sum(seconds.values())),
        (" + ".join(OVERHEAD), sum(seconds[part] for part in OVERHEAD)),
        ("the finished study, run again", again),
    ]
    print_table(
        ["Part", "Seconds", f"Share of {total:.1f} s"],
        [(part, f"{value:.2f}", f"{100 * value / total:.1f} %") for part, value in rows],
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
