"""The steps of --prepare on one thread, beside SciPy and Spectral Python.

Run `OMP_NUM_THREADS=1 python -m benchmarks.prepare`. Both sides must give the same values.
"""

import time
import timeit
from functools import partial

import numpy as np
from scipy.signal import savgol_filter
from scipy.stats import zscore
from spectral import remove_continuum

from bandwise.data.bands import BandSet
from bandwise.features.preparation import Preparation
from benchmarks.common import indian_pines, print_table

PEERS = {
    "snv": partial(zscore, axis=1, ddof=1),
    "smooth": partial(savgol_filter, window_length=7, polyorder=2),
    "derivative": partial(savgol_filter, window_length=7, polyorder=2, deriv=1),
    "continuum-removal": lambda spectra: remove_continuum(spectra, np.arange(200.0)),
}
PIECE = 640
"""About as many pixels as a cube converts at once."""


def processor_seconds(function, spectra):
    def run():
        for start in range(0, len(spectra), PIECE):
            function(spectra[start : start + PIECE])

    return min(timeit.repeat(run, timer=time.process_time, number=1, repeat=7))


def rows():
    spectra = indian_pines()[0].read()[:32].reshape(-1, 200).astype(np.float32)
    for step, peer in PEERS.items():
        ours = Preparation((step,), BandSet(200, tuple(range(200)))).apply
        expected = peer(spectra)
        np.testing.assert_allclose(ours(spectra), expected, atol=1e-5 * np.abs(expected).max())
        times = [processor_seconds(side, spectra) for side in (ours, peer)]
        yield step, *(f"{1e6 * t / len(spectra):.2f}" for t in times), f"{times[1] / times[0]:.1f}"


if __name__ == "__main__":
    print_table(["Step", "Microseconds a pixel", "Peer", "Ratio"], rows())
