import pytest
import torch

from bandwise.errors import BandwiseError
from bandwise.networks.hybridsn import HybridSN, ModifiedHybridSN
from tests.patches import assert_dense_is_exact, disturb


@pytest.mark.parametrize(
    ("bands", "patch", "classes", "count"),
    [(15, 13, 14, 520_062), (15, 13, 16, 520_320), (30, 25, 16, 5_122_176), (15, 9, 15, 126_975)],
)
def test_parameter_counts_are_the_published_ones(bands, patch, classes, count):
    assert sum(p.numel() for p in HybridSN(bands, patch, classes).parameters()) == count


@pytest.mark.parametrize("build", [HybridSN, ModifiedHybridSN])
@pytest.mark.parametrize(("bands", "patch"), [(15, 13), (13, 9), (30, 10), (14, 17)])
@pytest.mark.parametrize("size", [(1, 1), (7, 11)])
def test_dense_logits_are_exact(build, bands, patch, size, pathway):
    torch.manual_seed(0)
    network = disturb(build(bands, patch, 7))
    assert_dense_is_exact(network, network.dense(), bands, patch, size)


@pytest.mark.parametrize(("bands", "patch", "cause"), [(12, 13, "13"), (15, 7, "patch")])
def test_sizes_too_small_for_the_convolutions_are_refused(bands, patch, cause):
    with pytest.raises(BandwiseError, match=cause):
        HybridSN(bands, patch, 3)
