import numpy as np
import pytest
import torch

from bandwise.networks.convvitmamba import ConvVitMamba
from bandwise.networks.hybridsn import HybridSN
from bandwise.networks.layers import strips
from bandwise.networks.layers.strips import Strips


def corner_sums(patch, widths):
    """Logits that tell which patch they came from."""

    def logit_rows(strip):
        widths.append(strip.shape[1])
        rows, columns = strip.shape[0] - patch + 1, strip.shape[1] - patch + 1
        return strip[:rows, :columns] + 2 * strip[-rows:, -columns:]

    return logit_rows


@pytest.mark.parametrize("seed", range(12))
def test_strips_cover_any_tile_within_the_memory_bound(seed, pathway, monkeypatch):
    rng = np.random.default_rng(seed)
    rows, columns, patch, threads = map(int, rng.integers(1, [700, 700, 18, 9]))
    column_bytes = int(10 ** rng.uniform(4, 6.7))
    monkeypatch.setattr("bandwise.networks.layers.cores.thread_count", lambda: 8)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr(strips, "_GPU_BYTES", (strips.CPU_BYTES // 2,) * 2)
    tile, widths = torch.randn(rows + patch - 1, columns + patch - 1, 2), []
    logits = Strips(corner_sums(patch, widths), patch, column_bytes)(tile)
    assert torch.equal(logits, corner_sums(patch, [])(tile))
    assert max(widths) * column_bytes <= strips.CPU_BYTES + patch * column_bytes


@pytest.mark.parametrize(("build", "patch"), [(HybridSN, 13), (ConvVitMamba, 9)])
def test_a_pixels_logits_do_not_depend_on_its_tile(build, patch):
    torch.manual_seed(0)
    dense = build(15, patch, 4).eval().dense()
    tile = torch.rand(patch + 5, patch + 20, 15)
    torch.testing.assert_close(dense(tile)[3:, 7:], dense(tile[3:, 7:]), atol=1e-6, rtol=0)
