"""The patch-by-patch pass, which is the oracle for shared-work inference."""

import numpy as np
import torch
from torch import nn


@torch.no_grad()
def disturb(network):
    """Move biases, scales and running statistics off their starting values, as training would."""
    for name, values in network.state_dict().items():
        if name.endswith("running_var"):
            values.uniform_(0.5, 2)
        elif values.ndim == 1:
            values += 0.2 * torch.randn_like(values)
    return network.eval()


@torch.no_grad()
def assert_dense_is_exact(network: nn.Module, dense, bands, patch, size):
    tile = torch.randn(size[0] + patch - 1, size[1] + patch - 1, bands)
    patches = tile.unfold(0, patch, 1).unfold(1, patch, 1).flatten(0, 1)
    expected = network(patches.contiguous()).unflatten(0, size)
    torch.testing.assert_close(dense(tile), expected, atol=2e-5, rtol=0)


def holding_training(train, test, side):
    """How many of the test pixels have a training pixel in their patch, by looking into each."""
    padded = np.pad(train, (side // 2, (side - 1) // 2))
    return sum(padded[y : y + side, x : x + side].any() for y, x in np.argwhere(test))
