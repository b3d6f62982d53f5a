"""A model's spectral preparation as PyTorch modules on (..., bands), which ONNX can hold."""

import torch
from torch import Tensor, nn

from bandwise.features import spectral
from bandwise.features.preparation import Preparation


class _StandardNormalVariate(nn.Module):
    def forward(self, spectra: Tensor) -> Tensor:
        centred = spectra - spectra[..., :1]
        centred = centred - centred.mean(-1, keepdim=True)
        variance = (centred * centred).sum(-1, keepdim=True) / max(spectra.shape[-1] - 1, 1)
        return centred / variance.sqrt().clamp(spectral.LEAST_DEVIATION)


class _Absorbance(nn.Module):
    def __init__(self, operation: spectral.Absorbance) -> None:
        super().__init__()
        self.floor = operation.floor

    def forward(self, spectra: Tensor) -> Tensor:
        return -spectra.clamp(self.floor).log10()


class _SavitzkyGolay(nn.Module):
    def __init__(self, operation: spectral.SavitzkyGolay) -> None:
        super().__init__()
        self.matrix = nn.Buffer(torch.tensor(operation.matrix))

    def forward(self, spectra: Tensor) -> Tensor:
        return spectra @ self.matrix


class _ContinuumRemoval(nn.Module):
    """From any point on the hull, the hull goes on along the steepest line to a later band."""

    def __init__(self, operation: spectral.ContinuumRemoval) -> None:
        super().__init__()
        order, x = map(torch.tensor, operation.ordered)
        self.floor = operation.floor
        self.order, self.back = nn.Buffer(order), nn.Buffer(order.argsort())
        # Row i: the step to the next band, as a share of the way from band i to each later one.
        self.shares = nn.Buffer((x.diff()[:, None] / (x - x[:-1, None])).triu(1))

    def forward(self, spectra: Tensor) -> Tensor:
        # In float32, the sum of the steps would lose a dark band that follows bright ones.
        values = spectra.clamp(self.floor).index_select(-1, self.order).double()
        hull = [values[..., :1]]
        for band in range(1, values.shape[-1]):
            rises = (values[..., band:] - hull[-1]) * self.shares[band - 1, band:]
            hull.append(hull[-1] + rises.amax(-1, keepdim=True))
        return (values / torch.cat(hull, -1)).float().index_select(-1, self.back)


def _module(operation: spectral.Operation) -> nn.Module:
    match operation:
        case spectral.StandardNormalVariate():
            return _StandardNormalVariate()
        case spectral.Absorbance():
            return _Absorbance(operation)
        case spectral.SavitzkyGolay():
            return _SavitzkyGolay(operation)
        case spectral.ContinuumRemoval():
            return _ContinuumRemoval(operation)


def traced(preparation: Preparation) -> nn.Module:
    return nn.Sequential(*map(_module, preparation.operations))
