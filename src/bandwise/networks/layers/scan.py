"""Mamba's selective scan, in plain PyTorch. Gu and Dao, arXiv:2312.00752."""

import torch
from torch import Tensor


def _recurrence(decay: Tensor, drive: Tensor) -> Tensor:
    """h_t = decay_t h_(t-1) + drive_t along axis 1, from zero, in logarithmic depth.

    Neighbouring steps merge into one, which halves the sequence. Nothing is divided, so a strong
    decay is as exact as a weak one.
    """
    length = drive.shape[1]
    if length == 1:
        return drive
    pairs = length // 2
    first, second = slice(0, 2 * pairs, 2), slice(1, None, 2)
    odd = _recurrence(
        decay[:, second] * decay[:, first],
        torch.addcmul(drive[:, second], decay[:, second], drive[:, first]),
    )
    later = torch.addcmul(drive[:, 2::2], decay[:, 2::2], odd[:, : (length - 1) // 2])
    even = torch.cat([drive[:, :1], later], 1)
    return torch.cat([torch.stack([even[:, :pairs], odd], 2).flatten(1, 2), even[:, pairs:]], 1)


def selective_scan(x: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """y_t = c_t . h_t, where h_t = exp(delta_t a) h_(t-1) + delta_t b_t x_t.

    `x` and `delta` are (N, length, channels), `a` is (channels, states), and `b` and `c` are
    (N, length, states).
    """
    if x.shape[1] == 1:  # No earlier state is there to decay.
        return delta * x * (b * c).sum(-1, keepdim=True)
    states = _recurrence((delta[..., None] * a).exp(), (delta * x)[..., None] * b[:, :, None])
    return (states * c[:, :, None]).sum(-1)
