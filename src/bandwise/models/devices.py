"""Where networks run. PyTorch is imported only for a network, or to look for a named GPU."""

from bandwise.errors import BandwiseError, unknown_name

DEVICES = ("auto", "cpu", "cuda", "mps")
_HARDWARE = {"cuda": "an NVIDIA GPU and a CUDA build of PyTorch", "mps": "a Mac with Apple silicon"}


def _present(device: str) -> bool:
    import torch

    return torch.cuda.is_available() if device == "cuda" else torch.backends.mps.is_available()


def check_device(device: str) -> None:
    """Refuse a device that is unknown or absent."""
    if device not in DEVICES:
        raise unknown_name("device", device, DEVICES)
    if device in _HARDWARE and not _present(device):
        raise BandwiseError(
            f"The device {device!r} is not available here: it needs {_HARDWARE[device]}. "
            "Pass --device cpu or --device auto."
        )


def resolve_device(device: str) -> str:
    """The device on which a network runs: "auto" becomes a GPU if there is one."""
    check_device(device)
    return next(filter(_present, _HARDWARE), "cpu") if device == "auto" else device
